"""Gathers the inputs of a run of tiles: centred, widened to int16, transformed and in the order of use."""

from dataclasses import dataclass
from functools import partial

from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.convolution import frame
from specinf_tools.compiler.convolution.dot import INPUTS, OPERANDS, PUSH_BYTES
from specinf_tools.compiler.convolution.finish import Finish
from specinf_tools.compiler.convolution.tiling import Tiling
from specinf_tools.compiler.dataflow import Dataflow, Halves, Value
from specinf_tools.compiler.operands import LR, R0, R1, R2, R3, R4, R5, Register, halves

# The arguments. BAND is where the first tile goes, and is left past the last.
PIXELS, TILES, TILE_OFFSET, FIRST_DOT, DOT, BAND = R0, R1, R2, R3, R4, INPUTS

_COUNT, _FINISH, _CENTRE = R1, R5, LR
_LOADED_TOGETHER = 7


@dataclass(frozen=True)
class Gather:
    tiling: Tiling
    rows: int  # of input
    zero_point: int
    finish: Finish

    def emit(self, asm: Assembler) -> None:
        tiling, geometry = self.tiling, self.tiling.geometry
        product_bytes = tiling.product_bytes(self.rows)
        with frame.subroutine(asm):
            asm.strd(TILE_OFFSET, FIRST_DOT, frame.TILE_OFFSET)
            asm.str_(DOT, frame.DOT)
            asm.mov(_CENTRE, halves(-self.zero_point, -self.zero_point))
            with asm.count_down(TILES, frame.TILES_LEFT):
                # All of a tile's products are gathered together, while BAND moves through the first.
                with asm.repeat(tiling.chunks, _COUNT, frame.CHUNKS_LEFT):
                    writer = Cursor(asm, BAND)
                    if tiling.has_many_chunks:
                        asm.ldr(DOT, frame.DOT)
                        for product in range(tiling.algorithm.products):
                            asm.str_(DOT, writer[product * product_bytes])
                    writer.move_to(4)
                    with asm.repeat(tiling.chunk_words, _COUNT, frame.WORDS_LEFT):
                        self._word(asm)
                self._close_tile(asm)
                tile_pitch = tiling.algorithm.width * geometry.column_stride * geometry.pixel_pitch
                asm.add(PIXELS, PIXELS, tile_pitch - 4 * geometry.words)

    def _word(self, asm: Assembler) -> None:
        """Four channels: bytes 0 and 2 make one step of the dot products, and bytes 1 and 3 the next."""
        tiling, geometry = self.tiling, self.tiling.geometry
        reader, writer = Cursor(asm, PIXELS), Cursor(asm, BAND)
        runs = tiling.tile_count * geometry.words

        def down_the_rows(pairs: int) -> None:
            row = partial(self._row, asm, reader, writer, pairs)
            asm.unrolled(self.rows, _COUNT, {reader: geometry.row_pitch, writer: 4}, row, runs)

        if tiling.algorithm.is_direct:
            down_the_rows(pairs=2)
            reader.move_to(4 - self.rows * geometry.row_pitch)
            writer.move_to(4 * self.rows)
        else:
            # The transform is long, so one copy serves both pairs: the second reads a byte further on.
            with asm.repeat(2, _COUNT, frame.PAIRS_LEFT):
                down_the_rows(pairs=1)
                reader.move_to(1 - self.rows * geometry.row_pitch)
                writer.move_to(0)
            reader.move_to(2)

    def _row(self, asm: Assembler, reader: Cursor, writer: Cursor, pairs: int) -> None:
        algorithm, flow = self.tiling.algorithm, Dataflow(asm, OPERANDS[2:])
        product_bytes = self.tiling.product_bytes(self.rows)

        def load(x: int) -> Value:
            return Value(lambda asm, word: asm.ldr(word, reader[x * self.tiling.geometry.pixel_pitch]))

        def widen(word: Value, pair: int) -> Halves:
            return Halves(lambda asm, d, m: asm.sxtab16(d, _CENTRE, m.ror(8 * pair)), (word,))

        def store(offset: int, value: Register) -> None:
            asm.str_(value, writer[offset])

        words = [load(x) for x in range(algorithm.span)]
        flow.together(words[:_LOADED_TOGETHER])
        for pair in range(pairs):
            for product, value in enumerate(algorithm.inputs(*(widen(word, pair) for word in words))):
                flow.then(partial(store, product * product_bytes + 4 * pair * self.rows), value)
        flow.emit()

    def _close_tile(self, asm: Assembler) -> None:
        """Have new sums start where they should, and add the address and the argument of the finish."""
        algorithm, product_bytes = self.tiling.algorithm, self.tiling.product_bytes(self.rows)
        writer = Cursor(asm, BAND)
        asm.ldrd(TILE_OFFSET, FIRST_DOT, frame.TILE_OFFSET)
        for product in range(1, 1 if algorithm.is_direct else algorithm.products):
            asm.str_(FIRST_DOT, writer[(product - 1) * product_bytes])
        asm.add(FIRST_DOT, FIRST_DOT, PUSH_BYTES)
        asm.str_(FIRST_DOT, writer[-product_bytes])
        writer.move_to((algorithm.products - 1) * product_bytes)

        asm.code_address(_FINISH, asm.shared(self.finish))
        asm.strd(_FINISH, TILE_OFFSET, BAND.post(8))
        asm.add(TILE_OFFSET, TILE_OFFSET, algorithm.width * self.tiling.geometry.channels)
        asm.str_(TILE_OFFSET, frame.TILE_OFFSET)
