"""Labelled images, split into those that train and those that are held out to calibrate."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.events import UNKNOWN
from specinf_host.images import Images, read_images

FEWEST_OF_A_CLASS = 5
MOST_CLASSES = 200
HELD_SHARE = 0.2
MOST_HELD = 3000


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    images: np.ndarray
    labels: np.ndarray
    held_images: np.ndarray
    held_labels: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.images.shape[1:]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.classes, self.shape)).encode())
        for values in self.images, self.labels:
            digest.update(np.ascontiguousarray(values))
        return digest.hexdigest()


def read_dataset(path: Path, validation: Path | None, size: int, tell: Callable[[str], None]) -> Dataset:
    """Without `validation`, the last of each class are held out, so that a burst of shots stays together."""
    images, names = _labelled(read_images([path], (size, size, 3)), path, tell)
    counts = Counter(names)
    _check_classes(counts, path)
    classes = [name for name in images.classes if name in counts]
    labels = np.array([classes.index(name) for name in names])
    if validation is None:
        held = _last_of_each_class(labels)
        return Dataset(classes, images.pixels[~held], labels[~held], images.pixels[held], labels[held])

    held_images, held_names = _labelled(read_images([validation], (size, size, 3)), validation, tell)
    if strangers := set(held_names) - set(classes):
        raise UserError(
            f"{validation} has the class {min(strangers)}, which {path} lacks: use the same names"
        )
    held_labels = np.array([classes.index(name) for name in held_names])
    return Dataset(classes, images.pixels, labels, held_images.pixels, held_labels)


def _labelled(images: Images, path: Path, tell: Callable[[str], None]) -> tuple[Images, list[str]]:
    names = [label for label in images.labels if label is not None]
    if not names:
        raise UserError(f"{path} has no labels: put each class's images in a subfolder of its name")
    if images.skipped:
        tell(f"Left out {len(images.skipped)} files that are no readable image, such as {images.skipped[0]}")
    if len(names) < len(images.labels):
        loose = images.names[images.labels.index(None)]
        tell(f"Left out {len(images.labels) - len(names)} images in no class's folder, such as {loose}")
        images.pixels = images.pixels[[label is not None for label in images.labels]]
    return images, names


def _check_classes(counts: Counter[str], path: Path) -> None:
    if len(counts) < 2:
        raise UserError(f"{path} has one class, {min(counts)}: add a subfolder of what is not {min(counts)}")
    if len(counts) > MOST_CLASSES:
        raise UserError(f"{path} has {len(counts)} classes and the limit is {MOST_CLASSES}: merge some")
    if reserved := [name for name in counts if name.casefold() == UNKNOWN]:
        raise UserError(
            f"{path} has a class named {reserved[0]}, the host's word for frames of no class: "
            "sort those images into classes, or rename it"
        )
    rarest, count = counts.most_common()[-1]
    if count < FEWEST_OF_A_CLASS:
        raise UserError(f"{rarest} has {count} images and needs {FEWEST_OF_A_CLASS}: add some, or remove it")


def _last_of_each_class(labels: np.ndarray) -> np.ndarray:
    share = min(HELD_SHARE, MOST_HELD / len(labels))
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        held[members[-max(round(len(members) * share), 1) :]] = True
    return held
