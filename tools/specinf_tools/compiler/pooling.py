"""Generates the pools, and the mean and the maximum of a whole map.

They take four channels, one word, at a time. If the channels do not fill their last word, the extra results
land on the next pixel, which is written later, or in the spare bytes that follow every tensor.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from specinf_host.model.graph import REDUCING, Operator
from specinf_host.model.operators import rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.convolution.finish import emit_rescale
from specinf_tools.compiler.operands import LR, REGISTERS

SOURCE, OUTPUT, CONSTANTS, COUNT, ROWS_LEFT = *REGISTERS[:4], LR
SUMS = REGISTERS[4:8]
WORD, OTHER, MULTIPLIER, OFFSET = REGISTERS[8:12]


@dataclass(frozen=True)
class Pool:
    """The shape of a pool's output, and its window on an input that is padded already."""

    height: int
    width: int
    channels: int
    window: tuple[int, int]
    stride: tuple[int, int]
    row_pitch: int

    @classmethod
    def of(cls, operator: Operator) -> "Pool":
        source, channels = operator.inputs[0], operator.output.shape[-1]
        if operator.kind in REDUCING:
            return cls(1, 1, channels, (1, source.size // channels), (1, 1), source.size)
        height, width, _ = operator.output.shape
        row_pitch = (source.shape[1] + sum(operator.padding[1])) * channels
        return cls(height, width, channels, operator.window, operator.stride, row_pitch)

    @contextmanager
    def pixels(self, asm: Assembler, start_pixel: Callable[[], None] | None = None) -> Iterator[None]:
        """A kernel whose body runs for each word of each output pixel, and moves OUTPUT past that word."""
        words, (down, across) = -(-self.channels // 4), self.stride
        with asm.function(3) as (rows, columns, words_left), asm.repeat(self.height, COUNT, rows):
            with asm.repeat(self.width, COUNT, columns):
                if start_pixel:
                    start_pixel()
                with asm.repeat(words, COUNT, words_left):
                    yield
                asm.add(SOURCE, SOURCE, across * self.channels - 4 * words)
                asm.add(OUTPUT, OUTPUT, self.channels - 4 * words)
            asm.add(SOURCE, SOURCE, down * self.row_pitch - self.width * across * self.channels)

    def each_tap(self, asm: Assembler, use: Callable[[], None]) -> None:
        """Load each word under the window into WORD, then move SOURCE to the next four channels."""
        rows, columns = self.window
        reader, runs = Cursor(asm, SOURCE), self.height * self.width * self.channels * rows // 4

        def tap() -> None:
            asm.ldr(WORD, reader[0])
            use()

        with asm.repeat(rows, ROWS_LEFT):
            asm.unrolled(columns, COUNT, {reader: self.channels}, tap, runs)
            reader.move_to(self.row_pitch - columns * self.channels)
        reader.move_to(4 - rows * self.row_pitch)


def average_kernel(operator: Operator) -> bytes:
    """A mean or an average pool. Arguments: input padded with zeros, output and `average_constants`."""
    asm, pool = Assembler(), Pool.of(operator)
    step = 8 if len(average_constants(operator)) > 8 else 0

    def accumulate() -> None:
        for byte, total in enumerate(SUMS):
            asm.sxtab(total, total, WORD.ror(8 * byte))

    with pool.pixels(asm, lambda: asm.ldrd(MULTIPLIER, OFFSET, CONSTANTS.post(step))):
        for total in SUMS:
            asm.mov(total, 0)
        pool.each_tap(asm, accumulate)
        for total in SUMS:
            emit_rescale(asm, total, rescaling(operator).shift, MULTIPLIER, OFFSET, OUTPUT.post(1))
    return asm.assemble()


def average_constants(operator: Operator) -> bytes:
    """A multiplier and an offset: for each pixel if padding makes them differ, else once."""
    factors = rescaling(operator)
    pairs = np.stack([factors.multipliers.ravel(), factors.offsets.ravel()], 1).astype("<i4")
    return (pairs[0] if (pairs == pairs[0]).all() else pairs).tobytes()


def max_pool_kernel(operator: Operator) -> bytes:
    """A max pool, or a maximum over the map. Arguments: input padded with -128, and output."""
    asm, pool = Assembler(), Pool.of(operator)
    greatest = SUMS[0]

    def compare() -> None:
        asm.ssub8(OTHER, WORD, greatest)
        asm.sel(greatest, WORD, greatest)

    with pool.pixels(asm):
        asm.mov(greatest, 0x80808080)
        pool.each_tap(asm, compare)
        asm.str_(greatest, OUTPUT.post(4))
    return asm.assemble()
