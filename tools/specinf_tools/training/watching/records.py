"""What a record teaches: its visits' windows and pictures under their right labels, and its empty scenes.

A window that the model took for nothing is no proof that nothing was there. If it leads up to a visit's
windows or follows from them, it shows that visit's subject. If it is near a visit in time, it is left out.
So is one that the model took for a subject, but that never became a visit: nobody could correct it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, groupby, pairwise
from math import inf

import numpy as np

from specinf_host.errors import UserError
from specinf_host.events import UNKNOWN, Box
from specinf_host.model import Model
from specinf_host.model.crop import SIDE
from specinf_host.model.stages import require_network
from specinf_host.outputs.records import Record
from specinf_host.outputs.records.examples import Crop, Scene, crops, scenes
from specinf_host.outputs.records.visits import StoredVisit
from specinf_tools.datasets.photographs import MOST_CLASSES, hold_out, is_empty_class
from specinf_tools.preview.accuracy import Accuracy
from specinf_tools.preview.answers import Answers
from specinf_tools.training.camera_card import beside_guessing, confusion, verdict
from specinf_tools.training.plan import FEATURES
from specinf_tools.training.watching.material import SHIPPED_START, Material
from specinf_tools.training.watching.rehearsal import drawn_subjects
from specinf_tools.training.watching.windows import SMALLEST, Examples, Region, as_images, as_view

MOST_CROPS, MOST_SCENES = 100_000, 10_000  # the latest
STEP_S = 1.6  # between two windows of one subject
REACH = 0.75  # of its size, that a subject may move between them
CLEAR_S = 5  # from any visit, for a scene to count as empty
BACKGROUND_TRIES = 40  # squares of a visit's picture

CAVEAT = """\
These figures are for {held:,} of the record's windows, {origin}. A window's label is its visit's: yours where
you corrected it, and otherwise the old model's own answer, which flatters the old model. Those windows set
the model's defaults, and it learnt them once they had scored.
"""
UNSCORED = "**This model is untested:** the record has too few windows of visits and of nothing to score it."


def material_of(record: Record, bursts: bool | None = None, tell: Callable[[str], None] = print) -> Material:
    before = record.model_or_copy()
    if not before.task.watches:
        raise UserError(
            f"{record.path} is of a model that does not watch: export its frames, and train on those"
        )
    is_lost = not before.stage_path(0, 0).is_file()
    if is_lost:
        tell(
            f"The record's model {before.name} has moved or changed. Its classes are kept, but training "
            f"starts from {SHIPPED_START} unless you give another with --start."
        )
    visits = record.visits()
    labeller = Labeller(before.classes, visits)
    windows = sorted(crops(record, MOST_CROPS), key=lambda crop: crop.time)
    labelled = zip(windows, labeller.of_crops(windows), strict=True)
    moments = [(crop.time, _from_crop(crop, label)) for crop, label in labelled if label is not None]
    moments += [(scene.time, _from_scene(scene, labeller)) for scene in scenes(record, MOST_SCENES)]
    moments = [moment for moment in sorted(moments, key=lambda moment: moment[0]) if moment[1].labels()]
    if not moments:
        raise UserError(f"{record.path} has no window or picture to learn from: record for longer")

    found = [examples for _, examples in moments]
    held, origin = hold_out(np.array([examples.labels() != {0} for examples in found]))
    if 0 not in Examples.merged(compress(found, ~held)).labels():
        held[:] = False  # too few to spare any
    everything = Examples.merged(found)
    settings = everything.empty_views or [region.view for region in everything.subjects]
    rehearsal = drawn_subjects(labeller.classes, settings, everything.labels())
    if (everything + rehearsal).labels() == {0} or 0 not in everything.labels():
        raise UserError(f"{record.path} needs both a visit and an empty scene: record for longer")
    later = Examples.merged(compress(found, held))
    corrected = sum(visit.corrected for visit in visits)
    tell(f"Windows and pictures: {len(found):,}. Visits: {len(visits):,}. Corrected: {corrected:,}.")
    return Material(
        labeller.classes,
        len(found),
        Examples.merged(compress(found, ~held)) + rehearsal,
        later + rehearsal if later.labels() else everything + rehearsal,
        partial(_sections, None if is_lost else before, later.tracked, origin),
        f"It learnt from {len(found):,} windows and pictures of a record, in which {corrected:,} of "
        f"{len(visits):,} visits were corrected or confirmed.",
        before.bursts if bursts is None else bursts,
        start=str(before.folder) if (before.folder / FEATURES).is_file() else SHIPPED_START,
    )


class Labeller:
    """Labels are indices into `classes`: the old model's, then any new ones. None is no label."""

    def __init__(self, classes: Sequence[str], visits: Sequence[StoredVisit]) -> None:
        known = {name.casefold(): name for name in classes}
        for visit in reversed(visits):
            if not is_empty_class(visit.label) and visit.label.casefold() != UNKNOWN:
                known.setdefault(visit.label.casefold(), visit.label)
        if len(known) > MOST_CLASSES:
            raise UserError(
                f"the visits have {len(known)} labels and the limit is {MOST_CLASSES}: merge some"
            )
        self.classes = list(known.values())
        self._numbers = {name: number for number, name in enumerate(known)} | {"empty": 0}
        # An answer that the user has mostly had to correct is no label where they have not looked.
        wrong: dict[str, list[bool]] = defaultdict(list)
        for visit in visits:
            if visit.corrected:
                wrong[visit.said].append(visit.label.casefold() != visit.said.casefold())
        self._doubted = {said for said, verdicts in wrong.items() if np.mean(verdicts) >= 0.5}
        self._spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for visit in reversed(visits):
            if self.of_visit(visit) != 0:
                spans = self._spans[visit.node]
                spans.append((visit.arrived, max(visit.left or inf, spans[-1][1] if spans else 0)))

    def of_visit(self, visit: StoredVisit | None) -> int | None:
        if visit is None or (visit.said in self._doubted and not visit.corrected):
            return None
        return self._numbers.get(visit.label.casefold())

    def of_crops(self, in_order: Sequence[Crop]) -> list[int | None]:
        """A corrected visit spreads to the likest window of each next capture, forwards and then back."""
        visits = [crop.visit for crop in in_order]
        for node in {crop.node for crop in in_order}:
            rows = (row for row, crop in enumerate(in_order) if crop.node == node)
            captures = [list(same) for _, same in groupby(rows, lambda row: in_order[row].time)]
            for before, after in [*pairwise(captures), *pairwise(reversed(captures))]:
                for row in before:
                    visit, crop = visits[row], in_order[row]
                    distance, likest = min((_distance(crop, in_order[other]), other) for other in after)
                    if visit and visit.corrected and distance < 1:
                        visits[likest] = visits[likest] or visit
        return [
            0 if not visit and self._shows_nothing(crop) else self.of_visit(visit)
            for crop, visit in zip(in_order, visits, strict=True)
        ]

    def _shows_nothing(self, crop: Crop) -> bool:
        return is_empty_class(crop.label) and self.is_clear(crop.node, crop.time)

    def is_clear(self, node: str, time: float) -> bool:
        """Whether no true visit was under way, or about to be."""
        spans = self._spans[node]
        begun = bisect_left(spans, (time + CLEAR_S,))
        return not begun or spans[begun - 1][1] < time - CLEAR_S


def _distance(one: Crop, other: Crop) -> float:
    """Below 1, two windows are close enough in time, place and size to show one subject."""
    first, second = np.array([one.box, other.box])
    sides = first[2:].max(), second[2:].max()
    moved = np.abs(first[:2] + first[2:] / 2 - second[:2] - second[2:] / 2).max() / max(sides)
    return (
        inf
        if abs(one.time - other.time) > STEP_S
        else float(max(moved / REACH, abs(np.log2(sides[0] / sides[1]))))
    )


def _from_crop(crop: Crop, label: int) -> Examples:
    return Examples(tracked=[Region(as_view(crop.pixels), (0, 0, SIDE, SIDE), label)])


def _from_scene(scene: Scene, labeller: Labeller) -> Examples:
    view, found = as_view(scene.pixels), Examples()
    labels = [labeller.of_visit(visit) for _, visit in scene.subjects]
    for (box, _), label in zip(scene.subjects, labels, strict=True):
        if label is not None:
            (found.subjects if label else found.tracked).append(Region(view, _in_pixels(box, view), label))
    if all(label == 0 for label in labels) and labeller.is_clear(scene.node, scene.time):
        found.empty_views.append(view)
    elif scene.subjects:
        found.tracked += _background(view, [_in_pixels(box, view) for box, _ in scene.subjects])
    return found


def _background(view: np.ndarray, taken: Sequence[tuple[int, int, int, int]]) -> Iterator[Region]:
    """Squares of a picture that are clear of its subjects."""
    rng, boxes = np.random.default_rng(view[0]), np.array(taken)
    for side in rng.integers(SMALLEST, min(view.shape) * 2 // 3, BACKGROUND_TRIES).tolist():
        corner = rng.integers(np.subtract(view.shape[::-1], side))
        gaps = np.maximum(boxes[:, :2] - corner - side, corner - boxes[:, :2] - boxes[:, 2:])
        if gaps.max(1).min() > side // 4:
            yield Region(view, (*corner.tolist(), side, side), 0)


def _sections(before: Model | None, regions: Sequence[Region], origin: str, model: Model) -> dict[str, str]:
    windows = [region for region in regions if region.view.shape == (SIDE, SIDE)]
    truth = np.array([region.label for region in windows])
    if len(set(truth)) < 2:
        return {"Accuracy": UNSCORED}
    images = as_images(np.array([region.view for region in windows]))

    def answers_of(model: Model) -> np.ndarray:
        answers = Answers.of(model, images, require_network(model).default_level)
        return np.array([label for label, _ in answers.verdicts(model)])

    new = answers_of(model)
    scores = {"This model": Accuracy.of(new, truth)}
    if before:
        scores["The record's model, as it is today"] = Accuracy.of(answers_of(before), truth)
    caveat = CAVEAT.format(held=len(truth), origin=origin)
    return {
        "Accuracy": "\n\n".join([verdict(scores["This model"]), beside_guessing(scores), caveat]),
        "Confusion": confusion(model.classes, new, truth),
    }


def _in_pixels(box: Box, view: np.ndarray) -> tuple[int, int, int, int]:
    left, top, width, height = np.rint(np.multiply(box, 2 * view.shape[::-1])).astype(int).tolist()
    return left, top, width, height
