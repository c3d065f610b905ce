"""What a fixed camera's labelled photographs teach, and how a model does on the latest of them."""

from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.inputs.footage import PERIOD_S, VIEW_SIZE, Capture
from specinf_host.model import Model
from specinf_tools.datasets.photographs import hold_out
from specinf_tools.datasets.sites import CameraRoll
from specinf_tools.preview.accuracy import Accuracy
from specinf_tools.preview.watching import LONGEST_GAP_S, Preview
from specinf_tools.training.camera_card import beside_guessing, verdict
from specinf_tools.training.markdown import percent, table, text
from specinf_tools.training.watching.locating import Locator
from specinf_tools.training.watching.material import Material
from specinf_tools.training.watching.tracking import examples_of
from specinf_tools.training.watching.windows import Examples

LEAD = 10  # photographs before the held-out ones, from which the tracker learns its background

CAVEAT = """\
A photograph is right if the model reports a subject in it just when it has one. Balanced accuracy is the
mean of the share of empty photographs that are right and the share of the others. These figures are for
{held:,} photographs, {origin}. They set the model's defaults, and it learnt them once they had scored.
"""


def material_of(site: CameraRoll, bursts: bool | None = None) -> Material:
    locator = Locator(site)
    bursts = locator.comes_in_bursts() if bursts is None else bursts
    found = examples_of(locator, bursts)
    held, origin = hold_out(site.labels > 0)
    learnt = Examples.merged(compress(found, ~held))
    if not learnt.subjects:
        raise UserError(
            "no subject stands out from the empty photographs: --watch needs a camera that stays in one "
            "place, and names or EXIF times in the order of capture"
        )
    located = sum(len(each.subjects) for each in found)
    return Material(
        site.classes,
        len(site),
        learnt,
        Examples.merged(compress(found, held)),
        partial(_sections, site, held, origin),
        f"It learnt from {len(site):,} photographs, and found the subject in {located:,} of the "
        f"{np.count_nonzero(site.labels):,} that have one.",
        bursts,
        site.turns,
    )


def _sections(site: CameraRoll, held: np.ndarray, origin: str, model: Model) -> dict[str, str]:
    rows = slice(max(held.argmax() - LEAD, 0), None)
    said, truth = _watch(site[rows], model)[held[rows]], site.labels[held]
    presence = Accuracy.of(said > 0, truth > 0)
    caveat = CAVEAT.format(held=len(truth), origin=origin)
    header = ["Class", "Learnt from", "Held out", "A subject is reported", "With this label"]
    return {
        "Accuracy": "\n\n".join(
            [verdict(presence), beside_guessing({"As `watch` answers": presence}), caveat]
        ),
        "Classes": table(header, _by_class(site, said, truth)),
    }


def _watch(site: CameraRoll, model: Model) -> np.ndarray:
    """Each photograph's label, as `watch` gives it: that of the surest subject, or 0."""
    times_s = np.minimum(site.gaps_s, LONGEST_GAP_S).cumsum().tolist()
    captures = (
        Capture(index, time_s, Image.new("RGB", VIEW_SIZE), view)
        for index, (time_s, view) in enumerate(zip(times_s, site.views, strict=True))
    )
    frames = Preview(model, PERIOD_S, rotate=90 * site.turns).watch(captures)
    surest = (max(frame.subjects, key=lambda subject: subject.confidence, default=None) for frame in frames)
    return np.array([site.classes.index(subject.label) if subject else 0 for subject in surest])


def _by_class(site: CameraRoll, said: np.ndarray, truth: np.ndarray) -> Iterator[list[object]]:
    for label, name in enumerate(site.classes):
        answers = said[truth == label]
        shares = (
            [percent(np.mean(answers > 0)), percent(np.mean(answers == label))] if len(answers) else ["", ""]
        )
        learnt = np.count_nonzero(site.labels == label) - len(answers)
        yield [text(name) if label else "empty", learnt, len(answers), *shares]
