"""Stopping rules: given what has come of a window, commit, or ask for more?"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from specinf_host.events import Reason
from specinf_host.fusion.window import Window

DOUBT_LEFT = 0.3  # the share that typically outlasts a look


class Decision(NamedTuple):
    label: int | None  # None if the rule did not look
    reason: Reason | None  # to commit now
    wanted: int = 0  # otherwise, how many layers to have asked for


class Rule(Protocol):
    def ahead(self, window: Window) -> int:
        """How many layers to ask a streaming node for before the window is due."""

    def decide(self, window: Window) -> Decision: ...


@dataclass(frozen=True)
class PriceRule:
    """Ask for the next layer only if the doubt that it can remove is worth its bytes."""

    max_loss: float

    def ahead(self, window: Window) -> int:
        return self.decide(window).wanted if window.sound else 0

    def decide(self, window: Window) -> Decision:
        layers, stopping = window.layers, window.stopping
        if layers == window.total:
            return Decision(window.belief(layers).label, "complete")
        costs, wanted = stopping.cost_bytes, stopping.next_look(layers)
        if not costs[layers]:
            return Decision(None, None, wanted)
        label, _, doubt = window.belief(layers)
        price = stopping.price(self.max_loss)
        if doubt < price * costs[layers]:
            return Decision(label, "confident")
        price += window.node_price
        if doubt < price * costs[layers]:
            return Decision(label, "energy")
        # Layers that will probably be wanted too are asked for now, to save their round trips.
        while wanted < window.total and (doubt := doubt * DOUBT_LEFT) >= price * costs[wanted]:
            wanted = stopping.next_look(wanted)
        return Decision(label, None, wanted)


@dataclass(frozen=True)
class FixedLayers:
    """Always wait for `count` layers: none is the fast stream alone, and all is blocking."""

    count: int

    def ahead(self, window: Window) -> int:
        return min(self.count, window.total)

    def decide(self, window: Window) -> Decision:
        wanted = self.ahead(window)
        if window.layers < wanted:
            return Decision(None, None, wanted)
        return Decision(window.belief(wanted).label, "complete" if wanted == window.total else "confident")
