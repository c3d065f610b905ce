"""Turns one operator into calls of kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from specinf_host.model.graph import BINARY, SLIDING, UNARY, Kind, Operator
from specinf_host.model.operators import output_range, rescaling, softmax_odds
from specinf_tools.compiler import copying, elementwise, pooling
from specinf_tools.compiler.convolution import winograd
from specinf_tools.compiler.convolution.kernel import Convolution, packed_factors, packed_weights
from specinf_tools.compiler.convolution.tiling import MOST_TAPS, best_tiling
from specinf_tools.compiler.depthwise.any_size import Depthwise
from specinf_tools.compiler.depthwise.three_by_three import Depthwise3x3, is_three_by_three
from specinf_tools.compiler.matrix import MatrixProduct, matrix_constants
from specinf_tools.compiler.program import Buffer, Call, Place

Source = Place | bytes

ALWAYS_COPIED_BYTES = 4096  # of weights, even if the arena has to grow for them
FEWEST_PIXELS_FOR_A_COPY = 12


def calls_for(
    operator: Operator, sources: Sequence[Source], output: Place, spare_bytes: int
) -> Iterator[Call]:
    """`spare_bytes` is how much of the arena would otherwise lie unused beside the operator's tensors."""
    kind = operator.kind
    if kind in UNARY + BINARY and elementwise.has_table(operator):
        variable = sources[operator.inputs.index(operator.variables[0])]
        table = elementwise.table(operator)
        yield Call(elementwise.lookup_kernel(operator.output), [variable, output, table])
        return

    source = sources[0]
    if padded_bytes(operator):
        (top, _), (left, _) = operator.padding
        padded = Place(Buffer(padded_bytes(operator)))
        pad = copying.pad_kernel(
            operator.inputs[0].shape, _padded_shape(operator), (top, left, 0), _fill(operator)
        )
        yield Call(pad, [source, padded])
        source = padded

    match kind:
        case Kind.CONVOLUTION if is_tiled(operator):
            yield from _tiled_convolution(operator, source, output, spare_bytes)
        case Kind.CONVOLUTION | Kind.FULLY_CONNECTED:
            yield from _matrix_product(operator, source, output, spare_bytes)
        case Kind.DEPTHWISE:
            kernel = (Depthwise3x3 if is_three_by_three(operator) else Depthwise).of(operator)
            yield Call(kernel, [source, output, kernel.constants(operator)])
        case Kind.MEAN | Kind.AVERAGE_POOL:
            constants = pooling.average_constants(operator)
            yield Call(pooling.average_kernel(operator), [source, output, constants])
        case Kind.MAX | Kind.MAX_POOL:
            yield Call(pooling.max_pool_kernel(operator), [source, output])
        case Kind.SOFTMAX:
            odds = softmax_odds(operator.inputs[0]).astype("<u2").tobytes()
            yield Call(elementwise.softmax_kernel(operator), [source, output, odds])
        case Kind.QUANTIZE:
            yield Call(elementwise.quantise_kernel(operator.output), [source, output])
        case Kind.PAD:
            shapes = operator.inputs[0].shape, operator.output.shape
            pad = copying.pad_kernel(*shapes, operator.before, operator.output.zero_point)
            yield Call(pad, [source, output])
        case Kind.CONCATENATION:
            yield from _concatenation(operator, sources, output)
        case Kind.TILE:
            yield Call(copying.tile_kernel(operator.inputs[0].shape, operator.output.shape), [source, output])
        case Kind.RESIZE:
            yield Call(copying.resize_kernel(operator), [source, output, copying.resize_steps(operator)])
        case _:
            assert kind in BINARY
            yield Call(elementwise.binary_kernel(operator), [*sources, output])

    if output_range(operator) != (-128, 127):
        yield Call(elementwise.clamp_kernel(operator.output.size, *output_range(operator)), [output])


def is_tiled(operator: Operator) -> bool:
    """Whether a convolution runs in convolution/, and not as a product of matrices.

    That pays where Winograd shortens the filter, or its rows slide over shared inputs. The two lay their
    weights out differently, so the choice depends on the filter alone: maps of all sizes share one copy.
    """
    if operator.kind != Kind.CONVOLUTION:
        return False
    (height, width), (down, across), depth = operator.window, operator.stride, operator.inputs[0].shape[-1]
    # On fewer channels, Winograd's transforms cost more than they save.
    shortens = (width, across) in winograd.BY_TAPS_AND_STRIDE and depth >= 8
    if height == 1:
        return shortens and down == 1
    return height <= MOST_TAPS and (shortens or down == 1 or _is_on_blocks(operator))


def padded_bytes(operator: Operator) -> int:
    """The size of the padded copy of its input that an operator needs, if any."""
    if operator.kind not in SLIDING or (operator.kind == Kind.DEPTHWISE and is_three_by_three(operator)):
        return 0
    return prod(_padded_shape(operator)) if any(map(any, operator.padding)) else 0


def _padded_shape(operator: Operator) -> tuple[int, int, int]:
    height, width, channels = operator.inputs[0].shape
    rows, columns = map(sum, operator.padding)
    return height + rows, width + columns, channels


def _fill(operator: Operator) -> int:
    """What stands for nothing in the operator's padding."""
    return {Kind.AVERAGE_POOL: 0, Kind.MAX_POOL: -128}.get(operator.kind, operator.inputs[0].zero_point)


def _matrix_product(operator: Operator, source: Source, output: Place, spare_bytes: int) -> Iterator[Call]:
    """Each pair of pixels reads all the weights. Flash has wait states, so many pixels read a copy in RAM."""
    matrix, (weights, factors) = MatrixProduct.of(operator), matrix_constants(operator)
    scratch = Buffer(matrix.scratch_bytes)
    room = max(spare_bytes - scratch.size, ALWAYS_COPIED_BYTES)
    if matrix.height * matrix.width < FEWEST_PIXELS_FOR_A_COPY or len(weights) > room:
        yield Call(matrix, [source, output, scratch, weights, factors])
    else:
        copy = Buffer(len(weights))
        yield Call(copying.copy_kernel(len(weights)), [weights, copy])
        yield Call(matrix, [source, output, scratch, copy, factors])


def _tiled_convolution(operator: Operator, source: Source, output: Place, spare_bytes: int) -> Iterator[Call]:
    if _is_on_blocks(operator):
        _, width, channels = _padded_shape(operator)
        operator = _on_blocks(operator)
        blocks = Place(Buffer(operator.inputs[0].size))
        rows, columns, _ = operator.inputs[0].shape
        yield Call(copying.blocks_kernel(rows, columns, channels, width * channels), [source, blocks])
        source = blocks
    tiling = best_tiling(operator, spare_bytes)
    kernel = Convolution(tiling, operator.inputs[0].zero_point, rescaling(operator).shift)
    constants = packed_weights(operator), packed_factors(operator, tiling)
    yield Call(kernel, [source, output, Buffer(tiling.scratch_bytes), *constants])


def _is_on_blocks(operator: Operator) -> bool:
    return (operator.window, operator.stride) == ((4, 4), (2, 2))


def _on_blocks(operator: Operator) -> Operator:
    """A 4x4 filter with stride 2 is a 2x2 filter on 2x2 blocks, which Winograd shortens.

    The blocks of a colour image also fill their words, as its pixels do not.
    """
    assert operator.weights
    height, width, outputs = operator.output.shape
    source = replace(operator.inputs[0], shape=(height + 1, width + 1, 4 * operator.inputs[0].shape[-1]))
    by_block = operator.weights.values.reshape(outputs, 2, 2, 2, 2, -1).swapaxes(2, 3)
    weights = replace(operator.weights, values=by_block.reshape(outputs, 2, 2, -1))
    return replace(operator, inputs=(source,), weights=weights, stride=(1, 1), padded=False, before=())


def _concatenation(operator: Operator, sources: Sequence[Source], output: Place) -> Iterator[Call]:
    pitch, start = prod(operator.output.shape[operator.options["axis"] :]), 0
    rows = operator.output.size // pitch
    for tensor, source in zip(operator.inputs, sources, strict=True):
        size = tensor.size // rows
        aligned = size % 4 == pitch % 4 == start % 4 == 0
        yield Call(
            copying.copy_kernel(size, [copying.Axis(rows, size, pitch)], aligned), [source, output + start]
        )
        start += size
