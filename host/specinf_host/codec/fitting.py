"""Fits a layer coder to a model's training frames."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from specinf_host.codec.codec import Codec, batches
from specinf_host.codec.odds import Symbols, fit_odds
from specinf_host.codec.plan import LevelPlan
from specinf_host.codec.restoration import Restorer
from specinf_host.codec.schedule import choose_schedule
from specinf_host.codec.subbands import Layout, cut
from specinf_host.errors import UserError
from specinf_host.model.frontend import BLOCK, YCBCR_TO_RGB, Level, to_spectrum, transform

SAMPLE_VALUES = 6_000_000  # more pixels than these teach nothing new
RESTORER_VALUES = 600_000
WINDOW_PSNR = 40.3  # where the layers of a window of several frames stop
MOST_FRAMES = 60  # at a step of 1; with more, a value could outgrow 16 bits
LEAST_DB_A_DOUBLING = 1.5  # of a frame's bytes; with the whole spectrum, a doubling gains 3 to 6 dB
ROUNDING_ERROR = 1 / 12
FIRST_BYTES = 24
GROWTH = 1.5


def fit_codec(
    windows: np.ndarray,
    levels: Sequence[Level],
    importance: np.ndarray | float = 1,
    first_bytes: float = FIRST_BYTES,
    growth: float = GROWTH,
) -> Codec:
    """A coder for uint8 frames (N, H, W, C) or windows (N, frames, H, W, C).

    The first layer takes about `first_bytes`, and each later one multiplies the total by about `growth`.
    `importance` says how much a task minds squared error at each frequency, and so what is sent first.
    It broadcasts to (frequency in time, channel, 8, 8).
    """
    sample = windows[:: windows.size // SAMPLE_VALUES + 1]
    sample = sample.reshape(len(sample), -1, *sample.shape[-3:])
    coefficients = [
        np.concatenate([transform(batch, level).astype(np.int16) for batch in batches(sample)])
        for level in levels
    ]
    codec = fit_to_coefficients(coefficients, levels, importance, first_bytes, growth)
    if codec.layout.frames > 1:
        return codec
    frames = sample[:: sample.size // RESTORER_VALUES + 1, 0]
    return replace(codec, plans=[_fit_to_pictures(codec, level, frames) for level in range(len(levels))])


def fit_to_coefficients(
    coefficients: Sequence[np.ndarray],
    levels: Sequence[Level],
    importance: np.ndarray | float = 1,
    first_bytes: float = FIRST_BYTES,
    growth: float = GROWTH,
) -> Codec:
    """`fit_codec` for each level's coefficients, (N, frames, channels, block rows, block columns, 8, 8)."""
    _, frames, channels, rows, columns, _, _ = coefficients[0].shape
    most_frames = min(MOST_FRAMES * min(level.step for level in levels) ** 2, 256)
    if frames > most_frames:
        raise UserError(f"a window may have at most {most_frames} frames, not {frames}: shorten the windows")
    mean = np.rint(coefficients[0].mean((0, 1)).ravel() * np.sqrt(frames)) if frames > 1 else np.zeros(0)
    layout = Layout(frames, channels, rows, columns, mean.astype(np.int16))
    schedules, counts = [], []
    for level, sample in zip(levels, coefficients, strict=True):
        values, weights = layout.split(sample), _weights(importance, level, layout)
        schedule = choose_schedule(values, layout, weights, _final_error(level, layout), first_bytes, growth)
        schedules.append(schedule)
        counts.append(
            reduce(np.add, (Symbols.of(part, layout, schedule.passes).counts() for part in batches(values)))
        )
    odds, priors = fit_odds(np.concatenate(counts))
    priors_by_level = np.split(priors, np.cumsum([len(passes) for passes in counts])[:-1])
    draft = Codec(layout, list(map(LevelPlan, levels, schedules, priors_by_level)), odds, capacity=0)
    sizes = [draft.sizes(sample, level) for level, sample in enumerate(coefficients)]
    plans = [
        replace(plan, expected_bytes=size.mean(0).round(1).tolist())
        for plan, size in zip(draft.plans, sizes, strict=True)
    ]
    # Scenes in the field may be far busier than any in training, so leave at least a bit for each value.
    capacity = max(int(2 * max(size.max() for size in sizes)), layout.subbands * layout.blocks // 8) + 64
    return Codec(layout, plans, odds, capacity)


def _weights(importance: np.ndarray | float, level: Level, layout: Layout) -> np.ndarray:
    """Of each subband, up to 1. Only those outside the level's band have none."""
    weights = np.maximum(importance / np.max(importance), 1e-9) * level.kept(layout.channels)[:, 0, 0]
    return np.broadcast_to(weights, (layout.frames, layout.channels, BLOCK, BLOCK)).ravel()


def _final_error(level: Level, layout: Layout) -> float:
    """0 for a single frame. For a window, the mean squared error in steps that gives `WINDOW_PSNR`."""
    if layout.frames == 1:
        return 0
    gain = np.square(YCBCR_TO_RGB).sum() / 3 if layout.channels == 3 else 1
    # Values are rounded once to pixels, and twice to steps.
    in_pixels = 255**2 / 10 ** (WINDOW_PSNR / 10) - ROUNDING_ERROR
    return max(in_pixels / gain / level.step**2 - 2 * ROUNDING_ERROR, 1e-9)


def _fit_to_pictures(codec: Codec, level: int, frames: np.ndarray) -> LevelPlan:
    """The level's plan with its restorers, less a last layer that hardly improves the picture.

    That happens where a narrow band, and no longer the quantiser, makes most of the error.
    """
    plan, values, exact = codec.plans[level], codec.values(frames, level), to_spectrum(frames)
    restorers, error_db = [], []
    for layers in range(1, codec.layer_count(level) + 1):
        spectra = codec.spectra(cut(values, codec.planes(level, layers)), level, layers)[:, 0]
        restorers.append(Restorer.fit(spectra, codec.leeway(level, layers), exact))
        errors = np.square(spectra - exact).reshape(len(frames), -1).mean(1)
        error_db.append(10 * np.log10(errors + ROUNDING_ERROR).mean())
    plan = replace(plan, restorers=restorers)
    if len(error_db) > 1:
        doublings = np.log2(sum(plan.expected_bytes) / sum(plan.expected_bytes[:-1]))
        if error_db[-2] - error_db[-1] < LEAST_DB_A_DOUBLING * doublings:
            return plan.without_last_layer()
    return plan
