"""The range coder's odds: the symbols that windows give rise to, and the tables that code them best."""

from collections.abc import Iterator

import numpy as np

from specinf_host.codec.schedule import Pass, Schedule
from specinf_host.codec.subbands import Layout, cut
from specinf_node import coder

CONTEXTS = 72
CERTAIN = 1 << coder.ODDS_BITS
DISTRIBUTIONS = [
    *(
        slice(start, start + coder.BIT_ODDS_SIZE)
        for start in range(0, coder.LENGTH_ODDS, coder.BIT_ODDS_SIZE)
    ),
    slice(coder.LENGTH_ODDS, coder.CONTEXT_SIZE),
]
# A value's context is its pass's prior plus this function of its block's activity.
CURVE = np.rint(5 * np.log1p(np.arange(coder.BUSIEST + 1) / 3)).astype(np.uint8)
RISES = int(CURVE[-1]) + 1
FITTING_ROUNDS = 4


def symbols(
    values: np.ndarray, layout: Layout, schedule: Schedule
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each pass, (windows, blocks) of: the rise in context, the symbol, and the bits at even odds."""
    activity = np.zeros((coder.ACTIVITY_LINES, len(values), layout.blocks), np.int32)
    for step in (step for layer in schedule.layers for step in layer):
        row, column = coder.ROW_LINES + step.row, coder.COLUMN_LINES + step.column
        rise = CURVE[np.minimum(activity[row] + activity[column] + activity[coder.TOTAL_LINE], coder.BUSIEST)]
        symbol, length = _symbols_of_pass(cut(values[:, step.subband], step.plane), layout, step)
        yield rise, symbol, length
        found = length > 0
        activity[row] += coder.LINE_WEIGHT * found
        activity[column] += coder.LINE_WEIGHT * found
        activity[coder.TOTAL_LINE] += found


def _symbols_of_pass(known: np.ndarray, layout: Layout, step: Pass) -> tuple[np.ndarray, np.ndarray]:
    if step.first_visit:
        length = np.frexp(layout.differences(known) if step.predicted else known)[1]
        return coder.LENGTH_ODDS + length, length
    magnitude = np.abs(known)
    return np.minimum(magnitude >> 1, 2) * coder.BIT_ODDS_SIZE + (magnitude & 1), magnitude == 1


def count_symbols(values: np.ndarray, layout: Layout, schedule: Schedule) -> np.ndarray:
    """Counts [pass, rise, symbol]."""
    counts = [
        np.bincount(
            (rise.astype(int) * coder.CONTEXT_SIZE + symbol).ravel(), None, RISES * coder.CONTEXT_SIZE
        )
        for rise, symbol, _ in symbols(values, layout, schedule)
    ]
    return np.array(counts, np.float32).reshape(-1, RISES, coder.CONTEXT_SIZE)


def bits_of(odds: np.ndarray) -> np.ndarray:
    """What each symbol costs, [context, symbol]."""
    return coder.ODDS_BITS - np.log2(np.maximum(np.diff(odds, append=0), 1))


def fit_odds(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cumulative odds [context, symbol] and each pass's prior, refined in turn."""
    guess = _guess()
    odds = _cumulative(guess)
    for _ in range(FITTING_ROUNDS):
        choices = np.lib.stride_tricks.sliding_window_view(bits_of(odds), RISES, axis=0)
        priors = np.einsum("prs,csr->pc", counts, choices, optimize=True).argmin(1)
        seen = 30 * guess  # contexts that training hardly reaches keep a sane shape
        np.add.at(seen, priors[:, None] + np.arange(RISES), counts)
        odds = _cumulative(seen)
    return odds, priors


def _guess() -> np.ndarray:
    """Shares [context, symbol] for heavy-tailed magnitudes whose scale grows with the context."""
    scale = np.exp((np.arange(CONTEXTS)[:, None] - 38) / 8)
    edges = np.exp2(np.arange(coder.CONTEXT_SIZE - coder.LENGTH_ODDS - 2))
    below = 1 - (1 + edges / scale / 4) ** -4
    shares = np.full((CONTEXTS, coder.CONTEXT_SIZE), 0.5)
    shares[:, 0] = below[:, 0] / below[:, 1]
    shares[:, 1] = 1 - shares[:, 0]
    shares[:, coder.LENGTH_ODDS : -1] = np.diff(below, prepend=0, append=1)
    return shares


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """Integer odds in proportion to `weights`, in which no symbol is impossible."""
    odds = np.zeros(weights.shape, int)
    for distribution in DISTRIBUTIONS:
        running = np.cumsum(weights[:, distribution][:, :-1], axis=1)
        count = running.shape[1]
        odds[:, distribution][:, 1:] = (
            np.rint(running / running[:, -1:] * (CERTAIN - count)) + np.arange(count) + 1
        )
    return odds
