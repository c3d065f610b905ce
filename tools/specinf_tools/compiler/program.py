"""Links calls of kernels into one piece of code, and lays out the one block of memory that it works in.

memory:  arena (buffers, shared by lifetime) | constants (each stored once)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from specinf_tools.compiler.assembler import Assembler, Piece
from specinf_tools.compiler.operands import R0, R1, R2, R3, R4, R5, R6, R7, R12

SPARE_BYTES = 3  # kernels work in whole words, so they may overrun a buffer by this much


@dataclass(frozen=True, eq=False)
class Buffer:
    size: int

    @property
    def footprint(self) -> int:
        return _whole_words(self.size + SPARE_BYTES)


class Given(Enum):
    """The buffers that a routine is called with, by the registers that keep them."""

    INPUT = R6
    OUTPUT = R7


@dataclass(frozen=True)
class Call:
    kernel: bytes | Piece
    arguments: Sequence[Buffer | bytes | Given]  # in R0 to R4; bytes are constants


Routine = Sequence[Call]


@dataclass(frozen=True)
class Program:
    """`code` is a kernel whose arguments are a routine's entry, the memory, the input and the output."""

    code: bytes
    entries: list[list[int]]
    arena_bytes: int
    constants: bytes
    offsets: dict[Buffer, int]

    @property
    def heap_bytes(self) -> int:
        return len(self.code) + self.arena_bytes + len(self.constants)

    def new_memory(self) -> bytearray:
        return bytearray(self.arena_bytes) + self.constants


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
    arena_bytes = max((offset + buffer.footprint for buffer, offset in offsets.items()), default=0)

    asm, memory = Assembler(), R5
    constants = bytearray()
    constant_offsets: dict[bytes, int] = {}

    def offset_of(argument: Buffer | bytes) -> int:
        if isinstance(argument, Buffer):
            return offsets[argument]
        if argument not in constant_offsets:
            constant_offsets[argument] = arena_bytes + len(constants)
            constants.extend(argument.ljust(_whole_words(len(argument)), b"\0"))
        return constant_offsets[argument]

    def emit_routine(routine: Routine) -> int:
        entry = len(asm.code) + 1  # odd, as addresses of Thumb code are
        with asm.function():
            for kept, given in ((memory, R1), (Given.INPUT.value, R2), (Given.OUTPUT.value, R3)):
                asm.mov(kept, given)
            for call in routine:
                for register, argument in zip((R0, R1, R2, R3, R4), call.arguments, strict=False):
                    if isinstance(argument, Given):
                        asm.mov(register, argument.value)
                    else:
                        asm.add(register, memory, offset_of(argument))
                asm.bl(asm.shared(_Assembled(call.kernel) if isinstance(call.kernel, bytes) else call.kernel))
        return entry

    asm.adr(R12, asm.place())
    asm.add(R12, R12, R0)
    asm.bx(R12)
    entries = [[emit_routine(routine) for routine in chain] for chain in chains]
    return Program(asm.assemble(), entries, arena_bytes, bytes(constants), offsets)


def _place_buffers(uses: Sequence[Sequence[object]]) -> dict[Buffer, int]:
    """Largest first, each at the lowest offset that is free from its first use to its last."""
    lives: dict[Buffer, range] = {}
    for time, arguments in enumerate(uses):
        for buffer in arguments:
            if isinstance(buffer, Buffer):
                lives[buffer] = range(lives[buffer].start if buffer in lives else time, time + 1)

    offsets: dict[Buffer, int] = {}
    for buffer in sorted(lives, key=lambda buffer: -buffer.size):
        life, offset = lives[buffer], 0
        for other in sorted(offsets, key=offsets.__getitem__):
            coexist = lives[other].start < life.stop and life.start < lives[other].stop
            if coexist and offsets[other] < offset + buffer.footprint:
                offset = max(offset, offsets[other] + other.footprint)
        offsets[buffer] = offset
    return offsets


def _whole_words(size: int) -> int:
    return -(-size // 4) * 4
