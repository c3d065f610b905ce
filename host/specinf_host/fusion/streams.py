"""What has arrived of each stream, and how its clock stands against the host's."""

import math
from collections import deque

import numpy as np

from specinf_host.messages import Samples

AUDIO_HZ = 2000  # a fast stream sampled at least this often is sound
CLOCK_MEMORY_S = 10.0
KEPT_S = 30.0
MAX_RUNS = 8192


class ArrivalClock:
    """A stream's clock, judged by arrivals. Delays only add, so the promptest recent arrival counts."""

    def __init__(self) -> None:
        self.position_s = -math.inf  # how far the stream has come, on its own clock
        self.heard_s = -math.inf  # when it last gave a sign of life, on the host's
        self._origins: deque[tuple[float, float]] = deque()

    def note(self, position_s: float, now_s: float) -> None:
        self.position_s = max(self.position_s, position_s)
        self.heard_s = now_s
        origin_s = now_s - position_s
        while self._origins and self._origins[-1][1] >= origin_s:
            self._origins.pop()
        self._origins.append((now_s, origin_s))
        while self._origins[0][0] < now_s - CLOCK_MEMORY_S:
            self._origins.popleft()

    @property
    def started(self) -> bool:
        return bool(self._origins)

    @property
    def origin_s(self) -> float:
        """The host's time at the stream's time 0."""
        return self._origins[0][1]


class FastStream:
    """The latest samples. Runs are kept by reference, so engines that share a microphone share them."""

    def __init__(self, hz: float, channels: int, window: int) -> None:
        self.hz = hz
        self.channels = channels
        self.window = window  # in samples
        self.clock = ArrivalClock()
        self._runs: deque[Samples] = deque(maxlen=MAX_RUNS)

    def misfit(self, samples: Samples) -> str | None:
        """Why these samples are of another kind than the model's. Any sound will do for any other."""
        channels = samples.values.shape[1]
        is_sound = samples.hz >= AUDIO_HZ
        if is_sound == (self.hz >= AUDIO_HZ) and (is_sound or channels == self.channels):
            return None
        return (
            f"the fast stream has {channels} x {samples.hz:g} Hz, and the model takes {self.channels} x "
            f"{self.hz:g} Hz: it is ignored, so give --audio a source like the model's"
        )

    def add(self, samples: Samples, now_s: float) -> None:
        self._runs.append(samples)
        self.clock.note(_end_s(samples), now_s)
        while _end_s(self._runs[0]) < _end_s(samples) - KEPT_S:
            self._runs.popleft()

    @property
    def window_s(self) -> float:
        return self.window / self.hz

    def middle_before(self, time_s: float, lag_s: float) -> float | None:
        """The middle of the window that ends at the host's `time_s`, or with a stream just short of it."""
        if not self.clock.started:
            return None
        end_s = time_s - self.clock.origin_s
        if 0 < end_s - self.clock.position_s < lag_s:
            end_s = self.clock.position_s
        return end_s - self.window_s / 2

    def around(self, middle_s: float) -> tuple[np.ndarray, float]:
        """A window of samples, zero where none came, and the share of them that came."""
        values = self.read(middle_s - self.window_s / 2, self.window)
        present = np.isfinite(values)
        return np.where(present, values, 0), float(present.mean())

    def read(self, start_s: float, count: int) -> np.ndarray:
        """`count` samples at the model's rate, NaN where none came."""
        hz = self._runs[-1].hz if self._runs else self.hz
        first, size = round(start_s * hz), max(round(count * hz / self.hz), 1)
        values = np.full((size, self.channels), np.nan, np.float32)
        for run in reversed(self._runs):
            if run.first + len(run.values) <= first:
                break
            start, stop = max(first, run.first), min(first + size, run.first + len(run.values))
            if start < stop:
                piece = run.values[start - run.first : stop - run.first]
                mixed = piece if piece.shape[1] == self.channels else piece.mean(axis=1, keepdims=True)
                values[start - first : stop - first] = mixed
        return values if hz == self.hz else _resampled(values, count)


def _end_s(samples: Samples) -> float:
    return (samples.first + len(samples.values)) / samples.hz


def _resampled(values: np.ndarray, count: int) -> np.ndarray:
    present = np.isfinite(values)
    spectrum = np.fft.rfft(np.where(present, values, 0), axis=0, norm="forward")
    nearest = np.arange(count) * len(values) // count
    return np.where(present[nearest], np.fft.irfft(spectrum, count, axis=0, norm="forward"), np.nan)
