"""The node's layer coder as a kernel. It equals `specinf_host.codec.DesktopCoder` bit for bit.

A layer is a list of passes, and a pass codes one bit plane of one subband, which has a value in each block.
For each pass the kernel takes three steps:

    gather       sums that coefficient over the window's frames, weighted by the transform in time
    predict      if the pass asks for it, takes from each value the mean of those to its left and above
    code_values  gives the range coder, for each block, a zero, a first magnitude with its sign, or one more
                 bit of a magnitude that is known already

A window of one frame needs no sum, so unless they are predicted its values are coded where they lie.

The range coder keeps an interval, LOW and SPAN. A symbol narrows it to that symbol's share, by the odds of a
context that the block's activity so far selects. Whenever SPAN gets too small, LOW's top byte is written
out, and a carry ripples back through the bytes before it.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from specinf_host.codec import Codec
from specinf_host.codec.encoder import LEAST_RANGE_BITS, RANGE_BITS
from specinf_host.codec.odds import (
    BIT_ODDS,
    CONTEXT_SIZE,
    CONTEXTS,
    LENGTH_ODDS,
    NEIGHBOUR_ACTIVITY,
    ODDS_BITS,
    RISE,
)
from specinf_host.codec.subbands import AREA, TIME_BITS, Layout
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.operands import LR, R0, R1, R2, R3, REGISTERS, SP, Register

# A pass is a word of these fields, as (lowest bit, width). A word of ones ends the layer.
FREQUENCY, CHANNEL, TIME, PLANE, PRIOR = (0, 6), (6, 2), (8, 8), (16, 4), (24, 7)
FIRST_VISIT, PREDICTED = 1 << 20, 1 << 21
END = 0xFFFFFFFF

BLOCK_BYTES = 2 * AREA
CONTEXT_BYTES = 2 * CONTEXT_SIZE
_ODDS_AT = 2 * len(RISE)  # in the tables

PASSES_SLOT, MEMORY_SLOT, OUT_SLOT, PASS_SLOT, START_SLOT, POSITION_SLOT, LIMIT_SLOT, COUNT_SLOT = (
    SP[4 * word] for word in range(8)
)
LOW, SPAN = REGISTERS[:2]  # the range coder's state, kept through every pass
WORK = REGISTERS[2:]
# Their names while values are coded. Any step may spoil CONTEXT and SCRATCH, and a call spoils LR.
VALUES, ACTIVITY, COUNTER, SQUARE_SHIFT, RISES, ODDS, WORD, VALUE, MAGNITUDE, CONTEXT, SCRATCH = WORK[:-1]


@dataclass(frozen=True)
class Memory:
    """Byte offsets in the kernel's memory, which starts with each frame's distance from that start."""

    frames: int
    bounds: int  # two words: where the layer starts in the output, then its limit; the first becomes its stop
    values: int  # int16 for each block: the subband of the pass at hand
    activity: int  # bytes [frequency in time][channel][block], which last from layer to layer
    size: int

    @classmethod
    def of(cls, layout: Layout) -> "Memory":
        bounds = 4 * (layout.frames + 1)  # the mean counts as one more frame
        values = bounds + 8
        activity = values + 4 * ceil(layout.blocks / 2)
        size = activity + 4 * ceil(layout.frames * layout.channels * layout.blocks / 4)
        return cls(layout.frames, bounds, values, activity, size)


def packed_layers(codec: Codec, level: int) -> list[bytes]:
    plan = codec.plans[level]
    passes = plan.schedule.passes
    time, place = np.divmod(passes.subband, codec.layout.channels * AREA)
    words = place << FREQUENCY[0] | time << TIME[0] | passes.plane << PLANE[0] | plan.priors << PRIOR[0]
    words |= passes.first_visit * FIRST_VISIT | passes.predicted * PREDICTED
    return [np.append(words[layer], END).astype("<u4").tobytes() for layer in plan.schedule.layers]


def coder_kernel(codec: Codec) -> bytes:
    """Takes a layer's passes, its memory, the output and the layer's number."""
    asm = _CoderAssembler(codec.layout)
    finish, overflow, leave = Label(), Label(), Label()
    with asm.function(words=8):
        asm.start_layer()
        next_pass = asm.place()
        asm.fetch_pass(finish)
        if asm.terms == 1:
            asm.tst(WORD, PREDICTED)
            with asm.unless("ne"):
                asm.point_at_coefficient()
                asm.code_values(BLOCK_BYTES, next_pass)
        asm.str_(WORD, PASS_SLOT)
        asm.gather()
        asm.predict()
        asm.point_at_gathered()
        asm.code_values(2, next_pass)
        asm.shift_out_routine(overflow)
        asm.place(finish)
        asm.finish_layer()
        asm.b(leave)
        asm.place(overflow)
        asm.mov(R0, -1)
        asm.place(leave)
        asm.ldr(R1, MEMORY_SLOT)
        asm.str_(R0, R1[asm.memory.bounds])
    asm.tables(codec.odds)
    return asm.assemble()


class _CoderAssembler(Assembler):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.memory = Memory.of(layout)
        self.terms = layout.frames + (layout.mean.size > 0)  # of the sum that gives a value
        self.shift_out, self.rises = Label(), Label()

    def tables(self, odds: np.ndarray) -> None:
        basis = self.layout.basis
        if self.layout.mean.size:
            basis = np.column_stack([basis, -(2**TIME_BITS) * (np.arange(len(basis)) == 0)])
        # One label serves them all, since the later ones could be out of reach.
        tables = np.concatenate([RISE * CONTEXT_BYTES, odds, basis, self.layout.mean], axis=None)
        self.data(tables.astype("<i2").tobytes(), self.rises)

    def start_layer(self) -> None:
        passes, memory, out, layer = R0, R1, R2, R3
        pointer, counter, word = REGISTERS[4:7]
        self.strd(passes, memory, PASSES_SLOT)
        self.str_(out, OUT_SLOT)
        for bound, slots in ((0, (START_SLOT, POSITION_SLOT)), (4, (LIMIT_SLOT,))):
            self.ldr(word, memory[self.memory.bounds + bound])
            self.add(word, word, out)
            for slot in slots:
                self.str_(word, slot)
        self.cmp(layer, 0)
        with self.unless("ne"):
            self.add(pointer, memory, self.memory.activity)
            with self.repeat((self.memory.size - self.memory.activity) // 4, counter):
                self.str_(layer, pointer.post(4))
        if self.layout.mean.size:
            self.point_at_basis(pointer)
            self.add(pointer, pointer, 2 * self.terms * self.layout.frames)
            self.sub(pointer, pointer, memory)
            self.str_(pointer, memory[4 * self.layout.frames])
        self.mov(LOW, 0)
        self.mov(SPAN, 1 << RANGE_BITS)

    def point_at_basis(self, pointer: Register) -> None:
        self.adr(pointer, self.rises)
        self.add(pointer, pointer, _ODDS_AT + CONTEXTS * CONTEXT_BYTES)

    def fetch_pass(self, finish: Label) -> None:
        self.ldr(SCRATCH, PASSES_SLOT)
        self.ldr(WORD, SCRATCH.post(4))
        self.cmp(WORD, 0)
        self.b(finish, "lt")
        self.str_(SCRATCH, PASSES_SLOT)

    def point_at_coefficient(self) -> None:
        self.ldr(ACTIVITY, MEMORY_SLOT)
        self.ldr(VALUES, ACTIVITY[0])
        self.add(VALUES, VALUES, ACTIVITY)
        self.ubfx(SCRATCH, WORD, *FREQUENCY)
        self.add(VALUES, VALUES, SCRATCH << 1)
        self.add_field(VALUES, WORD, CHANNEL, self.layout.blocks * BLOCK_BYTES)

    def point_at_gathered(self) -> None:
        self.ldr(WORD, PASS_SLOT)
        self.ldr(ACTIVITY, MEMORY_SLOT)
        self.add(VALUES, ACTIVITY, self.memory.values)

    def gather(self) -> None:
        """Sum the pass's coefficient of every frame, weighted, for a tile of blocks at a time."""
        blocks = self.layout.blocks
        origin, values, weights, distances, term, frame, weight, value, *spare = WORK
        totals = spare[: max(size for size in range(1, len(spare) + 1) if blocks % size == 0)]
        self.ldr(term, PASS_SLOT)
        self.ldr(distances, MEMORY_SLOT)
        self.add(values, distances, self.memory.values)
        self.ubfx(value, term, *FREQUENCY)
        self.add(origin, distances, value << 1)
        self.add_field(origin, term, CHANNEL, blocks * BLOCK_BYTES)
        self.point_at_basis(weights)
        self.add_field(weights, term, TIME, 2 * self.terms)
        with self.repeat(blocks // len(totals), term, COUNT_SLOT):
            for total in totals:
                self.mov(total, 1 << TIME_BITS - 1)
            self.mov(term, self.terms - 1)
            next_frame = self.place()
            self.ldr(frame, distances[term << 2])
            self.ldrsh(weight, weights[term << 1])
            self.add(frame, frame, origin)
            for block, total in enumerate(totals):
                self.ldrsh(value, frame[block * BLOCK_BYTES])
                self.mla(total, value, weight, total)
            self.subs(term, term, 1)
            self.b(next_frame, "ge")
            for total in totals:
                self.mov(total, total >> TIME_BITS)
                self.strh(total, values.post(2))
            self.add(origin, origin, len(totals) * BLOCK_BYTES)

    def predict(self) -> None:
        """Cut the values at the pass's plane, and from the last to the second subtract their neighbours."""
        word, pointer, counter, rows, value, left, above, divisor = WORK[:8]
        columns = self.layout.columns

        def subtract(count: int, left_by: int, above_by: int) -> None:
            if count == 0:
                return
            with self.repeat(count, counter):
                self.ldrsh(value, pointer.pre(-2))
                for neighbour, blocks_back in ((left, left_by), (above, above_by)):
                    self.ldrsh(neighbour, pointer[-2 * blocks_back])
                self.add(left, left, above)
                self.sub(value, value, left >> 1)
                self.strh(value, pointer[0])

        self.ldr(word, PASS_SLOT)
        self.ands(value, word, PREDICTED)
        with self.unless("eq"):
            self.ubfx(left, word, *PLANE)
            self.mov(divisor, 1)
            self.lsl(divisor, divisor, left)
            self.bic(word, word, (1 << PLANE[1]) - 1 << PLANE[0])
            self.str_(word, PASS_SLOT)
            self.ldr(pointer, MEMORY_SLOT)
            self.add(pointer, pointer, self.memory.values)
            with self.repeat(self.layout.blocks, counter):
                self.ldrsh(value, pointer[0])
                self.sdiv(value, value, divisor)
                self.strh(value, pointer.post(2))
            if self.layout.rows > 1:
                with self.repeat(self.layout.rows - 1, rows):
                    subtract(columns - 1, 1, columns)
                    subtract(1, columns, columns)
            subtract(columns - 1, 1, 1)

    def code_values(self, stride: int, done: Label) -> None:
        """VALUES lie `stride` bytes apart, and ACTIVITY starts at the memory.

        Most values are zero, and take the straight way through. A square tells so without regard to sign.
        """
        nonzero, refine, coded, too_narrow = Label(), Label(), Label(), Label()
        self.start_values()
        next_block = self.place()
        self.ldrb(CONTEXT, ACTIVITY.post(1))
        with_activity = self.place()
        self.ldrh(CONTEXT, RISES[CONTEXT << 1])
        self.mov(SPAN, SPAN.lsr(ODDS_BITS))
        self.ldrsh(VALUE, VALUES.post(stride))
        self.mul(MAGNITUDE, VALUE, VALUE)
        self.lsrs(MAGNITUDE, MAGNITUDE, SQUARE_SHIFT)
        self.b(nonzero, "ne")
        self.ldrh(SCRATCH, ODDS[CONTEXT])
        self.mul(SPAN, SPAN, SCRATCH)
        self.cmp(SPAN, 1 << LEAST_RANGE_BITS)
        self.b(too_narrow, "lt")
        widened = self.place()
        self.subs(COUNTER, COUNTER, 1)
        self.b(next_block, "ne")
        self.b(done)

        self.place(too_narrow)
        self.bl(self.shift_out)
        self.b(widened)

        self.place(nonzero)
        self.add(CONTEXT, CONTEXT, ODDS)
        self.eor(MAGNITUDE, VALUE, VALUE >> 31)
        self.sub(MAGNITUDE, MAGNITUDE, VALUE >> 31)
        self.mov(SCRATCH, SQUARE_SHIFT >> 1)
        self.lsrs(MAGNITUDE, MAGNITUDE, SCRATCH)
        self.tst(WORD, FIRST_VISIT)
        with self.unless("ne"):
            self.cmp(MAGNITUDE, 1)
            self.b(refine, "ne")
        self.code_new_value()
        self.place(coded)
        self.widen()
        self.subs(COUNTER, COUNTER, 1)
        self.b(done, "eq")
        self.ldrb(CONTEXT, ACTIVITY.post(1))
        self.add(CONTEXT, CONTEXT, NEIGHBOUR_ACTIVITY)
        self.b(with_activity)

        self.place(refine)
        self.code_next_bit()
        self.b(coded)

    def start_values(self) -> None:
        """ODDS is left at the second of a distribution's entries, which is a zero's share."""
        blocks = self.layout.blocks
        self.add(ACTIVITY, ACTIVITY, self.memory.activity)
        self.add_field(ACTIVITY, WORD, CHANNEL, blocks)
        if self.layout.frames > 1:
            self.add_field(ACTIVITY, WORD, TIME, self.layout.channels * blocks)
        self.ubfx(SQUARE_SHIFT, WORD, *PLANE)
        self.add(SQUARE_SHIFT, SQUARE_SHIFT, SQUARE_SHIFT)
        self.adr(RISES, self.rises)
        self.add(ODDS, RISES, _ODDS_AT + 2)
        self.add_field(ODDS, WORD, PRIOR, CONTEXT_BYTES)
        self.tst(WORD, FIRST_VISIT)
        with self.unless("eq"):
            self.add(ODDS, ODDS, 2 * LENGTH_ODDS)
        self.mov(COUNTER, blocks)

    def code_new_value(self) -> None:
        """Its length, and then its bits at even odds, with the sign in place of the leading one."""
        length = LR
        self.clz(length, MAGNITUDE)
        self.rsb(length, length, 32)
        self.narrow(length)
        self.cmp(SPAN, 1 << LEAST_RANGE_BITS)
        with self.unless("ge"):
            self.bl(self.shift_out)
            self.clz(length, MAGNITUDE)  # again, since the call has spoilt it
            self.rsb(length, length, 32)
        self.lsrs(SPAN, SPAN, length)
        self.cmp(VALUE, 0)
        with self.unless("lt"):
            self.mov(SCRATCH, 1)
            self.lsl(SCRATCH, SCRATCH, length)
            self.bic(MAGNITUDE, MAGNITUDE, SCRATCH >> 1)
        self.mla(LOW, SPAN, MAGNITUDE, LOW)
        self.ldrb(SCRATCH, ACTIVITY[-1])
        self.add(SCRATCH, SCRATCH, 1)
        self.strb(SCRATCH, ACTIVITY[-1])

    def code_next_bit(self) -> None:
        self.add(CONTEXT, CONTEXT, 2 * BIT_ODDS)
        self.cmp(MAGNITUDE, 4)
        with self.unless("lt"):
            self.add(CONTEXT, CONTEXT, 2 * BIT_ODDS)
        self.and_(MAGNITUDE, MAGNITUDE, 1)
        self.narrow(MAGNITUDE)

    def narrow(self, symbol: Register) -> None:
        """Take a symbol's share of a range that is already divided by the odds' total."""
        below, share = SCRATCH, CONTEXT
        self.add(CONTEXT, CONTEXT, symbol << 1)
        self.ldrh(below, CONTEXT[-2])
        self.ldrh(share, CONTEXT[0])
        self.sub(share, share, below)
        self.mla(LOW, SPAN, below, LOW)
        self.mul(SPAN, SPAN, share)

    def widen(self) -> None:
        self.cmp(SPAN, 1 << LEAST_RANGE_BITS)
        with self.unless("ge"):
            self.bl(self.shift_out)

    def shift_out_routine(self, overflow: Label) -> None:
        """Write LOW's top byte, and more while the range is too narrow."""
        pointer, digits = CONTEXT, SCRATCH
        self.place(self.shift_out)
        self.ldrd(pointer, digits, POSITION_SLOT)
        self.cmp(pointer, digits)
        self.b(overflow, "hs")
        self.add(digits, pointer, 1)
        self.str_(digits, POSITION_SLOT)
        self.mov(digits, LOW.lsr(LEAST_RANGE_BITS))
        carry = self.place()
        self.strb(digits, pointer[0])
        self.cmp(digits, 256)
        with self.unless("lo"):
            self.ldrb(digits, pointer.pre(-1))
            self.add(digits, digits, 1)
            self.b(carry)
        self.ubfx(LOW, LOW, 0, LEAST_RANGE_BITS)
        self.mov(LOW, LOW << 8)
        self.mov(SPAN, SPAN << 8)
        self.cmp(SPAN, 1 << LEAST_RANGE_BITS)
        self.b(self.shift_out, "lt")
        self.bx(LR)

    def finish_layer(self) -> None:
        """End with the fewest bytes that, followed by zeros, lie within the range."""
        end, below, start, stop, byte = WORK[:5]
        self.add(end, LOW, SPAN)
        self.sub(below, LOW, 1)
        rounded = Label()
        for bits in (RANGE_BITS, LEAST_RANGE_BITS):
            self.mov(LOW, below >> bits)
            self.add(LOW, LOW, 1)
            self.mov(LOW, LOW << bits)
            self.cmp(LOW, end)
            self.b(rounded, "lt")
        self.place(rounded)
        self.mov(SPAN, 1 << LEAST_RANGE_BITS)
        self.bl(self.shift_out)
        self.ldrd(start, stop, START_SLOT)
        shorten = self.place()
        self.cmp(stop, start)
        with self.unless("eq"):
            self.ldrb(byte, stop[-1])
            self.cmp(byte, 0)
            with self.unless("ne"):
                self.sub(stop, stop, 1)
                self.b(shorten)
        self.ldr(R0, OUT_SLOT)
        self.sub(R0, stop, R0)

    def add_field(self, target: Register, word: Register, field: tuple[int, int], stride: int) -> None:
        self.ubfx(CONTEXT, word, *field)
        self.mov(SCRATCH, stride)
        self.mla(target, CONTEXT, SCRATCH, target)
