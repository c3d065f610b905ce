"""Labels, branches, loops and functions, on top of the instruction encodings.

A kernel is the bytes of one function that follows Arm's calling convention: up to four arguments in R0 to
R3, entry at its first byte. It is loaded on a word boundary, at any address, and may carry data.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from specinf_tools.compiler.operands import LR, PC, REGISTERS, SP, Address, Register
from specinf_tools.compiler.thumb import Thumb

CALLEE_SAVED = REGISTERS[4:13]  # R12 need not be, but an even count keeps the stack aligned
CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
# Flash is scarce too, so a byte of it has to save this many cycles.
CYCLES_PER_CODE_BYTE = 8
MOST_UNROLLED = 32


@dataclass
class Label:
    position: int | None = None


class Fragment(Protocol):
    """Code that its fields determine, so that equal fragments need be stored only once."""

    def emit(self, asm: "Assembler") -> None: ...


class Cursor:
    """A pointer that is moved only when an offset from it would be out of an instruction's reach."""

    def __init__(self, asm: Thumb, register: Register) -> None:
        self.asm, self.register = asm, register
        self.ahead = 0  # of the register

    def __getitem__(self, offset: int) -> Address:
        if self.ahead + offset not in range(-255, 4096):
            self.move_to(offset)
            self.ahead = -offset
        return self.register[self.ahead + offset]

    def move_to(self, offset: int) -> None:
        """Move on by `offset`, and bring the register there."""
        self.asm.add(self.register, self.register, self.ahead + offset)
        self.ahead = 0


class Assembler(Thumb):
    def __init__(self) -> None:
        super().__init__()
        self._references: list[tuple[int, Label, Callable[[Thumb, int], None]]] = []
        self._fragments: dict[Fragment, Label] = {}

    def shared(self, fragment: Fragment) -> Label:
        """Where a fragment starts. It is emitted at the end, on a word boundary."""
        return self._fragments.setdefault(fragment, Label())

    def emit_shared(self) -> None:
        while waiting := [fragment for fragment, label in self._fragments.items() if label.position is None]:
            for fragment in waiting:
                self.align()
                self.place(self._fragments[fragment])
                fragment.emit(self)

    def assemble(self) -> bytes:
        self.emit_shared()
        self.align()
        for position, label, encode in self._references:
            assert label.position is not None, "a label was used and never placed"
            patch = Thumb()
            encode(patch, label.position - position - 4)
            self.code[position : position + len(patch.code)] = patch.code
        return bytes(self.code)

    def place(self, label: Label | None = None) -> Label:
        """Put a label, new unless one is given, on the next instruction."""
        label = label or Label()
        label.position = len(self.code)
        return label

    def align(self) -> None:
        if len(self.code) % 4:
            self.nop()

    def data(self, content: bytes, label: Label | None = None) -> Label:
        """Put bytes on the next word boundary."""
        self.align()
        label = self.place(label)
        self.code += content + bytes(-len(content) % 4)
        return label

    def b(self, label: Label, condition: str | None = None, past: int = 0) -> None:
        """An unconditional branch may land some bytes `past` its label."""
        if condition is None:
            self._refer(label, lambda patch, distance: patch.emit(*_long_branch(0x9000, distance + past)))
            return
        code = CONDITIONS.index(condition)
        if label.position is not None and (back := len(self.code) + 4 - label.position) <= 256:
            self.emit(0xD000 | code << 8 | -back >> 1 & 0xFF)
        else:
            self._refer(label, lambda patch, distance: patch.emit(*_conditional_branch(code, distance)))

    def bl(self, label: Label) -> None:
        self._refer(label, lambda patch, distance: patch.emit(*_long_branch(0xD000, distance)))

    def adr(self, d: Register, label: Label) -> None:
        """The address of a label within 4 KB."""
        misalignment = len(self.code) % 4

        def encode(patch: Thumb, distance: int) -> None:
            if abs(distance + misalignment) >= 4096:
                raise ValueError(f"a label {distance} bytes away is out of adr's reach")
            patch.add(d, PC, distance + misalignment)

        self._refer(label, encode)

    def code_address(self, d: Register, label: Label) -> None:
        """What to load into PC to reach a label: odd, as addresses of Thumb code are."""
        self.data_address(d, label, past=1)

    def data_address(self, d: Register, label: Label, past: int = 0) -> None:
        """The address of a label at any distance."""

        def encode(patch: Thumb, distance: int) -> None:
            high, low = divmod(distance - 8 + past & 0xFFFFFFFF, 1 << 16)
            patch.movw(d, low)
            patch.movt(d, high)

        self._refer(label, encode)
        self.emit(0, 0)
        self.add(d, d, PC)

    def load(self, pointer: Register, registers: Sequence[Register]) -> None:
        """Load one word or more, and move the pointer past them."""
        if len(registers) == 1:
            self.ldr(registers[0], pointer.post(4))
        else:
            self.ldm(pointer, registers)

    def store(self, pointer: Register, registers: Sequence[Register]) -> None:
        if len(registers) == 1:
            self.str_(registers[0], pointer.post(4))
        else:
            self.stm(pointer, registers)

    @contextmanager
    def function(self, words: int = 0) -> Iterator[list[Address]]:
        """A function that may use all of REGISTERS. Yields `words` slots on the stack, from SP[0] up."""
        frame_bytes = (words + words % 2) * 4
        self.push([*CALLEE_SAVED, LR])
        self.sub(SP, SP, frame_bytes)
        yield [SP[4 * word] for word in range(words)]
        self.add(SP, SP, frame_bytes)
        self.pop([*CALLEE_SAVED, PC])

    @contextmanager
    def repeat(self, count: int, counter: Register, slot: Address | None = None) -> Iterator[None]:
        """Run the body `count` times. With a `slot` to keep the count in, the body may use `counter`."""
        assert count > 0
        if count == 1:
            yield
            return
        self.mov(counter, count)
        with self.count_down(counter, slot):
            yield

    @contextmanager
    def count_down(self, counter: Register, slot: Address | None = None) -> Iterator[None]:
        """Run the body as many times as `counter` says, and at least once."""
        again = self.place()
        if slot:
            self.str_(counter, slot)
        yield
        if slot:
            self.ldr(counter, slot)
        self.subs(counter, counter, 1)
        self.b(again, "ne")

    def unrolled(
        self,
        count: int,
        counter: Register,
        strides: dict[Cursor, int],
        body: Callable[[], None],
        runs: int = 1,
        slot: Address | None = None,
    ) -> None:
        """Run `body` `count` times, moving cursors by their strides.

        The loop is unrolled as far as pays, given that the whole of it is run `runs` times. `slot` is as
        for `repeat`.
        """

        def unroll(times: int) -> None:
            for _ in range(times):
                body()
                for cursor, stride in strides.items():
                    cursor.ahead += stride

        def cost(times: int) -> int:
            turns, rest = divmod(count, times)
            overhead = runs * turns * (4 + len(strides) + 3 * bool(slot)) if times < count else 0
            return overhead + CYCLES_PER_CODE_BYTE * body_bytes * (times + rest)

        for cursor in strides:
            cursor.move_to(0)
        start = len(self.code)
        body()  # only to measure it
        body_bytes = len(self.code) - start
        del self.code[start:]
        for cursor in strides:
            cursor.ahead = 0

        times = min(range(1, min(count, MOST_UNROLLED) + 1), key=cost)
        with self.repeat(count // times, counter, slot):
            unroll(times)
            for cursor in strides if times < count else ():
                cursor.move_to(0)
        unroll(count % times)

    @contextmanager
    def unless(self, condition: str) -> Iterator[None]:
        """Skip the body if the flags meet `condition`."""
        skip = Label()
        self.b(skip, condition)
        yield
        self.place(skip)

    def _refer(self, label: Label, encode: Callable[[Thumb, int], None]) -> None:
        self._references.append((len(self.code), label, encode))
        self.emit(0, 0)


def _conditional_branch(condition: int, distance: int) -> tuple[int, int]:
    assert abs(distance) < 1 << 20
    sign, j2, j1 = (distance >> bit & 1 for bit in (20, 19, 18))
    return (
        0xF000 | sign << 10 | condition << 6 | distance >> 12 & 0x3F,
        0x8000 | j1 << 13 | j2 << 11 | distance >> 1 & 0x7FF,
    )


def _long_branch(opcode: int, distance: int) -> tuple[int, int]:
    """Within 4 MB, where the encoding's two J bits are always set."""
    assert abs(distance) < 1 << 22
    return 0xF000 | distance >> 12 & 0x7FF, opcode | 0x2800 | distance >> 1 & 0x7FF
