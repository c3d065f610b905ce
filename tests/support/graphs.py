"""Random operators, graphs and models, with scales that keep their outputs in range."""

from dataclasses import replace
from math import prod

import numpy as np
from hypothesis import strategies as st

from specinf_host.codec import fit_codec
from specinf_host.model import STAGES, Model, Network
from specinf_host.model.frontend import Level
from specinf_host.model.graph import (
    BINARY,
    UNARY,
    Activation,
    Graph,
    Kind,
    Operator,
    Tensor,
    Weights,
)
from specinf_host.model.operators import evaluate
from specinf_host.model.tflite import write_graph
from specinf_tools.compiler.standalone import CompiledGraph


def slid_sides(source, window, stride, padded):
    """The height and width of what sliding a window gives."""
    spans = (1, 1) if padded else window
    return [(source.shape[axis] - spans[axis]) // stride[axis] + 1 for axis in (0, 1)]


def assert_exact(graph, inputs=None):
    """The generated code equals the definition."""
    inputs = inputs or random_inputs(np.random.default_rng(0), graph)
    for output, expected in zip(CompiledGraph(graph).run(*inputs), evaluate(graph, *inputs), strict=True):
        np.testing.assert_array_equal(output, expected)


def random_inputs(rng, graph, batch=1):
    def values(tensor):
        if tensor.dtype == "float32":
            return rng.normal(0, 4, (batch, *tensor.shape)).astype(np.float32)
        return rng.integers(-128, 128, (batch, *tensor.shape), np.int8).view(tensor.dtype)

    return list(map(values, graph.inputs))


def random_tensor(rng, shape):
    return Tensor(tuple(shape), float(np.float32(rng.uniform(0.02, 0.1))), int(rng.integers(-128, 128)))


def random_weights(rng, shape, source, output):
    channels = output.shape[-1]
    values = rng.integers(-127, 128, shape, np.int8)
    spread = 73 * 90 * (prod(shape) / channels) ** 0.5
    scales = rng.uniform(20, 80, channels) / spread * output.scale / source.scale
    return Weights(values, scales.astype(np.float32), rng.normal(0, spread / 2, channels).astype(np.int32))


def convolution(rng, source, channels, window, stride=(1, 1), padded=True, activation=Activation.RELU):
    """A depthwise one if `channels` is None."""
    shape = (*slid_sides(source, window, stride, padded), channels or source.shape[-1])
    output = random_tensor(rng, shape)
    if activation == Activation.RELU:
        output = Tensor(shape, output.scale, -128)
    weights = random_weights(rng, (channels or 1, *window, source.shape[-1]), source, output)
    kind = Kind.CONVOLUTION if channels else Kind.DEPTHWISE
    return Operator(kind, (source,), output, weights, activation, stride, padded=padded)


def fully_connected(rng, source, channels):
    output = random_tensor(rng, (*source.shape[:-1], channels))
    weights = random_weights(rng, (channels, source.shape[-1]), source, output)
    return Operator(Kind.FULLY_CONNECTED, (source,), output, weights)


def pool(kind, source, window, stride, padded=False, activation=Activation.NONE):
    shape = (*slid_sides(source, window, stride, padded), source.shape[-1])
    output = Tensor(shape, source.scale, source.zero_point)
    return Operator(kind, (source,), output, None, activation, stride, window, padded)


def mean(rng, source):
    return Operator(Kind.MEAN, (source,), random_tensor(rng, source.shape[-1:]))


def alike(source, shape=None):
    return replace(source, shape=tuple(map(int, source.shape if shape is None else shape)))


def constant(rng, tensor):
    return replace(tensor, values=rng.integers(-128, 128, tensor.shape, np.int8))


def unary(rng, kind, source):
    output, options = random_tensor(rng, source.shape), {}
    match kind:
        case Kind.LOGISTIC:
            output = Tensor(source.shape, 1 / 256, -128)
        case Kind.TANH:
            output = Tensor(source.shape, 1 / 128, 0)
        case Kind.DEQUANTIZE:
            output = Tensor(source.shape, 1, 0, "float32")
        case Kind.LEAKY_RELU:
            options = {"alpha": float(np.float32(rng.uniform(0, 0.5)))}
        case Kind.GELU:
            options = {"approximate": bool(rng.integers(2))}
    return Operator(kind, (source,), output, options=options)


def conversion(rng, source):
    """A QUANTIZE, between any of the types that it takes."""
    as_bytes = replace(source, dtype="uint8", zero_point=source.zero_point + 128)
    floats, other = Tensor(source.shape, 1, 0, "float32"), random_tensor(rng, source.shape)
    source, output = [(floats, source), (as_bytes, source), (other, as_bytes), (source, other)][
        rng.integers(4)
    ]
    return Operator(Kind.QUANTIZE, (source,), output)


def binary(rng, kind, source, other=None):
    """Without `other`, the second operand is of any shape that repeats, and may be a constant."""
    compares = kind in (Kind.MINIMUM, Kind.MAXIMUM)
    if other is None:
        shape = [source.shape, source.shape[1:], source.shape[-1:], (1,)][rng.integers(4)]
        other = alike(source, shape) if compares else random_tensor(rng, shape)
        other = replace(other, scale=other.scale / 16) if kind in (Kind.MUL, Kind.PRELU) else other
        other = constant(rng, other) if rng.random() < 0.5 else other
    inputs = (source, other) if kind == Kind.PRELU or rng.random() < 0.7 else (other, source)
    if compares or kind == Kind.PRELU:
        return Operator(kind, inputs, alike(source) if compares else random_tensor(rng, source.shape))
    return Operator(kind, inputs, random_tensor(rng, source.shape), activation=rng.choice(list(Activation)))


def pad(source, before, after):
    output = alike(source, np.add(source.shape, before) + after)
    return Operator(Kind.PAD, (source,), output, before=tuple(map(int, before)))


def concatenation(parts, axis=-1):
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Operator(Kind.CONCATENATION, tuple(parts), alike(parts[0], shape), options={"axis": axis})


def resize(rng, source, sides):
    options = [{}, {"alignCorners": True}, {"halfPixelCenters": True}][rng.integers(3)]
    return Operator(Kind.RESIZE, (source,), alike(source, (*sides, source.shape[-1])), options=options)


def random_graph(rng, shape, blocks):
    """Blocks of layers that work on maps, with branches, and with some outputs on the way."""
    source = Tensor(shape, 1, 0, "float32")
    operators = [Operator(Kind.QUANTIZE, (source,), random_tensor(rng, shape))]
    outputs = []

    def add(operator):
        operators.append(operator)
        return operator.output

    def filtered(features, channels, stride=1, padded=True):
        window = tuple(map(int, rng.choice([(3, 3), (3, 3), (1, 1), (5, 5), (4, 4), (2, 3)])))
        padded = padded or min(features.shape[:2]) < 5
        return add(convolution(rng, features, channels, window, (stride, stride), padded, Activation.NONE))

    for _ in range(blocks):
        features, stride, channels = (
            operators[-1].output,
            int(rng.choice([1, 1, 2])),
            int(rng.integers(1, 13)),
        )
        match rng.integers(9):
            case 0 | 1:
                filtered(features, rng.choice([channels, None]), stride, rng.random() < 0.7)
            case 2:
                padded = add(pad(features, (*rng.integers(3, size=2), 0), (*rng.integers(3, size=2), 0)))
                filtered(padded, rng.choice([channels, None]), stride, padded=False)
            case 3:
                branch = filtered(filtered(filtered(features, channels), None), features.shape[-1])
                add(binary(rng, [Kind.ADD, Kind.MUL][rng.integers(2)], features, branch))
            case 4:
                branch = filtered(features, channels)
                rescaled = add(Operator(Kind.QUANTIZE, (branch,), alike(features, branch.shape)))
                add(concatenation([features, rescaled]))
            case 5:
                add(unary(rng, [Kind.HARD_SWISH, Kind.TANH, Kind.LEAKY_RELU][rng.integers(3)], features))
            case 6:
                add(binary(rng, Kind.ADD, features, constant(rng, random_tensor(rng, features.shape[-1:]))))
            case 7:
                add(
                    pool(
                        [Kind.MAX_POOL, Kind.AVERAGE_POOL][rng.integers(2)],
                        features,
                        (3, 3),
                        (stride, stride),
                        True,
                    )
                )
            case 8:
                add(resize(rng, features, rng.integers(6, 20, 2)))
        if rng.random() < 0.15:
            outputs.append(operators[-1].output)
    outputs.append(add(unary(rng, Kind.DEQUANTIZE, operators[-1].output)))
    return Graph([source], outputs, operators)


@st.composite
def operators(draw, kind):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def size(most):
        return int(rng.integers(1, most + 1))

    def pair(*usual, most):
        return (int(rng.choice(usual)),) * 2 if rng.random() < 0.6 else (size(most), size(most))

    source = random_tensor(rng, (size(14), size(14), size(rng.choice([5, 20, 80]))))
    window, stride = pair(1, 2, 3, 3, 3, 4, most=12), pair(1, 2, most=4)
    padded = bool(rng.random() < 0.7 or np.any(np.greater(window, source.shape[:2])))
    activation = rng.choice(list(Activation))
    match kind:
        case Kind.CONVOLUTION:
            return convolution(rng, source, size(11), window, stride, padded, activation)
        case Kind.DEPTHWISE:
            return convolution(rng, source, None, window, stride, padded, activation)
        case Kind.FULLY_CONNECTED:
            return fully_connected(rng, random_tensor(rng, (size(3), size(700))[size(2) - 1 :]), size(12))
        case Kind.MAX_POOL | Kind.AVERAGE_POOL:
            return pool(kind, source, window, stride, padded, activation)
        case Kind.MEAN:
            return mean(rng, source)
        case Kind.MAX:
            return Operator(kind, (source,), alike(source, source.shape[-1:]))
        case _ if kind in BINARY:
            return binary(rng, kind, source)
        case Kind.QUANTIZE:
            return conversion(rng, source)
        case _ if kind in UNARY:
            return unary(rng, kind, source)
        case Kind.PAD:
            return pad(source, *rng.choice([0, 0, 1, 2, 4], (2, 3)))
        case Kind.CONCATENATION:
            axis = -size(3)
            shapes = [np.where(np.arange(-3, 0) == axis, size(9), source.shape) for _ in range(size(3))]
            others = [alike(source, shape) for shape in shapes]
            return concatenation(
                [source, *others[1:], rng.choice([others[0], constant(rng, others[0])])], axis
            )
        case Kind.TILE:
            return Operator(kind, (source,), alike(source, source.shape * rng.integers(1, 4, 3)))
        case Kind.RESIZE:
            return resize(rng, source, (size(30), size(30)))
        case Kind.RESHAPE:
            return Operator(kind, (source,), Tensor((source.size,), source.scale, source.zero_point))
        case Kind.SOFTMAX:
            logits = random_tensor(rng, (size(3), size(rng.choice([10, 1000])))[size(2) - 1 :])
            return Operator(kind, (logits,), Tensor(logits.shape, 1 / 256, -128))


def save_random_model(folder, shape=(32, 32, 3), widths=(8, 12, 16), repeats=(0, 1, 1), classes=10):
    """A model of the shipped one's kind, whose levels share their weights."""
    rng = np.random.default_rng(0)
    levels = [Level(4, 2, 12), Level(6, 4, 8), Level(8, 4, 4)]
    network = Network([[0.5, 0.6, 0.7]] * 3, [[1] * 3] * 3, default_level=2, default_price=0.05)
    model = Model(folder, [f"class {number}" for number in range(classes)], *shape, levels, [1] * 3, network)
    model.save()
    fit_codec(rng.integers(0, 256, (20, *shape), np.uint8), levels).save(folder)
    for number, level in enumerate(levels):
        rng = np.random.default_rng(1)
        features = Tensor((shape[0] // 8 * level.band, shape[1] // 8 * level.band, shape[2]), 1, 0)
        for stage, width in enumerate(widths):
            side = 3 if stage else 4
            body = [convolution(rng, features, width, (side, side), stride=(2, 2))]
            for _ in range(repeats[stage]):
                body.append(convolution(rng, body[-1].output, width, (3, 3)))
            source, features = features, body[-1].output
            head = [pool(Kind.MAX_POOL, features, (2, 2), (2, 2), padded=True)]
            head.append(convolution(rng, head[-1].output, 2 * width, (1, 1)))
            head.append(mean(rng, head[-1].output))
            head.append(fully_connected(rng, head[-1].output, classes))
            outputs = [head[-1].output] if stage == STAGES - 1 else [head[-1].output, features]
            write_graph(Graph([source], outputs, body + head), model.stage_path(number, stage))
    return model
