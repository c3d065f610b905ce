"""Reads users' images as they come, and frames them as the node's camera would."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from specinf_host.errors import UserError
from specinf_host.inputs.names import class_name, folded

MOST_IMAGES = 500_000
MOST_DECODED_PIXELS = 100_000_000
Image.MAX_IMAGE_PIXELS = 250_000_000  # phones take 200 million, and only a fraction of a JPEG's is decoded
VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4"}
VIDEO_SUFFIXES |= {".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"}
# Pillow also hands EPS and the like to outside programs; users' folders get no such power.
FORMATS = ["AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
SPLIT_OF_FOLDER = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
SYSTEM_PREFIXES = (".", "__MACOSX", "@eaDir", "lost+found", "System Volume Information")
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)

Shape = tuple[int, int, int]


@dataclass
class Images:
    pixels: np.ndarray  # uint8 (image, height, width, channel)
    labels: list[str | None]  # class names
    names: list[str]  # a file, with #index for one of the many in an .npz or a video
    classes: list[str]
    skipped: list[str] = field(default_factory=list)  # files in folders that are no readable image

    def labels_among(self, classes: Sequence[str]) -> list[str | None]:
        """Each image's label as `classes` spell it, or None if it is not one of them."""
        spellings = {folded(name): name for name in classes} | {name: name for name in classes}
        known = {name: spellings.get(name) or spellings.get(folded(name)) for name in self.classes}
        return [label and known[label] for label in self.labels]


def read_images(paths: Sequence[Path], shape: Shape) -> Images:
    """Read folders (a subfolder names a class), image files, videos and .npz files, in the order given."""
    parts = [_read(Path(path), shape) for path in paths]
    _require_few(sum(len(part.names) for part in parts), paths[-1])
    return Images(
        np.concatenate([part.pixels for part in parts]),
        [label for part in parts for label in part.labels],
        [name for part in parts for name in part.names],
        list(dict.fromkeys(name for part in parts for name in part.classes)),
        [name for part in parts for name in part.skipped],
    )


def split_folders(path: Path) -> dict[str, Path]:
    """The parts of a folder that is laid out as train/CLASS/, val/CLASS/ and test/CLASS/."""
    folders = [folder for folder in _visible(path) if folder.is_dir()] if path.is_dir() else []
    splits = {split: folder for folder in folders if (split := SPLIT_OF_FOLDER.get(folder.name.casefold()))}
    # Alone among other folders, one called train holds trains.
    return splits if len(splits) > 1 or len(folders) == 1 else {}


def image_files(folder: Path) -> list[Path]:
    """Every file under a folder that a user can see, in sorted order. Some may be no image."""
    files = []
    for file in _visible_files(folder, set()):
        files.append(file)
        _require_few(len(files), folder)
    return files


def folder_labels(folder: Path, files: Iterable[Path]) -> list[str | None]:
    """Each file's class: the name of its first subfolder, past a split's."""
    spellings: dict[str, str] = {}
    splits = {split.name for split in split_folders(folder).values()}
    return [_class_of(file.relative_to(folder), splits, spellings) for file in files]


def in_time_order(files: Iterable[Path], folders_first: bool = False) -> list[tuple[Path, float | None]]:
    """Files in the order of their capture, whatever their folders, each with its time in seconds.

    That is by EXIF if every image has a time there. Otherwise it is by name, with 9 before 10, and no times.
    """
    by_name = sorted(
        files, key=lambda file: ([] if folders_first else _natural(file.name), _natural(str(file)))
    )
    times: dict[Path, float | None] = {}
    for file in by_name:
        with suppress(*UNREADABLE), Image.open(file, formats=FORMATS) as image:
            times[file] = _taken_s(image)
            if times[file] is None:
                return [(file, None) for file in by_name]
    return sorted(((file, times.get(file)) for file in by_name), key=lambda pair: pair[1] or 0)


def open_picture(path: Path, least_side: int) -> Image.Image | None:
    """An upright RGB or grey image, perhaps shrunk but not below `least_side`. None if it is unreadable."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            # A JPEG decodes far faster at a fraction of its size.
            image.draft(None, (least_side, least_side))
            has_no_white = image.mode == "F" or (image.mode == "I" and image.format == "TIFF")
            if has_no_white or image.width * image.height > MOST_DECODED_PIXELS:
                return None
            return _opaque(ImageOps.exif_transpose(image))
    except UNREADABLE:
        return None


def video_picture(frame: Any, stream: Any, longest: int) -> Image.Image:
    """A decoded frame as a player would show it, upright and with square pixels."""
    width, height = fitted(frame.width * (stream.sample_aspect_ratio or 1), frame.height, longest)
    picture = frame.to_image(width=width, height=height, interpolation="AREA")
    return picture.rotate(frame.rotation, expand=True)


def fitted(width: float, height: float, longest: int) -> tuple[int, int]:
    scale = min(longest / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def framed(image: Image.Image, shape: Shape) -> np.ndarray:
    """The largest centred part that has the model's proportions, averaged down to its size."""
    height, width, channels = shape
    image = _opaque(image)
    shrinking = image.width >= 2 * width
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    image = ImageOps.fit(image.convert("RGB" if channels == 3 else "L"), (width, height), method)
    return np.asarray(image).reshape(shape)


def _opaque(image: Image.Image) -> Image.Image:
    """With 8 bits a channel, on white."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _taken_s(image: Image.Image) -> float | None:
    """On the camera's own clock, read as if that were UTC."""
    exif = image.getexif()
    details = exif.get_ifd(ExifTags.IFD.Exif)
    stamp = details.get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTime)
    fraction = re.sub(r"\D", "", str(details.get(ExifTags.Base.SubsecTimeOriginal, "")))
    try:
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", str(stamp))[:6])
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return moment.timestamp() + float(f"0.{fraction}")


def _natural(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def _read(path: Path, shape: Shape) -> Images:
    if not path.exists():
        raise UserError(f"{path} does not exist: give an image, a folder of images, a video or an .npz")
    if path.is_dir():
        return _read_folder(path, shape)
    if path.suffix.lower() == ".npz":
        return _read_arrays(path, shape)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        # Small arrays, kept one by one, would each pin a decoded frame's worth of the heap.
        frames = np.fromiter(_video_frames(path, shape), np.dtype((np.uint8, shape)))
        return Images(frames, [None] * len(frames), _numbered(path, len(frames)), [])
    pixels = _read_picture(path, shape)
    if pixels is None:
        raise UserError(f"{path} is damaged, too large or no image: save it as JPEG")
    return Images(pixels[None], [None], [str(path)], [])


def _read_picture(path: Path, shape: Shape) -> np.ndarray | None:
    picture = open_picture(path, 4 * max(shape))
    return framed(picture, shape) if picture else None


def _read_folder(folder: Path, shape: Shape) -> Images:
    files = image_files(folder)
    with ThreadPoolExecutor() as pool:
        pictures = dict(zip(files, pool.map(lambda file: _read_picture(file, shape), files), strict=True))
    readable = {file: pixels for file, pixels in pictures.items() if pixels is not None}
    if not readable:
        raise UserError(f"{folder} holds no readable image: save them as JPEG or PNG")
    labels = folder_labels(folder, readable)
    skipped = [str(file) for file in files if file not in readable]
    pixels = np.stack(list(readable.values()))
    return Images(pixels, labels, list(map(str, readable)), sorted(set(filter(None, labels))), skipped)


def _visible_files(folder: Path, above: set[Path]) -> Iterator[Path]:
    """In sorted order, through links but not round a loop of them."""
    above = above | {folder.resolve()}
    for path in _visible(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from _visible_files(path, above)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(SYSTEM_PREFIXES))


def _class_of(relative: Path, splits: set[str], spellings: dict[str, str]) -> str | None:
    folders = relative.parts[1:-1] if relative.parts[0] in splits else relative.parts[:-1]
    if not folders:
        return None
    name = class_name(folders[0].strip())
    return spellings.setdefault(folded(name), name)


def _read_arrays(path: Path, shape: Shape) -> Images:
    try:
        with np.lib.npyio.NpzFile(path) as file:  # type: ignore[arg-type]
            x, y, listed = file["x"], file.get("y"), file.get("classes")
        classes = [] if listed is None else listed.astype(str).ravel().tolist()
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} must be a whole .npz with plain arrays x, y and classes") from None
    if x.ndim == 3 and x.shape[-1] not in (1, 3, 4):  # grey images, and not one image's channels
        x = x[..., None]
    if x.dtype != np.uint8 or x.ndim != 4 or x.shape[-1] not in (1, 3, 4) or not x.size:
        raise UserError(f"{path}: x is {x.dtype} {x.shape}; save uint8 (images, height, width, channels)")
    _require_few(len(x), path)
    if x.shape[1:] != shape:
        x = np.stack([framed(Image.fromarray(i[..., 0] if i.shape[-1] == 1 else i), shape) for i in x])
    if y is None:
        return Images(x, [None] * len(x), _numbered(path, len(x)), [])
    if y.size != len(x) or not np.isin(y, np.arange(len(classes))).all():
        raise UserError(f"{path}: y must hold one index into classes, from 0, for each image of x")
    return Images(x, [classes[int(index)] for index in y.ravel()], _numbered(path, len(x)), classes)


def _video_frames(path: Path, shape: Shape) -> Iterator[np.ndarray]:
    import av

    try:
        with av.open(str(path)) as video:
            count, stream = 0, video.streams.video[0]
            _require_few(stream.frames, path)
            for count, frame in enumerate(video.decode(video=0), 1):
                _require_few(count, path)
                yield framed(video_picture(frame, stream, 8 * max(shape)), shape)
            if not count:
                raise UserError(f"{path} holds no frame: give another video")
    except (av.FFmpegError, IndexError):
        raise UserError(f"{path} is damaged or is no video: save it as MP4") from None


def _numbered(path: Path, count: int) -> list[str]:
    return [f"{path}#{index}" for index in range(count)]


def _require_few(count: int, path: Path) -> None:
    if count > MOST_IMAGES:
        raise UserError(f"{path} takes the images past the limit of {MOST_IMAGES:,}: give a part of them")
