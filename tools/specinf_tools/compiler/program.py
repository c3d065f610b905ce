"""Links calls of kernels into one read-only image, and lays out the memory that it works in.

image:   entry | routines | kernels | constants (each stored once); it runs at any word-aligned address
memory:  the image's address | buffers, shared by lifetime
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from specinf_tools.compiler.assembler import Assembler, Fragment, Label
from specinf_tools.compiler.operands import R0, R1, R2, R3, R4, R5, R6, R7, R8, R12, Register

SPARE_BYTES = 3  # kernels work in whole words, so they may overrun a buffer by this much
ADDRESS_BYTES = 4
PLACEMENT_TRIES = 12


@dataclass(frozen=True, eq=False)
class Buffer:
    size: int

    @property
    def footprint(self) -> int:
        return _whole_words(self.size + SPARE_BYTES)


@dataclass(frozen=True)
class Place:
    """Somewhere in a buffer."""

    buffer: Buffer
    offset: int = 0

    def __add__(self, distance: int) -> "Place":
        return Place(self.buffer, self.offset + distance)


class Parameter(Enum):
    """The buffers that a routine is called with, by the registers that keep them."""

    INPUT = R6
    OUTPUT = R7


@dataclass(frozen=True)
class Call:
    kernel: bytes | Fragment
    arguments: Sequence[Buffer | Place | Parameter | bytes | int]  # in R0 to R4; bytes are constants


Routine = Sequence[Call]


@dataclass(frozen=True)
class Footprint:
    ram_bytes: int
    flash_bytes: int

    @property
    def heap_bytes(self) -> int:
        """On a board without ROMFS, where the image is copied to the heap."""
        return self.ram_bytes + self.flash_bytes

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.ram_bytes + other.ram_bytes, self.flash_bytes + other.flash_bytes)


@dataclass(frozen=True)
class Program:
    """`code`, the image, is a kernel that takes a routine's entry, the memory, the input and the output."""

    code: bytes
    entries: list[list[int]]
    arena_bytes: int
    constant_bytes: int  # at the end of `code`
    offsets: dict[Buffer, int]

    @property
    def footprint(self) -> Footprint:
        return Footprint(self.arena_bytes, len(self.code))

    def new_memory(self) -> bytearray:
        return bytearray(self.arena_bytes)


@dataclass(frozen=True)
class _Assembled:
    code: bytes

    def emit(self, asm: Assembler) -> None:
        asm.data(self.code)


def link(
    chains: Sequence[Sequence[Routine]], inputs: Sequence[Buffer] = (), outputs: Sequence[Buffer] = ()
) -> Program:
    """The routines of a chain run in order, and may leave buffers for each other. Chains share the arena.

    The caller fills `inputs` before a chain, and reads `outputs` after it.
    """
    offsets: dict[Buffer, int] = {}
    for chain in chains:
        offsets |= _place_buffers(
            [inputs, *(call.arguments for routine in chain for call in routine), outputs]
        )
    arena_bytes = max((start + buffer.footprint for buffer, start in offsets.items()), default=ADDRESS_BYTES)

    asm, memory, constants, first_constant = Assembler(), R5, R8, Label()
    stored = bytearray()
    constant_offsets: dict[bytes, int] = {}

    def pass_argument(register: Register, argument: Buffer | Place | Parameter | bytes | int) -> None:
        match argument:
            case Buffer():
                asm.add(register, memory, offsets[argument])
            case Place(buffer, offset):
                asm.add(register, memory, offsets[buffer] + offset)
            case Parameter():
                asm.mov(register, argument.value)
            case int():
                asm.mov(register, argument)
            case bytes():
                if argument not in constant_offsets:
                    constant_offsets[argument] = len(stored)
                    stored.extend(argument.ljust(_whole_words(len(argument)), b"\0"))
                asm.add(register, constants, constant_offsets[argument])

    def emit_routine(routine: Routine) -> int:
        entry = len(asm.code) + 1  # odd, as addresses of Thumb code are
        with asm.function():
            for kept, given in ((memory, R1), (Parameter.INPUT.value, R2), (Parameter.OUTPUT.value, R3)):
                asm.mov(kept, given)
            asm.data_address(constants, first_constant)
            for call in routine:
                for register, argument in zip((R0, R1, R2, R3, R4), call.arguments, strict=False):
                    pass_argument(register, argument)
                asm.bl(asm.shared(_Assembled(call.kernel) if isinstance(call.kernel, bytes) else call.kernel))
        return entry

    asm.adr(R12, asm.place())
    asm.add(R12, R12, R0)
    asm.bx(R12)
    entries = [[emit_routine(routine) for routine in chain] for chain in chains]
    asm.emit_shared()
    asm.data(bytes(stored), first_constant)
    return Program(asm.assemble(), entries, arena_bytes, len(stored), offsets)


def _place_buffers(uses: Sequence[Sequence[object]]) -> dict[Buffer, int]:
    """Each buffer at the lowest offset that is free from its first use to its last.

    The result depends on which buffers choose first, so a few orders are tried.
    """
    lives: dict[Buffer, range] = {}
    for time, arguments in enumerate(uses):
        for argument in arguments:
            buffer = argument.buffer if isinstance(argument, Place) else argument
            if isinstance(buffer, Buffer):
                lives[buffer] = range(lives[buffer].start if buffer in lives else time, time + 1)

    def first_fit(order: Sequence[Buffer]) -> dict[Buffer, int]:
        offsets: dict[Buffer, int] = {}
        for buffer in order:
            life, offset = lives[buffer], ADDRESS_BYTES
            alive = [other for other in offsets if _overlap(lives[other], life)]
            for other in sorted(alive, key=offsets.__getitem__):
                if offsets[other] < offset + buffer.footprint:
                    offset = max(offset, offsets[other] + other.footprint)
            offsets[buffer] = offset
        return offsets

    def end(offsets: dict[Buffer, int]) -> int:
        return max((offset + buffer.footprint for buffer, offset in offsets.items()), default=0)

    order = sorted(lives, key=lambda buffer: -buffer.size)
    layouts = [first_fit(order)]
    for _ in range(min(PLACEMENT_TRIES, len(order))):  # whichever ended highest goes first next time
        highest = max(order, key=lambda buffer: layouts[-1][buffer] + buffer.footprint)
        order.sort(key=lambda buffer: buffer is not highest)
        layouts.append(first_fit(order))
    return min(layouts, key=end)


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def _whole_words(size: int) -> int:
    return -(-size // 4) * 4
