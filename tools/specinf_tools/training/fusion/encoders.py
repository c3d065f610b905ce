"""Trains the two encoders. Each learns alone, so neither leans on a stream that may be missing."""

from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from specinf_host.codec import Codec
from specinf_tools.training.fusion import networks
from specinf_tools.training.fusion.augmentation import Augmenter
from specinf_tools.training.fusion.time_order import TimeOrder
from specinf_tools.training.loop import Loop, Objective, Tensor, adamw
from specinf_tools.training.losses import cross_entropy

BATCH = 64
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
MIXUP = 0.3
# Coding windows costs more than learning from them, so each is kept for some rounds and used several times.
CODED_AT_ONCE, KEPT_ROUNDS, USES = 512, 8, 4
TIME_ORDER_SHARE = 0.25

Batch = tuple[np.ndarray, np.ndarray]  # inputs, and the numbers of their windows


class Encoder(NamedTuple):
    network: keras.Model
    weights: np.ndarray  # from its features to each class's log likelihood


class EncoderTrainer:
    def __init__(self, augmenter: Augmenter, loop: Loop) -> None:
        self.augmenter = augmenter
        self.loop = loop
        self.labels = augmenter.streams.labels
        self.counts = np.bincount(self.labels, minlength=len(augmenter.streams.classes)) + 0.5
        # Rare classes make most of the errors, so they are drawn more often than they occur.
        self._chances = self.counts[self.labels] ** -0.5 / (self.counts[self.labels] ** -0.5).sum()

    @property
    def log_prior(self) -> np.ndarray:
        return np.log(self.counts / self.counts.sum())

    def draw(self, count: int) -> np.ndarray:
        return self.augmenter.rng.choice(len(self.labels), count, p=self._chances)

    def fast(self, steps: int) -> Encoder:
        augmenter = self.augmenter
        front = networks.fast_front(augmenter.layout)
        run_front = tf.function(front, autograph=False)

        def batches() -> Iterator[Batch]:
            while True:
                rows = self.draw(BATCH)
                yield augmenter.trimmed(augmenter.stretched(run_front(augmenter.fast(rows)).numpy())), rows

        trunk = self._learn(networks.fast_trunk(front.output_shape[1:]), batches(), steps, "fast encoder")
        return trunk._replace(network=keras.Model(front.input, trunk.network(front.output)))

    def slow(self, steps: int, codec: Codec, order: TimeOrder, start: Encoder | None = None) -> Encoder:
        """An encoder of windows at any stage of their arrival, in layers or in time order."""
        augmenter = self.augmenter

        def fresh() -> Batch:
            rows = self.draw(CODED_AT_ONCE)
            in_order, in_layers = np.split(augmenter.slow(rows), [round(TIME_ORDER_SHARE * CODED_AT_ONCE)])
            shown = augmenter.in_time_order(in_order, order)[0], augmenter.in_layers(in_layers, codec)[0]
            return np.vstack(shown), rows

        def batches() -> Iterator[Batch]:
            rounds: list[Batch] = []
            while True:
                rounds = [*rounds[1 - KEPT_ROUNDS :], fresh()]
                windows, rows = map(np.concatenate, zip(*rounds, strict=True))
                for picks in augmenter.rng.integers(len(rows), size=(USES * CODED_AT_ONCE // BATCH, BATCH)):
                    yield windows[picks], rows[picks]

        network = (
            start.network
            if start
            else networks.slow_encoder(augmenter.layout, augmenter.slow(self.draw(CODED_AT_ONCE)))
        )
        return self._learn(network, batches(), steps, "slow encoder" if start else "first slow encoder")

    def _learn(self, network: keras.Model, batches: Iterator[Batch], steps: int, title: str) -> Encoder:
        # The drawn classes' prior is a fixed bias, which leaves the weights to learn the likelihood alone.
        probe = keras.layers.Dense(len(self.counts), use_bias=False)
        prior = np.log(self.counts, dtype=np.float32) / 2
        model = keras.Model(network.input, probe(network.output) + prior)
        one_hot = np.eye(len(self.counts), dtype=np.float32)

        def batch(_: int) -> Batch:
            inputs, rows = next(batches)
            shares = self.augmenter.rng.beta(MIXUP, MIXUP, len(rows)).astype(np.float32)
            return _mixed(inputs.astype(np.float32), shares), _mixed(one_hot[self.labels[rows]], shares)

        def loss(inputs: Tensor, targets: Tensor) -> Tensor:
            return cross_entropy(targets, model(inputs, training=True))

        self.loop.fit(title, steps, batch, Objective(model, loss, adamw(LEARNING_RATE, steps, WEIGHT_DECAY)))
        return Encoder(network, probe.kernel.numpy())


def _mixed(batch: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return batch + (np.roll(batch, 1, axis=0) - batch) * shares.reshape(-1, *[1] * (batch.ndim - 1))
