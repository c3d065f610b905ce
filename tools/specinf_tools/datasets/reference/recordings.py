"""Decodes recordings, rounds them as the reference data is rounded, and joins them into streams.

The published figures were measured on sound of 8 bits (µ-law) and on frames of 5 or 6 bits. A rebuilt set
gives the same figures only if it drops the same bits.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specinf_tools.datasets.reference.downloads import Download
from specinf_tools.datasets.videos import SOUND_HZ

Arrays = dict[str, Any]
Splits = Iterator[tuple[str, Arrays]]

SIDE = 32
MU = 255
MU_STEPS = 127  # on each side of silence


@dataclass(frozen=True)
class Clip:
    slow: np.ndarray
    fast: np.ndarray


def selection(name: str) -> list[dict[str, str]]:
    """A table, kept beside this file, of the parts of a download that a set uses."""
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def decode(
    video: Download, pixel_format: str, sample_format: str, most_frames: int, every: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The first frames, and all the sound as mono. FFmpeg mixes floats 3 dB louder than integers."""
    import av

    frames, runs = [], []
    resampler = av.AudioResampler(sample_format, "mono", SOUND_HZ)
    with video.blamed(av.FFmpegError, IndexError, ValueError), av.open(io.BytesIO(video.read()), "r") as file:
        for decoded in file.decode(file.streams.video[0], file.streams.audio[0]):
            if isinstance(decoded, av.AudioFrame):
                runs += resampler.resample(decoded)
            elif isinstance(decoded, av.VideoFrame):
                frames.append(decoded)
        pictures = np.stack(
            [frame.to_ndarray(format=pixel_format) for frame in frames[::every][:most_frames]]
        )
        sound = np.concatenate([run.to_ndarray()[0] for run in runs + resampler.resample(None)])
    return pictures.reshape(*pictures.shape[:3], -1), sound / (32768 if sound.dtype == np.int16 else 1)


def shrunk(frames: np.ndarray, bits: int) -> np.ndarray:
    """Frames (count, H, W, C) of 32x32 pixels, each the mean of its area, at the middle of its step."""
    rows, columns = (_shares(length) for length in frames.shape[1:3])
    means = (rows @ frames.transpose(0, 3, 1, 2) @ columns.T).transpose(0, 2, 3, 1)
    step = 256 >> bits
    return np.rint(means).astype(np.uint8) // step * step + step // 2


def _shares(length: int) -> np.ndarray:
    """How much of each new pixel (a row) each old one (a column) makes up. Pillow's BOX splits no pixels."""
    edges = np.linspace(0, length, SIDE + 1)
    covered = (edges[:, None] - np.arange(length)).clip(0, 1)
    return np.diff(covered, axis=0) * SIDE / length


def companded(sound: np.ndarray, length: int) -> np.ndarray:
    """So many samples, cut or filled with silence, after a round trip through 8-bit µ-law."""
    sound = np.pad(sound[:length], (0, max(0, length - len(sound)))).clip(-1, 1)
    steps = np.rint(np.log1p(MU * np.abs(sound)) / np.log1p(MU) * MU_STEPS).astype(np.float32)
    return np.sign(sound).astype(np.float32) * ((MU + 1) ** (steps / MU_STEPS) - 1) / MU


def joined(clips: Sequence[Clip], slow_hz: int, fast_hz: int) -> tuple[Arrays, np.ndarray]:
    """The clips end to end, as a two-stream file's arrays, and where each starts in the slow stream."""
    edges = np.cumsum([0] + [len(clip.slow) for clip in clips])
    fast = np.concatenate([clip.fast for clip in clips])
    return {
        "slow": np.concatenate([clip.slow for clip in clips]),
        "slow_hz": slow_hz,
        "fast": fast.reshape(len(fast), -1),
        "fast_hz": fast_hz,
        "clips": np.column_stack([edges[:-1], edges[1:]]) / slow_hz,
    }, edges[:-1]


def joined_videos(
    clips: Sequence[Clip], labels: Iterable[Iterable[tuple[int, int]]], frames: int, frame_hz: int
) -> Arrays:
    """`labels` has, for each clip, the first frame and the class of each of its windows of `frames`."""
    arrays, starts = joined(clips, frame_hz, SOUND_HZ)
    rows = [(start + first, label) for start, own in zip(starts, labels, strict=True) for first, label in own]
    firsts, numbers = np.transpose(rows)
    return arrays | {"windows": windows_s(firsts, frames, frame_hz), "labels": numbers}


def windows_s(firsts: np.ndarray, length: int, hz: int) -> np.ndarray:
    return (np.reshape(firsts, (-1, 1)) + np.array([0, length])) / hz
