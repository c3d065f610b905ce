"""Codes a window's coefficients as layers, coarse to fine, each when it is asked for.

A subband is one frequency (in time, colour and space) of every block. A layer is a run of passes, and a
pass range-codes one subband: down to some bit plane on its first visit, and one plane further on each
later one. The model's tables give the passes and the odds. docs/codec.md describes the format.
"""

from array import array

from specinf_node.compat import const, micropython, ptr8, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from specinf_node.interfaces import NodeModel

# A pass is four bytes: frequency in time; channel << 6 | row << 3 | column; plane and flags; prior.
PASS_BYTES = const(4)
PLANE_MASK = const(15)
FIRST_VISIT = const(16)
PREDICTED = const(32)  # a first visit that codes each block's difference from its neighbours

TIME_BITS = const(12)  # of the transform across frames

# A block's activity counts its known nonzero values: in each row, in each column, and in all.
ACTIVITY_LINES = const(17)
ROW_LINES = const(0)
COLUMN_LINES = const(8)
TOTAL_LINE = const(16)
LINE_WEIGHT = const(6)
BUSIEST = const(255)

# A context holds four cumulative distributions: of the next bit of a magnitude that is so far 0, 1 or
# more, and of a magnitude's length in bits on a first visit.
ODDS_BITS = const(13)
BIT_ODDS_SIZE = const(3)
LENGTH_ODDS = const(9)
CONTEXT_SIZE = const(25)

# The range stays within these powers of two, so that every sum is a small integer.
RANGE_BITS = const(29)
LEAST_RANGE_BITS = const(21)

_LOW = const(0)
_RANGE = const(1)
_POSITION = const(2)
_LIMIT = const(3)
_BLOCKS = const(4)
_COLUMNS = const(5)


class LayerCoder:
    """Allocates only when it is made. `capacity` is the most bytes that a layer may take."""

    def __init__(self, model: "NodeModel") -> None:
        self.frames, rows, columns, self.capacity, basis, mean, self.curve, odds, self.levels = model.CODER
        self.blocks = rows * columns
        self.basis = array("h", basis)
        self.mean = array("h", mean)
        self.odds = array("H", odds)
        self.values = array("i", bytes(4 * self.blocks))
        self.activity = array("H", bytes(2 * ACTIVITY_LINES * self.blocks))
        self.state = array("i", (0, 0, 0, 0, self.blocks, columns))
        self.window = self.level = self.next_layer = -1  # what `activity` describes

    def layer_count(self, level: int) -> int:
        return len(self.levels[level])

    def encode(
        self,
        window: int,
        ring: "Sequence[array[int]]",
        first: int,
        level: int,
        layer: int,
        out: bytearray,
        start: int,
    ) -> int:
        """Write a layer at `out[start:]` and return where it stops, or -1 if it does not fit.

        The window's frames start at `ring[first]`, and `window` is a number that changes when they do.
        Layers may be asked for in any order, but only the next one needs no earlier one coded again.
        """
        if window != self.window or level != self.level or layer < self.next_layer:
            _clear(self.activity, len(self.activity))
            self.window = window
            self.level = level
            self.next_layer = 0
        state = self.state
        state[_LIMIT] = min(start + self.capacity, len(out))
        while self.next_layer <= layer:
            state[_LOW] = 0
            state[_RANGE] = 1 << RANGE_BITS
            state[_POSITION] = start
            self._code_passes(self.levels[level][self.next_layer], ring, first, out)
            self.next_layer += 1
        return _finish(state, out, start)

    @micropython.native
    def _code_passes(self, passes: bytes, ring: "Sequence[array[int]]", first: int, out: bytearray) -> None:
        values, state, blocks, frames = self.values, self.state, self.blocks, self.frames
        for at in range(0, len(passes), PASS_BYTES):
            time = passes[at]
            place = passes[at + 1]
            mode = passes[at + 2]
            offset = (place >> 6) * blocks * 64 + (place & 63)
            if frames == 1:
                _copy(values, ring[first % len(ring)], offset, blocks)
            else:
                _fill(values, 1 << TIME_BITS - 1, blocks)
                if time == 0:
                    _add(values, self.mean, offset, blocks, -(1 << TIME_BITS))
                for frame in range(frames):
                    weight = self.basis[time * frames + frame]
                    _add(values, ring[(first + frame) % len(ring)], offset, blocks, weight)
                _scale_down(values, blocks)
            if mode & PREDICTED:
                _subtract_neighbours(values, state, mode & PLANE_MASK)
            _code_pass(values, self.activity, self.odds, self.curve, state, out, place, mode, passes[at + 3])


@micropython.viper
def _clear(activity: ptr16, count: int) -> object:
    for index in range(count):
        activity[index] = 0


@micropython.viper
def _copy(values: ptr32, frame: ptr16, offset: int, blocks: int) -> object:
    for block in range(blocks):
        values[block] = frame[offset + (block << 6)] << 16 >> 16  # viper reads halfwords unsigned


@micropython.viper
def _fill(values: ptr32, value: int, blocks: int) -> object:
    for block in range(blocks):
        values[block] = value


@micropython.viper
def _add(values: ptr32, frame: ptr16, offset: int, blocks: int, weight: int) -> object:
    for block in range(blocks):
        values[block] += (frame[offset + (block << 6)] << 16 >> 16) * weight


@micropython.viper
def _scale_down(values: ptr32, blocks: int) -> object:
    for block in range(blocks):
        values[block] = values[block] >> TIME_BITS


@micropython.viper
def _subtract_neighbours(values: ptr32, state: ptr32, plane: int) -> object:
    """Take from each value, cut at `plane`, the mean of those to its left and above it."""
    blocks = state[_BLOCKS]
    columns = state[_COLUMNS]
    for block in range(blocks):
        value = values[block]
        values[block] = value >> plane if value >= 0 else 0 - ((0 - value) >> plane)
    block = blocks - 1
    column = columns - 1
    while block > 0:
        left = block - 1 if column else block - columns
        above = block - columns if block >= columns else left
        values[block] = (values[block] - ((values[left] + values[above]) >> 1)) << plane
        column = column - 1 if column else columns - 1
        block -= 1
    values[0] = values[0] << plane


@micropython.viper
def _code_pass(
    values: ptr32,
    activity: ptr16,
    odds: ptr16,
    curve: ptr8,
    state: ptr32,
    out: ptr8,
    place: int,
    mode: int,
    prior: int,
) -> object:
    low = state[_LOW]
    span = state[_RANGE]
    blocks = state[_BLOCKS]
    row = (ROW_LINES + (place >> 3 & 7)) * blocks
    column = (COLUMN_LINES + (place & 7)) * blocks
    total = TOTAL_LINE * blocks
    plane = mode & PLANE_MASK
    for block in range(blocks):
        value = values[block]
        magnitude = (value if value >= 0 else 0 - value) >> plane
        busy = activity[row + block] + activity[column + block] + activity[total + block]
        symbol = (prior + curve[busy if busy < BUSIEST else BUSIEST]) * CONTEXT_SIZE
        length = 0  # of a magnitude that was not known to be nonzero
        if mode & FIRST_VISIT:
            while magnitude >> length:
                length += 1
            symbol += LENGTH_ODDS + length
        elif magnitude < 2:
            length = magnitude
            symbol += magnitude
        else:
            symbol += (BIT_ODDS_SIZE if magnitude < 4 else 2 * BIT_ODDS_SIZE) + (magnitude & 1)
        span >>= ODDS_BITS
        low += span * odds[symbol]
        span *= odds[symbol + 1] - odds[symbol]
        while True:
            while span < 1 << LEAST_RANGE_BITS:
                position = state[_POSITION]
                if position < state[_LIMIT]:
                    out[position] = low >> LEAST_RANGE_BITS & 255
                    carry = low >> RANGE_BITS
                    earlier = position
                    while carry:
                        earlier -= 1
                        carry += out[earlier]
                        out[earlier] = carry & 255
                        carry >>= 8
                state[_POSITION] = position + 1
                low = (low & (1 << LEAST_RANGE_BITS) - 1) << 8
                span <<= 8
            if length == 0:
                break
            # The magnitude's leading one gives way to the sign, and these bits are sent at even odds.
            span >>= length
            low += span * (magnitude if value < 0 else magnitude - (1 << length - 1))
            length = 0
            activity[row + block] += LINE_WEIGHT
            activity[column + block] += LINE_WEIGHT
            activity[total + block] += 1
    state[_LOW] = low
    state[_RANGE] = span


@micropython.viper
def _finish(state: ptr32, out: ptr8, start: int) -> int:
    """End with the fewest bytes that, followed by zeros, lie within the range."""
    stop = state[_POSITION]
    if stop >= state[_LIMIT]:
        return -1
    low = state[_LOW]
    last = ((low - 1 >> RANGE_BITS) + 1) << 8
    if last << LEAST_RANGE_BITS >= low + state[_RANGE]:
        last = (low - 1 >> LEAST_RANGE_BITS) + 1
    out[stop] = 0
    position = stop
    while last:
        last += out[position]
        out[position] = last & 255
        last >>= 8
        position -= 1
    while stop >= start and out[stop] == 0:
        stop -= 1
    return stop + 1
