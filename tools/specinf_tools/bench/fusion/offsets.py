"""Measures how well the offset between two streams is found."""

from collections.abc import Iterator

import numpy as np

from specinf_host.fusion.alignment import Aligner, nearest_features
from specinf_tools.bench.fusion.bench import FusionBench
from specinf_tools.datasets.spans import TRIED_S, AlignmentSpans


def alignment_errors(bench: FusionBench, snr_db: float) -> dict[str, float | None]:
    """Mean errors in milliseconds. A search that finds nothing errs by the whole offset."""
    spans, aligner = AlignmentSpans(bench.streams, bench.layout), Aligner.load(bench.model)
    if not (aligner and len(spans)):
        return {"alignment_ms": None}
    rng = np.random.default_rng(1)
    offsets_s = rng.uniform(-TRIED_S, TRIED_S, len(spans))
    heard = list(spans.samples(offsets_s, aligner.reach_s, np.full(len(offsets_s), snr_db), rng))
    seen = spans.frames(bench.fusion.codec, aligner.layers)
    found_s = np.array(list(map(aligner.search, seen, heard)), float)
    layer_bytes = bench.fusion.codec.expected_bytes(0)[: aligner.layers]
    errors = {
        "alignment_ms": 1000 * np.abs(np.nan_to_num(found_s) - offsets_s).mean(),
        "found": np.isfinite(found_s).mean(),
        "search_bytes": spans.windows * sum(layer_bytes),
    }
    if bench.has_rivals:  # Eq. 14 needs their GAN
        found_s = np.array(list(_by_equation_14(bench, spans, heard)))
        errors["eq14_alignment_ms"] = 1000 * np.abs(found_s - offsets_s).mean()
    return errors


def _by_equation_14(bench: FusionBench, spans: AlignmentSpans, heard: list[np.ndarray]) -> Iterator[float]:
    """It gets whole frames, and windows a third of their length apart, and tries each frame within reach."""
    layout, networks = bench.layout, bench.fusion.networks
    reach = int(np.ceil(TRIED_S * layout.frame_hz))
    delays = np.arange(-reach, reach + 1)
    inner = (spans.windows - 1) * layout.frames
    places = np.arange(0, inner + 1, max(layout.frames // 3, 1)) - inner // 2
    width = networks.slow.output_sizes[0]

    def imputed(slow: np.ndarray | None, fast: np.ndarray) -> np.ndarray:
        slow, share = (np.zeros(width), 0) if slow is None else (slow, 1)
        return bench.rivals(1).generator(np.concatenate([slow, fast, [share, 1]]))[0]

    shifts = np.rint(places / layout.frame_hz * layout.fast_hz).astype(int)
    for middle_s, samples in zip(spans.middles_s, heard, strict=True):
        frames = np.arange(places[0] - reach, places[-1] + reach + 1)
        windows = layout.slow_windows(bench.streams.slow, middle_s + frames / layout.frame_hz)
        seen = np.array([networks.slow(window)[0] for window in windows])
        firsts = (len(samples) - layout.fast_samples) // 2 + shifts
        runs = (np.nan_to_num(samples[first : first + layout.fast_samples]) for first in firsts)
        sounds = np.array([networks.hear(run).features for run in runs])
        nearest = nearest_features(imputed, seen[places - delays[:, None] - frames[0]], sounds)
        yield delays[nearest] / layout.frame_hz
