"""Reads a fixed camera's footage, a video or a folder of images, as the captures that a node would take."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.inputs import images
from specinf_host.model.frontend import camera_bytes
from specinf_node.vision.scanner import VIEW_HEIGHT, VIEW_WIDTH

PERIOD_S = 0.5
VIEW_SIZE = (VIEW_WIDTH, VIEW_HEIGHT)
LONGEST_GAP_S = 3600  # between frames; a damaged timestamp would otherwise give captures without end
LARGEST_PICTURE = 640  # along the longer side


@dataclass(frozen=True)
class Capture:
    index: int
    time_s: float  # from the first
    picture: Image.Image  # RGB, in the footage's proportions
    view: np.ndarray  # uint16 RGB565 (120, 160)


class Footage:
    """A video gives a capture every `period_s`. A folder gives one for each image.

    Its images come at the times in their EXIF if all have one, and otherwise `period_s` apart by name.
    """

    def __init__(self, path: Path, period_s: float = PERIOD_S) -> None:
        if not path.exists():
            raise UserError(f"{path} does not exist: give a video or a folder of images")
        self.path, self.period_s = path, period_s
        self.skipped: list[Path] = []  # files in a folder that are no readable image, so far

    def __iter__(self) -> Iterator[Capture]:
        pictures = self._images() if self.path.is_dir() else self._frames()
        index, time_s, before_s = -1, -self.period_s, None
        for index, (picture, taken_s) in enumerate(pictures):
            is_dated = taken_s is not None and before_s is not None
            time_s += max(taken_s - before_s, self.period_s) if is_dated else self.period_s
            before_s = taken_s
            yield Capture(index, time_s, picture, to_view(picture))
        if index < 0:
            raise UserError(f"{self.path} holds no readable image: give a video, or JPEG or PNG files")

    def _images(self) -> Iterator[tuple[Image.Image, Any]]:
        self.skipped = []
        files = images.image_files(self.path)
        numbers_restart = len({file.name for file in files}) < len(files)  # in each folder of a camera's card
        for file, taken_s in images.in_time_order(files, folders_first=numbers_restart):
            picture = images.open_picture(file, LARGEST_PICTURE // 2)
            if picture is None:
                self.skipped.append(file)
            else:
                size = images.fitted(*picture.size, LARGEST_PICTURE)
                yield picture.convert("RGB").resize(size, Image.Resampling.BOX), taken_s

    def _frames(self) -> Iterator[tuple[Image.Image, Any]]:
        import av

        try:
            with av.open(str(self.path)) as video:
                for frame in _sampled(video, self.period_s):
                    yield images.video_picture(frame, video.streams.video[0], LARGEST_PICTURE), None
        except (av.FFmpegError, IndexError):
            raise UserError(f"{self.path} is damaged or is no video: save it as MP4") from None


def to_view(picture: Image.Image | np.ndarray) -> np.ndarray:
    """An RGB picture of any size, squeezed into a view with nothing cropped away."""
    picture = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    method = Image.Resampling.BOX if picture.width >= 2 * VIEW_WIDTH else Image.Resampling.BILINEAR
    pixels = camera_bytes(np.asarray(picture.resize(VIEW_SIZE, method)))
    return np.frombuffer(pixels, "<u2").reshape(VIEW_HEIGHT, VIEW_WIDTH)


def _sampled(video: Any, period_s: float) -> Iterator[Any]:
    """For each multiple of the period, the frame that is on show then."""
    stream = video.streams.video[0]
    frame_s = 1 / float(stream.guessed_rate or 25)
    # Containers round their timestamps, and a frame that is all but due counts as due.
    slack_s = min(frame_s, period_s) / 4
    is_steady = stream.average_rate == stream.guessed_rate
    shown, origin_s, time_s, taken = None, None, -frame_s, 0
    for packet in video.demux(stream):
        # Half of most videos' frames need no decoding: they are not captured, and no other refers to them.
        is_spare = False
        if is_steady and origin_s is not None and packet.pts is not None:
            due_in_s = (origin_s + slack_s - float(packet.pts * packet.time_base)) % period_s
            is_spare = frame_s + slack_s < due_in_s < period_s - slack_s
        stream.codec_context.skip_frame = "NONREF" if is_spare else "DEFAULT"
        for frame in packet.decode():
            if frame.time is not None and origin_s is None:
                origin_s = frame.time
            time_s = time_s + frame_s if frame.time is None else frame.time - origin_s
            if taken * period_s + LONGEST_GAP_S < time_s:
                raise UserError(f"{video.name} has no frame for over an hour: cut it at {time_s:.0f} s")
            while shown is not None and taken * period_s < time_s - slack_s:
                taken += 1
                yield shown
            shown = frame
    while shown is not None and taken * period_s < time_s + frame_s - slack_s:
        taken += 1
        yield shown
