"""Generates convolutions and fully connected layers.

The output is cut into tiles, and the tiles into bands (tiling.py). For each band the kernel

1. gathers each tile's inputs into scratch memory: centred, widened to int16 and transformed (winograd.py);
2. for each output channel, widens and transforms that channel's int8 weights, then runs through the tiles.

The dot products need all fourteen registers, which leaves none to count with. So the gathered inputs carry
the order of work: each piece starts with the address of the code that consumes it, and each piece of code
ends by loading the next such address into PC.

    band:  tile ... tile  <next channel>
    tile:  <dot> inputs  ...  <dot> inputs  <finish> offset in the output
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from specinf_host.graph import Operator
from specinf_host.operators import FRACTION_BITS, rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor, Label
from specinf_tools.compiler.dataflow import Dataflow, Halves, Value, Word
from specinf_tools.compiler.dot import INPUTS, OPERANDS, WEIGHTS, Column, emit_dot
from specinf_tools.compiler.operands import (
    LR,
    PC,
    R0,
    R1,
    R2,
    R3,
    R4,
    REGISTERS,
    SP,
    Address,
    Register,
    halves,
)
from specinf_tools.compiler.tiling import Geometry, Run, Tiling

# The stack frame. The first five are the kernel's arguments.
(
    SOURCE, OUTPUT, SCRATCH, ALL_WEIGHTS, ALL_FACTORS,
    CHANNEL_OUTPUT, NEXT_WEIGHTS, NEXT_FACTORS, MULTIPLIER, OFFSET,
    TILE_OFFSET, DOT, COUNT, ROWS_LEFT, RETURN,
) = _FRAME = [SP[4 * word] for word in range(15)]  # fmt: skip

_GATHERED = INPUTS  # where the next tile goes, while a band is gathered
_UNROLLED = 48  # instructions, about, in the body of a transform's loop


def packed_weights(geometry: Geometry) -> bytes:
    """Words that widen, as bytes 0 and 2 and then 1 and 3, into two successive operands of a dot product."""
    outputs, taps, offsets, _ = geometry.weights.shape
    # Inputs widen the same way, so channels pair up as (0, 2), (1, 3), (4, 6) ...
    split = geometry.weights.reshape(outputs, taps, offsets, -1, 2, 2)
    operands = split.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, 2, offsets, 2)
    return operands.transpose(0, 1, 3, 4, 2).tobytes()


def packed_factors(operator: Operator, tiling: Tiling) -> bytes:
    factors = rescaling(operator)
    return (
        np.stack([factors.multipliers // tiling.algorithm.scale, factors.offsets], 1).astype("<i4").tobytes()
    )


def convolution_kernel(operator: Operator, tiling: Tiling) -> bytes:
    """Arguments: padded input, output, scratch, `packed_weights` and `packed_factors`."""
    return _Generator(operator, tiling).kernel()


def emit_rescale(
    asm: Assembler, total: Register, multiplier: Register, offset: Register, to: Address
) -> None:
    asm.smmla(total, total, multiplier, offset)
    asm.ssat(total, 8, total >> FRACTION_BITS)
    asm.strb(total, to)


class _Generator:
    def __init__(self, operator: Operator, tiling: Tiling) -> None:
        self.asm = Assembler()
        self.tiling, self.geometry, self.algorithm = tiling, tiling.geometry, tiling.algorithm
        self.zero_point = operator.inputs[0].zero_point
        self.shift = rescaling(operator).shift
        self.is_direct = self.algorithm.products == 1
        self.output_pitch = self.geometry.width * self.geometry.channels
        self.dots: dict[Column, Label] = defaultdict(Label)
        self.gathers: dict[int, Label] = defaultdict(Label)  # by the number of input rows
        self.channels, self.finish = Label(), Label()

    def kernel(self) -> bytes:
        asm = self.asm
        with asm.function(len(_FRAME)):
            asm.stm(SP, [R0, R1, R2, R3, R4], advance=False)
            for band in self.tiling.bands:
                self.point_at_band(_GATHERED)
                for run in band:
                    self.call_gather(run)
                asm.bl(self.channels)
        for column in {len(column.inputs): column for column in self.dots}.values():
            self.emit_gather(column)
        self.emit_channels()
        for column, label in self.dots.items():
            asm.align()
            asm.place(label)
            emit_dot(asm, column, self.tiling.steps)
            if not self.is_direct:
                asm.push(column.sums)
            self.go_on()
        asm.place(self.finish)
        self.emit_finish_direct() if self.is_direct else self.emit_finish_winograd()
        asm.ldr(WEIGHTS, SCRATCH)
        self.go_on()
        return asm.assemble()

    def point_at_band(self, pointer: Register) -> None:
        self.asm.ldr(pointer, SCRATCH)
        self.asm.add(pointer, pointer, self.tiling.weight_bytes)

    def go_on(self) -> None:
        self.asm.ldr(PC, INPUTS.post(4))

    @contextmanager
    def subroutine(self, label: Label) -> Iterator[None]:
        self.asm.place(label)
        self.asm.str_(LR, RETURN)
        yield
        self.asm.ldr(PC, RETURN)

    def call_gather(self, run: Run) -> None:
        asm, geometry = self.asm, self.geometry
        source, tiles, offset, dot = R0, R1, R2, R3
        first_row = run.row * geometry.row_stride + run.column.inputs.start
        asm.ldr(source, SOURCE)
        asm.add(source, source, first_row * geometry.row_pitch + run.left * geometry.column_pitch)
        asm.mov(tiles, run.tiles)
        asm.mov(offset, run.row * self.output_pitch + run.left * geometry.channels)
        asm.code_address(dot, self.dots[run.column])
        asm.bl(self.gathers[len(run.column.inputs)])

    def emit_gather(self, column: Column) -> None:
        """Append a run of tiles to the band."""
        asm, geometry, algorithm = self.asm, self.geometry, self.algorithm
        source, count, offset, dot, centre = R0, R1, R2, R3, LR
        rows, words = len(column.inputs), geometry.pairs // 2
        product_bytes, tile_bytes = self.tiling.product_bytes(column), self.tiling.tile_bytes(column)
        with self.subroutine(self.gathers[rows]):
            asm.strd(offset, dot, TILE_OFFSET)
            asm.mov(centre, halves(-self.zero_point, -self.zero_point))
            with asm.count_down(count, COUNT):
                tile = Cursor(asm, _GATHERED)
                asm.ldrd(offset, dot, TILE_OFFSET)
                for product in range(algorithm.products):
                    asm.str_(dot, tile[product * product_bytes])
                asm.code_address(dot, self.finish)
                asm.str_(dot, tile[tile_bytes - 8])
                asm.str_(offset, tile[tile_bytes - 4])
                asm.add(offset, offset, algorithm.width * geometry.channels)
                asm.str_(offset, TILE_OFFSET)
                tile.move_to(4)

                with asm.repeat(rows, count, ROWS_LEFT):
                    reader, writer = Cursor(asm, source), Cursor(asm, _GATHERED)
                    gather_word = partial(self.gather_word, column, reader, writer, centre)
                    asm.sweep(words, count, {reader: 4, writer: 8 * rows}, gather_word, _UNROLLED)
                    reader.move_to(geometry.row_pitch - 4 * words)
                    writer.move_to(4 - 8 * rows * words)
                asm.add(source, source, algorithm.width * geometry.column_pitch - rows * geometry.row_pitch)
                asm.add(_GATHERED, _GATHERED, tile_bytes - 4 - 4 * rows)

    def gather_word(self, column: Column, reader: Cursor, writer: Cursor, centre: Register) -> None:
        """Four channels of one input row."""
        asm, step_bytes = self.asm, 4 * len(column.inputs)
        flow = Dataflow(asm, OPERANDS[2:])

        def load(offset: int) -> Value:
            return Value(lambda asm, word: asm.ldr(word, reader[offset]))

        def widen(word: Value, pair: int) -> Halves:
            return Halves(lambda asm, d, m: asm.sxtab16(d, centre, m.ror(8 * pair)), (word,))

        def store(offset: int, value: Value) -> None:
            flow.then(lambda register: asm.str_(register, writer[offset]), value)

        if self.is_direct:
            for tap, word in enumerate(map(load, self.geometry.offsets)):
                for pair in (0, 1):
                    store((tap * self.geometry.pairs + pair) * step_bytes, widen(word, pair))
        else:
            # The transform takes most of the registers, so each pair of channels loads the words afresh.
            for pair in (0, 1):
                pixels = [widen(load(x * self.geometry.offsets[1]), pair) for x in range(self.algorithm.span)]
                for product, value in enumerate(self.algorithm.inputs(*pixels)):
                    store(product * self.tiling.product_bytes(column) + pair * step_bytes, value)
        flow.emit()

    def emit_channels(self) -> None:
        """Close the band, and compute every output channel of its tiles."""
        asm, geometry = self.asm, self.geometry
        packed, count, output, factors = R0, R1, R2, R3
        next_channel = Label()
        with self.subroutine(self.channels):
            asm.code_address(R0, next_channel)
            asm.str_(R0, _GATHERED[0])
            asm.ldr(output, OUTPUT)
            asm.ldrd(packed, factors, ALL_WEIGHTS)
            with asm.repeat(geometry.channels, count, COUNT):
                multiplier, offset = OPERANDS[4:6]
                asm.ldrd(multiplier, offset, factors.post(8))
                asm.strd(multiplier, offset, MULTIPLIER)
                asm.str_(output, CHANNEL_OUTPUT)
                asm.str_(factors, NEXT_FACTORS)

                asm.ldr(WEIGHTS, SCRATCH)
                writer = Cursor(asm, WEIGHTS)
                widen = partial(self.widen_weights, packed, writer)
                asm.sweep(geometry.pairs * geometry.taps // 2, count, {writer: 8}, widen, _UNROLLED)
                asm.str_(packed, NEXT_WEIGHTS)

                asm.ldr(WEIGHTS, SCRATCH)
                asm.add(INPUTS, WEIGHTS, self.tiling.weight_bytes)
                self.go_on()
                asm.place(next_channel)
                asm.ldrd(packed, factors, NEXT_WEIGHTS)
                asm.ldr(output, CHANNEL_OUTPUT)
                asm.add(output, output, 1)

    def widen_weights(self, packed: Register, writer: Cursor) -> None:
        """Two successive operands of each dot product, from one word for each tap across the filter."""
        asm, registers = self.asm, REGISTERS[2:-1]
        flow = Dataflow(asm, registers)
        taps = len(self.geometry.offsets)
        if taps <= 4:
            asm.load(packed, registers[:taps])
            words = [flow.given(register) for register in registers[:taps]]
        else:
            words = [Value(lambda asm, word: asm.ldr(word, packed.post(4))) for _ in range(taps)]

        def transformed(rotation: int) -> list[Halves]:
            widened = [Halves(lambda asm, d, m: asm.sxtb16(d, m.ror(rotation)), (word,)) for word in words]
            return list(self.algorithm.weights(*widened))

        def store(offset: int) -> Callable[[Register, Register], None]:
            return lambda first, second: asm.strd(first, second, writer.pair(offset))

        for product, operands in enumerate(zip(transformed(0), transformed(8), strict=True)):
            flow.then(store(product * self.geometry.pairs * self.geometry.taps * 4), *operands)
        flow.emit()

    def load_destination(self, pushed_bytes: int) -> tuple[Register, Register, Register]:
        asm = self.asm
        output, multiplier, offset = OPERANDS[-3:]
        asm.ldr(output, INPUTS.post(4))
        asm.ldr(offset, CHANNEL_OUTPUT + pushed_bytes)
        asm.add(output, output, offset)
        asm.ldrd(multiplier, offset, MULTIPLIER + pushed_bytes)
        return output, multiplier, offset

    def emit_finish_direct(self) -> None:
        """Rescale the sums, which are still in their registers."""
        output, multiplier, offset = self.load_destination(0)
        writer = Cursor(self.asm, output)
        for row, total in enumerate(OPERANDS[: self.tiling.rows]):
            if self.shift:
                self.asm.mov(total, total << self.shift)
            emit_rescale(self.asm, total, multiplier, offset, writer[row * self.output_pitch])

    def emit_finish_winograd(self) -> None:
        """Turn the products on the stack into outputs, a row at a time."""
        asm, rows, products = self.asm, self.tiling.rows, self.algorithm.products
        output, multiplier, offset = self.load_destination(4 * rows * products)

        def load(product: int) -> Word:
            return Word(Value(lambda asm, d: asm.ldr(d, SP[4 * rows * (products - 1 - product)])))

        def store(x: int) -> Callable[[Register], None]:
            return lambda total: emit_rescale(
                asm, total, multiplier, offset, writer[x * self.geometry.channels]
            )

        with asm.repeat(rows, WEIGHTS):
            writer, flow = Cursor(asm, output), Dataflow(asm, OPERANDS[:-3])
            for x, total in enumerate(self.algorithm.outputs(*map(load, range(products)))):
                flow.then(store(x), (2**self.shift * total).shifted())
            flow.emit()
            writer.move_to(self.output_pitch)
            asm.add(SP, SP, 4)
        asm.add(SP, SP, 4 * rows * (products - 1))
