"""Tunes the node's network of `cifar10` and an ImageNet network into those of `visitors`.

1. The node's network learns briefly, and picks out the backgrounds that it takes for visitors.
2. The host's network learns from the windows and those hard backgrounds.
3. The node's network learns from the host's opinion of them, which is less noisy than their labels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy.special import softmax

from specinf_host.fusion.networks import SLOW
from specinf_host.fusion.part import Part
from specinf_host.model import frontend
from specinf_tools.training.augment import Augmenter, as_pixels
from specinf_tools.training.loop import Batch, Loop, Objective, Tensor, muon
from specinf_tools.training.losses import cross_entropy, host_loss
from specinf_tools.training.networks import Exit, NodeNetwork
from specinf_tools.training.recipes.visitors.imagenet import in_float32
from specinf_tools.training.recipes.visitors.photographs import CLASSES, NOTHING
from specinf_tools.training.saving import save_host
from specinf_tools.training.shapes import LEVELS

HARD_SHARE = 0.25  # of the spare backgrounds are learnt from
SUSPECT_SHARE = 0.003  # are left out: the hardest of all show people whom the detector missed
LABEL_SHARE = 0.3  # of the node's targets; the rest is the host's opinion
# Each class's odds in a region, over those in a training window. A region has moved, so it is less often
# empty. The values were chosen on the validation scenes.
REGION_ODDS = np.array([0.45, 1, 0.67, 1], np.float32)
NODE_BATCH, HOST_BATCH = 128, 192
NODE_RATE, HOST_RATE = 0.003, 0.0006
# For each level, how many of a batch it learns from and how much each exit counts. Regions are rare, so a
# node can usually afford the top level, and that gets most of the training time.
NODE_LESSONS = (32, (0.03, 0.015, 0.02)), (40, (0.025, 0.025, 0.045)), (NODE_BATCH, (0.16, 0.18, 0.5))


@dataclass(frozen=True)
class Amounts:
    windows: int = 500_000
    spare_backgrounds: int = 160_000
    held_windows: int = 6_000
    mining_steps: int = 1_200
    host_steps: int = 2_800
    node_steps: int = 21_000

    def scaled(self, effort: float) -> "Amounts":
        return Amounts(*(math.ceil(amount * effort) for amount in vars(self).values()))


class VisitorsTrainer:
    """`kept(name, compute)` gives an array that an interrupted run has computed, or else computes it."""

    def __init__(self, loop: Loop, kept: Callable[[str, Callable[[], np.ndarray]], np.ndarray]) -> None:
        self.loop = loop
        self.kept = kept
        self.augmenter = Augmenter(mirror=True)

    def train(
        self,
        node: NodeNetwork,
        host: keras.Model,
        windows: np.ndarray,
        labels: np.ndarray,
        backgrounds: np.ndarray,
        amounts: Amounts,
    ) -> None:
        def for_node(images: Tensor, targets: Tensor) -> Tensor:
            total = 0.0
            for level, (count, weights) in enumerate(NODE_LESSONS):
                exits = node(_grid(images[:count], level), level=level, training=True)
                for logits, weight in zip(exits, weights, strict=True):
                    total += weight * cross_entropy(targets[:count], logits)
            return total

        def for_host(images: Tensor, targets: Tensor) -> Tensor:
            return host_loss(host, self.augmenter.degrade(images, LEVELS[-1]), targets)

        def node_logits(images: Tensor) -> Tensor:
            return node(_grid(images, -1), level=-1)[-1]

        certain = np.eye(len(CLASSES), dtype=np.float32)
        steps = amounts.mining_steps
        first = Objective(node, for_node, muon(NODE_RATE, steps, linear=True))
        self._fit("The node's network, briefly", first, steps, NODE_BATCH, windows, certain[labels])

        hard = hardest(self.kept("emptiness", lambda: opinions(node_logits, backgrounds)[:, NOTHING]))
        windows = np.concatenate([windows, backgrounds[hard]])
        targets = certain[np.concatenate([labels, np.full(len(hard), NOTHING)])]
        steps = amounts.host_steps
        second = Objective(host, for_host, muon(HOST_RATE, steps, linear=True))
        self._fit("The host's network", second, steps, HOST_BATCH, windows, targets)

        taught = self.kept("opinions", lambda: host_opinions(host, windows))
        targets = LABEL_SHARE * targets + (1 - LABEL_SHARE) * taught
        steps = amounts.node_steps
        third = Objective(node, for_node, muon(NODE_RATE, steps, linear=True))
        self._fit("The node's network", third, steps, NODE_BATCH, windows, targets)

    def _fit(
        self,
        title: str,
        objective: Objective,
        steps: int,
        size: int,
        windows: np.ndarray,
        targets: np.ndarray,
    ) -> None:
        """Every window is used once before any is used again, and half are mirrored."""
        rng = np.random.default_rng(steps)
        passes = math.ceil(steps * size / len(windows))
        order = np.concatenate([rng.permutation(len(windows)) for _ in range(passes)])

        def batch(step: int) -> Batch:
            rows = order[step * size :][:size]
            images = windows[rows].astype(np.float32)
            images[::2] = images[::2, :, ::-1]
            return images, targets[rows]

        self.loop.fit(title, steps, batch, objective)


def expect_regions(node: NodeNetwork, host: keras.Model) -> None:
    """Move every exit from the classes' shares among the windows to those among regions."""
    for layer in *node.exits, *host.layers:
        if isinstance(layer, Exit):
            layer.bias.assign_add(np.broadcast_to(np.log(REGION_ODDS), layer.bias.shape))


def like_regions(labels: np.ndarray) -> np.ndarray:
    """Which windows to keep, for each class to be as common as `expect_regions` assumes."""
    return np.random.default_rng(0).random(len(labels)) < REGION_ODDS[labels] / REGION_ODDS.max()


def hardest(emptiness: np.ndarray) -> np.ndarray:
    """Which backgrounds to learn from, given the network's belief that each is empty."""
    count = len(emptiness)
    return np.argsort(emptiness, stable=True)[int(SUSPECT_SHARE * count) : int(HARD_SHARE * count)]


def opinions(logits: Callable[[Tensor], Tensor], windows: np.ndarray) -> np.ndarray:
    """Each class's probability, for each of many windows."""
    judge = tf.function(lambda images: ops.softmax(logits(ops.cast(images, "float32"))), autograph=False)
    starts = range(0, len(windows), HOST_BATCH)
    return np.concatenate([judge(windows[start : start + HOST_BATCH]) for start in starts])


def host_opinions(host: keras.Model, windows: np.ndarray) -> np.ndarray:
    """The same from the host's network, in int8, which is three times as fast."""
    with TemporaryDirectory() as folder:
        save_host(in_float32(host), windows, Path(folder))
        network = Part(Path(folder) / SLOW)
    return softmax([min(network(window[None].astype(np.float32)), key=len) for window in windows], -1)


def _grid(images: Tensor, level: int) -> Tensor:
    return frontend.to_grid(frontend.transform(as_pixels(images), LEVELS[level], ops), LEVELS[level], ops)
