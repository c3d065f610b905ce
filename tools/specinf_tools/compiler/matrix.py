"""Generates a dense layer, or a convolution, as a product of matrices: two pixels by four channels at a time.

The inputs under two output pixels are gathered as centred int16 pairs. The weights are never widened, because
a halfword of them serves two output channels: its high byte is one channel's weight `b`, and its low byte is
the other's, `a + 128`. SMLAD on the word as it is sums `x * (256 * b + a + 128)`. One SXTB16 then leaves the
high bytes, and SMLAD sums `x * b`. The first sum starts from `-128 * sum(x)`, so taking 256 times the second
from it leaves `sum(x * a)`, even if it has wrapped around. A step, of 16 products, takes 15 cycles.

    weights:  for each four channels, the last first, two words for each step
    factors:  likewise, four multipliers and offsets
    scratch:  for each pixel, -128 * sum(x) | for each step, a pair of inputs for each pixel
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from specinf_host.model.graph import Kind, Operator
from specinf_host.model.operators import rescaling
from specinf_tools.compiler.assembler import Assembler, Cursor, Label
from specinf_tools.compiler.convolution.finish import emit_rescale
from specinf_tools.compiler.operands import LR, PC, R0, R1, R2, R3, R4, REGISTERS, SP, Register, halves

MOST_UNROLLED_STEPS = 32  # about 1.7 KB, which an nRF52840's instruction cache holds
STEP_BYTES, FACTOR_BYTES = 8, 32

_GATHERED_IN_LINE = 4  # words of a row, without a loop
_FRAME_WORDS = 13
_FRAME = [SP[4 * word] for word in range(_FRAME_WORDS)]
_SOURCE, _OUTPUT, _SCRATCH, _ALL_WEIGHTS, _ALL_FACTORS, _RETURN, _PAIRS_LEFT, _COLUMNS_LEFT = _FRAME[:8]
_GROUP_OUTPUT, _GROUP_FACTORS, _WEIGHTS_END, _FIRST_INPUTS, _STOP = _FRAME[8:]

_SUMS, _OPERANDS = REGISTERS[:8], REGISTERS[8:12]
_INPUTS, _WEIGHTS = REGISTERS[12:]


def matrix_constants(operator: Operator) -> tuple[bytes, bytes]:
    """The weights and the factors. They are apart because a model's levels share only the weights."""
    assert operator.weights
    factors, channels = rescaling(operator), len(operator.weights.values)
    rows = operator.weights.values.reshape(channels, Patch.of(operator).rows, -1)
    # A word of inputs widens into two steps: bytes 0 and 2, then bytes 1 and 3.
    words = np.pad(rows, [(0, -channels % 4), (0, 0), (0, -rows.shape[-1] % 4)])
    pairs = words.reshape(*words.shape[:2], -1, 2, 2).swapaxes(-1, -2).reshape(*words.shape[:2], -1, 2)
    steps = pairs[:, :, : Patch.of(operator).row_steps].reshape(len(words) // 4, 2, 2, -1, 2)
    weights = (steps.transpose(0, 3, 1, 4, 2) + np.array([128, 0])).astype(np.uint8)
    terms = np.pad(np.stack([factors.multipliers, factors.offsets], 1), [(0, -channels % 4), (0, 0)])
    return weights[::-1].tobytes(), terms.reshape(len(weights), -1)[::-1].astype("<i4").tobytes()


@dataclass(frozen=True)
class Patch:
    """The input under one output pixel: a run of bytes in each of some rows."""

    rows: int
    row_bytes: int

    @classmethod
    def of(cls, operator: Operator) -> "Patch":
        assert operator.weights
        filter_ = operator.weights.values[0]
        rows = len(filter_) if operator.kind == Kind.CONVOLUTION else 1
        return cls(rows, filter_.size // rows)

    @property
    def row_steps(self) -> int:
        return self.row_bytes // 4 * 2 + min(self.row_bytes % 4, 2)

    @property
    def steps(self) -> int:
        return self.rows * self.row_steps


@dataclass(frozen=True)
class MatrixProduct:
    """A kernel. Arguments: padded input, output, scratch and `matrix_constants`."""

    patch: Patch
    height: int  # of the output
    width: int
    channels: int
    row_pitch: int  # of the input
    step_down: int  # in the input, from one output pixel to the next
    step_across: int
    zero_point: int
    shift: int

    @classmethod
    def of(cls, operator: Operator) -> "MatrixProduct":
        source, output, patch = operator.inputs[0], operator.output, Patch.of(operator)
        channels = output.shape[-1]
        shape, pitches = (1, output.size // channels, channels), (0, 0, patch.row_bytes)
        if operator.kind == Kind.CONVOLUTION and (operator.window, operator.stride) != ((1, 1), (1, 1)):
            row_pitch = (source.shape[1] + sum(operator.padding[1])) * source.shape[2]
            shape = output.shape[0], output.shape[1], channels
            pitches = row_pitch, operator.stride[0] * row_pitch, operator.stride[1] * source.shape[2]
        return cls(patch, *shape, *pitches, source.zero_point, rescaling(operator).shift)

    @property
    def scratch_bytes(self) -> int:
        return 4 * min(self.height * self.width, 2) * (1 + self.patch.steps)

    def emit(self, asm: Assembler) -> None:
        pairs, odd = divmod(self.height * self.width, 2)
        with asm.function(_FRAME_WORDS):
            asm.stm(SP, [R0, R1, R2, R3, R4], advance=False)
            asm.mov(R0, self.width)
            asm.str_(R0, _COLUMNS_LEFT)
            if pairs:
                with asm.repeat(pairs, R0, _PAIRS_LEFT):
                    self._pixels(asm, 2, runs=pairs)
            if odd:
                self._pixels(asm, 1, runs=1)

    def _pixels(self, asm: Assembler, count: int, runs: int) -> None:
        self._find_patches(asm, REGISTERS[:count])
        self._gather(asm, REGISTERS[:count], runs)
        asm.bl(asm.shared(_ChannelGroups(count, self.patch.steps, self.channels, self.shift)))

    def _find_patches(self, asm: Assembler, patches: Sequence[Register]) -> None:
        """Points the registers at the next pixels' inputs. Only an odd row can end between the two."""
        following, columns_left = R2, R3
        asm.ldr(patches[0], _SOURCE)
        if self.height > 1:
            asm.ldr(columns_left, _COLUMNS_LEFT)
        for patch, successor in zip(patches, [*patches[1:], following], strict=True):
            asm.add(successor, patch, self.step_across)
            if self.height > 1 and (self.width % 2 or successor == following):
                asm.subs(columns_left, columns_left, 1 if self.width % 2 else 2)
                with asm.unless("ne"):
                    asm.mov(columns_left, self.width)
                    asm.add(successor, successor, self.step_down - self.width * self.step_across)
        asm.str_(following, _SOURCE)
        if self.height > 1:
            asm.str_(columns_left, _COLUMNS_LEFT)

    def _gather(self, asm: Assembler, patches: Sequence[Register], runs: int) -> None:
        """Any bytes that a row's last word has too many meet weights of zero."""
        pixels, (words, rest) = len(patches), divmod(self.patch.row_bytes, 4)
        loaded, totals = REGISTERS[2:4][:pixels], REGISTERS[4:6][:pixels]
        count, pair, rows_left, centre, minus_128 = REGISTERS[6:11]
        readers, writer = [Cursor(asm, patch) for patch in patches], Cursor(asm, _INPUTS)

        def word(steps: int = 2) -> None:
            for register, reader in zip(loaded, readers, strict=True):
                asm.ldr(register, reader[0])
            for step, pixel in np.ndindex(steps, pixels):
                asm.sxtab16(pair, centre, loaded[pixel].ror(8 * step))
                asm.smlad(totals[pixel], pair, minus_128, totals[pixel])
                asm.str_(pair, writer[4 * ((1 + step) * pixels + pixel)])
            writer.ahead += 4 * steps * pixels
            for reader in readers:
                reader.ahead += 4

        def row() -> None:
            if words > _GATHERED_IN_LINE:
                cursors = dict.fromkeys([*readers, writer], 0)
                asm.unrolled(words, count, cursors, word, runs * self.patch.rows)
            for _ in range(words if words <= _GATHERED_IN_LINE else 0):
                word()
            if rest:
                word(min(rest, 2))
            for reader in readers:
                reader.ahead += self.row_pitch - 4 * (words + bool(rest))

        asm.ldr(_INPUTS, _SCRATCH)
        asm.mov(centre, halves(-self.zero_point, -self.zero_point))
        asm.mov(minus_128, halves(-128, -128))
        for total in totals:
            asm.mov(total, 0)
        in_line = self.patch.steps <= MOST_UNROLLED_STEPS or self.patch.rows == 1
        with asm.repeat(1 if in_line else self.patch.rows, rows_left):
            for _ in range(self.patch.rows if in_line else 1):
                row()
            for cursor in () if in_line else (*readers, writer):
                cursor.move_to(0)
        asm.ldr(_INPUTS, _SCRATCH)
        for pixel, total in enumerate(totals):
            asm.str_(total, _INPUTS[4 * pixel])


@dataclass(frozen=True)
class _ChannelGroups:
    """Computes every channel of the gathered pixels. It shares its caller's frame, and finds _INPUTS set.

    If the channels do not fill their last four, the extra results land on the first channels of the next
    pixel. So the last four go first, and what they spoil is written later.
    """

    pixels: int
    steps: int
    channels: int
    shift: int

    @property
    def _loop(self) -> tuple[int, int]:
        """The steps in the loop that follows the first step, and how many of them its first turn skips."""
        turns = -(-(self.steps - 1) // MOST_UNROLLED_STEPS)
        if turns <= 1:
            return 0, 0
        unrolled = -(-(self.steps - 1) // turns)
        return unrolled, turns * unrolled - (self.steps - 1)

    def emit(self, asm: Assembler) -> None:
        unrolled, skipped = self._loop
        # In a loop, the pointers start as if the skipped steps were there.
        lead = 1 - skipped if unrolled else 0
        asm.str_(LR, _RETURN)
        asm.ldr(R0, _OUTPUT)
        asm.ldr(_WEIGHTS, _ALL_WEIGHTS)
        asm.ldr(R1, _ALL_FACTORS)
        asm.str_(R1, _GROUP_FACTORS)
        asm.add(R1, R0, self.pixels * self.channels)
        asm.str_(R1, _OUTPUT)
        asm.add(R0, R0, (self.channels - 1) // 4 * 4)
        asm.str_(R0, _GROUP_OUTPUT)
        asm.add(_WEIGHTS, _WEIGHTS, lead * STEP_BYTES)
        asm.add(R0, _WEIGHTS, -(-self.channels // 4) * self.steps * STEP_BYTES)
        asm.str_(R0, _WEIGHTS_END)
        if unrolled:
            asm.add(_INPUTS, _INPUTS, 4 * self.pixels * lead)
            asm.str_(_INPUTS, _FIRST_INPUTS)
            asm.add(R0, _INPUTS, 4 * self.pixels * (self.steps - lead))
            asm.str_(R0, _STOP)

        next_group = asm.place()
        self._step(asm, -lead, first=True)
        if unrolled:
            self._loop_of_steps(asm, unrolled, skipped)
        for step in range(1, 0 if unrolled else self.steps):
            self._step(asm, step)
        self._finish(asm)
        asm.add(_WEIGHTS, _WEIGHTS, (lead if unrolled else self.steps) * STEP_BYTES)
        asm.ldr(R0, _WEIGHTS_END)
        asm.ldr(_INPUTS, _FIRST_INPUTS if unrolled else _SCRATCH)
        asm.cmp(_WEIGHTS, R0)
        asm.b(next_group, "ne")
        asm.ldr(PC, _RETURN)

    def _loop_of_steps(self, asm: Assembler, unrolled: int, skipped: int) -> None:
        entry = Label()
        if skipped:
            asm.b(entry)
        again = asm.place()
        for step in range(unrolled):
            if step == skipped:
                asm.place(entry)
            self._step(asm, step)
        asm.ldr(_OPERANDS[0], _STOP)
        asm.add(_WEIGHTS, _WEIGHTS, unrolled * STEP_BYTES)
        asm.add(_INPUTS, _INPUTS, unrolled * 4 * self.pixels)
        asm.cmp(_INPUTS, _OPERANDS[0])
        asm.b(again, "ne")

    def _step(self, asm: Assembler, step: int, first: bool = False) -> None:
        """The loads follow each other and leave their pointers alone, so that the core overlaps them."""
        inputs, words = _OPERANDS[: self.pixels], _OPERANDS[2:]
        for number, word in enumerate(words):
            asm.ldr(word, _WEIGHTS[step * STEP_BYTES + 4 * number])
        for pixel, pair in enumerate(inputs):
            asm.ldr(pair, _INPUTS[4 * ((1 + step) * self.pixels + pixel)])
            if first:
                asm.ldr(_sum(pixel, 2), _INPUTS[4 * (step * self.pixels + pixel)])
        for number, word in enumerate(words):
            for pixel, pair in enumerate(inputs):
                total = _sum(pixel, 2 * number)
                asm.smlad(total, pair, word, _sum(pixel, 2) if first else total)
            asm.sxtb16(word, word.ror(8))
            for pixel, pair in enumerate(inputs):
                total = _sum(pixel, 2 * number + 1)
                if first:
                    asm.smuad(total, pair, word)
                else:
                    asm.smlad(total, pair, word, total)

    def _finish(self, asm: Assembler) -> None:
        """Registers are short, so most factors are loaded once the first channel has left its own."""
        output, (factors, *spare) = _INPUTS, _OPERANDS
        terms = [*spare, *spare[:2], _sum(0, 0), _sum(1, 0), factors]
        writer = Cursor(asm, output)

        def store(channel: int) -> None:
            for pixel in range(self.pixels if channel < self.channels else 0):
                total = _sum(pixel, channel)
                if channel % 2 == 0:
                    asm.sub(total, total, _sum(pixel, channel + 1) << 8)
                multiplier, offset = terms[2 * channel :][:2]
                emit_rescale(
                    asm, total, self.shift, multiplier, offset, writer[pixel * self.channels + channel]
                )

        asm.ldr(factors, _GROUP_FACTORS)
        asm.ldr(output, _GROUP_OUTPUT)
        for number, term in enumerate(terms[:3]):
            asm.ldr(term, factors[4 * number])
        store(0)
        asm.add(factors, factors, FACTOR_BYTES)
        asm.str_(factors, _GROUP_FACTORS)
        for number, term in enumerate(terms[3:], 3):
            asm.ldr(term, factors[4 * number - FACTOR_BYTES])
        for channel in (1, 2, 3):
            store(channel)
        writer.move_to(-4)
        asm.str_(output, _GROUP_OUTPUT)


def _sum(pixel: int, channel: int) -> Register:
    return _SUMS[4 * pixel + channel]
