"""Fits the imputers, which predict the complete slow features from the fast ones and what has arrived."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from specinf_host.fusion.networks import Networks
from specinf_tools.training.fusion.augmentation import Augmenter
from specinf_tools.training.fusion.encoders import CODED_AT_ONCE
from specinf_tools.training.fusion.networks import perceptron
from specinf_tools.training.loop import Loop, Objective, Tensor, adamw

PADDING, REGRESSION, GAN = "zero padding", "regression", "GAN"
BATCH = 128
EPOCHS = 12
HIDDEN = [192, 192]
RATE = 2e-3
PERCEPTUAL_WEIGHT = 30  # Eq. 6's lambda
UNSEEN_SHARE = 0.2  # of examples have no slow stream yet
UNHEARD_SHARE = 0.08
EXAMPLES_A_WINDOW = 6
MOST_EXAMPLES = 8000

Degrade = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class ImputerAccuracy(NamedTuple):
    agreement: float  # with the answer from the complete slow stream
    accuracy: float


@dataclass(frozen=True)
class PartialWindows:
    """Windows caught part of the way through their arrival."""

    inputs: np.ndarray  # an imputer's: slow features, fast features, and the share that came of each stream
    complete: np.ndarray  # slow features
    labels: np.ndarray

    @classmethod
    def collect(cls, augmenter: Augmenter, networks: Networks, degrade: Degrade) -> "PartialWindows":
        count = min(EXAMPLES_A_WINDOW * len(augmenter.streams), MOST_EXAMPLES)
        inputs, complete = [], []
        rows = np.resize(augmenter.rng.permutation(len(augmenter.streams)), count)
        for batch in np.array_split(rows, count // CODED_AT_ONCE + 1):
            windows = augmenter.slow(batch)
            for whole, shown, share, samples in zip(
                windows, *degrade(windows), augmenter.fast(batch), strict=True
            ):
                seen, heard = augmenter.rng.random(2) >= (UNSEEN_SHARE, UNHEARD_SHARE)
                slow, fast = networks.slow(shown)[0] * seen, networks.hear(samples).features * heard
                inputs.append(
                    np.concatenate([slow, fast, [share * seen, samples.any(axis=1).mean() * heard]])
                )
                complete.append(networks.slow(whole)[0])
        return cls(np.array(inputs, np.float32), np.array(complete), augmenter.streams.labels[rows])

    @property
    def slow(self) -> np.ndarray:
        return self.inputs[:, : self.complete.shape[1]]

    def fused(self, slow: Tensor, inputs: Tensor = None) -> Tensor:
        """A head's input, with `slow` in place of the slow features of `inputs`, or of all of these."""
        inputs = self.inputs if inputs is None else inputs
        return ops.concatenate([slow, inputs[:, slow.shape[1] : -2]], 1)

    def score(self, imputer: keras.Model | None, networks: Networks) -> ImputerAccuracy:
        answers, complete = (
            head_outputs(networks, self.fused(slow)).argmax(axis=1)
            for slow in (imputer(self.inputs) if imputer else self.slow, self.complete)
        )
        return ImputerAccuracy(float(np.mean(answers == complete)), float(np.mean(answers == self.labels)))


class Imputers:
    """`head` is the frozen head, if Keras has it. No gradient passes a .tflite file, so a copy stands in."""

    def __init__(
        self, examples: PartialWindows, networks: Networks, head: keras.Model | None, loop: Loop
    ) -> None:
        self.examples = examples
        self.loop = loop
        self.steps = EPOCHS * len(examples.labels) // BATCH + 1
        self.head = head or self._copy_of_head(networks)
        self._scale = float(examples.complete.std()) or 1.0

    def regression(self) -> keras.Model:
        generator = self._generator()
        self._fit(REGRESSION, (generator, lambda x, real, _: ops.mean(ops.square(generator(x) - real))))
        return generator

    def gan(self) -> keras.Model:
        """Eq. 4 to 6, with one generator for every state of arrival and the head's layers in place of VGG."""
        generator = self._generator()
        critic = perceptron(self.examples.inputs.shape[1] + self.examples.complete.shape[1], HIDDEN, 1)
        perceive = _all_layers(self.head)

        def realness(inputs: Tensor, slow: Tensor) -> Tensor:
            return critic(ops.concatenate([self._scaled(inputs), slow / self._scale], 1))

        def critic_loss(inputs: Tensor, real: Tensor, _: Tensor) -> Tensor:
            return ops.mean(
                ops.softplus(-realness(inputs, real)) + ops.softplus(realness(inputs, generator(inputs)))
            )

        def generator_loss(inputs: Tensor, real: Tensor, _: Tensor) -> Tensor:
            made = generator(inputs)
            pairs = zip(*(perceive(self.examples.fused(slow, inputs)) for slow in (made, real)), strict=True)
            distances = [ops.mean(ops.abs(a - b)) / (ops.std(b) + 1e-6) for a, b in pairs]
            return ops.mean(ops.softplus(-realness(inputs, made))) + PERCEPTUAL_WEIGHT * ops.mean(distances)

        self._fit(GAN, (critic, critic_loss), (generator, generator_loss))
        return generator

    def retrained_head(self) -> keras.Model:
        """The paper's rival to imputing: a head that has learnt the labels at every delay."""
        inputs = keras.Input(self.examples.inputs.shape[1:])
        change = self._starting_at_zero(inputs, self.head.output_shape[-1])
        logits = change + self.head(inputs[:, :-2])
        head = keras.Model(inputs, logits)
        entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self._fit("retrained head", (head, lambda x, _, labels: entropy(labels, head(x))))
        return head

    def _generator(self) -> keras.Model:
        """What it adds to the features at hand fades out as the rest arrives."""
        inputs = keras.Input(self.examples.inputs.shape[1:])
        width = self.examples.complete.shape[1]
        missing = 1 - inputs[:, -2:-1]
        return keras.Model(
            inputs, inputs[:, :width] + missing * self._scale * self._starting_at_zero(inputs, width)
        )

    def _starting_at_zero(self, inputs: Tensor, width: int) -> Tensor:
        network = perceptron(inputs.shape[1], HIDDEN, width)
        network.layers[-1].kernel.assign(0 * network.layers[-1].kernel)
        return network(self._scaled(inputs))

    def _scaled(self, inputs: Tensor) -> Tensor:
        deviation = self.examples.inputs.std(axis=0)
        return (inputs - self.examples.inputs.mean(axis=0)) / (deviation + deviation.mean() / 10)

    def _copy_of_head(self, networks: Networks) -> keras.Model:
        features = np.vstack(
            [self.examples.fused(slow) for slow in (self.examples.slow, self.examples.complete)]
        )
        outputs = head_outputs(networks, features)
        copy = perceptron(features.shape[1], HIDDEN[:1], outputs.shape[1])

        def batch(_: int) -> tuple[np.ndarray, np.ndarray]:
            rows = self.loop.rng.integers(len(features), size=BATCH)
            return features[rows], outputs[rows]

        steps = 2 * self.steps
        objective = Objective(copy, lambda x, y: ops.mean(ops.square(copy(x) - y)), adamw(RATE, steps))
        self.loop.fit("copy of the head", steps, batch, objective)
        copy.trainable = False
        return copy

    def _fit(
        self, title: str, *players: tuple[keras.Model, Callable[[Tensor, Tensor, Tensor], Tensor]]
    ) -> None:
        """Each step, every network in turn descends its own loss."""
        examples = self.examples

        def batch(_: int) -> tuple[np.ndarray, ...]:
            rows = self.loop.rng.integers(len(examples.labels), size=BATCH)
            return examples.inputs[rows], examples.complete[rows], examples.labels[rows]

        objectives = (Objective(*player, adamw(RATE, self.steps, decay=0.05)) for player in players)
        self.loop.fit(title, self.steps, batch, *objectives)


def head_outputs(networks: Networks, features: Tensor) -> np.ndarray:
    assert networks.head
    return np.array([networks.head(row)[0] for row in np.asarray(features)])


def _all_layers(head: keras.Model) -> Callable[[Tensor], list[Tensor]]:
    """The outputs of the head's layers that have weights, and the classes' chances."""
    weighted = [layer.output for layer in head.layers[:-1] if layer.weights]
    return keras.Model(head.inputs[0], [*weighted, head.outputs[0], ops.softmax(head.outputs[0])])
