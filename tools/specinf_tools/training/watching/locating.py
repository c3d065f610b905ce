"""Finds where the subject is in photographs that say only what it is.

Unlike a node, training may look ahead and read the labels. Each photograph is compared with those near it in
time that have the same light, the empty ones if there are any. The subject is the strongest patch that
differs from them all. Differences count for less where empty photographs differ among themselves, as they
do on leaves, water and the clock in an info bar.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage

from specinf_host.model.crop import Box
from specinf_tools.datasets.sites import CameraRoll

CELL = 2  # pixels along a side
NEIGHBOURS = 6  # on each side in time
NEAREST_EMPTY = 3  # on each side, however far
MOST_REFERENCES = 4
MOST_EMPTY_PAIRS = 200
BLACK = 12  # added to a brightness of 0 to 255 before its logarithm
LEAST_NOISE = 0.012  # nats
# Differences are in multiples of the pair's median difference.
EDGE = 2.5
LEAST_PEAK = 4
JUMP = 0.06  # nats by which half of the view changes between two bursts
JUMP_SHARE = 0.06  # of photographs: with more jumps than this, they are bursts
LONG_GAP_S = 30


class Locator:
    def __init__(self, site: CameraRoll) -> None:
        self.site = site
        self._empty = np.flatnonzero(site.labels == 0)
        self._logs = lru_cache(4 * (NEIGHBOURS + NEAREST_EMPTY))(lambda row: _logarithms(site.views[row]))
        self._thumbnails = np.array([self._logs(row)[1, 2::4, 2::4].ravel() for row in range(len(site))])
        self._restlessness = np.maximum(np.quantile([*self._empty_differences()], 0.75, axis=0) / 1.5, 1)

    def comes_in_bursts(self) -> bool:
        """Whether the clock or the light often jumps from one photograph to the next."""
        jumps = np.median(np.abs(np.diff(self._thumbnails, axis=0)), axis=1) > JUMP
        return bool(np.mean(jumps | (self.site.gaps_s[1:] > LONG_GAP_S)) > JUMP_SHARE)

    def locate(self, row: int) -> Box | None:
        references = self._references(row)
        empty = references[self.site.labels[references] == 0]
        differences = np.sort(
            [self._difference(row, each) for each in (empty if len(empty) else references)], 0
        )
        # The subject may be in a reference too, so among several the least difference is not all that counts.
        strength = (
            differences[: 2 if len(differences) > 2 and not len(empty) else 1].mean(0) / self._restlessness
        )
        if strength.max() < LEAST_PEAK:
            return None
        edge = max(EDGE, 0.3 * strength.max())
        patches, count = ndimage.label(ndimage.binary_dilation(strength > edge, iterations=2))
        patches *= strength > edge
        best = np.argmax(ndimage.sum(strength - 2, patches, range(1, count + 1)))
        down, across = ndimage.find_objects(patches)[best]
        return (
            CELL * across.start,
            CELL * down.start,
            CELL * (across.stop - across.start),
            CELL * (down.stop - down.start),
        )

    def _references(self, row: int) -> np.ndarray:
        """The nearby photographs whose light is most like this one's."""
        place = np.searchsorted(self._empty, row)
        nearby = np.arange(max(row - NEIGHBOURS, 0), min(row + NEIGHBOURS + 1, len(self.site)))
        nearby = np.union1d(nearby, self._empty[max(place - NEAREST_EMPTY, 0) : place + NEAREST_EMPTY])
        nearby = nearby[nearby != row]
        unlike = np.quantile(np.abs(self._thumbnails[nearby] - self._thumbnails[row]), 0.4, axis=1)
        alike = np.flatnonzero(unlike < 3 * unlike.min() + LEAST_NOISE)
        return nearby[
            alike[np.lexsort((unlike[alike], self.site.labels[nearby[alike]] > 0))[:MOST_REFERENCES]]
        ]

    def _difference(self, row: int, other: int) -> np.ndarray:
        change = self._logs(row) - self._logs(other)
        change -= np.median(change[:, ::3, ::3], axis=(1, 2), keepdims=True)
        smooth = ndimage.gaussian_filter(np.abs(change).mean(0), 0.8)
        return smooth / (np.median(smooth[::2, ::2]) + LEAST_NOISE / 2)

    def _empty_differences(self) -> Iterator[np.ndarray]:
        yield np.ones(self._logs(0).shape[1:])
        for row in self._empty[:: len(self._empty) // MOST_EMPTY_PAIRS + 1]:
            other = self._references(row)[0]
            if not self.site.labels[other]:
                yield self._difference(row, other)


def _logarithms(view: np.ndarray) -> np.ndarray:
    """(colour, row, column) of cells."""
    fields = np.stack([view >> 11 << 1, view >> 5 & 63, (view & 31) << 1])
    sums = sum(fields[:, down::CELL, across::CELL] for down in range(CELL) for across in range(CELL))
    return np.log(sums + np.float32(BLACK))
