"""What an emulated node's camera sees."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.footage import Footage
from specinf_host.inputs.images import read_images
from specinf_host.model import SHIPPED, Model
from specinf_tools.datasets.layout import SAMPLES_A_FRAME, WindowLayout
from specinf_tools.datasets.reading import read_streams

MOST_CAPTURES = 20_000  # which take 770 MB in a temporary file


def read_views(footage: Footage) -> Iterator[np.ndarray]:
    """What a node that watches captures, one view at a time."""
    for capture in footage:
        if capture.index >= MOST_CAPTURES:
            raise UserError(
                f"{footage.path} has over {MOST_CAPTURES:,} captures: cut it, or give a longer --period"
            )
        yield capture.view


def read_frames(path: Path | None, model: Model) -> np.ndarray:
    """uint8 frames of the model's shape: images, or the slow one of two streams."""
    if path and _holds_two_streams(path):
        return _slow_frames(path, WindowLayout.load(model.folder))
    if model.task.streams and not path:
        raise UserError(f"{model.name} takes a stream of frames: give --images a video, or two streams' .npz")
    return read_images([path or SHIPPED / "demo" / "photographs"], model.shape).pixels


def _holds_two_streams(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "slow.npy").exists()


def _slow_frames(path: Path, layout: WindowLayout) -> np.ndarray:
    streams = read_streams(path)
    layout.check(streams)
    values = streams.slow.values
    if not layout.sample_unit:
        return values
    length = layout.frames * SAMPLES_A_FRAME
    windows = values[: len(values) // length * length].reshape(-1, length, values.shape[1])
    return layout.packed(windows).reshape(-1, *layout.shape)
