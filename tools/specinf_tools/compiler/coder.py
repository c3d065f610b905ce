"""The node's layer coder as a kernel. It equals `specinf_host.codec.DesktopCoder` bit for bit."""

from collections.abc import Iterator
from dataclasses import dataclass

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
from specinf_tools.compiler import core
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.operands import LR, R0, R1, R2, R3, REGISTERS, SP, Register
from specinf_tools.compiler.packaging import native_function
from specinf_tools.mpy import compile_sources

MODULE = "specinf_coder"

_SOURCE = """\
import micropython

CAPACITY = {capacity}
LAYERS = {layers}

_PASSES = {passes}
_MEMORY = bytearray({memory.size})


{kernel}


@micropython.viper
def code(level: int, layer: int, ring, first: int, out, start: int, limit: int) -> int:
    memory = ptr32(_MEMORY)
    slots = int(len(ring))
    for frame in range({memory.frames}):
        memory[frame] = int(ptr8(ring[(first + frame) % slots])) - int(memory)
    memory[{memory.bounds} // 4] = start
    memory[{memory.bounds} // 4 + 1] = limit
    _code(_PASSES[level][layer], _MEMORY, out, layer)
    return memory[{memory.bounds} // 4]
"""

# A pass is a word of these fields, as (lowest bit, width). A word of ones ends the layer.
FREQUENCY, CHANNEL, TIME, PLANE, PRIOR = (0, 6), (6, 2), (8, 8), (16, 4), (24, 7)
FIRST_VISIT, PREDICTED = 1 << 20, 1 << 21
END = 0xFFFFFFFF

BLOCK_BYTES = 2 * AREA
CONTEXT_BYTES = 2 * CONTEXT_SIZE

PASSES_SLOT, MEMORY_SLOT, OUT_SLOT, PASS_SLOT, START_SLOT, POSITION_SLOT, LIMIT_SLOT, COUNT_SLOT = (
    SP[4 * word] for word in range(8)
)
LOW, SPAN = REGISTERS[:2]  # the range coder's state, kept through every pass
WORK = REGISTERS[2:]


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
        activity = bounds + 8 + 4 * -(-layout.blocks // 2)
        size = activity + 4 * -(-layout.subbands // AREA * layout.blocks // 4)
        return cls(layout.frames, bounds, bounds + 8, activity, size)


def coder_files(codec: Codec) -> dict[str, bytes]:
    """The module that is a node's CoderKernel, by its path there."""
    passes = tuple(tuple(packed_layers(codec, level)) for level in range(len(codec.plans)))
    source = _SOURCE.format(
        capacity=codec.capacity,
        layers=tuple(map(len, passes)),
        passes=passes,
        memory=Memory.of(codec.layout),
        kernel=native_function("_code", coder_kernel(codec)),
    )
    return compile_sources({f"{MODULE}.py": source})


def packed_layers(codec: Codec, level: int) -> list[bytes]:
    plan = codec.plans[level]
    passes = plan.schedule.passes
    time, place = np.divmod(passes.subband, codec.layout.channels * AREA)
    words = place << FREQUENCY[0] | time << TIME[0] | passes.plane << PLANE[0] | plan.priors << PRIOR[0]
    words |= passes.first_visit * FIRST_VISIT | passes.predicted * PREDICTED
    return [np.append(words[layer], END).astype("<u4").tobytes() for layer in plan.schedule.layers]


def emulate_layers(codec: Codec, coefficients: np.ndarray, level: int) -> Iterator[tuple[bytes, core.Cost]]:
    """A window's layers from the kernel on an emulated core, with what each costs, until one does not fit."""
    kernel, offsets = coder_kernel(codec), Memory.of(codec.layout)
    frames = coefficients.astype("<i2").reshape(offsets.frames, -1)
    memory = np.frombuffer(bytearray(offsets.size) + frames.tobytes(), "<i4")
    memory[: offsets.frames] = offsets.size + frames[0].nbytes * np.arange(offsets.frames)
    bounds = memory[offsets.bounds // 4 :][:2]
    out = bytearray(codec.capacity)
    for layer, passes in enumerate(packed_layers(codec, level)):
        bounds[:] = 0, len(out)
        cost = core.run(kernel, passes, memory, out, layer)
        if bounds[0] < 0:
            return
        yield bytes(out[: bounds[0]]), cost


def coder_kernel(codec: Codec) -> bytes:
    """Takes a layer's passes, its memory, the output and the layer's number."""
    asm = _Kernel(codec.layout)
    finish, overflow, leave = Label(), Label(), Label()
    with asm.function(words=8):
        asm.start_layer()
        next_pass = asm.place()
        asm.fetch_pass(finish)
        asm.gather()
        asm.predict()
        asm.code_values()
        asm.b(next_pass)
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


class _Kernel(Assembler):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.memory = Memory.of(layout)
        self.terms = layout.frames + (layout.mean.size > 0)  # of the sum that gives a value
        self.shift_out, self.rises, self.odds = Label(), Label(), Label()

    def tables(self, odds: np.ndarray) -> None:
        basis = self.layout.basis
        if self.layout.mean.size:
            basis = np.column_stack([basis, -(2**TIME_BITS) * (np.arange(len(basis)) == 0)])
        self.data((RISE * CONTEXT_BYTES).astype("<u2").tobytes(), self.rises)
        # One label serves these three, since the later ones could be out of reach.
        self.data(
            np.concatenate([odds, basis, self.layout.mean], axis=None).astype("<i2").tobytes(), self.odds
        )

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
        self.adr(pointer, self.odds)
        self.add(pointer, pointer, CONTEXTS * CONTEXT_BYTES)

    def fetch_pass(self, finish: Label) -> None:
        pointer, word = WORK[:2]
        self.ldr(pointer, PASSES_SLOT)
        self.ldr(word, pointer.post(4))
        self.cmp(word, 0)
        self.b(finish, "lt")
        self.str_(pointer, PASSES_SLOT)
        self.str_(word, PASS_SLOT)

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
        self.add_field(origin, term, CHANNEL, blocks * BLOCK_BYTES, value, weight)
        self.point_at_basis(weights)
        self.add_field(weights, term, TIME, 2 * self.terms, value, weight)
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

    def code_values(self) -> None:
        """Most values are zero, and take the straight way through."""
        values, activity, counter, plane, rises, odds, neighbour, value, magnitude, context, scratch, _ = WORK
        nonzero, next_value, done = Label(), Label(), Label()
        word = value
        self.ldr(word, PASS_SLOT)
        self.ldr(activity, MEMORY_SLOT)
        self.add(values, activity, self.memory.values)
        self.add(activity, activity, self.memory.activity)
        self.add_field(activity, word, CHANNEL, self.layout.blocks, magnitude, scratch)
        self.add_field(activity, word, TIME, self.layout.channels * self.layout.blocks, magnitude, scratch)
        self.ubfx(plane, word, *PLANE)
        self.adr(rises, self.rises)
        self.adr(odds, self.odds)
        self.add_field(odds, word, PRIOR, CONTEXT_BYTES, magnitude, scratch)
        self.ands(scratch, word, FIRST_VISIT)
        with self.unless("eq"):
            self.add(odds, odds, 2 * LENGTH_ODDS)
        self.mov(neighbour, 0)
        with self.repeat(self.layout.blocks, counter):
            self.ldrsh(value, values.post(2))
            self.ldrb(context, activity.post(1))
            self.add(context, context, neighbour)
            self.ldrh(context, rises[context << 1])
            self.add(context, context, odds)
            self.mov(SPAN, SPAN.lsr(ODDS_BITS))
            self.eor(magnitude, value, value >> 31)
            self.sub(magnitude, magnitude, value >> 31)
            self.lsrs(magnitude, magnitude, plane)
            self.b(nonzero, "ne")
            self.mov(neighbour, 0)
            self.ldrh(scratch, context[2])
            self.mul(SPAN, SPAN, scratch)
            self.place(next_value)
            self.widen()
        self.b(done)

        self.place(nonzero)
        length = neighbour
        refine = Label()
        self.ldr(scratch, PASS_SLOT)
        self.ands(scratch, scratch, FIRST_VISIT)
        with self.unless("ne"):
            self.cmp(magnitude, 1)
            self.b(refine, "ne")
        self.clz(length, magnitude)
        self.rsb(length, length, 32)
        self.narrow(context, length, scratch)
        self.widen()
        self.lsrs(SPAN, SPAN, length)
        self.cmp(value, 0)
        with self.unless("lt"):  # the sign takes the place of the leading one
            self.mov(scratch, 1)
            self.lsl(scratch, scratch, length)
            self.bic(magnitude, magnitude, scratch >> 1)
        self.mla(LOW, SPAN, magnitude, LOW)
        self.ldrb(scratch, activity[-1])
        self.add(scratch, scratch, 1)
        self.strb(scratch, activity[-1])
        self.mov(neighbour, NEIGHBOUR_ACTIVITY)
        self.b(next_value)

        self.place(refine)
        self.add(context, context, 2 * BIT_ODDS)
        self.cmp(magnitude, 4)
        with self.unless("lt"):
            self.add(context, context, 2 * BIT_ODDS)
        self.and_(magnitude, magnitude, 1)
        self.narrow(context, magnitude, scratch)
        self.mov(neighbour, NEIGHBOUR_ACTIVITY)
        self.b(next_value)
        self.place(done)

    def narrow(self, odds: Register, symbol: Register, scratch: Register) -> None:
        """Take a symbol's share of a range that is already divided by the odds' total. Spoils `odds`."""
        self.add(odds, odds, symbol << 1)
        self.ldrh(scratch, odds[0])
        self.ldrh(odds, odds[2])
        self.mla(LOW, SPAN, scratch, LOW)
        self.sub(odds, odds, scratch)
        self.mul(SPAN, SPAN, odds)

    def widen(self) -> None:
        self.cmp(SPAN, 1 << LEAST_RANGE_BITS)
        with self.unless("ge"):
            self.bl(self.shift_out)

    def shift_out_routine(self, overflow: Label) -> None:
        """Write LOW's top byte, and more while the range is too narrow. Spoils the last three of WORK."""
        pointer, digits, _ = WORK[-3:]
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

    def add_field(
        self, target: Register, word: Register, field: tuple[int, int], stride: int, *scratch: Register
    ) -> None:
        self.ubfx(scratch[0], word, *field)
        self.mov(scratch[1], stride)
        self.mla(target, scratch[0], scratch[1], target)
