"""The inner loop of every convolution: one output channel, down a short column of output pixels.

Inputs and weights are int16 pairs, in the order of their use, so one LDM brings in as many as there are
registers for. A step covers one pair of input channels: the column's input rows against the filter's rows.
Each weight serves every output row, and each input serves every filter row that slides over it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.operands import REGISTERS, SP, Register

INPUTS, WEIGHTS = REGISTERS[-2:]  # pointers, which a dot product leaves just past what it has read
OPERANDS = REGISTERS[:-2]  # sums first, then weights, then inputs
MOST_TAPS = 8
MOST_UNROLLED = 420  # instructions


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

    def loop(self, steps: int) -> tuple[int, int]:
        """The steps before the loop and the steps in its body. A short dot product has no loop."""
        if steps * self.step_instructions <= MOST_UNROLLED:
            return steps, 0
        longest = max(int(MOST_UNROLLED / 2 / self.step_instructions), 2)
        body = min(range(longest // 2, longest + 1), key=lambda body: (steps - 1) % body)
        return (steps - 1) % body + 1, body

    def _loads_a_step(self, steps_a_load: int) -> float:
        return 1 / steps_a_load + len(self.inputs) / (len(OPERANDS) - self.rows - steps_a_load * self.taps)


def emit_dot(asm: Assembler, column: Column, steps: int) -> None:
    """Leave the dot products in `column.sums`."""
    head, body = column.loop(steps)
    _emit_steps(asm, column, head, unstarted=set(range(column.rows)))
    if body:
        end = OPERANDS[-1]
        asm.add(end, WEIGHTS, (steps - head) * column.taps * 4)
        asm.push([end])
        again = asm.place()
        _emit_steps(asm, column, body, unstarted=set())
        asm.ldr(end, SP[0])
        asm.cmp(WEIGHTS, end)
        asm.b(again, "ne")
        asm.add(SP, SP, 4)


def _emit_steps(asm: Assembler, column: Column, steps: int, unstarted: set[int]) -> None:
    first_input = column.rows + column.steps_a_load * column.taps
    weight_registers, input_registers = OPERANDS[column.rows : first_input], OPERANDS[first_input:]
    weights: list[Register] = []
    inputs: list[Register] = []
    for steps_left in range(steps, 0, -1):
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
