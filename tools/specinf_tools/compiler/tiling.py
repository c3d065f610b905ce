"""Chooses how to cut a convolution into tiles, by an estimate of instructions and code bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from specinf_host.graph import Kind, Operator
from specinf_host.operators import largest_sum, rescaling
from specinf_tools.compiler import winograd
from specinf_tools.compiler.assembler import Assembler
from specinf_tools.compiler.dataflow import Halves, count_operations
from specinf_tools.compiler.dot import MOST_TAPS, OPERANDS, Column

BAND_BYTES = 16 * 1024  # of gathered inputs. Weights are widened again for each band.
INSTRUCTIONS_PER_CODE_BYTE = 3  # code lives in the heap too
MOST_ROWS = 6


@dataclass(frozen=True, eq=False)
class Geometry:
    """A convolution of an input that is padded already. Pitches and offsets are in bytes of that input."""

    weights: np.ndarray  # (output channels, filter rows, offsets, input channels: a multiple of 4)
    offsets: tuple[int, ...]  # of the taps in a row of the filter
    height: int  # of the output
    width: int
    row_stride: int
    row_pitch: int
    column_pitch: int  # from one output pixel to the next
    real_rows: range  # of the input: those that are not padding
    shortcuts: list[winograd.Algorithm]

    @classmethod
    def of(cls, operator: Operator) -> "Geometry":
        """The weights' layout depends on the filter alone, so maps of every size can share them."""
        assert operator.weights
        weights = operator.weights.values
        channels = weights.shape[-1]
        if operator.kind == Kind.FULLY_CONNECTED or operator.window == operator.stride == (1, 1):
            # Any pixels can share a weight, so stand them all in one column.
            pixels = operator.inputs[0].size // channels
            weights = _whole_words(weights.reshape(-1, 1, 1, channels))
            return cls(weights, (0,), pixels, 1, 1, channels, 0, range(pixels), [])

        outputs, rows, columns, _ = weights.shape
        (top, _), (left, right) = operator.padding
        row_pitch = (left + operator.inputs[0].shape[1] + right) * channels
        row_stride, column_stride = operator.stride
        real_rows = range(top, top + operator.inputs[0].shape[0])
        offsets = tuple(range(0, columns * channels, channels))
        shortcuts = winograd.BY_TAPS_AND_STRIDE.get((columns, column_stride), [])
        height, width, _ = operator.output.shape
        if channels % 4 and (channels < 3 or not shortcuts):
            # A row of the filter is one run of bytes, which fills its words better than each pixel would.
            weights, offsets, shortcuts = weights.reshape(outputs, rows, 1, -1), (0,), []
        if rows > MOST_TAPS:
            # Too tall to slide in registers: lay its rows side by side.
            offsets = tuple(row * row_pitch + offset for row in range(rows) for offset in offsets)
            weights, shortcuts = weights.reshape(outputs, 1, len(offsets), -1), []
        if weights.shape[1] == 1:
            row_pitch, row_stride, real_rows = row_pitch * row_stride, 1, range(height)
        return cls(
            _whole_words(weights),
            offsets,
            height,
            width,
            row_stride,
            row_pitch,
            column_stride * channels,
            real_rows,
            shortcuts,
        )

    @property
    def channels(self) -> int:
        return len(self.weights)

    @property
    def taps(self) -> int:
        return self.weights.shape[1]

    @property
    def pairs(self) -> int:
        """Of input channels."""
        return self.weights.shape[3] // 2


@dataclass(frozen=True)
class Run:
    """Tiles side by side, from the output pixel at `row` and `left`."""

    column: Column
    row: int
    left: int
    tiles: int


@dataclass(frozen=True)
class Tiling:
    """A tile is `rows` by `algorithm.width` output pixels. Where tiles do not fit, the last overlap."""

    geometry: Geometry
    algorithm: winograd.Algorithm
    rows: int
    skips_padding: bool  # rows of it, at the price of more code

    @property
    def steps(self) -> int:
        """Of each dot product."""
        taps_summed = len(self.geometry.offsets) if self.algorithm.products == 1 else 1
        return self.geometry.pairs * taps_summed

    @property
    def weight_bytes(self) -> int:
        """Of one output channel, widened."""
        return self.algorithm.products * self.steps * self.geometry.taps * 4

    @property
    def scratch_bytes(self) -> int:
        band_bytes = max(sum(run.tiles * self.tile_bytes(run.column) for run in band) for band in self.bands)
        return self.weight_bytes + band_bytes + 4

    def product_bytes(self, column: Column) -> int:
        """A dot product's address, then its inputs."""
        return 4 + self.steps * len(column.inputs) * 4

    def tile_bytes(self, column: Column) -> int:
        """The dot products, the address of the code that finishes them, and where its outputs go."""
        return self.algorithm.products * self.product_bytes(column) + 8

    @cached_property
    def columns(self) -> dict[int, Column]:
        """By first output row."""
        geometry = self.geometry
        reach = (self.rows - 1) * geometry.row_stride + geometry.taps
        shared: dict[range, Column] = {}
        columns = {}
        for row in _starts(geometry.height, self.rows):
            top, real = row * geometry.row_stride, geometry.real_rows
            inputs = range(max(real.start - top, 0), min(real.stop - top, reach))
            inputs = inputs if self.skips_padding else range(reach)
            columns[row] = shared.setdefault(
                inputs, Column(self.rows, geometry.taps, geometry.row_stride, inputs)
            )
        return columns

    @cached_property
    def bands(self) -> list[list[Run]]:
        """Groups of tiles whose inputs are gathered together."""
        lefts = _starts(self.geometry.width, self.algorithm.width)
        tiles = [Run(column, row, left, 1) for row, column in self.columns.items() for left in lefts]
        size = -(-len(tiles) // self._band_count)
        bands: list[list[Run]] = []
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
        geometry, algorithm = self.geometry, self.algorithm
        inputs = algorithm.inputs(*(Halves(Assembler.nop) for _ in range(algorithm.span)))
        weights = algorithm.weights(*(Halves(Assembler.nop) for _ in geometry.offsets))
        gather = 2 * algorithm.span + count_operations(inputs) + len(inputs) + 2
        widen = 1 + len(geometry.offsets) + count_operations(weights) + len(weights) / 2
        finish = 3 * (algorithm.products + algorithm.width) if algorithm.products > 1 else 3

        def tile(column: Column) -> float:
            dots = algorithm.products * (self.steps * column.step_instructions + 2)
            gathering = gather * geometry.pairs * len(column.inputs)
            return gathering + geometry.channels * (dots + finish * self.rows + 7)

        columns = self.columns.values()
        instructions = self._tiles_across * sum(map(tile, columns))
        instructions += self._band_count * geometry.channels * widen * geometry.pairs * geometry.taps
        code = sum(sum(column.loop(self.steps)) * column.step_instructions for column in set(columns))
        code += (2 * gather + 30) * len({len(column.inputs) for column in columns}) + 4 * widen + finish
        return instructions + INSTRUCTIONS_PER_CODE_BYTE * 4 * code

    @property
    def _tiles_across(self) -> int:
        return -(-self.geometry.width // self.algorithm.width)

    @property
    def _band_count(self) -> int:
        tiles_a_band = max(BAND_BYTES // max(map(self.tile_bytes, self.columns.values())), 1)
        return -(-self._tiles_across * len(self.columns) // tiles_a_band)


def best_tiling(operator: Operator) -> Tiling:
    return min(tilings(operator), key=lambda tiling: tiling.cost)


def tilings(operator: Operator) -> Iterator[Tiling]:
    """Every tiling that gives the exact result."""
    geometry = Geometry.of(operator)
    largest = largest_sum(operator) << rescaling(operator).shift
    algorithms = [winograd.direct(len(geometry.offsets))]
    algorithms += [
        way for way in geometry.shortcuts if way.width <= geometry.width and way.scale * largest < 2**31
    ]
    most_rows = min(MOST_ROWS, geometry.height, len(OPERANDS) - geometry.taps - 1)
    for algorithm, rows, skips_padding in product(algorithms, range(1, most_rows + 1), (False, True)):
        yield Tiling(geometry, algorithm, rows, skips_padding)


def _starts(size: int, step: int) -> list[int]:
    return [min(start, size - step) for start in range(0, size, step)]


def _whole_words(weights: np.ndarray) -> np.ndarray:
    """Zero weights meet whatever bytes follow a pixel's last channel."""
    return np.pad(weights, [(0, 0), (0, 0), (0, 0), (0, -weights.shape[-1] % 4)])
