"""Reads users' images as they come, and frames them as the node's camera would."""

import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from specinf_host.errors import UserError

MOST_IMAGES = 500_000
VIDEO_SUFFIXES = {".avi", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}
# Pillow also hands EPS and the like to outside programs; users' folders get no such power.
FORMATS = ["AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
SPLIT_FOLDERS = {"test", "testing", "train", "training", "val", "valid", "validation"}

Shape = tuple[int, int, int]


@dataclass
class Images:
    pixels: np.ndarray  # uint8 (image, height, width, channel)
    labels: list[str | None]  # class names
    names: list[str]  # a file, with #index for one of the many in an .npz or a video
    classes: list[str]
    skipped: list[str] = field(default_factory=list)  # files in folders that are no readable image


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


def framed(image: Image.Image, shape: Shape) -> np.ndarray:
    """The largest centred part that has the model's proportions, averaged down to its size."""
    height, width, channels = shape
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    shrinking = image.width >= 2 * width
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    image = ImageOps.fit(image.convert("RGB" if channels == 3 else "L"), (width, height), method)
    return np.asarray(image).reshape(shape)


def _read(path: Path, shape: Shape) -> Images:
    if not path.exists():
        raise UserError(f"{path} does not exist: give an image, a folder of images, a video or an .npz")
    if path.is_dir():
        return _read_folder(path, shape)
    if path.suffix.lower() == ".npz":
        return _read_arrays(path, shape)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        frames = np.stack(list(_video_frames(path, shape)))
        return Images(frames, [None] * len(frames), _numbered(path, len(frames)), [])
    pixels = _read_picture(path, shape)
    if pixels is None:
        raise UserError(f"{path} is damaged or is no image: save it as JPEG or PNG")
    return Images(pixels[None], [None], [str(path)], [])


def _read_picture(path: Path, shape: Shape) -> np.ndarray | None:
    try:
        with Image.open(path, formats=FORMATS) as image:
            # A JPEG decodes far faster at a fraction of its size.
            image.draft(None, (4 * max(shape),) * 2)
            return framed(ImageOps.exif_transpose(image), shape)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def _read_folder(folder: Path, shape: Shape) -> Images:
    files = []
    for file in _visible_files(folder, set()):
        files.append(file)
        _require_few(len(files), folder)
    with ThreadPoolExecutor() as pool:
        pictures = dict(zip(files, pool.map(lambda file: _read_picture(file, shape), files), strict=True))
    readable = {file: pixels for file, pixels in pictures.items() if pixels is not None}
    if not readable:
        raise UserError(f"{folder} holds no readable image: save them as JPEG or PNG")
    spellings: dict[str, str] = {}
    labels = [_class_of(file.relative_to(folder), spellings) for file in readable]
    skipped = [str(file) for file in files if file not in readable]
    pixels = np.stack(list(readable.values()))
    return Images(pixels, labels, list(map(str, readable)), sorted(spellings.values()), skipped)


def _visible_files(folder: Path, above: set[Path]) -> Iterator[Path]:
    """In sorted order, through links but not round a loop of them."""
    above = above | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX", "@eaDir")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from _visible_files(path, above)


def _class_of(relative: Path, spellings: dict[str, str]) -> str | None:
    """The first folder's name, past a split such as train/. `Cat` and `cat` are one class."""
    folders = relative.parts[:-1]
    if len(folders) > 1 and folders[0].casefold() in SPLIT_FOLDERS:
        folders = folders[1:]
    return spellings.setdefault(folders[0].strip().casefold(), folders[0].strip()) if folders else None


def _read_arrays(path: Path, shape: Shape) -> Images:
    try:
        with np.lib.npyio.NpzFile(path) as file:  # type: ignore[arg-type]
            x, y, listed = file["x"], file.get("y"), file.get("classes")
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{path} must be an .npz with plain arrays x, y and classes") from None
    x = x[..., None] if x.ndim == 3 else x
    if x.dtype != np.uint8 or x.ndim != 4 or x.shape[-1] not in (1, 3, 4) or not x.size:
        raise UserError(f"{path}: x is {x.dtype} {x.shape}; save uint8 (images, height, width, channels)")
    _require_few(len(x), path)
    if x.shape[1:] != shape:
        x = np.stack([framed(Image.fromarray(i[..., 0] if i.shape[-1] == 1 else i), shape) for i in x])
    if y is None:
        return Images(x, [None] * len(x), _numbered(path, len(x)), [])
    classes = [] if listed is None else listed.astype(str).ravel().tolist()
    if y.size != len(x) or not np.isin(y, np.arange(len(classes))).all():
        raise UserError(f"{path}: y must hold one index into classes, from 0, for each image of x")
    return Images(x, [classes[int(index)] for index in y.ravel()], _numbered(path, len(x)), classes)


def _video_frames(path: Path, shape: Shape) -> Iterator[np.ndarray]:
    import av

    try:
        with av.open(str(path)) as video:
            count = 0
            for count, frame in enumerate(video.decode(video=0), 1):
                _require_few(count, path)
                yield framed(frame.to_image().rotate(frame.rotation, expand=True), shape)
            if not count:
                raise UserError(f"{path} holds no frame: give another video")
    except (av.FFmpegError, IndexError):
        raise UserError(f"{path} is damaged or is no video: save it as MP4") from None


def _numbered(path: Path, count: int) -> list[str]:
    return [f"{path}#{index}" for index in range(count)]


def _require_few(count: int, path: Path) -> None:
    if count > MOST_IMAGES:
        raise UserError(f"{path} takes the images past the limit of {MOST_IMAGES:,}: give a part of them")
