"""The stack frame that the fragments of a convolution share."""

from collections.abc import Iterator
from contextlib import contextmanager

from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.operands import LR, PC, SP

WORDS = 13
_SLOTS = [SP[4 * word] for word in range(WORDS)]

# The kernel's arguments, in their order, and where its subroutine returns to.
SOURCE, OUTPUT, SCRATCH, ALL_WEIGHTS, ALL_FACTORS, RETURN = _SLOTS[:6]
# While a band is gathered.
TILE_OFFSET, FIRST_DOT, DOT, TILES_LEFT, CHUNKS_LEFT, WORDS_LEFT, PAIRS_LEFT = _SLOTS[6:]
# While it is computed.
NEXT_WEIGHTS, NEXT_FACTORS, CHANNEL_OUTPUT, MULTIPLIER, OFFSET, CHANNELS_LEFT = _SLOTS[6:12]


@contextmanager
def subroutine(asm: Assembler) -> Iterator[None]:
    """Code that is reached by BL, shares its caller's frame and may use every register."""
    asm.str_(LR, RETURN)
    yield
    asm.ldr(PC, RETURN)
