"""What a record can teach: its watching nodes' windows and pictures, each with the visit that it shows."""

import io
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from specinf_host.codec import Codec
from specinf_host.events import Box
from specinf_host.inputs.footage import VIEW_SIZE
from specinf_host.messages import InView, Picture
from specinf_host.model import Model
from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.records.reader import LEAD_S, Record
from specinf_host.outputs.records.visits import StoredVisit
from specinf_host.outputs.windows import RecentWindows, WindowLog
from specinf_host.visits.pictures import Decoding
from specinf_host.visits.visits import SAME_CAPTURE_S

LEAST_OVERLAP = 0.5  # of the smaller box, for a region to show a subject


@dataclass(frozen=True)
class Crop:
    node: str
    time: float  # of the capture, in Unix time
    box: Box
    label: str  # the commit's
    visit: StoredVisit | None
    whole: bool  # whether all its layers came
    pixels: np.ndarray  # uint8 (height, width, channels): the window, as the node normalised it


@dataclass(frozen=True)
class Scene:
    node: str
    time: float
    pixels: np.ndarray  # uint8 (height, width, 3): the whole view, upright
    subjects: list[tuple[Box, StoredVisit | None]]


def crops(record: Record, last: int | None = None) -> Iterator[Crop]:
    """Each committed window of a watching node of which a layer came: of all, or of the `last` windows."""
    seen = _Seen(record)
    for window in windows(record, last):
        commit = window.commit
        if commit and commit.box and commit.time and (frames := window.frames()) is not None:
            time = unix_of(commit.time)
            visit = seen.visit_in(window.node, time, commit.box)
            yield Crop(window.node, time, commit.box, commit.label, visit, window.is_whole, frames[0])


def scenes(record: Record, last: int | None = None) -> Iterator[Scene]:
    """Each picture of a whole view, as far as it came: all, or the `last` ones."""
    seen = _Seen(record)
    codec_of = cache(lambda folder: Codec.load(Model.load(folder)))
    for node, time, model, data in deque(_pictures(record), last):
        if jpeg := Decoding(data, codec_of(model.folder)).jpeg:
            image = Image.open(io.BytesIO(jpeg)).convert("RGB")
            size = VIEW_SIZE if image.width >= image.height else VIEW_SIZE[::-1]
            subjects = [(box, seen.visit_of(node, label, time)) for box, label in seen.subjects(node, time)]
            yield Scene(node, time, np.asarray(image.resize(size, Image.Resampling.BOX)), subjects)


def windows(record: Record, last: int | None = None) -> Iterator[WindowLog]:
    """Every window of a record, or the `last` ones, with its layers, in bounded memory."""
    finished: list[WindowLog] = []
    latest = RecentWindows(forget=finished.append)
    for heard in record.heard(last):
        heard.tell(latest)
        yield from finished
        finished.clear()
    yield from latest.all()


def _pictures(record: Record) -> Iterator[tuple[str, float, Model, bytes]]:
    """Each with its node, time and model. One that came in parts counts once."""
    models: dict[str, Model] = {}
    growing: dict[str, tuple[str, tuple[str, float, Model, bytes]]] = {}  # by node: its id, and it
    for node, item, now in record.heard(kinds=["picture"]):
        if isinstance(item, Model):
            models[node] = item
        elif isinstance(item, Picture):
            if node in growing and growing[node][0] != item.id:
                yield growing[node][1]
            growing[node] = item.id, (node, now - item.age_s, models[node], item.data)
    yield from (picture for _, picture in growing.values())


class _Seen:
    """What each node of a record had in view, by the time of capture."""

    def __init__(self, record: Record) -> None:
        self._views: dict[str, list[tuple[float, list[tuple[Box, str]]]]] = defaultdict(list)
        self._visits: dict[tuple[str, str], list[StoredVisit]] = defaultdict(list)
        for visit in record.all_visits():
            self._visits[visit.node, visit.said].append(visit)
        classes: dict[str, list[str]] = {}
        for node, item, now in record.heard(kinds=["inview"]):
            if isinstance(item, Model):
                classes[node] = item.classes
            elif isinstance(item, InView):
                subjects = [(subject.box, classes[node][subject.label]) for subject in item.subjects]
                self._views[node].append((now - item.age_s, subjects))
        for views in self._views.values():
            views.sort(key=_time)

    def subjects(self, node: str, time: float) -> list[tuple[Box, str]]:
        views = self._views[node]
        index = bisect_right(views, time + SAME_CAPTURE_S, key=_time)
        return views[index - 1][1] if index else []

    def visit_in(self, node: str, time: float, box: Box) -> StoredVisit | None:
        """The visit of the subject that was in the box then or, if there was none, first came to be."""
        views = self._views[node]
        stop = bisect_right(views, time + LEAD_S, key=_time)
        later = views[bisect_left(views, time, key=_time) : stop][:1]
        for at, subjects in [(time, self.subjects(node, time)), *later]:
            overlap, label = max(
                ((_overlap(box, other), label) for other, label in subjects), default=(0, "")
            )
            if overlap >= LEAST_OVERLAP:
                return self.visit_of(node, label, at)
        return None

    def visit_of(self, node: str, label: str, time: float) -> StoredVisit | None:
        visits = self._visits[node, label]
        index = bisect_right(visits, time + SAME_CAPTURE_S, key=lambda visit: visit.arrived)
        visit = visits[index - 1] if index else None
        return visit if visit and (visit.left is None or time <= visit.left) else None


def _time(view: tuple[float, object]) -> float:
    return view[0]


def _overlap(one: Box, other: Box) -> float:
    across, down = (
        max(min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) - max(one[axis], other[axis]), 0)
        for axis in (0, 1)
    )
    return across * down / (min(one[2] * one[3], other[2] * other[3]) or 1)
