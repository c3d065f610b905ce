"""Kernels for the node's front end. They equal `specinf_host.model.frontend` bit for bit.

Both work a block at a time in two sweeps, through scratch on the stack. A sweep reads lines of int16 and
writes each line's outputs down a column, so the second sweep reads lines too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from specinf_host.model import frontend
from specinf_host.model.frontend import BLOCK, Level
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.operands import R0, R1, REGISTERS, SP, Address, Register, halves

LINE_BYTES = 2 * BLOCK
BLOCK_BYTES = LINE_BYTES * BLOCK

# The stack's frame: four words of state, a block between its two sweeps, and each channel's samples.
SOURCE_SLOT, TARGET_SLOT, ROW_SLOT, COLUMN_SLOT = (SP[4 * word] for word in range(4))
BETWEEN = 16
SAMPLES = BETWEEN + BLOCK_BYTES

SOURCE, TARGET, TOTAL = REGISTERS[:3]
LINE = REGISTERS[3:7]
COUNTER, HALF, TABLE = REGISTERS[7:10]
SPARE = REGISTERS[10:]

Shape = tuple[int, int, int]
Store = Callable[[Register, int], None]  # stores a sum, not yet shifted, as the output of this number


def transform_kernel(shape: Shape, level: Level) -> bytes:
    """Takes the camera's pixels and fills the int16 coefficients."""
    height, width, channels = shape
    pixel_bytes = 1 if channels == 1 else 2
    channel_bytes = 2 * height * width
    rows, columns = frontend.forward_sweeps(level, channels)
    asm = _DctAssembler()
    with asm.function((SAMPLES + channels * BLOCK_BYTES) // 4):
        asm.strd(R0, R1, SOURCE_SLOT)
        if min(level.bands(channels)) < BLOCK:
            asm.clear_target(channels * channel_bytes)
        row_bytes = width * pixel_bytes
        with asm.each_block(shape, (BLOCK * pixel_bytes, (BLOCK - 1) * row_bytes), (BLOCK_BYTES, 0)):
            asm.ldr(SOURCE, SOURCE_SLOT)
            asm.add(TARGET, SP, SAMPLES)
            (asm.grey_samples if channels == 1 else asm.colour_samples)(row_bytes)
            for channel, band in enumerate(level.bands(channels)):
                if band == 0:
                    continue
                asm.add(SOURCE, SP, SAMPLES + channel * BLOCK_BYTES)
                asm.add(TARGET, SP, BETWEEN)
                asm.forward_sweep(BLOCK, rows.basis[channel, 0, 0, :, :band], rows.shift)
                asm.add(SOURCE, SP, BETWEEN)
                asm.point(TARGET, TARGET_SLOT, channel * channel_bytes)
                asm.forward_sweep(band, columns.basis[channel, 0, 0, :, :band], columns.shift)
    return asm.assemble()


def grid_kernel(shape: Shape, level: Level) -> bytes:
    """Takes the coefficients and fills the int8 grid, whose rows may be up to 585 bytes long."""
    height, width, channels = shape
    side = level.band
    row_bytes = width // BLOCK * side * channels
    rows, columns = frontend.grid_sweeps(level)
    asm = _DctAssembler()

    def store_sample(total: Register, y: int) -> None:
        asm.ssat(total, 8, total >> columns.shift)
        asm.strb(total, TARGET[y * row_bytes])

    with asm.function(SAMPLES // 4):
        asm.strd(R0, R1, SOURCE_SLOT)
        with asm.each_block(shape, (BLOCK_BYTES, 0), (side * channels, (side - 1) * row_bytes)):
            for channel, kept in enumerate(level.bands(channels)):
                band = max(kept, 1)  # a channel that is dropped still has to be written
                asm.point(SOURCE, SOURCE_SLOT, channel * 2 * height * width)
                asm.add(TARGET, SP, BETWEEN)
                asm.inverse_sweep(band, rows.basis[:band], rows.shift, 2, asm.column_store(rows.shift))
                asm.add(SOURCE, SP, BETWEEN)
                asm.point(TARGET, TARGET_SLOT, channel)
                asm.inverse_sweep(side, columns.basis[:band], columns.shift, channels, store_sample)
    return asm.assemble()


class _DctAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._tables: dict[tuple[int, ...], Label] = {}

    def assemble(self) -> bytes:
        for words, label in self._tables.items():
            self.data(np.array(words, "<u4").tobytes(), label)
        return super().assemble()

    def point(self, pointer: Register, slot: Address, offset: int) -> None:
        self.ldr(pointer, slot)
        self.add(pointer, pointer, offset)

    @contextmanager
    def each_block(self, shape: Shape, source: tuple[int, int], target: tuple[int, int]) -> Iterator[None]:
        """Both pointers move by their first number after a block, and by their second after a row of them."""

        def advance(axis: int) -> None:
            self.ldrd(SOURCE, TARGET, SOURCE_SLOT)
            self.add(SOURCE, SOURCE, source[axis])
            self.add(TARGET, TARGET, target[axis])
            self.strd(SOURCE, TARGET, SOURCE_SLOT)

        with self.repeat(shape[0] // BLOCK, COUNTER, ROW_SLOT):
            with self.repeat(shape[1] // BLOCK, COUNTER, COLUMN_SLOT):
                yield
                advance(0)
            advance(1)

    def clear_target(self, size: int) -> None:
        zeros = (*LINE, *SPARE)
        for zero in zeros:
            self.mov(zero, 0)
        with self.repeat(size // BLOCK_BYTES, COUNTER):
            for _ in range(BLOCK_BYTES // 4 // len(zeros)):
                self.stm(TARGET, zeros)

    def grey_samples(self, row_bytes: int) -> None:
        left, right, mid_grey, _ = LINE
        self.mov(mid_grey, halves(frontend.MID_GREY, frontend.MID_GREY))
        with self.repeat(BLOCK, COUNTER):
            for x in range(0, BLOCK, 2):
                self.ldrb(left, SOURCE[x])
                self.ldrb(right, SOURCE[x + 1])
                self.mov(left, left << frontend.SAMPLE_BITS)
                self.orr(left, left, right << 16 + frontend.SAMPLE_BITS)
                self.ssub16(left, left, mid_grey)
                self.str_(left, TARGET.post(4))
            self.add(SOURCE, SOURCE, row_bytes)

    def colour_samples(self, row_bytes: int) -> None:
        """Two pixels a register. No field's product reaches the other half, so plain multiplies serve."""
        red, luma, blue, five_bits, six_bits = TOTAL, *LINE
        chroma_weight, mid_grey, *luma_weights = HALF, TABLE, *SPARE[:3]
        self.mov(five_bits, halves(31, 31))
        self.mov(six_bits, halves(63, 63))
        self.mov(chroma_weight, frontend.CHROMA_WEIGHT)
        self.mov(mid_grey, halves(frontend.MID_GREY, frontend.MID_GREY))
        for register, weight in zip(luma_weights, frontend.LUMA_WEIGHTS.tolist(), strict=True):
            self.mov(register, weight)
        with self.repeat(BLOCK, COUNTER):
            for x in range(0, LINE_BYTES, 4):
                self.ldr(blue, SOURCE[x])
                self.and_(red, five_bits, blue.lsr(11))
                self.and_(luma, six_bits, blue.lsr(5))
                self.and_(blue, five_bits, blue)
                self.mul(luma, luma, luma_weights[1])
                self.mla(luma, red, luma_weights[0], luma)
                self.mla(luma, blue, luma_weights[2], luma)
                for channel, field in ((1, blue), (2, red)):
                    self.mul(field, field, chroma_weight)
                    self.ssub16(field, field, luma)
                    self.str_(field, TARGET[channel * BLOCK_BYTES])
                self.ssub16(luma, luma, mid_grey)
                self.str_(luma, TARGET.post(4))
            self.add(SOURCE, SOURCE, row_bytes)

    def forward_sweep(self, lines: int, basis: np.ndarray, shift: int) -> None:
        """Folds each line in half twice: an odd frequency then takes two multiplies, an even one one."""
        x01, x23, x45, x67 = LINE
        outer_odd, inner_odd, evenest, even = x01, x23, x45, x67
        terms = []
        for frequency, weights in enumerate(basis.T):
            outer, inner = halves(weights[0], weights[1]), halves(weights[3], weights[2])
            if frequency % 2:
                terms.append([(outer_odd, outer), (inner_odd, inner)])
            else:
                terms.append([(even if frequency % 4 else evenest, outer)])
        store = self.column_store(shift)
        constant = self._constants([word for pairs in terms for _, word in pairs], SPARE, shift)
        with self.repeat(lines, COUNTER):
            self.ldm(SOURCE, LINE)
            self.mov(x67, x67.ror(16))
            self.mov(x23, x23.ror(16))
            outer_sum, inner_sum = TOTAL, x67
            self.sadd16(outer_sum, x01, x67)
            self.ssub16(outer_odd, x01, x67)
            self.sadd16(inner_sum, x23, x45)
            self.ssub16(inner_odd, x23, x45)
            self.sadd16(evenest, outer_sum, inner_sum)
            self.ssub16(even, outer_sum, inner_sum)
            for frequency, pairs in enumerate(terms):
                for index, (pair, word) in enumerate(pairs):
                    self.smlad(TOTAL, pair, constant(word), TOTAL if index else HALF)
                store(TOTAL, frequency)
            self.add(TARGET, TARGET, 2)

    def inverse_sweep(self, lines: int, basis: np.ndarray, shift: int, line_step: int, store: Store) -> None:
        """An output and its mirror image differ only in the sign of the odd frequencies."""
        band, side = basis.shape
        pairs = LINE[: (band + 1) // 2]
        padded = np.vstack([basis, np.zeros(side, int)])
        words = [
            [halves(*padded[2 * pair : 2 * pair + 2, output]) for pair in range(len(pairs))]
            for output in range((side + 1) // 2)
        ]
        mirror, free = SPARE[0], (*LINE[len(pairs) :], *SPARE[1:])
        constant = self._constants([word for row in words for word in row], free, shift)
        with self.repeat(lines, COUNTER):
            if len(pairs) > 1:
                self.ldm(SOURCE, pairs, advance=False)
            else:
                self.ldr(pairs[0], SOURCE[0])
            for output, row in enumerate(words):
                for index, (pair, word) in enumerate(zip(pairs, row, strict=True)):
                    constants = constant(word)
                    self.smlad(TOTAL, pair, constants, TOTAL if index else HALF)
                    self.smlsd(mirror, pair, constants, mirror if index else HALF)
                store(TOTAL, output)
                store(mirror, side - 1 - output)
            self.add(SOURCE, SOURCE, LINE_BYTES)
            self.add(TARGET, TARGET, line_step)

    def column_store(self, shift: int) -> Store:
        def store(total: Register, output: int) -> None:
            self.mov(total, total >> shift)
            self.strh(total, TARGET[output * LINE_BYTES])

        return store

    def _constants(self, words: list[int], free: Sequence[Register], shift: int) -> Callable[[int], Register]:
        """Set up a sweep: HALF to round with, and as many of `words` in registers as fit.

        The function returned gives a word's register, and loads the word first if it has none of its own.
        """
        table = tuple(dict.fromkeys(words))
        homes = free[: len(table)] if len(table) <= len(free) else free[:-1]
        self.mov(HALF, 1 << shift - 1)
        self.adr(TABLE, self._tables.setdefault(table, Label()))
        for index, home in enumerate(homes):
            self.ldr(home, TABLE[4 * index])

        def constant(word: int) -> Register:
            index = table.index(word)
            if index < len(homes):
                return homes[index]
            self.ldr(free[-1], TABLE[4 * index])
            return free[-1]

        return constant
