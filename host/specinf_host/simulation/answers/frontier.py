"""The most right answers that a joule can buy on some scenes, by any choice of level, exit and layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from specinf_host.fusion.model import Evidence
from specinf_host.fusion.networks import Verdict
from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.scenes import Scenes
from specinf_node.vision.network import CERTAIN, Network

MOST_IMAGES = 1000
CONFIDENCE_BINS = 12
PRICES = np.append(0, np.geomspace(0.002, 4, 24))  # right answers for the joules of the full network

Depth = tuple[int, int]  # a level and an exit


class Point(NamedTuple):
    joules: float
    accuracy: float


@dataclass(frozen=True)
class LevelOutcomes:
    """What each image of a sample gives at one level. Tables are [exit - 1, layers, image]."""

    right: np.ndarray
    confidence: np.ndarray
    layer_bytes: np.ndarray  # [layer, image]


class Frontier:
    """Whoever chooses sees every confidence on the way, and how often such confidences are right here."""

    def __init__(self, scenes: Scenes, shown: int) -> None:
        images = [scenes.image_of(scene) for scene in range(min(shown, MOST_IMAGES))]
        self.sample = len(images) if len(images) < shown else None  # None if it has every image shown
        self._kernels = scenes.kernels
        self._levels = [_outcomes(scenes, images, level) for level in range(len(scenes.model.levels))]

    def points(self, costs: Costs, depths: Sequence[Depth], layers: bool = True) -> list[Point]:
        """The best mean costs and accuracies of answers that leave the network at one of `depths`."""
        full_j = sum(self._kernels.STAGE_INSTRUCTIONS[-1]) * costs.instruction_j
        points = {
            self._best(costs, level, [exit for at, exit in depths if at == level], layers, price)
            for level in {level for level, _ in depths}
            for price in [*PRICES / full_j, *PRICES[1::3] / costs.layer_byte_j / 256]
        }
        return _upper_hull(sorted(points))

    def _best(self, costs: Costs, level: int, exits: list[int], layers: bool, price: float) -> Point:
        """Work back from the last step. A plan is each image's [right, joules] from that step on."""
        outcomes = self._levels[level]
        layers_j = outcomes.layer_bytes * costs.layer_byte_j + costs.layer_j
        deeper: list[np.ndarray] = []
        for stage in reversed(range(max(exits))):
            plans = deeper
            if stage + 1 in exits:
                right, confidence = outcomes.right[stage], outcomes.confidence[stage]
                asking: list[np.ndarray] = []
                for layer in reversed(range(len(layers_j) * layers)):
                    plan = _choose([_stop(right[layer + 1]), *asking], confidence[layer + 1], price)
                    asking = [plan + _paying(layers_j[layer])]
                plans = [_stop(right[0]), *asking, *deeper]
            stage_j = self._kernels.STAGE_INSTRUCTIONS[level][stage] * costs.instruction_j
            deeper = [_choose(plans, outcomes.confidence[stage, 0], price) + _paying(stage_j)]
        accuracy, joules = deeper[0].mean(axis=1)
        transform_j = self._kernels.TRANSFORM_INSTRUCTIONS[level] * costs.instruction_j
        return Point(joules + transform_j + costs.answer_j, accuracy)


_remembered = lru_cache(4)(Frontier)  # one takes seconds, and serves every trace


def frontier_of(scenes: Scenes, count: int) -> Frontier:
    """That of the first `count` scenes."""
    return _remembered(scenes, min(count, len(scenes.images)))


def _outcomes(scenes: Scenes, images: list[int], level: int) -> LevelOutcomes:
    kernels, fusion = scenes.kernels, scenes.fusion
    network: Any = Network(kernels)
    count = kernels.layer_count(level)
    right, confidence = np.zeros((2, kernels.STAGES, count + 1, len(images)))
    layer_bytes = np.zeros((count, len(images)))
    for place, image in enumerate(images):
        kernels.in_view = image
        payloads = tuple(kernels.layer(level, layer) for layer in range(count))
        sendable: Any = payloads[: payloads.index(None)] if None in payloads else payloads
        layer_bytes[: len(sendable), place] = [len(payload) for payload in sendable]
        sound = scenes.sound_of(image)
        heard = None if sound is None else fusion.networks.hear(sound)
        for stage in range(kernels.STAGES):
            network.deepen(None) if stage else network.start(level, None)
            verdict = Verdict(network.label, network.confidence / CERTAIN)
            for layers in range(count + 1):
                belief = fusion.believe(Evidence(level, sendable[:layers], verdict, heard, False))
                right[stage, layers, place] = fusion.labels[belief.label] == scenes.labels[image]
                confidence[stage, layers, place] = belief.confidence
    return LevelOutcomes(right, confidence, layer_bytes)


def _stop(right: np.ndarray) -> np.ndarray:
    return np.stack([right, np.zeros_like(right)])


def _paying(joules: np.ndarray | float) -> np.ndarray:
    return np.array([[0], [1]]) * joules


def _choose(plans: list[np.ndarray], confidence: np.ndarray, price: float) -> np.ndarray:
    """For each band of confidence, the plan that does best on the images in it."""
    edges = np.quantile(confidence, np.linspace(0, 1, CONFIDENCE_BINS + 1)[1:-1])
    bands = np.searchsorted(edges, confidence)
    best = np.argmax([np.bincount(bands, right - price * joules) for right, joules in plans], axis=0)
    return np.choose(best[bands], plans)


def _upper_hull(points: list[Point]) -> list[Point]:
    """Of points in order of cost, those that no mix of the others beats."""
    hull: list[Point] = []
    for point in points:
        if hull and point.accuracy <= hull[-1].accuracy:
            continue
        while len(hull) > 1 and np.linalg.det(np.subtract([hull[-1], point], hull[-2])) >= 0:
            hull.pop()
        hull.append(point)
    return hull
