"""The node's three-exit network and the host's larger one, in Keras."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from specinf_host.model import Model, reading
from specinf_tools.training.plan import FEATURES, SHIPPED_START
from specinf_tools.training.shapes import LEVELS, NODE_STAGES, Conv, MaxPool, Stage, Step

GRID_SCALE = 1 / 64  # from the int8 grid to the network's input
HOST_WIDTHS = (64, 128, 192)


class ConvUnit(layers.Layer):
    """One kernel for every level. The normalisation has no gain, so folding it never flips a weight."""

    def __init__(self, shape: Conv, levels: int = 1, relu: bool = True, name: str | None = None) -> None:
        super().__init__(name=name)
        self.shape = shape
        self.relu = relu
        self.fixed_statistics = False  # see `fix_statistics`
        self.norms = [layers.BatchNormalization(momentum=0.9, scale=False) for _ in range(levels)]

    def build(self, input_shape: tuple[int, ...]) -> None:
        side, inputs, outputs = self.shape.side, input_shape[-1], self.shape.channels
        self.kernel_shape = side, side, inputs, outputs
        # Muon takes matrices only.
        self.matrix = self.add_weight((side * side * inputs, outputs), self._near_identity, name="matrix")
        for norm in self.norms:
            norm.build((None, None, None, outputs))

    def _near_identity(self, shape: tuple[int, ...], dtype: str | None = None) -> Any:
        """Starting near the identity trains like a residual block, at no cost on the node."""
        kernel = np.random.normal(0, shape[0] ** -0.5, self.kernel_shape)
        if self.shape.side == 3 and self.relu:
            kernel[1, 1] += np.eye(*self.kernel_shape[2:])
        return ops.convert_to_tensor(kernel.reshape(shape) / 2, dtype)

    def call(self, features: Any, level: int = 0, training: bool = False) -> Any:
        kernel, norm = ops.reshape(self.matrix, self.kernel_shape), self.norms[level]
        if self.fixed_statistics:
            gain = ops.rsqrt(norm.moving_variance.value + norm.epsilon)
            bias = ops.cast(norm.beta.value - gain * norm.moving_mean.value, kernel.dtype)
            features = ops.conv(features, kernel * ops.cast(gain, kernel.dtype), self.shape.stride, "same")
            features = tf.nn.bias_add(features, bias)
        else:
            features = norm(ops.conv(features, kernel, self.shape.stride, "same"), training=training)
        return ops.relu(features) if self.relu else features


class PoolUnit(layers.Layer):
    def call(self, features: Any, level: int = 0, training: bool = False) -> Any:
        return ops.max_pool(features, 2, 2, "same")


class Exit(layers.Layer):
    """A mean over the map, then the classes. Levels share the weights and differ in gain and bias."""

    def __init__(self, classes: int, levels: int = 1) -> None:
        super().__init__()
        self.classes = classes
        self.levels = levels

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.matrix = self.add_weight((input_shape[-1], self.classes), "zeros", name="class_matrix")
        self.bias = self.add_weight((self.levels, self.classes), "zeros", name="class_bias")
        self.log_gain = self.add_weight((self.levels,), "zeros", name="class_gain")

    def call(self, features: Any, level: int = 0) -> Any:
        scores = ops.matmul(ops.mean(features, (1, 2)), self.matrix)
        return ops.cast(scores * ops.exp(self.log_gain)[level] + self.bias[level], "float32")


class NodeNetwork(layers.Layer):
    """From a level's grid to the logits at each exit."""

    def __init__(self, stages: Sequence[Stage], classes: int, levels: int) -> None:
        super().__init__()

        def unit(step: Step) -> layers.Layer:
            return PoolUnit() if isinstance(step, MaxPool) else ConvUnit(step, levels)

        self.trunks = [[unit(step) for step in stage.trunk] for stage in stages]
        self.heads = [[unit(step) for step in stage.head] for stage in stages]
        self.exits = [Exit(classes, levels) for _ in stages]
        self.built = True

    def call(self, grid: Any, level: int = 0, training: bool = False) -> list[Any]:
        features = ops.cast(grid, self.compute_dtype) * GRID_SCALE
        logits = []
        for trunk, head, exit_ in zip(self.trunks, self.heads, self.exits, strict=True):
            for unit in trunk:
                features = unit(features, level=level, training=training)
            branch = features
            for unit in head:
                branch = unit(branch, level=level, training=training)
            logits.append(exit_(branch, level=level))
        return logits


def node_network(stages: Sequence[Stage], classes: int, levels: int, channels: int = 3) -> NodeNetwork:
    network = NodeNetwork(stages, classes, levels)
    network(ops.zeros((1, 32, 32, channels)))
    return network


def host_network(
    classes: int, shape: tuple[int, int, int], widths: Sequence[int] = HOST_WIDTHS
) -> keras.Model:
    """A residual network from a decoded frame, 0 to 255, to its logits and its pooled features."""
    frame = keras.Input(shape)
    features = layers.Rescaling(1 / 64, -2)(frame)
    features = ConvUnit(Conv(32, stride=1 if max(shape[:2]) < 64 else 2))(features)
    for width in widths:
        features = PoolUnit()(ConvUnit(Conv(width))(features))
        residue = ConvUnit(Conv(width), relu=False)(ConvUnit(Conv(width))(features))
        features = layers.ReLU()(features + residue)
    return keras.Model(frame, [Exit(classes)(features), layers.GlobalAveragePooling2D()(features)])


def camera_networks(
    classes: Sequence[str], shape: tuple[int, int, int], start: Model | None = None
) -> tuple[NodeNetwork, keras.Model]:
    """The node's network and the host's: with random weights, or with all of `start`'s but the exits'."""
    host = host_network(len(classes), shape)
    if start:  # a watching model keeps no weights of its host's
        _take_trunk(Model.load(SHIPPED_START) if start.task.watches else start, "host", host)
    return camera_node(classes, start), host


def camera_node(classes: Sequence[str], start: Model | None = None) -> NodeNetwork:
    node = node_network(NODE_STAGES, len(classes), len(LEVELS))
    if start:
        _take_trunk(start, "node", node)
    return node


def fix_statistics(*networks: keras.Layer) -> None:
    """Tune trained networks with each normalisation folded into its kernel: it saves a third of the time."""
    for network in networks:
        chains = [*network.trunks, *network.heads] if isinstance(network, NodeNetwork) else [network.layers]
        for unit in chain(*chains):
            if isinstance(unit, ConvUnit):
                unit.fixed_statistics = True


def save_features(path: Path, **networks: keras.Layer) -> None:
    """Keep the float weights of `node` and `host`, for a later model to start from."""
    weights = {
        name: weight.numpy().astype(np.float16)
        for side, network in networks.items()
        for exits in (False, True)
        for name, weight in _named_weights(side, network, exits)
    }
    np.savez_compressed(path, allow_pickle=False, **weights)


def _take_trunk(start: Model, side: str, network: keras.Layer) -> None:
    with reading(start.folder / FEATURES) as path, np.lib.npyio.NpzFile(path) as saved:  # type: ignore[arg-type]
        for name, weight in _named_weights(side, network, exits=False):
            weight.assign(saved[name].astype(np.float32))


def _named_weights(side: str, network: keras.Layer, exits: bool) -> Iterator[tuple[str, keras.Variable]]:
    chosen = (weight for weight in network.weights if weight.name.startswith("class_") == exits)
    return ((f"{side}{'_exit' * exits}{index}", weight) for index, weight in enumerate(chosen))
