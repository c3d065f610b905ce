"""The sections of a camera model's card: how well it does, what it costs and where it fits."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from specinf_host.fusion import FusionModel
from specinf_host.model import STAGES, Model
from specinf_host.model.stages import require_network
from specinf_tools.datasets.photographs import Dataset
from specinf_tools.flashing.drivers import shipped_drivers
from specinf_tools.flashing.memory import Needs
from specinf_tools.preview.accuracy import Accuracy
from specinf_tools.preview.answers import Answers, kernel_instructions
from specinf_tools.preview.playback import Playback
from specinf_tools.training.markdown import percent, table, text

COSTS = """\
Balanced accuracy of the node's int8 arithmetic, and the kernels' instructions on an emulated Cortex-M4, from
pixels to logits, without the interpreter's.

{exits}

The default is level {level}, at a price that takes a mean of {cost}.
"""
CAVEAT = """\
Balanced accuracy is the mean over the classes of the share that is got right. These figures are for {held:,}
held-out images, {origin}. They also set the model's confidence and defaults, so new images may score lower.
"""
MOST_MISTAKES = 3
# Shares of the way from guessing to no mistakes.
USEFUL = 0.1
PROMISING = 0.5


def summary(model: Model, data: Dataset) -> str:
    return (
        f"A camera model for {len(model.classes)} classes in frames of {model.width}x{model.height}, "
        f"from {len(data.images):,} images."
    )


def sections(model: Model, data: Dataset, answers: Sequence[Answers]) -> dict[str, str]:
    network = require_network(model)
    usual = answers[network.default_level]
    exits = usual.exits_at(model, network.default_price)
    answered = usual.labels_at(exits)
    node = Accuracy.of(answered, data.held_labels)
    scores = {
        "The node alone, as `classify` answers": node,
        "With its host, as `listen` answers": _with_host(model, data, usual),
    }
    caveat = CAVEAT.format(held=len(data.held_images), origin=data.held_origin)
    costs = COSTS.format(
        exits=table(
            ["Level", *(f"Exit {stage + 1}" for stage in range(STAGES))], _by_level(model, data, answers)
        ),
        level=usual.level,
        cost=_millions(kernel_instructions(model, usual.level)[exits - 1].mean()),
    )
    return {
        "Accuracy": "\n\n".join([verdict(node), beside_guessing(scores), caveat]),
        "Confusion": confusion(data.classes, answered, data.held_labels),
        "Levels and exits": costs,
        "Boards": boards(model),
    }


def verdict(accuracy: Accuracy) -> str:
    """Says plainly whether a model is any use."""
    chance = accuracy.of_guessing.balanced
    figures = f"Its balanced accuracy is {percent(accuracy.balanced)}, and guessing gets {percent(chance)}."
    if accuracy.least > chance + USEFUL * (1 - chance):
        return f"{figures} Allowing for chance, it is at least {percent(accuracy.least)}."
    if accuracy.balanced > chance + PROMISING * (1 - chance):
        return (
            f"**This model may be no use.** {figures} But so few images of some class were held out that "
            "this could be luck. Add images of the rarest classes."
        )
    return (
        f"**This model is no use: it does hardly better than guessing, if at all.** {figures} "
        "Check the labels, and add images of the rarest classes, from other days."
    )


def beside_guessing(scores: Mapping[str, Accuracy]) -> str:
    rows = {**scores, "Always guessing the commonest class": next(iter(scores.values())).of_guessing}
    return table(
        ["Answers", "Balanced accuracy", "Images right"],
        ([name, percent(score.balanced), percent(score.plain)] for name, score in rows.items()),
    )


def confusion(classes: Sequence[str], answered: np.ndarray, truth: np.ndarray) -> str:
    rows = []
    for label in np.unique(truth):
        counts = np.bincount(answered[truth == label], minlength=len(classes))
        others = [other for other in np.argsort(-counts, stable=True) if other != label and counts[other]]
        mistakes = ", ".join(f"{text(classes[other])} {counts[other]}" for other in others[:MOST_MISTAKES])
        rows.append([text(classes[label]), counts.sum(), percent(counts[label] / counts.sum()), mistakes])
    return table(["Class", "Held out", "Right", "Mistaken for"], rows)


def boards(model: Model) -> str:
    note = "The heap is an estimate for the whole node. It holds the weights too, unless they are in ROMFS."
    return f"{note}\n\n{table(['Board', 'Weights', 'Heap needed', 'Heap', 'The model'], _by_board(model))}"


def _by_level(model: Model, data: Dataset, answers: Sequence[Answers]) -> Iterator[list[object]]:
    for each in answers:
        scores = (Accuracy.of(at_exit, data.held_labels).balanced for at_exit in each.labels.T)
        cells = zip(scores, kernel_instructions(model, each.level), strict=True)
        yield [each.level, *(f"{percent(score)} at {_millions(cost)}" for score, cost in cells)]


def _by_board(model: Model) -> Iterator[list[object]]:
    needs = Needs.of(model)
    for driver in shipped_drivers():
        if not driver.plays_back:
            lack = needs.shortfall(driver)
            heaps = (f"{size // 1024:,} KB" for size in (needs.heap_bytes(driver), sum(driver.heap_blocks)))
            place = "in ROMFS" if driver.rom_bytes else "in the heap"
            yield [driver.name, place, *heaps, f"the board {lack}" if lack else "fits"]


def _with_host(model: Model, data: Dataset, answers: Answers) -> Accuracy:
    fusion = FusionModel(model)
    commits = Playback(fusion, data.held_images, answers.level, answers.verdicts(model)).commits()
    return Accuracy.of(np.array([fusion.labels.index(commit.label) for commit in commits]), data.held_labels)


def _millions(instructions: float) -> str:
    return f"{instructions / 1e6:.2f} M"
