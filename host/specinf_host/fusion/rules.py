"""Stopping rules: given what has come of a window, commit, or ask for more?"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from specinf_host.events import Reason
from specinf_host.fusion.window import Window

DOUBT_LEFT = 0.3  # the share that typically outlasts a layer


class Decision(NamedTuple):
    label: int
    reason: Reason | None  # to commit now
    wanted: int = 0  # otherwise, how many layers to have asked for


class Rule(Protocol):
    def ahead(self, window: Window) -> int:
        """How many layers to ask a streaming node for before anything is known of the window."""

    def decide(self, window: Window) -> Decision: ...


@dataclass(frozen=True)
class PriceRule:
    """Ask for the next layer only if the doubt that it can remove is worth its bytes."""

    max_loss: float

    def ahead(self, window: Window) -> int:
        return 0

    def decide(self, window: Window) -> Decision:
        layers = window.layers
        belief = window.belief(layers)
        if layers == window.total:
            return Decision(belief.label, "complete")
        stopping = window.stopping
        price, costs = stopping.price(self.max_loss), stopping.cost_bytes
        if belief.doubt < price * costs[layers]:
            return Decision(belief.label, "confident")
        price += window.node_price
        if belief.doubt < price * costs[layers]:
            return Decision(belief.label, "energy")
        # Layers that will probably be wanted too are asked for now, to save their round trips.
        wanted, doubt = layers + 1, belief.doubt * DOUBT_LEFT
        while wanted < window.total and doubt >= price * costs[wanted]:
            wanted, doubt = wanted + 1, doubt * DOUBT_LEFT
        return Decision(belief.label, None, wanted)


@dataclass(frozen=True)
class FixedLayers:
    """Always wait for `count` layers: none is the fast stream alone, and all is blocking."""

    count: int

    def ahead(self, window: Window) -> int:
        return min(self.count, window.total)

    def decide(self, window: Window) -> Decision:
        wanted = self.ahead(window)
        label = window.belief(min(window.layers, wanted)).label
        if window.layers < wanted:
            return Decision(label, None, wanted)
        return Decision(label, "complete" if wanted == window.total else "confident")
