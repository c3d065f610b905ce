"""Two labelled streams in memory."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError

SLACK_S = 0.25  # by which a labelled window may pass the end of its streams
MOST_CLASSES = 256
HELD_OUT_SHARE = 0.2
FEWEST_CLIPS = 10  # with fewer, long clips are cut up before some are held out


@dataclass(frozen=True)
class Stream:
    values: np.ndarray  # uint8 frames (count, H, W, C), or float32 samples (count, channels)
    hz: float

    @property
    def duration_s(self) -> float:
        return len(self.values) / self.hz

    def around(self, middles_s: np.ndarray, length: int) -> np.ndarray:
        """A run of `length` values about each middle, moved inward where it would pass an end."""
        firsts = np.rint(middles_s * self.hz - length / 2).astype(int).clip(0, len(self.values) - length)
        return np.stack([self.values[first : first + length] for first in firsts])


@dataclass(frozen=True)
class Streams:
    """Clips laid end to end. Clips and windows are rows of start and end in seconds, in order of time."""

    slow: Stream
    fast: Stream
    clips: np.ndarray
    windows: np.ndarray
    labels: np.ndarray
    classes: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def middles_s(self) -> np.ndarray:
        return self.windows.mean(axis=1)

    @property
    def clip_numbers(self) -> np.ndarray:
        """Each window's clip."""
        return np.searchsorted(self.clips[:, 0], self.middles_s, "right") - 1

    def only(self, windows: np.ndarray) -> "Streams":
        return replace(self, windows=self.windows[windows], labels=self.labels[windows])

    def named_as(self, classes: list[str]) -> "Streams":
        """The same streams, with labels that index another list of classes."""
        unknown = sorted({self.classes[label] for label in self.labels} - set(classes))
        if unknown:
            raise UserError(f"the model has no class {unknown[0]!r}: give data with the model's classes")
        numbers = np.array([classes.index(name) if name in classes else -1 for name in self.classes])
        return replace(self, labels=numbers[self.labels], classes=classes)

    def split(self, rng: np.random.Generator) -> tuple["Streams", "Streams"]:
        """Training and held-out windows. Neighbours are too alike to part, so whole clips are held out."""
        streams = self if len(np.unique(self.clip_numbers)) >= FEWEST_CLIPS else self._in_shorter_clips()
        clips = rng.permutation(np.unique(streams.clip_numbers))
        if len(clips) < 2:
            raise UserError("all the labelled windows lie together: label some at other times too")
        held_out = np.isin(streams.clip_numbers, clips[: max(1, round(HELD_OUT_SHARE * len(clips)))])
        return streams.only(~held_out), streams.only(held_out)

    def _in_shorter_clips(self) -> "Streams":
        runs = np.array_split(np.sort(self.windows[:, 0]), min(FEWEST_CLIPS, len(self)))
        edges = np.unique([*self.clips.ravel(), *(run[0] for run in runs[1:])])
        return replace(self, clips=np.stack([edges[:-1], edges[1:]], axis=1))


def limit_classes(classes: Sized, source: Path) -> None:
    if len(classes) > MOST_CLASSES:
        raise UserError(f"{source} has {len(classes)} classes: merge them into {MOST_CLASSES} or fewer")


def with_noise(windows: np.ndarray, snr_db: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add white noise to samples (windows, samples, channels), set against each window's own power."""
    deviation = np.sqrt(windows.var(axis=1).mean(axis=1)) * 10 ** (-np.asarray(snr_db, np.float32) / 20)
    return windows + deviation[:, None, None] * rng.standard_normal(windows.shape, np.float32)


def noise_name(snr_db: float) -> str:
    return f"{snr_db:g} dB" if snr_db < np.inf else "clean"
