"""How a model cuts its windows from two streams."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.fusion.streams import AUDIO_HZ
from specinf_host.model import stored_fields
from specinf_host.model.frontend import BLOCK
from specinf_tools.datasets.streams import Stream, Streams

FORMAT = 1
FILE = "layout.json"
MOST_FRAMES = 16
MOST_SIDE = 96
NOISE_LEVELS_DB = (-10, 0, math.inf)
SAMPLES_A_FRAME = BLOCK * BLOCK
GREYS_A_NEPER = 20  # packed samples are companded, so that the coder keeps faint motion too
QUIET_SHARE = 1 / 256  # of the largest sample: below it the companding is linear


@dataclass(frozen=True)
class WindowLayout:
    """A slow stream of samples is packed into grey frames: a block for each channel, filled row by row."""

    frames: int
    shape: tuple[int, int, int]
    slow_hz: float
    fast_samples: int
    fast_channels: int
    fast_hz: float
    sample_unit: float | None  # a slow sample x has the grey 128 + GREYS_A_NEPER * asinh(x / sample_unit)
    crop: tuple[int, int, int, int] | None = None  # of the videos that the frames came from

    @classmethod
    def of(cls, streams: Streams, window_s: float | None = None) -> "WindowLayout":
        slow, fast = streams.slow, streams.fast
        window_s = window_s or usual_window_s(streams.windows)
        if slow.values.ndim == 2:
            shape, per_frame = (BLOCK, BLOCK * slow.values.shape[1], 1), SAMPLES_A_FRAME
            unit = float(np.quantile(np.abs(slow.values), 0.9999)) * QUIET_SHARE or 1.0
        else:
            shape, per_frame, unit = slow.values.shape[1:], 1, None
        frames = max(1, round(window_s * slow.hz / per_frame))
        if frames > MOST_FRAMES:
            longest_s = MOST_FRAMES * per_frame / slow.hz
            raise UserError(
                f"a window holds at most {MOST_FRAMES} frames: give --window {longest_s:g} or less"
            )
        if any(side % BLOCK or side > MOST_SIDE for side in shape[:2]):
            raise UserError(
                f"the slow stream makes frames of {shape[1]}x{shape[0]}: each side must be a multiple of "
                f"{BLOCK} up to {MOST_SIDE}, so resize the frames or keep fewer channels"
            )
        fast_samples = max(1, round(frames * per_frame / slow.hz * fast.hz))
        layout = cls(frames, shape, slow.hz, fast_samples, fast.values.shape[1], fast.hz, unit)
        layout.check(streams)
        return layout

    @classmethod
    def load(cls, folder: Path) -> "WindowLayout":
        if not (folder / FILE).is_file():
            raise UserError(f"{folder.name} is no two-stream model: give one that train-fusion made")
        with stored_fields(folder / FILE, FORMAT) as fields:
            fields["shape"] = tuple(fields["shape"])
            return cls(**fields)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(json.dumps({"format": FORMAT} | asdict(self)) + "\n", encoding="utf-8")

    @property
    def slow_length(self) -> int:
        return self.frames * (SAMPLES_A_FRAME if self.sample_unit else 1)

    @property
    def window_s(self) -> float:
        return self.slow_length / self.slow_hz

    @property
    def frame_hz(self) -> float:
        return self.frames / self.window_s

    @property
    def has_audio(self) -> bool:
        return self.fast_hz >= AUDIO_HZ

    @property
    def noise_levels_db(self) -> tuple[float, ...]:
        """The signal-to-noise ratios of the fast stream that a model is calibrated for."""
        return NOISE_LEVELS_DB if self.has_audio else (math.inf,)

    def check(self, streams: Streams) -> None:
        """Refuse streams that are unlike the model's."""
        slow_shape = (self.shape[1] // BLOCK,) if self.sample_unit else self.shape
        for name, stream, shape, hz in (
            ("slow", streams.slow, slow_shape, self.slow_hz),
            ("fast", streams.fast, (self.fast_channels,), self.fast_hz),
        ):
            if stream.values.shape[1:] != shape or not np.isclose(stream.hz, hz, rtol=2e-3):
                raise UserError(
                    f"the {name} stream has values shaped {stream.values.shape[1:]} at {stream.hz:g} Hz, and "
                    f"the model takes {shape} at {hz:g} Hz: give data like the model's"
                )
            if stream.duration_s < self.window_s:
                raise UserError(
                    f"the {name} stream is shorter than a window of {self.window_s:g} s: give more"
                )

    def slow_windows(self, slow: Stream, middles_s: np.ndarray) -> np.ndarray:
        """uint8 (windows, frames, H, W, C)"""
        values = slow.around(middles_s, self.slow_length)
        return self.packed(values) if self.sample_unit else values

    def fast_windows(self, fast: Stream, middles_s: np.ndarray) -> np.ndarray:
        return fast.around(middles_s, self.fast_samples)

    def packed(self, samples: np.ndarray) -> np.ndarray:
        """Frames of samples (windows, samples, channels)."""
        assert self.sample_unit
        greys = as_pixels(128 + GREYS_A_NEPER * np.arcsinh(samples / self.sample_unit))
        blocks = greys.reshape(len(samples), self.frames, BLOCK, BLOCK, -1)
        return blocks.swapaxes(-1, -2).reshape(len(samples), self.frames, *self.shape)


def usual_window_s(windows: np.ndarray) -> float:
    """A length that holds most of the labelled spans."""
    return float(np.quantile(np.diff(windows), 0.9))


def as_pixels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)
