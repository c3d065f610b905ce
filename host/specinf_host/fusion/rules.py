"""Stopping rules: given what has come of a window, commit, or ask for more?"""

from collections import Counter
from collections.abc import Sequence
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
        return 1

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
        return _wait_for(wanted, label, window)


@dataclass(frozen=True)
class PaperRule:
    """Algorithm 1 of Li et al. (MobiSys 2021), a layer standing for a frame.

    The layers at hand when the fast stream comes vote on a class. If the table says that this class is
    not yet accurate enough, the rule waits once, for the layers that Eq. 10 or Eq. 11 picks.
    """

    accuracy: Sequence[Sequence[Sequence[float]]]  # on validation data, [class][level][layers]
    tolerance: float = 0.01  # Eq. 10's x: the fewest layers within this of the class's best accuracy
    budget: int | None = None  # Eq. 11's y, in its place: the best accuracy within this many more layers

    def ahead(self, window: Window) -> int:
        return window.total

    def decide(self, window: Window) -> Decision:
        at_hand = window.first_layers
        votes = Counter(window.belief(layers).label for layers in range(at_hand, 0, -1) or [0])
        label = votes.most_common(1)[0][0]
        wanted = self._layers_needed(self.accuracy[label][window.level], at_hand)
        if at_hand < wanted <= window.layers:
            label = window.belief(wanted).label
        return _wait_for(wanted, label, window)

    def _layers_needed(self, accuracy: Sequence[float], at_hand: int) -> int:
        choices = range(at_hand, len(accuracy))
        if self.budget is not None:
            return max(choices[: self.budget + 1], key=accuracy.__getitem__)
        good = (layers for layers in choices if max(accuracy) - accuracy[layers] <= self.tolerance)
        return next(good, max(choices, key=accuracy.__getitem__))


def _wait_for(wanted: int, label: int, window: Window) -> Decision:
    if window.layers < wanted:
        return Decision(label, None, wanted)
    return Decision(label, "complete" if wanted == window.total else "confident")
