"""Reads two labelled streams from an .npz file, or from videos and their labels."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.model import Model
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import SLACK_S, Stream, Streams, limit_classes
from specinf_tools.datasets.videos import Framing, read_videos

ARRAYS = ("slow", "slow_hz", "fast", "fast_hz", "clips", "windows", "labels", "classes")
MOST_BYTES = 8 << 30


def read_training(
    data: Path, validation: Path | None, framing: Framing
) -> tuple[Streams, Streams, WindowLayout]:
    """Streams to learn from, streams to hold out, and their windows. A folder may hold both as .npz files."""
    if (data / "train.npz").is_file():
        validation = validation or next(data.glob("val*.npz"), None)
        data = data / "train.npz"
    training = read_streams(data, framing)
    if len(np.unique(training.labels)) < 2:
        raise UserError(f"{data} has only one class: label windows of two or more")
    layout = replace(WindowLayout.of(training, framing.window_s), crop=framing.crop)
    if validation is None:
        return *training.split(np.random.default_rng(0)), layout
    held_out = read_streams(validation, replace(framing, frame_hz=layout.frame_hz))
    layout.check(held_out)
    return training, held_out.named_as(training.classes), layout


def framing_of(model: Model) -> Framing:
    """How videos became this model's frames and windows."""
    layout = WindowLayout.load(model.folder)
    return Framing(
        (model.width, model.height), model.channels == 1, layout.crop, layout.window_s, model.frame_hz
    )


def read_streams(path: Path, framing: Framing | None = None) -> Streams:
    """`framing` says how videos become frames. An .npz file is taken as it is."""
    if not path.exists():
        raise UserError(f"{path} does not exist: give an .npz file, a table of labels or a folder of videos")
    streams = _read_arrays(path) if path.suffix.lower() == ".npz" else read_videos(path, framing or Framing())
    return streams.only(np.argsort(streams.middles_s, kind="stable"))


def _read_arrays(path: Path) -> Streams:
    arrays = _load(path)

    def require(holds: object, name: str, what: str) -> None:
        if not holds:
            found = f"{arrays[name].dtype} {arrays[name].shape}"
            raise UserError(f"{path}: `{name}` ({found}) must be {what}. Save it so")

    for name in ARRAYS[:-1]:
        numeric = arrays[name].dtype.kind in "iuf" and arrays[name].size
        require(numeric and np.isfinite(arrays[name]).all(), name, "finite numbers")
    for name in ("slow_hz", "fast_hz"):
        require(arrays[name].size == 1 and arrays[name] > 0, name, "one positive number")
    slow, fast, labels, classes = (arrays[name] for name in ("slow", "fast", "labels", "classes"))
    require(fast.ndim <= 2 and fast.size <= len(fast) ** 2, "fast", "samples by channels")
    fast = fast.reshape(len(fast), -1).astype(np.float32, copy=False)
    if slow.ndim <= 2:
        require(slow.size <= len(slow) ** 2, "slow", "samples by channels")
        slow = slow.reshape(len(slow), -1).astype(np.float32, copy=False)
    else:
        slow = slow[..., None] if slow.ndim == 3 else slow
        require(slow.dtype == np.uint8 and slow.shape[3:] in ((1,), (3,)), "slow", "uint8 grey or RGB frames")
    pair = Stream(slow, arrays["slow_hz"].item()), Stream(fast, arrays["fast_hz"].item())

    end_s = min(stream.duration_s for stream in pair)
    for name in ("clips", "windows"):
        spans = arrays[name]
        require(
            spans.shape[1:] == (2,) and (np.diff(spans) > 0).all(), name, "rows of a start and a later end"
        )
        inside = spans.min() >= 0 and spans.max() <= end_s + SLACK_S
        require(inside, name, f"in seconds, within the {end_s:g} s that both streams cover")
    clips, windows = np.sort(arrays["clips"], axis=0).astype(float), arrays["windows"].astype(float)
    require(classes.ndim == 1 and len(set(classes)) == len(classes), "classes", "a list of distinct names")
    require(labels.shape == (len(windows),), "labels", "one number for each window")
    require(np.isin(labels, range(len(classes))).all(), "labels", "indexes into `classes`, from 0")
    limit_classes(classes, path)
    return Streams(*pair, clips, windows, labels.astype(int), classes.astype(str).tolist())


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise UserError(f"{path} holds over {MOST_BYTES >> 30} GiB: keep fewer clips")
        with np.load(path) as saved:
            missing = [name for name in ARRAYS if name not in saved]
            if missing:
                raise UserError(f"{path} has no `{missing[0]}`: two streams need {', '.join(ARRAYS)}")
            return {name: saved[name] for name in ARRAYS}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise UserError(f"{path} cannot be read ({error}): save plain arrays with numpy.savez") from None
