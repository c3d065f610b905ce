"""Labelled images, split into those that train and those that are held out to calibrate."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.events import UNKNOWN
from specinf_host.inputs.images import Images, in_time_order, read_images, split_folders
from specinf_host.model.tasks import NOTHING

FEWEST_OF_A_CLASS = 5
MOST_CLASSES = 200
HELD_SHARE = 0.2
MOST_HELD = 3000
SAMPLED_RUNS, RUN = 50, 20  # of images in a row
TWIN_LIKENESS = 0.7  # the cosine between two images' edges
TWIN_SHARE = 0.15


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    images: np.ndarray
    labels: np.ndarray
    held_images: np.ndarray
    held_labels: np.ndarray
    held_origin: str = "given apart"  # where the held-out images come from, for the card

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.images.shape[1:]

    @cached_property
    def fixed_camera(self) -> bool:
        """Whether many images have the edges of another, as bursts and shots of one background do."""
        if any(map(is_empty_class, self.classes)):
            return True
        starts = np.linspace(0, len(self.images) - 1, SAMPLED_RUNS).astype(int)
        rows = np.unique(np.minimum(starts[:, None] + np.arange(RUN), len(self.images) - 1))
        grey = self.images[rows].mean(-1, np.float32)
        edges = np.hstack([np.diff(grey, axis=axis).reshape(len(rows), -1) for axis in (1, 2)])
        edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1
        likeness = edges @ edges.T - np.eye(len(rows))
        return bool(np.mean(likeness.max(1) > TWIN_LIKENESS) > TWIN_SHARE)


def is_empty_class(name: str) -> bool:
    return name.casefold() in ("empty", NOTHING)


def read_dataset(path: Path, validation: Path | None, size: int, tell: Callable[[str], None]) -> Dataset:
    """Without `validation`, the latest images are held out: a model is used on later ones."""
    splits = split_folders(path)
    if "train" in splits:
        path, validation = splits["train"], validation or splits.get("validation")
        tell(f"Learning from {path} alone" + (f", with {validation} held out." if validation else "."))
    images = _labelled(path, size, tell)
    counts = Counter(filter(None, images.labels))
    check_classes(counts, path)
    classes = [name for name in images.classes if name in counts]
    labels = np.array([classes.index(name) for name in filter(None, images.labels)])
    if validation is None:
        order = _order_of_capture(images, path)
        held, origin = hold_out(labels[order])
        learnt, held = order[~held], order[held]
        return Dataset(
            classes, images.pixels[learnt], labels[learnt], images.pixels[held], labels[held], origin
        )

    held_images = _labelled(validation, size, tell)
    held_names = held_images.labels_among(classes)
    if None in held_names:
        unknown = held_images.labels[held_names.index(None)]
        raise UserError(f"{validation} has the class {unknown}, which {path} lacks: use the same names")
    held_labels = np.array([classes.index(name) for name in filter(None, held_names)])
    return Dataset(classes, images.pixels, labels, held_images.pixels, held_labels)


def _labelled(path: Path, size: int, tell: Callable[[str], None]) -> Images:
    images = read_images([path], (size, size, 3))
    kept = [index for index, label in enumerate(images.labels) if label]
    if not kept:
        raise UserError(f"{path} has no labels: put each class's images in a subfolder of its name")
    if images.skipped:
        tell(f"Left out {len(images.skipped)} files that are no readable image, such as {images.skipped[0]}")
    if loose := [name for name, label in zip(images.names, images.labels, strict=True) if not label]:
        tell(f"Left out {len(loose)} images in no class's folder, such as {loose[0]}")
        labels, names = [images.labels[index] for index in kept], [images.names[index] for index in kept]
        return Images(images.pixels[kept], labels, names, images.classes)
    return images


def check_classes(counts: Counter[str], path: Path) -> None:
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


def hold_out(labels: np.ndarray) -> tuple[np.ndarray, str]:
    """Which of these labels, in order of capture, are held out; and that in words.

    It is the last stretch if every class has a fair part on each side, and else the last of each class.
    """
    share = min(HELD_SHARE, MOST_HELD / len(labels))
    held = np.arange(len(labels)) >= round(len(labels) * (1 - share))
    classes = [labels == label for label in np.unique(labels)]
    if all(share / 4 <= held[members].mean() <= 1 / 2 for members in classes):
        return held, "taken after all that it learnt from"
    held[:] = False
    for members in map(np.flatnonzero, classes):
        held[members[-max(round(len(members) * share), 1) :]] = True
    return held, "the latest of each class"


def _order_of_capture(images: Images, path: Path) -> np.ndarray:
    if not path.is_dir():
        return np.arange(len(images.names))
    rows = {Path(name): row for row, name in enumerate(images.names)}
    return np.array([rows[file] for file, _ in in_time_order(rows)])
