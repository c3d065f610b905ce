"""The range coder's odds: the symbols that windows give rise to, and the tables that code them best."""

from typing import NamedTuple

import numpy as np

from specinf_host.codec.schedule import Passes
from specinf_host.codec.subbands import AREA, Layout, cut

# A context holds four cumulative distributions, end to end. Three are of the next bit of a magnitude that
# is so far 0, 1 or more. The last is of a magnitude's length in bits, on a first visit.
ODDS_BITS = 13
BIT_ODDS = 3  # entries in each of the three
LENGTH_ODDS = 3 * BIT_ODDS  # where the last starts
CONTEXT_SIZE = LENGTH_ODDS + 17
DISTRIBUTIONS = [
    *(slice(at, at + BIT_ODDS) for at in range(0, LENGTH_ODDS, BIT_ODDS)),
    slice(LENGTH_ODDS, None),
]

# A value's context is its pass's prior plus a rise with its activity: the count of nonzero values found so
# far in its block, and a few more if the block before it is nonzero in this pass.
CONTEXTS = 64
NEIGHBOUR_ACTIVITY = 3
RISE = np.rint(6 * np.log1p(np.arange(AREA + 2 + NEIGHBOUR_ACTIVITY) / 1.5)).astype(np.int16)
RISES = int(RISE[-1]) + 1
FITTING_ROUNDS = 4
GUESS_WEIGHT = 30  # in symbols, so that a context that training hardly reaches keeps a sane shape


class Symbols(NamedTuple):
    """What the range coder is given for each value, as (windows, passes, blocks)."""

    rise: np.ndarray
    symbol: np.ndarray  # its place in the context
    length: np.ndarray  # of a magnitude newly found nonzero, else 0; that many bits follow at even odds
    known: np.ndarray  # the value itself, cut at the pass's plane

    @classmethod
    def of(cls, values: np.ndarray, layout: Layout, passes: Passes) -> "Symbols":
        known = cut(values[:, passes.subband], passes.plane[:, None].astype(np.int16))
        known[:, passes.predicted] = layout.differences(known[:, passes.predicted])
        magnitude = np.abs(known)
        first_visit = passes.first_visit[:, None]
        length = np.where(first_visit, np.frexp(magnitude)[1], magnitude == 1)
        next_bit = np.minimum(magnitude >> 1, 2) * BIT_ODDS + (magnitude & 1)
        activity = np.zeros_like(known)
        for spectrum in range(layout.subbands // AREA):
            visits = passes.subband // AREA == spectrum
            found = length[:, visits] > 0
            activity[:, visits] = found.cumsum(1) - found
        activity[..., 1:] += NEIGHBOUR_ACTIVITY * (magnitude[..., :-1] > 0)
        return cls(RISE[activity], np.where(first_visit, LENGTH_ODDS + length, next_bit), length, known)

    def counts(self) -> np.ndarray:
        """How often each occurs, [pass, rise, symbol]."""
        shape = self.rise.shape[1], RISES, CONTEXT_SIZE
        cells = np.ravel_multi_index((np.arange(shape[0])[:, None], self.rise, self.symbol), shape)
        return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape).astype(np.float32)


def bits_of(odds: np.ndarray) -> np.ndarray:
    """What each symbol costs, [context, symbol]."""
    return ODDS_BITS - np.log2(np.maximum(np.diff(odds, append=0), 1))


def fit_odds(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cumulative odds [context, symbol] and each pass's prior, refined in turn."""
    guess = _guess()
    odds = _cumulative(guess)
    for _ in range(FITTING_ROUNDS):
        choices = np.lib.stride_tricks.sliding_window_view(bits_of(odds), RISES, axis=0)
        priors = np.einsum("prs,csr->pc", counts, choices, optimize=True).argmin(1)
        seen = GUESS_WEIGHT * guess
        np.add.at(seen, priors[:, None] + np.arange(RISES), counts)
        odds = _cumulative(seen)
    return odds, priors


def _guess() -> np.ndarray:
    """Shares [context, symbol] for heavy-tailed magnitudes whose scale grows with the context."""
    scale = np.exp((np.arange(CONTEXTS)[:, None] - 32) / 6)
    edges = np.exp2(np.arange(CONTEXT_SIZE - LENGTH_ODDS - 2))
    below = 1 - (1 + edges / scale / 4) ** -4
    shares = np.full((CONTEXTS, CONTEXT_SIZE), 0.5)
    shares[:, 0] = below[:, 0] / below[:, 1]
    shares[:, 1] = 1 - shares[:, 0]
    shares[:, LENGTH_ODDS:-1] = np.diff(below, prepend=0, append=1)
    return shares


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """Integer odds in proportion to `weights`, in which no symbol is impossible."""
    odds = np.zeros(weights.shape, int)
    for distribution in DISTRIBUTIONS:
        running = np.cumsum(weights[:, distribution][:, :-1], axis=1)
        count = running.shape[1]
        earned = np.rint(running / running[:, -1:] * (2**ODDS_BITS - count))
        odds[:, distribution][:, 1:] = earned + np.arange(count) + 1
    return odds
