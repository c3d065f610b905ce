"""The outer loops of a convolution, and the layout of its constants."""

from dataclasses import dataclass
from functools import partial
from math import gcd

import numpy as np

from specinf_host.model.graph import Operator
from specinf_host.model.operators import rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor, Label
from specinf_tools.compiler.convolution import frame, gather
from specinf_tools.compiler.convolution.dot import INPUTS, WEIGHTS, FirstDot, jump_to_next
from specinf_tools.compiler.convolution.finish import Finish
from specinf_tools.compiler.convolution.geometry import filters
from specinf_tools.compiler.convolution.tiling import TileRun, Tiling
from specinf_tools.compiler.convolution.winograd import Algorithm
from specinf_tools.compiler.dataflow import Dataflow, Halves
from specinf_tools.compiler.operands import R0, R1, R2, R3, R4, R5, REGISTERS, SP, Register


def packed_weights(operator: Operator) -> bytes:
    """Words that widen, as bytes 0 and 2 and then 1 and 3, into two successive operands of a dot product."""
    weights = filters(operator)
    outputs, taps, taps_across, _ = weights.shape
    # Inputs widen the same way, so channels pair up as (0, 2), (1, 3), (4, 6) ...
    split = weights.reshape(outputs, taps, taps_across, -1, 2, 2)
    operands = split.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, 2, taps_across, 2)
    return operands.transpose(0, 1, 3, 4, 2).tobytes()


def packed_factors(operator: Operator, tiling: Tiling) -> bytes:
    factors = rescaling(operator)
    multipliers = factors.multipliers // tiling.algorithm.scale
    return np.stack([multipliers, factors.offsets], 1).astype("<i4").tobytes()


@dataclass(frozen=True)
class Convolution:
    """A kernel. Arguments: padded input, output, scratch, `packed_weights` and `packed_factors`."""

    tiling: Tiling
    zero_point: int  # of the input
    shift: int  # of the rescaling

    def emit(self, asm: Assembler) -> None:
        tiling, geometry = self.tiling, self.tiling.geometry
        words = geometry.words * geometry.taps
        channels = _ChannelLoop(tiling.algorithm, geometry.channels, geometry.taps_across, words)
        with asm.function(frame.WORDS):
            asm.stm(SP, [R0, R1, R2, R3, R4], advance=False)
            for band in tiling.bands:
                asm.ldr(gather.BAND, frame.SCRATCH)
                asm.add(gather.BAND, gather.BAND, tiling.weight_bytes)
                for run in band:
                    self._gather(asm, run)
                asm.bl(asm.shared(channels))

    def _gather(self, asm: Assembler, run: TileRun) -> None:
        tiling, geometry = self.tiling, self.tiling.geometry
        top = run.row * geometry.row_stride + run.column.inputs.start
        left = run.left * geometry.column_stride
        asm.ldr(gather.PIXELS, frame.SOURCE)
        asm.add(gather.PIXELS, gather.PIXELS, top * geometry.row_pitch + left * geometry.pixel_pitch)
        asm.mov(gather.TILES, run.tiles)
        asm.mov(gather.TILE_OFFSET, run.row * geometry.output_pitch + run.left * geometry.channels)

        dot = tiling.dot(run.column)
        finish = Finish.of(tiling, run.column.rows, self.shift)
        asm.code_address(gather.FIRST_DOT, asm.shared(FirstDot(dot, joins=tiling.has_many_chunks)))
        if tiling.has_many_chunks:
            asm.code_address(gather.DOT, asm.shared(dot))
        asm.bl(asm.shared(gather.Gather(tiling, len(run.column.inputs), self.zero_point, finish)))


@dataclass(frozen=True)
class _ChannelLoop:
    """Closes the band, and computes every output channel of its tiles."""

    algorithm: Algorithm
    channels: int
    taps_across: int
    words: int  # of one channel's weights, for each tap across

    def emit(self, asm: Assembler) -> None:
        packed, count, factors, output, multiplier, offset = R0, R1, R2, R3, R4, R5
        next_channel = Label()
        with frame.subroutine(asm):
            asm.code_address(R0, next_channel)
            asm.str_(R0, gather.BAND[0])
            asm.ldr(output, frame.OUTPUT)
            asm.ldrd(packed, factors, frame.ALL_WEIGHTS)
            with asm.repeat(self.channels, count, frame.CHANNELS_LEFT):
                asm.ldrd(multiplier, offset, factors.post(8))
                asm.strd(multiplier, offset, frame.MULTIPLIER)
                asm.strd(factors, output, frame.NEXT_FACTORS)

                self._widen_channel(asm, packed, count)
                asm.str_(packed, frame.NEXT_WEIGHTS)

                asm.ldr(WEIGHTS, frame.SCRATCH)
                asm.add(INPUTS, WEIGHTS, self.algorithm.products * self.words * 8)
                jump_to_next(asm)
                asm.place(next_channel)
                asm.ldr(packed, frame.NEXT_WEIGHTS)
                asm.ldrd(factors, output, frame.NEXT_FACTORS)
                asm.add(output, output, 1)

    def _widen_channel(self, asm: Assembler, packed: Register, count: Register) -> None:
        asm.ldr(WEIGHTS, frame.SCRATCH)
        if self.taps_across == 1:
            burst = gcd(self.words, 4)
            asm.unrolled(
                self.words // burst, count, {}, partial(_widen_burst, asm, packed, burst), self.channels
            )
        else:
            writer = Cursor(asm, WEIGHTS)
            asm.unrolled(
                self.words, count, {writer: 8}, partial(self._widen, asm, packed, writer), self.channels
            )

    def _widen(self, asm: Assembler, packed: Register, writer: Cursor) -> None:
        """Two successive operands of each dot product, from one word for each tap across the filter."""
        registers = REGISTERS[2:-1]
        flow = Dataflow(asm, registers)
        asm.load(packed, registers[: self.taps_across])
        words = [flow.given(register) for register in registers[: self.taps_across]]

        def transformed(rotation: int) -> list[Halves]:
            widened = [Halves(lambda asm, d, m: asm.sxtb16(d, m.ror(rotation)), (word,)) for word in words]
            return list(self.algorithm.weights(*widened))

        def store(product: int, first: Register, second: Register) -> None:
            asm.str_(first, writer[product * self.words * 8])  # a cycle less than STRD
            asm.str_(second, writer[product * self.words * 8 + 4])

        for product, operands in enumerate(zip(transformed(0), transformed(8), strict=True)):
            flow.then(partial(store, product), *operands)
        flow.emit()


def _widen_burst(asm: Assembler, packed: Register, words: int) -> None:
    """With one tap across there is nothing to transform, so several words can move together."""
    operands = REGISTERS[2 : 2 + 2 * words]
    asm.load(packed, operands[1::2])
    for first, word in zip(operands[::2], operands[1::2], strict=True):
        asm.sxtb16(first, word)
        asm.sxtb16(word, word.ror(8))
    asm.store(WEIGHTS, operands)
