"""What training sees of a window: moved, stretched, noisy, and at some stage of its arrival."""

from dataclasses import dataclass

import numpy as np

from specinf_host.codec import Codec
from specinf_tools.datasets.layout import WindowLayout, as_pixels
from specinf_tools.datasets.streams import Streams, with_noise
from specinf_tools.training.fusion.time_order import QUALITIES, TimeOrder, filled, sent_frames

JITTER = 0.06  # of a window's length: how far its middle moves
STRETCH = 0.15
SHIFT = 0.04  # of a frame's side
NOISY_DB = (-12, 10)
QUIET_DB = (10, 50)
QUIET_SHARE = 0.2
PATCHY_SHARE = 0.06  # of windows lose a run of fast samples
ARRIVAL_BATCH = 16  # windows in time order that share one state of arrival


@dataclass(frozen=True)
class Augmenter:
    """Each method takes the numbers of some of the streams' windows, and gives a fresh variant of each."""

    streams: Streams
    layout: WindowLayout
    rng: np.random.Generator

    def fast(self, rows: np.ndarray) -> np.ndarray:
        samples = self.layout.fast_windows(self.streams.fast, self._middles_s(rows))
        if self.layout.has_audio:
            quiet = self.rng.random((len(rows), 1)) < QUIET_SHARE
            samples = with_noise(samples, self.rng.uniform(*np.where(quiet, QUIET_DB, NOISY_DB).T), self.rng)
        else:
            samples = self._turned(samples)
        for index in np.flatnonzero(self.rng.random(len(rows)) < PATCHY_SHARE):
            samples[index, slice(*np.sort(self.rng.integers(samples.shape[1], size=2)))] = 0
        return samples

    def slow(self, rows: np.ndarray) -> np.ndarray:
        """Whole uint8 windows, as a camera might have taken them."""
        values = self.streams.slow.around(self._middles_s(rows), self.layout.slow_length)
        if self.layout.sample_unit:
            return self.layout.packed(self._turned(self.stretched(values)))
        frames = self.stretched(self._shifted(values), reach=0.5)
        contrast, brightness = self.rng.uniform(-1, 1, (2, len(rows), 1, 1, 1, 1)).astype(np.float32)
        # Light varies in training as much as it does between the windows themselves.
        means = frames.mean(axis=(1, 2, 3, 4), keepdims=True)
        return as_pixels(frames + 0.1 * contrast * (frames - means) + brightness * means.std())

    def in_layers(self, windows: np.ndarray, codec: Codec) -> tuple[np.ndarray, np.ndarray]:
        """Each window after some of its layers, and their share. Most decisions rest on the first few."""
        total = codec.layer_count(0)
        counts = 1 + (total * self.rng.random(len(windows)) ** 1.5).astype(int)
        return codec.preview(windows, 0, counts), counts / total

    def in_time_order(self, windows: np.ndarray, order: TimeOrder) -> tuple[np.ndarray, np.ndarray]:
        """Each window after its first frames at some quality, and their share."""
        shown, shares = [], []
        for batch in np.array_split(windows, len(windows) // ARRIVAL_BATCH + 1):
            quality = QUALITIES[self.rng.integers(len(QUALITIES))]
            sent = sent_frames(self.layout.frames, quality)
            count = 1 + int(len(sent) * self.rng.random() ** 0.6)
            shown.append(filled(order.pictures(batch, quality), sent[:count]))
            shares += [count / len(sent)] * len(batch)
        return np.concatenate(shown), np.array(shares)

    def stretched(self, windows: np.ndarray, reach: float = 0) -> np.ndarray:
        """Sequences played faster or slower about their middles, and moved by up to `reach` steps."""
        count, length = windows.shape[:2]
        steps, middle = np.arange(length), (length - 1) / 2
        speed, move = self.rng.uniform(-1, 1, (2, count, 1))
        places = ((steps - middle) * np.exp(STRETCH * speed) + middle + reach * move).clip(0, length - 1)
        weights = np.maximum(0, 1 - np.abs(places[..., None] - steps)).astype(np.float32)
        return (weights @ windows.reshape(count, length, -1).astype(np.float32)).reshape(windows.shape)

    def trimmed(self, sequences: np.ndarray) -> np.ndarray:
        """Sequences that have lost some of either end, so that no label rests on its neighbours alone."""
        length = sequences.shape[1]
        before, after = self.rng.uniform(-0.25, 0.3, (2, len(sequences), 1)) * length
        kept = (np.arange(length) >= before) & (np.arange(length)[::-1] >= after)
        return np.where(kept[..., None], sequences, sequences.mean(axis=1, keepdims=True))

    def _middles_s(self, rows: np.ndarray) -> np.ndarray:
        return (
            self.streams.middles_s[rows] + self.rng.uniform(-1, 1, len(rows)) * JITTER * self.layout.window_s
        )

    def _shifted(self, windows: np.ndarray) -> np.ndarray:
        height, width, _ = self.layout.shape
        reach = max(1, round(SHIFT * min(height, width)))
        padded = np.pad(windows, [(0, 0), (0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")
        tops, lefts = self.rng.integers(0, 2 * reach + 1, (2, len(windows)))
        corners = zip(padded, tops, lefts, strict=True)
        return np.stack([frames[:, top : top + height, left : left + width] for frames, top, left in corners])

    def _turned(self, samples: np.ndarray) -> np.ndarray:
        """Samples from a sensor that is worn a little differently."""
        count, _, channels = samples.shape
        skew = self.rng.normal(0, 0.08, (count, channels, channels))
        gains = np.eye(channels) * self.rng.normal(1, 0.03, (count, 1, channels))
        turn = (skew - skew.swapaxes(1, 2)) * (channels == 3)  # only three axes are known to be a vector
        return samples @ (gains + turn).astype(np.float32)
