"""Codes the whole view as a picture, coarse to fine, so that however much of it is sent shows all of it.

The view is cut into tiles of the model's size, and each goes through the model's own DCT and layer coder.
A picture is four bytes (the level, quarter turns clockwise, and the height and width in blocks of 8), then
the first layer of every tile, row by row, then every second layer, and so on. A layer is its length in one
byte and then its bytes, or ABSENT if its tile has stopped short.

The coder can only take a tile's layers in order, so they are written tile by tile and sorted afterwards.
"""

from array import array
from struct import pack_into

from specinf_node.compat import as_items, const, heap_lock, heap_unlock, micropython, ptr8, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel
    from specinf_node.vision.coder import LayerCoder

HEADER_BYTES = const(4)
ABSENT = const(255)

_TILE = const(-2)  # tiles are numbered down from here, apart from any window


class PictureCoder:
    """`code` overwrites `coefficients` and `pixels`, so no window's layers may still be on offer.

    The sorting borrows `coefficients` too, which bounds `capacity`: 6 KB for a window of 32x32 in colour.
    """

    def __init__(
        self,
        model: "NodeModel",
        coder: "LayerCoder",
        coefficients: "array[int]",
        pixels: bytearray,
        capacity: int = 6144,
        height: int = 120,
        width: int = 160,
        rotate: int = 0,
    ) -> None:
        self.data = bytearray(min(capacity, 2 * len(coefficients)) & ~1)
        self._model = model
        self._coder = coder
        self._ring = (coefficients,)
        self._pixels = pixels
        self._height = height
        self._width = width
        self._quarter_turns = rotate // 90
        self._columns = -(-width // model.WIDTH)
        self._tiles = -(-height // model.HEIGHT) * self._columns
        self._starts = array("H", bytearray(2 * self._tiles))  # of each tile's layers
        self._cutting = array("H", (0, 0, model.HEIGHT, model.WIDTH // 2, height, width // 2))

    def code(self, view: bytearray, level: int, most_bytes: int = 1 << 16) -> int:
        """Fill `data` from a view in RGB565, and give its length. Fewer bytes take fewer instructions too."""
        data = self.data
        layers = self._coder.layer_count(level)
        limit = min(most_bytes, len(data))
        if limit < HEADER_BYTES + self._tiles * layers:
            return 0
        at = HEADER_BYTES
        heap_lock()  # which keeps call frames on the stack
        try:
            for tile in range(self._tiles):
                self._transform(view, tile, level)
                self._starts[tile] = at
                # What a plain tile leaves of its share goes to the later ones.
                at = self._code_tile(tile, level, layers, at, at + (limit - at) // (self._tiles - tile))
        finally:
            heap_unlock()
        by_tile = as_items(self._ring[0], "B")
        pack_into(f"{at}s", by_tile, 0, data)
        _sort(by_tile, data, self._starts, self._tiles << 8 | layers)
        data[0] = level
        data[1] = self._quarter_turns
        data[2] = self._height // 8
        data[3] = self._width // 8
        return at

    def _transform(self, view: bytearray, tile: int, level: int) -> None:
        cutting = self._cutting
        cutting[0] = tile // self._columns * cutting[2]
        cutting[1] = tile % self._columns * cutting[3]
        _cut(as_items(view, "I"), as_items(self._pixels, "I"), cutting)
        self._model.transform(level, self._pixels, self._ring[0])

    def _code_tile(self, tile: int, level: int, layers: int, at: int, limit: int) -> int:
        data = self.data
        layer = size = 0
        while layer < layers and at + size < limit:  # layers grow, so a smaller room is not worth a try
            most = limit - (layers - 1 - layer)  # room stays for each later ABSENT
            if most > at + ABSENT:
                most = at + ABSENT
            stop = self._coder.encode(_TILE - tile, self._ring, 0, level, layer, data, at + 1, most)
            if stop < 0:
                break
            data[at] = size = stop - at - 1
            at = stop
            layer += 1
        while layer < layers:
            data[at] = ABSENT
            at += 1
            layer += 1
        return at


@micropython.viper
def _cut(view: ptr32, pixels: ptr32, cutting: ptr16) -> int:
    """Copy a tile, a block's width at a time. Beyond the view, its last row and pair of columns repeat."""
    left = cutting[1]
    columns = cutting[3]
    stride = cutting[5]
    beyond = left + columns - stride if left + columns > stride else 0
    target = 0
    for row in range(cutting[0], cutting[0] + cutting[2]):
        source = (row if row < cutting[4] else cutting[4] - 1) * stride + left
        stop = target + columns - beyond
        while target < stop:
            pixels[target] = view[source]
            pixels[target + 1] = view[source + 1]
            pixels[target + 2] = view[source + 2]
            pixels[target + 3] = view[source + 3]
            source += 4
            target += 4
        while target < stop + beyond:
            pixels[target] = view[source - 1]
            target += 1
    return 0


@micropython.viper
def _sort(by_tile: ptr8, by_layer: ptr8, starts: ptr16, tiles_and_layers: int) -> int:
    target = HEADER_BYTES
    for _ in range(tiles_and_layers & 255):
        for tile in range(tiles_and_layers >> 8):
            source = starts[tile]
            stop = source + 1 + (0 if by_tile[source] == ABSENT else by_tile[source])
            while source < stop:
                by_layer[target] = by_tile[source]
                source += 1
                target += 1
            starts[tile] = stop
    return 0
