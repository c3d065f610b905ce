"""The inner loop of every convolution: one output channel, down a short column of output pixels.

Inputs and weights are int16 pairs, in the order of their use, so one LDM brings in as many as there are
registers for. A step covers one pair of input channels: the column's input rows against the filter's rows.
Each weight serves every output row, and each input serves every filter row that slides over it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.operands import PC, REGISTERS, Register

INPUTS, WEIGHTS = REGISTERS[-2:]  # pointers, which a dot product leaves just past what it has read
OPERANDS = REGISTERS[:-2]  # sums first, then weights, then inputs
PUSH_BYTES = 4


def jump_to_next(asm: Assembler) -> None:
    """Jump to the address that comes next among the inputs."""
    asm.ldr(PC, INPUTS.post(4))


@dataclass(frozen=True)
class Column:
    rows: int  # of output
    taps: int  # rows of the filter
    stride: int
    inputs: range  # the rows of input that are read, counted from the first output row's first tap

    @property
    def sums(self) -> Sequence[Register]:
        return OPERANDS[: self.rows]

    def products(self, input_row: int) -> list[tuple[int, int]]:
        """The output rows that an input row adds to, each with its tap."""
        pairs = [(row, input_row - row * self.stride) for row in range(self.rows)]
        return [(row, tap) for row, tap in pairs if 0 <= tap < self.taps]

    @cached_property
    def steps_a_load(self) -> int:
        """For how many steps at a time weights are best loaded."""
        return min(range(1, (len(OPERANDS) - self.rows - 1) // self.taps + 1), key=self._loads_a_step)

    @cached_property
    def step_instructions(self) -> float:
        return sum(len(self.products(row)) for row in self.inputs) + self._loads_a_step(self.steps_a_load)

    @property
    def step_cycles(self) -> float:
        """A load takes one more for each word."""
        return self.step_instructions + self.taps + len(self.inputs)

    def _loads_a_step(self, steps_a_load: int) -> float:
        return 1 / steps_a_load + len(self.inputs) / (len(OPERANDS) - self.rows - steps_a_load * self.taps)


@dataclass(frozen=True)
class Dot:
    """Adds a chunk of steps to the sums, unrolled."""

    column: Column
    steps: int

    def emit(self, asm: Assembler) -> None:
        for _ in self.each_step(asm, fresh=False):
            pass
        jump_to_next(asm)

    def each_step(self, asm: Assembler, fresh: bool) -> Iterator[None]:
        """Emits one step at a time. If `fresh`, the first step overwrites the sums."""
        column = self.column
        first_input = column.rows + column.steps_a_load * column.taps
        weight_registers, input_registers = OPERANDS[column.rows : first_input], OPERANDS[first_input:]
        unstarted = set(range(column.rows)) if fresh else set()
        weights: list[Register] = []
        inputs: list[Register] = []
        for steps_left in range(self.steps, 0, -1):
            if not weights:
                weights = list(weight_registers[: steps_left * column.taps])
                asm.load(WEIGHTS, weights)
            for done, input_row in enumerate(column.inputs):
                if not inputs:
                    inputs = list(input_registers[: steps_left * len(column.inputs) - done])
                    asm.load(INPUTS, inputs)
                pair = inputs.pop(0)
                for row, tap in column.products(input_row):
                    if row in unstarted:
                        asm.smuad(column.sums[row], pair, weights[tap])
                        unstarted.remove(row)
                    else:
                        asm.smlad(column.sums[row], pair, weights[tap], column.sums[row])
            del weights[: column.taps]
            yield


@dataclass(frozen=True)
class FirstDot:
    """Pushes the sums and starts new ones. Entered PUSH_BYTES later, it only starts them."""

    dot: Dot
    joins: bool  # whether to borrow all but the first step from the Dot, if that is needed anyway

    def emit(self, asm: Assembler) -> None:
        asm.push(self.dot.column.sums)
        start = len(asm.code)
        for _ in self.dot.each_step(asm, fresh=True):
            if self.joins:
                asm.b(asm.shared(self.dot), past=len(asm.code) - start)
                return
        jump_to_next(asm)
