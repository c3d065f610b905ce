"""Fits the aligner: the directions in which the two streams vary together, by canonical correlation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from specinf_host.codec import Codec
from specinf_host.fusion.alignment import Aligner, frame_signs, sample_signs, step_samples
from specinf_tools.fusion_training.layout import Layout
from specinf_tools.fusion_training.streams import Streams, with_noise

SPAN_S = 2.4
REACH_S = 0.8
TRIED_S = 0.4  # the largest offset in a trial
DIRECTIONS = 8
RIDGE = 0.02
FEWEST_FRAMES = 24  # in a span
MOST_SPANS = 800
FALSE_MATCHES = 0.03  # the share of unrelated streams that may pass for a match
GOOD_S = 0.03  # an offset this near the truth is found
LEAST_FOUND = 0.7  # with a smaller share of trials found, arrival times are the safer guide


class Spans:
    """Runs of whole windows within the clips, each about the labelled windows that it holds."""

    def __init__(self, streams: Streams, layout: Layout) -> None:
        self.streams = streams
        self.layout = layout
        self.windows = max(1, round(SPAN_S / layout.window_s))
        self.span_s = self.windows * layout.window_s
        middles_s = []
        for number, (start_s, end_s) in enumerate(streams.clips):
            inside = streams.middles_s[streams.clip_numbers == number]
            if len(inside) and end_s - start_s >= self.span_s:
                runs = np.array_split(inside, min(len(inside), int(np.ptp(inside) // self.span_s) + 1))
                middles_s += [
                    np.clip(run.mean(), start_s + self.span_s / 2, end_s - self.span_s / 2) for run in runs
                ]
        firsts = np.floor((np.array(middles_s) - self.span_s / 2) * layout.slow_hz + 1e-6)
        self.middles_s = (firsts / layout.slow_hz + self.span_s / 2)[:: len(firsts) // MOST_SPANS + 1]

    def frames(self, codec: Codec, layers: int) -> np.ndarray:
        """(spans, frames, H, W, C), as the first layers of each window show them."""
        steps_s = (np.arange(self.windows) - (self.windows - 1) / 2) * self.layout.window_s
        windows = self.layout.slow_windows(self.streams.slow, (self.middles_s[:, None] + steps_s).ravel())
        return codec.preview(windows, 0, layers).reshape(len(self.middles_s), -1, *self.layout.shape)

    def samples(
        self, offsets_s: np.ndarray, reach_s: float, snrs_db: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """The fast stream about each span, for a search that should find that span's offset."""
        fast = self.streams.fast
        length = round((self.span_s + 2 * reach_s) * fast.hz)
        for middle_s, snr_db in zip(self.middles_s - offsets_s, snrs_db, strict=True):
            places = round(middle_s * fast.hz - length / 2) + np.arange(length)
            samples = with_noise(fast.values.take(places, axis=0, mode="clip")[None], snr_db, rng)[0]
            samples[(places < 0) | (places >= len(fast.values))] = np.nan
            yield samples


def fit_aligner(
    training: Streams, held_out: Streams, layout: Layout, codec: Codec, rng: np.random.Generator
) -> Aligner | None:
    """The aligner that needs the fewest layers to do nearly its best; None if the streams hardly correlate."""
    spans, trials = Spans(training, layout), Spans(held_out, layout)
    if spans.windows * layout.frames < FEWEST_FRAMES or min(len(spans.middles_s), len(trials.middles_s)) < 5:
        return None
    offsets_s = rng.uniform(-TRIED_S, TRIED_S, len(trials.middles_s))
    heard = list(trials.samples(offsets_s, REACH_S, rng.choice(layout.noise_levels_db, len(offsets_s)), rng))
    strangers = [heard[shift:] + heard[:shift] for shift in (1, 2, 3)]
    tried = []
    for layers in range(1, codec.layer_count(0) + 1, 2):
        aligner = _correlate(spans, spans.frames(codec, layers), layers, rng)
        seen = trials.frames(codec, layers)
        false = [
            aligner.best_match(*pair)[1] for other in strangers for pair in zip(seen, other, strict=True)
        ]
        aligner = replace(aligner, least_match=float(np.quantile(false, 1 - FALSE_MATCHES)))
        found_s = np.array(list(map(aligner.search, seen, heard)), float)
        tried.append((np.mean(np.abs(found_s - offsets_s) < GOOD_S), aligner))
    best = max(found for found, _ in tried)
    return next(aligner for found, aligner in tried if found >= best - 0.05) if best >= LEAST_FOUND else None


def _correlate(spans: Spans, frames: np.ndarray, layers: int, rng: np.random.Generator) -> Aligner:
    layout, count = spans.layout, len(frames)
    steps_a_frame = layout.fast_hz / layout.frame_hz / step_samples(layout.fast_hz)
    places = np.rint((np.arange(frames.shape[1]) + 0.5) * steps_a_frame - 0.5).astype(int)
    heard = spans.samples(np.zeros(count), 0, rng.choice(layout.noise_levels_db, count), rng)
    slow = np.vstack([frame_signs(span) for span in frames]).astype(float)
    fast = np.vstack(
        [sample_signs(samples, layout.fast_hz)[0].take(places, 0, mode="clip") for samples in heard]
    )
    to_slow, to_fast = _whitening(slow), _whitening(fast)
    left, correlations, right = linalg.svd((slow @ to_slow).T @ (fast @ to_fast) / len(slow))
    # Gaussian streams' log likelihood weighs each pair of directions so.
    correlations = correlations[:DIRECTIONS].clip(max=0.99)
    weights = np.sqrt(correlations / (1 - correlations**2))
    directions = (
        (whitening @ basis[:, : len(weights)] * weights).astype(np.float32)
        for whitening, basis in ((to_slow, left), (to_fast, right.T))
    )
    return Aligner(layout.frame_hz, layout.fast_hz, layers, spans.span_s, REACH_S, *directions, least_match=0)


def _whitening(signs: np.ndarray) -> np.ndarray:
    variances, axes = linalg.eigh(np.cov(signs.T))
    return axes / np.sqrt(variances + RIDGE * variances.mean() + 1e-9)
