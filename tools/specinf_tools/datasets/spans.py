"""The stretches of two streams on which alignment is learnt and tried."""

from collections.abc import Iterator

import numpy as np

from specinf_host.codec import Codec
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import Streams, with_noise

SPAN_S = 2.0  # a node keeps little more than this
TRIED_S = 0.4  # the largest offset in a trial
MOST_SPANS = 800


class AlignmentSpans:
    """Runs of whole windows within the clips, each about the labelled windows that it holds."""

    def __init__(self, streams: Streams, layout: WindowLayout) -> None:
        self.streams = streams
        self.layout = layout
        self.windows = max(1, round(SPAN_S / layout.window_s))
        self.span_s = self.windows * layout.window_s
        half_s, middles_s = self.span_s / 2, []
        by_clip = np.split(streams.middles_s, np.searchsorted(streams.middles_s, streams.clips[1:, 0]))
        for inside, (start_s, end_s) in zip(by_clip, streams.clips, strict=True):
            if len(inside) and end_s - start_s >= self.span_s:
                runs = np.array_split(inside, min(len(inside), int(np.ptp(inside) // self.span_s) + 1))
                middles_s += [np.clip(run.mean(), start_s + half_s, end_s - half_s) for run in runs]
        firsts = np.floor((np.array(middles_s) - half_s) * layout.slow_hz + 1e-6)
        self.middles_s = (firsts / layout.slow_hz + half_s)[:: len(firsts) // MOST_SPANS + 1]

    def __len__(self) -> int:
        return len(self.middles_s)

    def frames(self, codec: Codec, layers: int | np.ndarray) -> np.ndarray:
        """(spans, frames, H, W, C), as the first layers of each window show them."""
        steps_s = (np.arange(self.windows) - (self.windows - 1) / 2) * self.layout.window_s
        windows = self.layout.slow_windows(self.streams.slow, (self.middles_s[:, None] + steps_s).ravel())
        counts = np.broadcast_to(layers, len(self)).repeat(self.windows)
        return codec.preview(windows, 0, counts).reshape(len(self), -1, *self.layout.shape)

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
