"""Writes trained networks as a model's folder, calibrated on held-out images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import keras
import numpy as np

from specinf_host.codec import Codec, fit_codec
from specinf_host.fusion.networks import SLOW
from specinf_host.model import STAGES, Model, Network, frontend
from specinf_host.model.stages import require_network
from specinf_host.model.tasks import CLASSIFY, Task
from specinf_host.model.tflite import write_graph
from specinf_tools.compiler.node_module import with_instructions
from specinf_tools.datasets.photographs import Dataset
from specinf_tools.preview.accuracy import Accuracy
from specinf_tools.preview.answers import Answers, kernel_instructions
from specinf_tools.training.camera_fusion import fit_camera
from specinf_tools.training.conversion import save_tflite
from specinf_tools.training.networks import NodeNetwork, save_features
from specinf_tools.training.plan import FEATURES
from specinf_tools.training.quantise import LevelQuantiser
from specinf_tools.training.shapes import levels_for

AS_GOOD = 0.005  # balanced accuracies this close count as equal
PRICES = [0.0, *np.geomspace(0.002, 1, 120).round(4).tolist()]
RANGE_PIXELS = 2_000_000  # enough to show every activation's range
HOST_RANGE_IMAGES = 200


def save_model(
    node: NodeNetwork,
    host: keras.Model,
    data: Dataset,
    folder: Path,
    tell: Callable[[str], None],
    tolerance: float = AS_GOOD,
) -> tuple[Model, list[Answers]]:
    """Write all of a classifier but its card. Also gives the node's answers on held-out images, by level."""
    model, answers = save_node(node, data, folder, CLASSIFY, tolerance)
    save_features(folder / FEATURES, node=node, host=host)
    save_host(host, data.images, folder)
    for note in fit_camera(model, data.held_images, data.held_labels, fixed_camera=data.fixed_camera):
        tell(note)
    return model, answers


def save_node(
    node: NodeNetwork,
    data: Dataset,
    folder: Path,
    task: Task,
    tolerance: float = AS_GOOD,
    balanced: bool = True,
    codec: Codec | None = None,
) -> tuple[Model, list[Answers]]:
    """Write all that a node is flashed with. Also gives its answers on the held-out images, by level.

    `tolerance` is the balanced accuracy that the default level and price may give up to save work.
    """
    height, width, channels = data.shape
    levels = levels_for(height)
    unknown = [[0] * STAGES for _ in levels]
    network = Network([list(map(float, row)) for row in unknown], unknown, len(levels) - 1, 0)
    model = Model(
        folder, data.classes, height, width, channels, list(levels), [0] * len(levels), network, task=task
    )
    model.save()
    # A layer smaller than this would cost more in its packet and round trip than in its bytes.
    (codec or fit_codec(data.images, levels, first_bytes=56, growth=1.55)).save(folder)

    save_stages(node, model, data)

    answers = [Answers.of(model, data.held_images, level) for level in range(len(levels))]
    accuracy = [
        [expected_accuracy(at_exit, data.held_labels, balanced) for at_exit in each.labels.T]
        for each in answers
    ]
    model = with_instructions(replace(model, network=replace(network, accuracy=accuracy)))
    default_level, price = cheapest_of_the_best(model, answers, data.held_labels, tolerance, balanced)
    network = replace(require_network(model), default_level=default_level, default_price=price)
    model = replace(model, network=network)
    model.save()
    return model, answers


def save_stages(node: NodeNetwork, model: Model, data: Dataset) -> None:
    sample = slice(None, None, len(data.held_images) * model.height * model.width // RANGE_PIXELS + 1)
    for index, level in enumerate(model.levels):
        grids = frontend.to_grid(frontend.transform(data.held_images[sample], level), level)
        for stage, graph in enumerate(LevelQuantiser(index, grids, data.held_labels[sample]).stages(node)):
            write_graph(graph, model.stage_path(index, stage))


def save_host(host: keras.Model, images: np.ndarray, folder: Path) -> None:
    frames = images[:: len(images) // HOST_RANGE_IMAGES + 1]
    save_tflite(host, folder / SLOW, int8_examples=frames.astype(np.float32))


def cheapest_of_the_best(
    model: Model,
    answers: Sequence[Answers],
    labels: np.ndarray,
    tolerance: float = AS_GOOD,
    balanced: bool = True,
) -> tuple[int, float]:
    """The level and price with the least work, of those within `tolerance` of the best accuracy.

    Of the many choices on a lower level, one may match the top level by luck. So each is marked down by two
    standard errors of its difference from that level, which is nothing if they get the same images right.
    """
    choices, top = [], answers[-1]
    top_is_right = top.labels[:, -1] == labels
    for each, price in product(answers, PRICES):
        exits = each.exits_at(model, price)
        work = kernel_instructions(model, each.level)[exits - 1].mean()
        answered = each.labels_at(exits)
        luck = 0 if each is top else 2 * np.std((answered == labels) * 1 - top_is_right) / len(labels) ** 0.5
        choices.append((work, price, each.level, expected_accuracy(answered, labels, balanced) - luck))
    best = max(accuracy for *_, accuracy in choices)
    _, price, level, _ = min(choice for choice in choices if choice[-1] >= best - tolerance)
    return level, price


def expected_accuracy(answered: np.ndarray, labels: np.ndarray, balanced: bool = True) -> float:
    """With half a mistake more: a node that expects none would think no stage wasted."""
    score = Accuracy.of(answered, labels)
    return round((score.balanced if balanced else score.plain) * len(labels) / (len(labels) + 0.5), 4)
