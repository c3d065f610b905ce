"""Decodes a node's picture of its whole view. specinf_node.vision.picture gives the layout."""

import io
import math
from contextlib import suppress
from functools import cached_property
from itertools import product

import numpy as np
from PIL import Image

from specinf_host.codec import Codec, CorruptLayer
from specinf_host.model.frontend import BLOCK
from specinf_node.vision.picture import ABSENT, HEADER_BYTES

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
JPEG_QUALITY = 90
MOST_TILES = 64


class Decoding:
    """A picture on its way to a JPEG. That is slow, so a caller with other work can go a tile at a time."""

    def __init__(self, data: bytes, codec: Codec) -> None:
        self.data = data
        self._codec = codec
        self._is_jpeg = data.startswith(JPEG_START)
        self._layers = [] if self._is_jpeg else _layers_of_tiles(data, codec)
        self._tiles: list[np.ndarray] = []

    @property
    def shows_all(self) -> bool:
        """Whether enough has come to show the whole view."""
        return JPEG_END in self.data if self._is_jpeg else bool(self._layers)

    @property
    def is_done(self) -> bool:
        return len(self._tiles) == len(self._layers)

    def step(self) -> None:
        if not self.is_done:
            self._tiles.append(_decode_tile(self._layers[len(self._tiles)], self.data[0], self._codec))

    def pixels(self) -> np.ndarray:
        """The view (height, width, channels), upright, if it is in the node's own code and `shows_all`."""
        while not self.is_done:
            self.step()
        quarter_turns, height, width = self.data[1], BLOCK * self.data[2], BLOCK * self.data[3]
        grid = np.reshape(self._tiles, (*_grid(self.data, self._codec), *self._tiles[0].shape))
        return np.rot90(np.hstack(list(np.hstack(list(grid))))[:height, :width], -quarter_turns)

    @cached_property
    def jpeg(self) -> bytes:
        """Empty if too little has come."""
        if self._is_jpeg or not self.shows_all:
            return self.data if self.shows_all else b""
        pixels, file = self.pixels(), io.BytesIO()
        image = Image.fromarray(pixels if pixels.shape[-1] == 3 else pixels[..., 0])
        image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
        return file.getvalue()


def _grid(data: bytes, codec: Codec) -> tuple[int, int]:
    return -(-data[2] // codec.layout.rows), -(-data[3] // codec.layout.columns)


def _layers_of_tiles(data: bytes, codec: Codec) -> list[list[bytes]]:
    """Empty unless every tile has one."""
    if len(data) < HEADER_BYTES or data[0] >= len(codec.plans) or math.prod(_grid(data, codec)) > MOST_TILES:
        return []
    tiles: list[list[bytes]] = [[] for _ in range(math.prod(_grid(data, codec)))]
    at = HEADER_BYTES
    for _, tile in product(range(codec.layer_count(data[0])), tiles):
        if data[at : at + 1] == bytes([ABSENT]):
            at += 1
            continue
        if at == len(data) or (stop := at + 1 + data[at]) > len(data):
            break
        tile.append(data[at + 1 : stop])
        at = stop
    return tiles if all(tiles) else []


def _decode_tile(layers: list[bytes], level: int, codec: Codec) -> np.ndarray:
    decoder = codec.decoder(level)
    with suppress(CorruptLayer):  # what came before it still shows
        for layer in layers:
            decoder.add(layer)
    return decoder.frames(restored=True)[0]
