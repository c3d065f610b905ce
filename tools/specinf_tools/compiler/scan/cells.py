"""Where things lie in the scan's memory, and the steps that its kernels share.

A cell is two words: the latest colours under the flags, and the background's under the noise. So the
instructions that work on four bytes at once compare all three colours of a cell.
"""

from specinf_node.vision import scanner
from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.operands import LR, R0, R1, Register
from specinf_tools.compiler.program import ADDRESS_BYTES

CELL = scanner.CELL_BYTES
ROW = scanner.ROW_CELLS * CELL
FIRST = scanner.FIRST_CELL * CELL
BACKGROUND, FLAGS, NOISE = 4, scanner.FLAGS_AT, 7  # within a cell
TOP_BYTE = 0xFF000000
PENDING = 16  # a flag of the kernels' own: the cell differs, and the search for regions has yet to reach it

# Two halfwords that `compare` leaves: the offsets of the first cell that differs, and past the last.
SPAN_AT = scanner.TURNS_AT + 4
# A word that `attach` leaves: the distance from the memory to the scratch. That lies in the network's arena,
# which is idle whenever these kernels run, but for the image's address at its head.
SCRATCH_AT = scanner.TURNS_AT + 8
SCRATCH_BYTES = 2 * scanner.COLUMNS * scanner.ROWS + 8

# Of two pixels in a word, the first's red and blue and the second's green, with room above each for sums.
FIELDS = 0x07E0F81F


def colour_distance(
    asm: Assembler, distance: Register, one: Register, other: Register, spare: Register
) -> None:
    """Between the colours of two words, whatever their top bytes. `distance` may be `one`."""
    asm.mov(spare, other << 8)
    asm.mov(distance, one << 8)
    asm.usad8(distance, distance, spare)


def at_most(asm: Assembler, value: Register, limit: Register | int) -> None:
    asm.cmp(value, limit)
    with asm.unless("le"):
        asm.mov(value, limit)


def at_least(asm: Assembler, value: Register, limit: Register | int) -> None:
    asm.cmp(value, limit)
    with asm.unless("ge"):
        asm.mov(value, limit)


def attach_kernel() -> bytes:
    """Takes the memory and the arena."""
    memory, arena = R0, R1
    asm = Assembler()
    asm.sub(arena, arena, memory)
    asm.add(arena, arena, ADDRESS_BYTES)
    asm.add(memory, memory, SCRATCH_AT)
    asm.str_(arena, memory[0])
    asm.bx(LR)
    return asm.assemble()


def load_scratch(asm: Assembler, memory: Register, scratch: Register) -> None:
    asm.add(scratch, memory, SCRATCH_AT)
    asm.ldr(scratch, scratch[0])
    asm.add(scratch, scratch, memory)


def load_span(asm: Assembler, memory: Register, cell: Register, stop: Register) -> None:
    """The addresses of the first cell that differs, and past the last. `cell` is no lower if none does."""
    asm.add(stop, memory, SPAN_AT)
    asm.ldrh(cell, stop[0])
    asm.ldrh(stop, stop[2])
    asm.add(cell, cell, memory)
    asm.add(stop, stop, memory)
