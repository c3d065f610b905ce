"""Generates a 3x3 depthwise convolution, with all of a channel's weights in registers.

The window slides along a line of the map, which is a row or a column. Each step loads three inputs, across
the line. They finish one output, add to the next and start a third, so each input is loaded three times and
not nine. Padding is known as the code is written, and is never stored.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from specinf_host.model.graph import Operator
from specinf_host.model.operators import rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.convolution.finish import emit_rescale
from specinf_tools.compiler.operands import REGISTERS, Address, halves

TAPS = 3
MOST_IN_LINE = 12  # outputs of a line that are written out without a loop
_REACH_BYTES = 3500  # of a load's offset, with some room to slide in

_SOURCE, _OUTPUT = REGISTERS[:2]
_PAIR, _RESULT, _THIRD = REGISTERS[2:5]  # the inputs of a step. The second is packed into the first
_SUMS = REGISTERS[5:7]  # of the output that has had one step, and of the one that has had two
# For each step of the window, the weights of its first two inputs; then those of the third inputs, in halves.
_PAIR_WEIGHTS, _THIRD_WEIGHTS, (_MULTIPLIER, _OFFSET) = REGISTERS[7:10], REGISTERS[10:12], REGISTERS[12:]
_LINES_LEFT = _THIRD_WEIGHTS[1]  # in its top half, which is free


def is_three_by_three(operator: Operator) -> bool:
    """Whether this kernel takes a depthwise convolution. any_size.py takes the rest."""
    return (
        operator.window == (TAPS, TAPS) and max(operator.stride) <= 2 and max(operator.output.shape) < 2**15
    )


@dataclass(frozen=True)
class _Axis:
    inputs: range  # the places, counted from the first window's start, that are not padding
    outputs: int
    stride: int
    source_pitch: int
    output_pitch: int

    @classmethod
    def of(cls, operator: Operator, axis: int) -> "_Axis":
        source, output, (before, _) = operator.inputs[0].shape, operator.output.shape, operator.padding[axis]
        pitches = (int(np.prod(shape[axis + 1 :])) for shape in (source, output))
        return cls(range(before, before + source[axis]), output[axis], operator.stride[axis], *pitches)


@dataclass(frozen=True)
class Depthwise3x3:
    """A kernel. Arguments: input, output and `constants`."""

    along: _Axis
    across: _Axis
    along_rows: bool
    channels: int
    zero_point: int
    shift: int

    @classmethod
    def of(cls, operator: Operator) -> "Depthwise3x3":
        down, right = _Axis.of(operator, 0), _Axis.of(operator, 1)
        rest = operator.output.shape[-1], operator.inputs[0].zero_point, rescaling(operator).shift
        return min(cls(right, down, True, *rest), cls(down, right, False, *rest), key=cls._overhead)

    def _overhead(self) -> float:
        """About how many cycles of a channel go on starting lines and moving pointers."""
        out_of_reach = 2 * self.across.source_pitch > _REACH_BYTES
        moves = 4 * out_of_reach + 3 * min(self.along.source_pitch / _REACH_BYTES, 1)
        return self.across.outputs * (12 + self.along.outputs * self.along.stride * moves)

    def constants(self, operator: Operator) -> bytes:
        """For each channel, what its weights' and factors' registers hold."""
        assert operator.weights
        factors = rescaling(operator)
        by_step = operator.weights.values[0].transpose((2, 1, 0) if self.along_rows else (2, 0, 1))
        thirds = np.pad(by_step[:, :, 2], [(0, 0), (0, 1)])
        weights = np.hstack([by_step[:, :, :2].reshape(self.channels, -1), thirds]).astype("<i2", order="C")
        return (
            np.column_stack([weights.view("<i4"), factors.multipliers, factors.offsets])
            .astype("<i4")
            .tobytes()
        )

    def emit(self, asm: Assembler) -> None:
        along, across = self.along, self.across
        reader, writer = Cursor(asm, _SOURCE), Cursor(asm, _OUTPUT)
        lines = [
            tuple(line * across.stride + tap in across.inputs for tap in range(TAPS))
            for line in range(across.outputs)
        ]
        with asm.function(3) as (constants, channels_left, turns_left):
            asm.str_(REGISTERS[2], constants)
            reader.move_to(-sum(axis.inputs.start * axis.source_pitch for axis in (along, across)))
            with asm.repeat(self.channels, _PAIR, channels_left):
                asm.ldr(_PAIR, constants)
                asm.ldm(_PAIR, [*_PAIR_WEIGHTS, *_THIRD_WEIGHTS, _MULTIPLIER, _OFFSET])
                asm.str_(_PAIR, constants)
                for real, alike in groupby(lines):
                    self._lines(asm, reader, writer, real, len(list(alike)), turns_left)
                reader.move_to(1 - across.outputs * across.stride * across.source_pitch)
                writer.move_to(1 - across.outputs * across.output_pitch)

    def _lines(
        self,
        asm: Assembler,
        reader: Cursor,
        writer: Cursor,
        real: tuple[bool, ...],
        count: int,
        slot: Address,
    ) -> None:
        """`real` says which of the three lines of input under each line of output are not padding."""
        if count == 1:
            self._line(asm, reader, writer, real, slot, runs=self.channels)
            return
        reader.move_to(0)
        writer.move_to(0)
        asm.movt(_LINES_LEFT, count - 1)
        again = asm.place()
        self._line(asm, reader, writer, real, slot, runs=self.channels * count)
        reader.move_to(0)
        writer.move_to(0)
        asm.subs(_LINES_LEFT, _LINES_LEFT, 1 << 16)
        asm.b(again, "pl")

    def _line(
        self, asm: Assembler, reader: Cursor, writer: Cursor, real: tuple[bool, ...], slot: Address, runs: int
    ) -> None:
        along, stride = self.along, self.along.stride

        def steps(places: range) -> None:
            for place in places:
                self._step(asm, reader, writer, place, real if place in along.inputs else (False,) * TAPS)

        # The steps in the middle of a long line are all alike, and go in a loop.
        places = range((along.outputs - 1) * stride + TAPS)
        middle = places[TAPS - 1 : -TAPS] if along.outputs > MOST_IN_LINE else range(0)
        turns = len(middle) // stride
        steps(places[: middle.start])
        if turns:
            asm.unrolled(turns, _PAIR, {reader: 0, writer: 0}, lambda: steps(middle[:stride]), runs, slot)
        steps(places[middle.start + turns * stride :])
        reader.ahead += self.across.stride * self.across.source_pitch - len(places) * along.source_pitch
        writer.ahead += self.across.output_pitch - along.outputs * along.output_pitch

    def _step(
        self, asm: Assembler, reader: Cursor, writer: Cursor, place: int, real: tuple[bool, ...]
    ) -> None:
        along, third = self.along, _THIRD
        if any(real):
            inputs = list(enumerate((_PAIR, _RESULT, _THIRD)))
            for tap, register in inputs:
                if real[tap]:
                    asm.ldrsb(register, reader[tap * self.across.source_pitch])
            for tap, register in inputs:
                if not real[tap]:
                    asm.mov(register, self.zero_point)
            asm.pkhbt(_PAIR, _PAIR, _RESULT << 16)
        else:
            asm.mov(_PAIR, halves(self.zero_point, self.zero_point))
            third = _PAIR
        reader.ahead += along.source_pitch

        for tap in reversed(range(TAPS)):
            output, off_stride = divmod(place - tap, along.stride)
            if off_stride or output not in range(along.outputs):
                continue
            total = (*_SUMS, _RESULT)[tap]
            if tap:
                asm.smlad(total, _PAIR, _PAIR_WEIGHTS[tap], _SUMS[tap - 1])
            else:
                asm.smuad(total, _PAIR, _PAIR_WEIGHTS[tap])
            (asm.smlabt if tap % 2 else asm.smlabb)(total, third, _THIRD_WEIGHTS[tap // 2], total)
            if total == _RESULT:
                emit_rescale(asm, total, self.shift, _MULTIPLIER, _OFFSET, writer[0])
                writer.ahead += along.output_pitch
