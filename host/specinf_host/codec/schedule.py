"""Which bit planes of which subbands each layer carries, and how a schedule is chosen."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from specinf_host.codec.subbands import AREA, Layout, cut
from specinf_host.model.frontend import BLOCK

UNSENT = 15  # a plane above every magnitude
MOST_LAYERS = 16
CENTROID = 0.42  # where magnitudes lie on average in the interval that is left to them
VISIT_BITS = 0.03  # what coding one value costs the node, as the bits that it could have sent for that


class Passes(NamedTuple):
    """All of a level's passes in order, as columns. A pass codes one subband of every block.

    The first visit to a subband codes its magnitudes down to some plane, and each later one a plane more.
    """

    subband: np.ndarray
    plane: np.ndarray
    first_visit: np.ndarray
    predicted: np.ndarray  # a first visit that codes each block's difference from its neighbours


@dataclass(frozen=True, eq=False)
class LayerSchedule:
    planes: np.ndarray  # [layer, subband]: the lowest bit plane that has been sent
    predicted: list[int]  # subbands whose blocks are like their neighbours

    @cached_property
    def passes(self) -> Passes:
        """Within a layer, coarse planes and low frequencies go first, as they tell most about the rest."""
        layer, subband, plane = self._visits
        first_visit = self._before[layer, subband] == UNSENT
        return Passes(subband, plane, first_visit, first_visit & np.isin(subband, self.predicted))

    @cached_property
    def layers(self) -> list[slice]:
        """Each layer's share of `passes`."""
        bounds = np.searchsorted(self._visits[0], np.arange(len(self.planes) + 1))
        return [slice(*pair) for pair in pairwise(bounds.tolist())]

    @property
    def _before(self) -> np.ndarray:
        return np.vstack([np.full_like(self.planes[0], UNSENT), self.planes[:-1]])

    @cached_property
    def _visits(self) -> np.ndarray:
        """Rows of layers, subbands and planes."""
        old, new, plane = self._before[..., None], self.planes[..., None], np.arange(UNSENT)
        visits = np.array(np.where(old == UNSENT, plane == new, (new <= plane) & (plane < old)).nonzero())
        layer, subband, plane = visits
        frequency = subband // BLOCK % BLOCK + subband % BLOCK
        return visits[:, np.lexsort((subband, frequency, -plane, layer))]


def centroids(known: np.ndarray, planes: np.ndarray | int) -> np.ndarray:
    """The likeliest float32 values, given what `cut` left of them."""
    width = np.exp2(planes, dtype=np.float32)
    return known * width + np.sign(known) * (CENTROID * (width - 1))


def choose_schedule(
    values: np.ndarray,
    layout: Layout,
    importance: np.ndarray,
    final_error: float,
    first_bytes: float,
    growth: float,
) -> LayerSchedule:
    """Layers of growing size that each remove the most error for their bits, on `values` as split.

    `importance` weighs each subband's squared error in all layers but the last. That one leaves a mean
    squared error of `final_error`; if this is 0 it completes every subband whose importance is not 0.
    """
    lowest = np.arange(0, layout.subbands, AREA)
    means = values[:, lowest]
    predicted = lowest[np.abs(layout.differences(means)).mean((0, 2)) < np.abs(means).mean((0, 2))]
    errors, bits = _errors_and_bits(values, layout, predicted)
    subbands = np.arange(layout.subbands)

    def best(weights: np.ndarray, price: float) -> np.ndarray:
        # Of planes that cost the same, take the highest: it is the least work.
        return UNSENT - (weights * errors + price * bits)[::-1].argmin(0)

    prices = np.geomspace(1e7, 1e-5, 961)  # of a bit, in squared error
    if final_error:
        evenly = (best(np.ones(1), price) for price in prices)
        enough = (planes for planes in evenly if errors[planes, subbands].mean() <= final_error)
        last = next(enough, np.zeros_like(subbands))
    else:
        last = np.where(importance > 0, 0, UNSENT)

    choices = np.maximum(np.minimum.accumulate([best(importance, price) for price in prices]), last)
    sizes = bits[choices, subbands].sum(1) * layout.blocks / 8
    total = bits[last, subbands].sum() * layout.blocks / 8
    count = np.clip(round(np.log(max(total / first_bytes, 1)) / np.log(growth)), 0, MOST_LAYERS - 1)
    wanted = np.geomspace(first_bytes, max(total, first_bytes), count + 1)[:-1]
    picks = np.unique(np.abs(sizes - wanted[:, None]).argmin(1))
    early = [choices[pick] for pick in picks if 0 < sizes[pick] < total]
    return LayerSchedule(np.array([*early, last], np.int16), predicted.tolist())


def _errors_and_bits(
    values: np.ndarray, layout: Layout, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean squared error and entropy of a value, [plane, subband], with no context to help."""
    errors = np.tile(np.square(values, dtype=np.float32).mean((0, 2)), (UNSENT + 1, 1))
    bits = np.full_like(errors, VISIT_BITS)
    bits[UNSENT] = 0
    for plane in range(UNSENT):
        live = np.flatnonzero(np.abs(values).max((0, 2)) >> plane)
        exact = values[:, live]
        known = cut(exact, plane)
        errors[plane, live] = np.square(centroids(known, plane) - exact).mean((0, 2))
        differenced = np.isin(live, predicted)
        known[:, differenced] = layout.differences(known[:, differenced])
        lengths = np.frexp(known)[1]
        shares = np.array([(lengths == length).mean((0, 2)) for length in range(lengths.max(initial=0) + 1)])
        bits[plane, live] += lengths.mean((0, 2)) - (shares * np.log2(np.maximum(shares, 1e-9))).sum(0)
    return errors, bits
