"""Turns one channel of a tile's dot products into int8 outputs."""

from dataclasses import dataclass
from functools import partial

from specinf_host.model.operators import FRACTION_BITS
from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.convolution import frame
from specinf_tools.compiler.convolution.dot import INPUTS, OPERANDS, WEIGHTS, jump_to_next
from specinf_tools.compiler.convolution.tiling import Tiling
from specinf_tools.compiler.convolution.winograd import Algorithm
from specinf_tools.compiler.dataflow import Dataflow, Value, Word
from specinf_tools.compiler.operands import SP, Address, Register

_OUTPUT, _MULTIPLIER, _OFFSET = OPERANDS[-3:]
_LOADED_TOGETHER = 7  # products, which leaves two registers to work in


def emit_rescale(
    asm: Assembler, total: Register, shift: int, multiplier: Register, offset: Register, to: Address
) -> None:
    """Stores a sum as an int8 output, as `operators.rescaling` defines it."""
    if shift:
        asm.mov(total, total << shift)
    asm.smmla(total, total, multiplier, offset)
    asm.ssat(total, 8, total >> FRACTION_BITS)
    asm.strb(total, to)


@dataclass(frozen=True)
class Finish:
    algorithm: Algorithm
    rows: int
    pixel_pitch: int  # of the output
    row_pitch: int
    shift: int
    runs: int  # which says how far to unroll

    @classmethod
    def of(cls, tiling: Tiling, rows: int, shift: int) -> "Finish":
        geometry, algorithm = tiling.geometry, tiling.algorithm
        runs = 0 if algorithm.is_direct else tiling.tile_count * geometry.channels
        return cls(algorithm, rows, geometry.channels, geometry.output_pitch, shift, runs)

    def emit(self, asm: Assembler) -> None:
        if self.algorithm.is_direct:
            self._from_registers(asm)
        else:
            self._from_stack(asm)
        asm.ldr(WEIGHTS, frame.SCRATCH)
        jump_to_next(asm)

    def _from_registers(self, asm: Assembler) -> None:
        _load_destination(asm, pushed_bytes=0)
        writer = Cursor(asm, _OUTPUT)
        for row, total in enumerate(OPERANDS[: self.rows]):
            emit_rescale(asm, total, self.shift, _MULTIPLIER, _OFFSET, writer[row * self.row_pitch])

    def _from_stack(self, asm: Assembler) -> None:
        """A row at a time, each of which takes a word off the stack."""
        product_bytes = 4 * self.rows
        reader, writer = Cursor(asm, SP), Cursor(asm, _OUTPUT)
        asm.push(OPERANDS[: self.rows])
        _load_destination(asm, pushed_bytes=self.algorithm.products * product_bytes)
        row = partial(self._row, asm, reader, writer)
        asm.unrolled(self.rows, WEIGHTS, {reader: 4, writer: self.row_pitch}, row, self.runs)
        reader.move_to((self.algorithm.products - 1) * product_bytes)

    def _row(self, asm: Assembler, reader: Cursor, writer: Cursor) -> None:
        flow = Dataflow(asm, OPERANDS[:-3])

        def load(depth: int) -> Word:
            return Word(Value(lambda asm, d: asm.ldr(d, reader[4 * self.rows * depth])))

        def store(x: int, total: Register) -> None:
            emit_rescale(asm, total, 0, _MULTIPLIER, _OFFSET, writer[x * self.pixel_pitch])

        products = list(map(load, reversed(range(self.algorithm.products))))
        flow.together([product.value for product in products[:_LOADED_TOGETHER]])
        for x, total in enumerate(self.algorithm.outputs(*products)):
            flow.then(partial(store, x), (2**self.shift * total).shifted())
        flow.emit()


def _load_destination(asm: Assembler, pushed_bytes: int) -> None:
    asm.ldr(_OUTPUT, INPUTS.post(4))
    asm.ldr(_OFFSET, frame.CHANNEL_OUTPUT + pushed_bytes)
    asm.add(_OUTPUT, _OUTPUT, _OFFSET)
    asm.ldrd(_MULTIPLIER, _OFFSET, frame.MULTIPLIER + pushed_bytes)
