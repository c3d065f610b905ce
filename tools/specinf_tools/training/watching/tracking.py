"""Runs the node's own tracker over a site's photographs, to learn from the very regions that it finds."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from specinf_host.model.crop import SIDE, Box
from specinf_host.model.scan import Scanner
from specinf_node.vision.bursts import BurstWatcher
from specinf_node.vision.scanner import CELL, from_upright
from specinf_node.vision.watcher import Watcher
from specinf_tools.training.watching.locating import Locator
from specinf_tools.training.watching.windows import Examples, Region

SURE = 32  # a logit's lead, in eighths of a nat
LEAST_SHARED = 0.5  # of the smaller box, for a region to show the subject
LOOSEST = 3.5  # a region's side over the subject's, beyond which too little of the subject is left


def examples_of(locator: Locator, bursts: bool) -> list[Examples]:
    """For each photograph, its subject and the regions of a tracker that is told the truth."""
    site = locator.site
    found = [Examples() for _ in range(len(site))]
    empty = np.flatnonzero(site.labels == 0)
    for row, (view, label) in enumerate(zip(site.views, site.labels.tolist(), strict=True)):
        if not label:
            found[row].empty_views.append(view)
        elif box := locator.locate(row):
            without = site.views[empty[np.abs(empty - row).argmin()]]
            found[row].subjects.append(Region(view, box, label, without))

    model: Any = SimpleNamespace(CLASSES=len(site.classes), PARKED=0, SCANNER=Scanner())
    watcher, pixels = (BurstWatcher if bursts else Watcher)(model, 90 * site.turns), bytearray(2 * SIDE**2)
    for examples, view, truth, gap_s in zip(found, site.views, site.labels, site.gaps_s, strict=True):
        watcher.view[:] = view.tobytes()
        watcher.scan(round(1000 * min(gap_s, 3600)))
        while watcher.next_region(pixels):
            box = _in_pixels(watcher.box, site.turns)
            label = _label_of(box, examples.subjects) if truth else 0
            if label is not None:
                examples.tracked.append(Region(view, box, label))
            watcher.judge(bytearray(SURE * (each == (label or 0)) for each in range(len(site.classes))))
        watcher.settle()
    return found


def _in_pixels(upright: bytearray, turns: int) -> Box:
    cells = from_upright(upright[0], upright[1], upright[2], upright[3], turns)
    left, top, right, bottom = (CELL * side for side in cells.to_bytes(4, "little"))
    return left, top, right - left, bottom - top


def _label_of(box: Box, subjects: Sequence[Region]) -> int | None:
    """None if it is not the subject's: a photograph may show others besides, so that proves nothing."""
    if not subjects:
        return None
    (subject,) = subjects
    one, other = np.array([box, subject.box])
    shared = np.minimum(one[:2] + one[2:], other[:2] + other[2:]) - np.maximum(one[:2], other[:2])
    is_on = shared.clip(0).prod() >= LEAST_SHARED * min(one[2:].prod(), other[2:].prod())
    return subject.label if is_on and 1 / LOOSEST < one[2:].max() / other[2:].max() < LOOSEST else None
