"""Labels, branches, loops and functions, on top of the instruction encodings.

A kernel is the bytes of one function that follows Arm's calling convention: up to four arguments in R0 to
R3, entry at its first byte. It is loaded on a word boundary, at any address, and may carry data.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from specinf_tools.compiler.operands import LR, PC, REGISTERS, SP, Address, Register
from specinf_tools.compiler.thumb import Thumb

CALLEE_SAVED = REGISTERS[4:13]  # R12 need not be, but an even count keeps the stack aligned
CONDITIONS = ("eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")


@dataclass
class Label:
    position: int | None = None


class Assembler(Thumb):
    def __init__(self) -> None:
        super().__init__()
        self._references: list[tuple[int, Label, Callable[[Thumb, int], None]]] = []

    def assemble(self) -> bytes:
        self.align()
        for position, label, encode in self._references:
            assert label.position is not None, "a label was used and never placed"
            patch = Thumb()
            encode(patch, label.position - position - 4)
            self.code[position : position + 4] = patch.code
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

    def b(self, label: Label, condition: str | None = None) -> None:
        if condition is None:
            self._refer(label, lambda patch, distance: patch.emit(*_long_branch(0x9000, distance)))
        else:
            code = CONDITIONS.index(condition)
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
