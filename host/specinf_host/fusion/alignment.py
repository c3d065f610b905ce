"""Finds the offset between two streams from their content, with no timestamps."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from specinf_host.fusion.streams import AUDIO_HZ
from specinf_host.model import Model, stored_fields

FORMAT = 1
FILE = "alignment.npz"
STEP_S = 0.01  # between the offsets that are tried
BANDS = 12
CONTEXT_STEPS = np.arange(-12, 13, 3)  # lips move before and after their sound
FREQUENCIES = 8  # of a frame's DCT, on each axis
LEAST_HEARD = 0.5  # the share of the frames that an offset must find samples for


@dataclass(frozen=True)
class Aligner:
    """Maps each stream to directions that agree when the two are in step, and slides one along the other."""

    frame_hz: float
    fast_hz: float
    layers: int  # how many of each window's layers a search needs
    span_s: float  # of frames for one search
    reach_s: float  # the largest offset that a first search should try
    least_match: float  # streams that do not belong together seldom match better
    slow_hidden: np.ndarray  # each stream has a perceptron, whose hidden layer's last row is its bias
    slow_output: np.ndarray
    fast_hidden: np.ndarray
    fast_output: np.ndarray

    @classmethod
    def load(cls, model: Model) -> "Aligner | None":
        """None if training found no usable signal in the model's streams."""
        path = model.folder / FILE
        if not path.is_file():
            return None
        with stored_fields(path, FORMAT) as fields:
            return cls(**fields)

    def save(self, folder: Path) -> None:
        np.savez(folder / FILE, format=FORMAT, **asdict(self))

    def search(self, frames: np.ndarray, fast: np.ndarray) -> float | None:
        """How many seconds after the middle of `fast` the middle of `frames` lies; None if nothing shows it.

        `fast` is longer than the frames by twice the largest offset to try. NaN marks a missing sample.
        """
        offset_s, match = self.best_match(frames, fast)
        return offset_s if match > self.least_match else None

    def best_match(self, frames: np.ndarray, fast: np.ndarray) -> tuple[float, float]:
        """The likeliest offset, and the correlation of the streams' directions there."""
        step_s = step_samples(self.fast_hz) / self.fast_hz
        places = np.rint((np.arange(len(frames)) + 0.5) / self.frame_hz / step_s - 0.5).astype(int)
        tried = len(fast) // step_samples(self.fast_hz) - round(len(frames) / self.frame_hz / step_s) + 1
        if tried < 3 or len(frames) < 3:
            return 0.0, 0.0
        steps, heard = sample_signs(fast, self.fast_hz)
        met = np.arange(tried)[:, None] + places
        seen = _directions(frame_signs(frames), self.slow_hidden, self.slow_output)
        sounds = _directions(steps, self.fast_hidden, self.fast_output) * heard[:, None]
        energies = np.square(sounds).sum(axis=1)[met].sum(axis=1) * np.square(seen).sum()
        matches = np.einsum("ofd,fd->o", sounds[met], seen) / np.sqrt(energies + 1)
        matches[heard[met].mean(axis=1) < LEAST_HEARD] = 0
        return (_peak(matches) - (tried - 1) / 2) * step_s, float(matches.max())


def step_samples(hz: float) -> int:
    return max(1, round(STEP_S * hz))


def frame_signs(frames: np.ndarray) -> np.ndarray:
    """For each frame, how its low frequencies differ from their mean, and how they are changing."""
    spectra = fft.dctn(frames.mean(axis=-1, dtype=np.float32), axes=(1, 2), norm="ortho")
    shapes = spectra[:, :FREQUENCIES, :FREQUENCIES].reshape(len(frames), -1)
    shapes -= shapes.mean(axis=0)
    changes = np.diff(shapes, axis=0, prepend=shapes[:1], append=shapes[-1:])
    return np.hstack([shapes, 2 * changes[:-1], 2 * changes[1:]]) / (shapes.std() + 1e-3)


def sample_signs(samples: np.ndarray, hz: float) -> tuple[np.ndarray, np.ndarray]:
    """For each step, the loudness by band (or the samples) about it, and whether its samples came."""
    step = step_samples(hz)
    steps = samples[: len(samples) // step * step].reshape(-1, step, samples.shape[1])
    heard = np.isfinite(steps).all(axis=(1, 2))
    steps = np.nan_to_num(steps)
    if hz >= AUDIO_HZ:
        runs = sliding_window_view(np.pad(steps.mean(axis=2).ravel(), step), 3 * step)[::step]
        power = np.abs(fft.rfft(runs * np.hanning(3 * step).astype(np.float32))) ** 2 @ _bands(3 * step)
        values = np.log(power + power.mean() / 30 + 1e-12)
    else:
        values = steps.mean(axis=1)
    values = (values - values[heard].sum(axis=0) / max(heard.sum(), 1)) * heard[:, None]
    values = values.astype(np.float32) / (values.std() + 1e-9)
    about = (np.arange(len(values))[:, None] + CONTEXT_STEPS).clip(0, len(values) - 1)
    return values[about].reshape(len(values), -1), heard


def nearest_features(
    imputed: Callable[[np.ndarray | None, np.ndarray], np.ndarray], seen: np.ndarray, heard: np.ndarray
) -> int:
    """Eq. 14 of Li et al. (MobiSys 2021): the delay at which frames least change what sound alone imputes.

    `seen` holds slow features by delay and window, and `heard` holds fast features by window.
    """
    from_sound = np.array([imputed(None, fast) for fast in heard])
    from_both = np.array([[imputed(*pair) for pair in zip(slow, heard, strict=True)] for slow in seen])
    return int(np.abs(from_both - from_sound).sum(axis=(1, 2)).argmin())


def _directions(signs: np.ndarray, hidden: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Unit vectors, less their mean: what never changes says nothing of the offset."""
    directions = np.maximum(signs @ hidden[:-1] + hidden[-1], 0) @ output
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9
    return directions - directions.mean(axis=0)


@cache
def _bands(length: int) -> np.ndarray:
    """Sums a spectrum's bins into bands that widen with frequency."""
    bins = length // 2 + 1
    band = np.log1p(6 * np.arange(bins) / bins) / np.log(7) * BANDS
    return np.eye(BANDS, dtype=np.float32)[band.astype(int)]


def _peak(values: np.ndarray) -> float:
    """The place of the largest value, refined by a parabola through its neighbours."""
    best = int(values.argmax())
    if best in (0, len(values) - 1):
        return best
    before, top, after = values[best - 1 : best + 2]
    return best + float((after - before) / (2 * (2 * top - before - after) + 1e-12))
