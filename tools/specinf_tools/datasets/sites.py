"""A fixed camera's labelled photographs, as the views that a node would have captured."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.footage import PERIOD_S, to_view
from specinf_host.inputs.images import folder_labels, image_files, in_time_order, open_picture, split_folders
from specinf_host.model.tasks import NOTHING
from specinf_node.vision.scanner import VIEW_HEIGHT, VIEW_WIDTH
from specinf_tools.datasets.photographs import check_classes, is_empty_class

MOST_PHOTOGRAPHS = 50_000  # of 38 KB each


@dataclass(frozen=True)
class CameraRoll:
    """Photographs in the order of their capture. Label 0 is `nothing`."""

    classes: list[str]
    views: np.ndarray  # uint16 RGB565 (photograph, 120, 160)
    labels: np.ndarray
    gaps_s: np.ndarray  # since the photograph before
    turns: int = 0  # quarter turns clockwise that make a view upright

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "CameraRoll":
        return replace(self, views=self.views[rows], labels=self.labels[rows], gaps_s=self.gaps_s[rows])


def read_site(folder: Path, tell: Callable[[str], None]) -> CameraRoll:
    if not folder.is_dir():
        raise UserError(f"{folder} is no folder or record: give a folder with a subfolder for each class")
    if "train" in (splits := split_folders(folder)):
        folder = splits["train"]
        tell(f"Learning from {folder} alone.")
    files = image_files(folder)
    if len(files) > MOST_PHOTOGRAPHS:
        raise UserError(f"{folder} has over {MOST_PHOTOGRAPHS:,} files: give the latest of them")
    names = {file: name for file, name in zip(files, folder_labels(folder, files), strict=True) if name}
    if not any(map(is_empty_class, names.values())):
        raise UserError(
            f"{folder} has no photographs of the empty scene: put some in a subfolder named empty"
        )
    if loose := [file for file in files if file not in names]:
        tell(f"Left out {len(loose)} files in no class's folder, such as {loose[0]}")

    times_s = dict(in_time_order(names))
    # As in `watch`, tall photographs are laid on their side, and not squeezed out of shape.
    first = next(filter(None, (open_picture(file, 1) for file in times_s)), None)
    turns = int(first is not None and first.height > first.width)
    views, read, unread = np.empty((len(times_s), VIEW_HEIGHT, VIEW_WIDTH), np.uint16), list[Path](), []
    with ThreadPoolExecutor() as pool:
        for file, view in zip(times_s, pool.map(partial(_view, turns=turns), times_s), strict=True):
            if view is None:
                unread.append(file)
            else:
                views[len(read)] = view
                read.append(file)
    if not read:
        raise UserError(f"{folder} holds no readable image: save them as JPEG or PNG")
    if unread:
        tell(f"Left out {len(unread)} files that are no readable image, such as {unread[0]}")

    labels = ["empty" if is_empty_class(names[file]) else names[file] for file in read]
    counts = Counter(labels)
    check_classes(counts + Counter(empty="empty" not in counts), folder)
    classes = ["empty", *sorted(counts.keys() - {"empty"})]
    gaps_s = np.diff([times_s[file] or 0 for file in read], prepend=np.inf).clip(PERIOD_S)
    numbers = np.array(list(map(classes.index, labels)))
    return CameraRoll([NOTHING, *classes[1:]], views[: len(read)], numbers, gaps_s, turns)


def _view(file: Path, turns: int) -> np.ndarray | None:
    picture = open_picture(file, 2 * VIEW_WIDTH)
    return to_view(picture.convert("RGB").rotate(90 * turns, expand=True)) if picture else None
