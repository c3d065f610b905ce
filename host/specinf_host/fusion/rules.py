"""Stopping rules: given what has come of a window, commit, or ask for more?"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from specinf_host.events import Reason
from specinf_host.fusion.window import Window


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
        price, cost = window.stopping.price(self.max_loss), window.stopping.cost_bytes[layers]
        if belief.doubt < price * cost:
            return Decision(belief.label, "confident")
        if belief.doubt < (price + window.node_price) * cost:
            return Decision(belief.label, "energy")
        return Decision(belief.label, None, layers + 1)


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
