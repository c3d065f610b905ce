"""Chooses how to cut a convolution into tiles, by an estimate of cycles and code bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product

from specinf_host.model.graph import Operator
from specinf_host.model.operators import largest_sum, rescaling
from specinf_tools.compiler.assembler import CYCLES_PER_CODE_BYTE, MOST_UNROLLED, Assembler
from specinf_tools.compiler.convolution import winograd
from specinf_tools.compiler.convolution.dot import OPERANDS, Column, Dot
from specinf_tools.compiler.convolution.geometry import Geometry
from specinf_tools.compiler.dataflow import Halves, count_operations

MOST_ROWS = 6
MOST_TAPS = 8  # down the filter: their weights stay in registers
JUMP_CYCLES = 4


@dataclass(frozen=True)
class TileRun:
    """Tiles side by side, from the output pixel at `row` and `left`."""

    column: Column
    row: int
    left: int
    tiles: int


@dataclass(frozen=True)
class Tiling:
    """A tile is up to `rows` by `algorithm.width` output pixels. The last of a row may overlap another."""

    geometry: Geometry
    algorithm: winograd.Algorithm
    rows: int
    skips_padding: bool  # rows of it, at the price of more code
    chunk_words: int  # of input channels, in one unrolled piece of a dot product

    @property
    def chunks(self) -> int:
        return self.geometry.words // self.chunk_words

    def dot(self, column: Column) -> Dot:
        return Dot(column, 2 * self.chunk_words)

    @property
    def has_many_chunks(self) -> bool:
        """Whether a sum takes more than one chunk."""
        return self.chunks > 1 or (self.algorithm.is_direct and self.algorithm.products > 1)

    @property
    def tile_count(self) -> int:
        return self._tiles_across * len(self.columns)

    @property
    def weight_bytes(self) -> int:
        """Of one output channel, widened."""
        return self.algorithm.products * self.geometry.words * self.geometry.taps * 8

    @property
    def scratch_bytes(self) -> int:
        band_bytes = max(sum(run.tiles * self.tile_bytes(run.column) for run in band) for band in self.bands)
        return self.weight_bytes + band_bytes + 4

    def product_bytes(self, input_rows: int) -> int:
        """Each chunk is the address of its code, then its inputs."""
        return self.chunks * (4 + self.chunk_words * input_rows * 8)

    def tile_bytes(self, column: Column) -> int:
        """The dot products, the address of the code that finishes them, and where its outputs go."""
        return self.algorithm.products * self.product_bytes(len(column.inputs)) + 8

    @cached_property
    def columns(self) -> dict[int, Column]:
        """By first output row."""
        return _columns(self.geometry, self.rows, self.skips_padding)

    @cached_property
    def bands(self) -> list[list[TileRun]]:
        """Groups of tiles whose inputs are gathered together."""
        lefts = _starts(self.geometry.width, self.algorithm.width)
        tiles = [TileRun(column, row, left, 1) for row, column in self.columns.items() for left in lefts]
        size = -(-len(tiles) // self._band_count)
        bands: list[list[TileRun]] = []
        for number, tile in enumerate(tiles):
            if number % size == 0:
                bands.append([tile])
            elif tile.row == (run := bands[-1][-1]).row and tile.left % self.algorithm.width == 0:
                bands[-1][-1] = replace(run, tiles=run.tiles + 1)
            else:
                bands[-1].append(tile)
        return bands

    @property
    def cost(self) -> float:
        """Cycles, and the price of the code in cycles.

        A tile is gathered once, and then multiplied and finished for each channel. Each band widens all the
        weights again. Tiles of one shape share their code. The bare numbers are for loops and pointers.
        """
        geometry, algorithm = self.geometry, self.algorithm
        gather, widen, finish = _transform_cycles(algorithm, geometry.taps_across)
        chunks = algorithm.products * self.chunks
        starts = 1 if algorithm.is_direct else algorithm.products
        jumps = JUMP_CYCLES * (chunks + 1) + starts * (1 + 3 * self.has_many_chunks)

        def tile(column: Column) -> float:
            gathering = (
                2 * geometry.words * (gather * len(column.inputs) + 12)
                + (algorithm.products + 10) * self.chunks
            )
            dots = chunks * self.dot(column).steps * column.step_cycles
            return gathering + geometry.channels * (dots + jumps + (starts + finish) * column.rows + 12)

        columns = self.columns.values()
        cycles = self._tiles_across * sum(map(tile, columns))
        cycles += self._band_count * geometry.channels * (widen * geometry.words * geometry.taps + 35)
        code = sum(self.dot(column).steps * column.step_instructions + 20 for column in set(columns))
        code += widen + finish * len({column.rows for column in columns})
        code += (gather + 30) * len({(column.rows, len(column.inputs)) for column in columns})
        return cycles + CYCLES_PER_CODE_BYTE * 4 * code

    @property
    def _tiles_across(self) -> int:
        return -(-self.geometry.width // self.algorithm.width)

    @property
    def _band_count(self) -> int:
        """Each band costs another widening of the weights."""
        room = self.geometry.scratch_bytes - self.weight_bytes
        tiles_a_band = max(room // max(map(self.tile_bytes, self.columns.values())), 1)
        return -(-self.tile_count // tiles_a_band)


def best_tiling(operator: Operator, scratch_bytes: int) -> Tiling:
    return min(tilings(operator, scratch_bytes), key=lambda tiling: tiling.cost)


def tilings(operator: Operator, scratch_bytes: int) -> Iterator[Tiling]:
    """Every tiling that gives the exact result."""
    geometry = Geometry.of(operator, scratch_bytes)
    largest = largest_sum(operator) << rescaling(operator).shift
    algorithms = [winograd.direct(geometry.taps_across)] + [
        algorithm
        for algorithm in winograd.BY_TAPS_AND_STRIDE.get((geometry.taps_across, geometry.column_stride), [])
        if algorithm.width <= geometry.width and algorithm.scale * largest < 2**31
    ]
    most_rows = min(MOST_ROWS, geometry.height, len(OPERANDS) - geometry.taps - 1)
    chunk_sizes = [words for words in range(1, MOST_UNROLLED + 1) if geometry.words % words == 0]
    heights = sorted({-(-geometry.height // -(-geometry.height // rows)) for rows in range(1, most_rows + 1)})
    for choice in product(algorithms, heights, (False, True), chunk_sizes):
        yield Tiling(geometry, *choice)


@lru_cache
def _columns(geometry: Geometry, rows: int, skips_padding: bool) -> dict[int, Column]:
    count, real = -(-geometry.height // rows), geometry.real_rows
    short, taller = divmod(geometry.height, count)
    columns = {}
    for number in range(count):
        row, rows = number * short + min(number, taller), short + (number < taller)
        top, reach = row * geometry.row_stride, (rows - 1) * geometry.row_stride + geometry.taps
        inputs = range(reach)
        if skips_padding:
            inputs = inputs[max(real.start - top, 0) : real.stop - top]
        columns[row] = Column(rows, geometry.taps, geometry.row_stride, inputs)
    return columns


@cache
def _transform_cycles(algorithm: winograd.Algorithm, taps: int) -> tuple[int, int, int]:
    """About what it takes to gather a pair of channels, to widen a word of weights and to finish a row."""
    inputs = algorithm.inputs(*(Halves(Assembler.nop) for _ in range(algorithm.span)))
    weights = algorithm.weights(*(Halves(Assembler.nop) for _ in range(taps)))
    return (
        2 * algorithm.span + count_operations(inputs) + algorithm.products + 5,
        5 + 3 * taps + 2 * count_operations(weights) + 2 * algorithm.products,
        3 if algorithm.is_direct else 3 * (algorithm.products + algorithm.width) + 2,
    )


def _starts(size: int, step: int) -> list[int]:
    return [min(start, size - step) for start in range(0, size, step)]
