"""An int8 network as plain data. tflite/ reads and writes it; operators.py says what it computes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from math import inf, prod
from typing import Any

import numpy as np


class Kind(StrEnum):
    """The supported operators. The values are LiteRT's names."""

    CONVOLUTION = "CONV_2D"
    DEPTHWISE = "DEPTHWISE_CONV_2D"
    FULLY_CONNECTED = "FULLY_CONNECTED"
    MAX_POOL = "MAX_POOL_2D"
    AVERAGE_POOL = "AVERAGE_POOL_2D"
    MEAN = "MEAN"  # over every axis but the channels
    MAX = "REDUCE_MAX"  # likewise
    SOFTMAX = "SOFTMAX"

    ADD = "ADD"
    SUB = "SUB"
    MUL = "MUL"
    MINIMUM = "MINIMUM"
    MAXIMUM = "MAXIMUM"
    PRELU = "PRELU"

    QUANTIZE = "QUANTIZE"
    DEQUANTIZE = "DEQUANTIZE"
    RELU = "RELU"
    RELU6 = "RELU6"
    RELU_N1_TO_1 = "RELU_N1_TO_1"
    RELU_0_TO_1 = "RELU_0_TO_1"
    LEAKY_RELU = "LEAKY_RELU"
    LOGISTIC = "LOGISTIC"
    TANH = "TANH"
    HARD_SWISH = "HARD_SWISH"
    ELU = "ELU"
    GELU = "GELU"

    RESHAPE = "RESHAPE"
    PAD = "PAD"
    CONCATENATION = "CONCATENATION"
    TILE = "TILE"
    RESIZE = "RESIZE_NEAREST_NEIGHBOR"


WEIGHTED = (Kind.CONVOLUTION, Kind.DEPTHWISE, Kind.FULLY_CONNECTED)
SLIDING = (Kind.CONVOLUTION, Kind.DEPTHWISE, Kind.MAX_POOL, Kind.AVERAGE_POOL)  # those that have a window
REDUCING = (Kind.MEAN, Kind.MAX)
# Value by value. Either of two operands may be shorter than the output, and then repeats.
BINARY = (Kind.ADD, Kind.SUB, Kind.MUL, Kind.MINIMUM, Kind.MAXIMUM, Kind.PRELU)
UNARY = (
    *(Kind.QUANTIZE, Kind.DEQUANTIZE, Kind.RELU, Kind.RELU6, Kind.RELU_N1_TO_1, Kind.RELU_0_TO_1),
    *(Kind.LEAKY_RELU, Kind.LOGISTIC, Kind.TANH, Kind.HARD_SWISH, Kind.ELU, Kind.GELU),
)


class Activation(Enum):
    """The range of real values that an operator lets through."""

    NONE = -inf, inf
    RELU = 0, inf
    RELU6 = 0, 6
    RELU_N1_TO_1 = -1, 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """Values that stand for `scale * (value - zero_point)`."""

    shape: tuple[int, ...]  # without the batch axis; channels last
    scale: float
    zero_point: int
    dtype: str = "int8"  # or, into or out of a QUANTIZE or DEQUANTIZE, "uint8" or "float32"
    values: np.ndarray | None = None  # of a constant

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


@dataclass(frozen=True, eq=False)
class Weights:
    # int8. Convolution (outputs, height, width, inputs); depthwise (1, height, width, channels);
    # fully connected (outputs, inputs).
    values: np.ndarray
    scales: np.ndarray  # float32, one for each output channel
    bias: np.ndarray  # int32, in units of the input's scale times the channel's


@dataclass(frozen=True, eq=False)
class Operator:
    kind: Kind
    inputs: tuple[Tensor, ...]
    output: Tensor
    weights: Weights | None = None
    activation: Activation = Activation.NONE
    stride: tuple[int, int] = (1, 1)
    pool: tuple[int, int] = (1, 1)
    padded: bool = True  # TensorFlow's SAME, or else VALID
    # The padding that comes before each axis: of a PAD, or of a window where it is neither SAME nor VALID.
    before: tuple[int, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # any others, by the names in LiteRT's schema

    @property
    def variables(self) -> list[Tensor]:
        """The inputs that are not constants, once each."""
        return [tensor for tensor in dict.fromkeys(self.inputs) if tensor.values is None]

    @property
    def window(self) -> tuple[int, int]:
        """The height and width of the input under one output pixel."""
        if self.weights is None:
            return self.pool
        height, width = self.weights.values.shape[1:3]
        return height, width

    @property
    def padding(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The rows above and below the input, and the columns to its left and right."""

        def along(axis: int) -> tuple[int, int]:
            reach = (self.output.shape[axis] - 1) * self.stride[axis] + self.window[axis]
            total = max(reach - self.inputs[0].shape[axis], 0)
            before = self.before[axis] if self.before else total // 2
            return before, max(total - before, 0)

        return along(0), along(1)

    @property
    def macs(self) -> int:
        """Multiplications by a weight, counted as is usual: padding included."""
        return 0 if self.weights is None else self.weights.values.size * prod(self.output.shape[:-1])


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]  # each after those that it reads from
    input_names: Sequence[str] = ()  # as the model's file gives them
    output_names: Sequence[str] = ()

    @classmethod
    def of(cls, operator: Operator) -> "Graph":
        """An operator by itself."""
        return cls(operator.variables, [operator.output], [operator])

    @property
    def macs(self) -> int:
        return sum(operator.macs for operator in self.operators)
