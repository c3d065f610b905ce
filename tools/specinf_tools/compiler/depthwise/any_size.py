"""Generates a depthwise convolution whose weights do not all fit in registers.

The sums of up to six neighbouring outputs do. For each row of the filter, its weights are loaded, and then
each input under it is loaded once and added to every sum that it belongs to.
"""

from dataclasses import dataclass

import numpy as np

from specinf_host.model.graph import Operator
from specinf_host.model.operators import rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.convolution.finish import emit_rescale
from specinf_tools.compiler.operands import R1, R2, REGISTERS, Address

_SOURCE, _CONSTANTS = REGISTERS[0], REGISTERS[-1]
_INPUTS, _WEIGHTS, _SUMS = REGISTERS[1:4], REGISTERS[4:7], REGISTERS[7:13]
_TAPS_AT_ONCE = 2 * len(_WEIGHTS)
_FACTOR_BYTES = 8


@dataclass(frozen=True)
class Depthwise:
    """A kernel. Arguments: padded input, output and `constants`."""

    shape: tuple[int, ...]  # of the output
    window: tuple[int, int]
    stride: tuple[int, int]
    row_pitch: int  # of the input
    shift: int

    @classmethod
    def of(cls, operator: Operator) -> "Depthwise":
        _, width, channels = operator.inputs[0].shape
        row_pitch = (width + sum(operator.padding[1])) * channels
        return cls(
            operator.output.shape, operator.window, operator.stride, row_pitch, rescaling(operator).shift
        )

    @property
    def _row_bytes(self) -> int:
        return 4 * -(-self.window[1] // 2)

    def constants(self, operator: Operator) -> bytes:
        """For each channel, its multiplier and offset, and then rows of int16 weights in whole words."""
        assert operator.weights
        factors = rescaling(operator)
        rows = np.pad(
            operator.weights.values[0].transpose(2, 0, 1), [(0, 0), (0, 0), (0, self.window[1] % 2)]
        )
        words = rows.astype("<i2", order="C").reshape(len(rows), -1).view("<i4")
        return np.column_stack([factors.multipliers, factors.offsets, words]).astype("<i4").tobytes()

    def emit(self, asm: Assembler) -> None:
        height, width, channels = self.shape
        tiles = -(-width // len(_SUMS))
        narrow, wider = divmod(width, tiles)
        with asm.function(4) as (output, channels_left, rows_left, tiles_left):
            asm.str_(R1, output)
            asm.mov(_CONSTANTS, R2)
            with asm.repeat(channels, R1, channels_left):
                with asm.repeat(height, R1, rows_left):
                    for count, outputs in ((wider, narrow + 1), (tiles - wider, narrow)):
                        if count:
                            with asm.repeat(count, R1, tiles_left):
                                self._tile(asm, outputs, output)
                    asm.add(
                        _SOURCE, _SOURCE, self.stride[0] * self.row_pitch - width * self.stride[1] * channels
                    )
                asm.add(_SOURCE, _SOURCE, 1 - height * self.stride[0] * self.row_pitch)
                asm.add(_CONSTANTS, _CONSTANTS, _FACTOR_BYTES + self.window[0] * self._row_bytes)
                asm.ldr(R1, output)
                asm.add(R1, R1, 1 - height * width * channels)
                asm.str_(R1, output)

    def _tile(self, asm: Assembler, outputs: int, output: Address) -> None:
        channels, sums = self.shape[-1], _SUMS[:outputs]
        reader, constants = Cursor(asm, _SOURCE), Cursor(asm, _CONSTANTS)
        for row in range(self.window[0]):
            for first in range(0, self.window[1], _TAPS_AT_ONCE):
                self._taps(
                    asm, reader, constants, outputs, row, range(self.window[1])[first:][:_TAPS_AT_ONCE]
                )
        reader.move_to(outputs * self.stride[1] * channels)
        constants.move_to(0)

        pointer, multiplier, offset = _INPUTS
        writer = Cursor(asm, pointer)
        asm.ldr(pointer, output)
        asm.ldr(multiplier, _CONSTANTS[0])
        asm.ldr(offset, _CONSTANTS[4])
        for place, total in enumerate(sums):
            emit_rescale(asm, total, self.shift, multiplier, offset, writer[place * channels])
        writer.move_to(outputs * channels)
        asm.str_(pointer, output)

    def _taps(
        self, asm: Assembler, reader: Cursor, constants: Cursor, outputs: int, row: int, taps: range
    ) -> None:
        for word, tap in zip(_WEIGHTS, taps[::2], strict=False):
            asm.ldr(word, constants[_FACTOR_BYTES + row * self._row_bytes + 2 * tap])
        starts = range(0, outputs * self.stride[1], self.stride[1])
        columns = sorted({start + tap for start in starts for tap in taps})
        for first in range(0, len(columns), len(_INPUTS)):
            loaded = list(zip(_INPUTS, columns[first:], strict=False))
            for value, column in loaded:
                asm.ldrsb(value, reader[row * self.row_pitch + column * self.shape[-1]])
            for value, column in loaded:
                for total, start in zip(_SUMS, starts, strict=False):
                    if (tap := column - start) not in taps:
                        continue
                    word = _WEIGHTS[(tap - taps.start) // 2]
                    if row == tap == 0:
                        asm.smulbb(total, value, word)
                    else:
                        (asm.smlabt if tap % 2 else asm.smlabb)(total, value, word, total)
