"""Turns labelled videos into two streams: small frames, and sound."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from specinf_host.errors import UserError
from specinf_host.model.frontend import BLOCK
from specinf_tools.datasets.layout import MOST_FRAMES, usual_window_s
from specinf_tools.datasets.streams import SLACK_S, Stream, Streams, limit_classes

SOUND_HZ = 8000
MOST_HOURS = 12


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int] = (32, 32)  # width and height
    grey: bool = False
    crop: tuple[int, int, int, int] | None = None  # left, top, width and height; else the picture's middle
    window_s: float | None = None
    frame_hz: float | None = None  # else the first video's, divided down until a window's frames fit

    def __post_init__(self) -> None:
        if any(side % BLOCK for side in self.size):
            raise UserError(f"--size {self.size[0]} is no multiple of {BLOCK}: give one, such as 32")
        if self.crop and not min(self.crop[2:]):
            raise UserError("--crop keeps no pixels: give the left, the top, the width and the height")

    def frame(self, decoded: Any) -> np.ndarray:
        upright = (
            (decoded.height, decoded.width) if decoded.rotation % 180 else (decoded.width, decoded.height)
        )
        left, top, width, height = self.crop or (0, 0, *upright)
        if left + width > upright[0] or top + height > upright[1]:
            raise UserError(f"--crop passes the edge of a {upright[0]}x{upright[1]} picture: move it")
        # FFmpeg does most of the shrinking as it converts the colours, which is many times quicker.
        shrink = max(1, min(width, height) // (4 * max(self.size)))
        picture = decoded.to_image(
            width=decoded.width // shrink, height=decoded.height // shrink, interpolation="AREA"
        )
        picture = picture.rotate(decoded.rotation, expand=True).convert("L" if self.grey else "RGB")
        picture = picture.crop([edge // shrink for edge in (left, top, left + width, top + height)])
        return np.atleast_3d(np.array(ImageOps.fit(picture, self.size, Image.Resampling.BOX)))


def read_videos(path: Path, framing: Framing) -> Streams:
    import av

    from specinf_tools.datasets.labels import Span, read_labels

    spans = read_labels(path)
    by_video: dict[Path, list[Span]] = {}
    for span in sorted(spans):
        by_video.setdefault(span.video, []).append(span)
    window_s = framing.window_s or usual_window_s(np.array([(span.start_s, span.end_s) for span in spans]))
    classes = sorted({span.label for span in spans})
    limit_classes(classes, path)
    frame_hz, end_s = framing.frame_hz, 0.0
    frames, sounds, clips, windows, labels = [], [], [], [], []
    for video, labelled in by_video.items():
        try:
            with av.open(video) as container:
                _check(container, video, *max((span.end_s, span.label) for span in labelled), end_s)
                native_hz = float(container.streams.video[0].guessed_rate or 25)
                frame_hz = frame_hz or native_hz / np.ceil(window_s * native_hz / (MOST_FRAMES + 0.49))
                pictures, sound = _decode(container, framing, frame_hz)
        except (av.FFmpegError, EOFError) as error:
            raise UserError(f"{video} cannot be decoded ({error}): mend it, or delete its labels") from None
        start_s, end_s = end_s, end_s + len(pictures) / frame_hz
        length = round(end_s * SOUND_HZ) - round(start_s * SOUND_HZ)
        frames.append(pictures)
        sounds.append(np.pad(sound[:length], (0, max(0, length - len(sound)))))
        clips.append((start_s, end_s))
        windows += [(start_s + span.start_s, start_s + span.end_s) for span in labelled]
        labels += [classes.index(span.label) for span in labelled]
    assert frame_hz
    slow, fast = Stream(np.concatenate(frames), frame_hz), Stream(np.concatenate(sounds)[:, None], SOUND_HZ)
    return Streams(slow, fast, np.array(clips), np.array(windows), np.array(labels), classes)


def _check(container: Any, video: Path, last_s: float, label: str, read_s: float) -> None:
    duration_s = (container.duration or 0) / 1e6 or last_s
    if not (container.streams.video and container.streams.audio):
        raise UserError(f"{video} lacks pictures or sound: give videos that have both")
    if read_s + duration_s > MOST_HOURS * 3600:
        raise UserError(f"the videos last over {MOST_HOURS} hours: label fewer, or trim them")
    if last_s > duration_s + SLACK_S:
        raise UserError(
            f"{video} lasts {duration_s:.2f} s, but its label {label!r} ends at {last_s:g}: "
            "give times in seconds from the start of each video"
        )


def _decode(container: Any, framing: Framing, frame_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Frames and sound at steady rates from the first picture on, each placed by its timestamp."""
    import av

    resampler = av.AudioResampler("flt", "mono", SOUND_HZ)
    pictures: list[np.ndarray] = []
    runs = []
    origin_s = None
    for decoded in container.decode(video=0, audio=0):
        if isinstance(decoded, av.AudioFrame):
            runs += resampler.resample(decoded)
            continue
        time_s = len(pictures) / frame_hz if decoded.time is None else decoded.time
        origin_s = time_s if origin_s is None else origin_s
        slot = int((time_s - origin_s) * frame_hz + 0.25)
        if slot >= len(pictures):
            pictures += pictures[-1:] * (slot - len(pictures))
            pictures.append(framing.frame(decoded))
    if origin_s is None:
        raise EOFError("it has no pictures")
    sound = np.zeros(round(len(pictures) / frame_hz * SOUND_HZ), np.float32)
    place = 0
    for run in runs + resampler.resample(None):
        stamped = place if run.time is None else round((run.time - origin_s) * SOUND_HZ)
        # Containers round their timestamps, so only a real gap moves the sound.
        place = stamped if abs(stamped - place) > SOUND_HZ // 200 else place
        samples = run.to_ndarray()[0, max(0, -place) : max(0, len(sound) - place)]
        sound[max(0, place) :][: len(samples)] = samples
        place += run.samples
    return np.stack(pictures), sound
