"""The integer definition of the node's front end: pixels to coefficients, and coefficients to a grid.

The generated kernels equal these functions bit for bit. Each takes any leading batch axes. `xp` is NumPy
or `keras.ops`, so that training feeds the network the very values that the node computes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

BLOCK = 8
BASIS_BITS = 12
PASS_BITS = 3  # fraction bits kept between the row pass and the column pass
COLOUR_BITS = 8
RECIPROCAL_BITS = 14

RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
RGB565_MAXIMA = np.array([31, 63, 31], np.int32)
FIELDS_TO_YCBCR = np.rint(RGB_TO_YCBCR * 255 / RGB565_MAXIMA * 2**COLOUR_BITS).astype(np.int32)


@dataclass(frozen=True)
class Level:
    """How much of the spectrum is kept: the lowest frequencies on each axis, and the quantiser's step."""

    band: int
    chroma_band: int
    step: int

    def kept(self, channels: int) -> np.ndarray:
        """Which coefficients the level keeps, shaped (channels, 1, 1, 8, 8)."""
        bands = np.array([self.band, self.chroma_band, self.chroma_band][:channels])
        frequency = np.maximum.outer(np.arange(BLOCK), np.arange(BLOCK))
        return frequency < bands.reshape(-1, 1, 1, 1, 1)


@cache
def cosines(points: int) -> np.ndarray:
    """The DCT basis as [frequency, position], sampled at `points` positions across a block of eight."""
    frequency, position = np.ogrid[:BLOCK, :points]
    basis = np.cos(np.pi * frequency * (2 * position + 1) / (2 * points)) / 2
    basis[0] /= np.sqrt(2)
    return basis


def integer_cosines(points: int) -> np.ndarray:
    return np.rint(cosines(points) * 2**BASIS_BITS).astype(np.int32)


def camera_bytes(image: np.ndarray) -> bytes:
    """What a camera hands the node for a uint8 image: little-endian RGB565, or 8-bit grey."""
    if image.shape[-1] == 1:
        return image.tobytes()
    red, green, blue = np.moveaxis(_rgb565_fields(image.astype(np.int32), np), -1, 0)
    return (red << 11 | green << 5 | blue).astype("<u2").tobytes()


def camera_image(pixels: bytes | bytearray, shape: tuple[int, int, int]) -> np.ndarray:
    """A uint8 image of the given height, width and channels whose `camera_bytes` are `pixels`."""
    if shape[-1] == 1:
        return np.frombuffer(pixels, np.uint8).reshape(shape)
    fields = np.frombuffer(pixels, "<u2").reshape(*shape[:2], 1) >> np.array([11, 5, 0]) & RGB565_MAXIMA
    return np.rint(fields * 255 / RGB565_MAXIMA).astype(np.uint8)


def transform(images: Any, level: Level, xp: Any = np) -> Any:
    """Quantised coefficients (..., channels, block rows, block columns, 8, 8) of images (..., H, W, C)."""
    blocks = _to_blocks(_centred_planes(images + xp.zeros((), "int32"), xp), xp)
    spectrum = _two_passes(blocks, integer_cosines(BLOCK).T, BASIS_BITS, xp)
    reciprocal = round(2**RECIPROCAL_BITS / level.step) * level.kept(images.shape[-1]).astype(np.int32)
    return _rounded(spectrum * reciprocal, RECIPROCAL_BITS + PASS_BITS, xp)


def to_grid(coefficients: Any, level: Level, xp: Any = np) -> Any:
    """The network's input (..., H, W, C), `band` samples a block: centred YCbCr in the range of int8."""
    spectrum = (coefficients + xp.zeros((), "int32")) * level.step
    blocks = _two_passes(spectrum, integer_cosines(level.band), BASIS_BITS + PASS_BITS, xp)
    return xp.clip(_from_blocks(blocks, xp), -128, 127)


def to_image(spectrum: Any, xp: Any = np) -> Any:
    """RGB or grey values (..., H, W, C) from 0 to 255, for float32 coefficients times their step."""
    basis = cosines(BLOCK).astype(np.float32)
    planes = _from_blocks(xp.matmul(basis.T, xp.matmul(spectrum, basis)), xp)
    if planes.shape[-1] == 3:
        planes = xp.matmul(planes, np.linalg.inv(RGB_TO_YCBCR).T.astype(np.float32))
    return xp.clip(xp.round(planes + 128), 0, 255)


def _rounded(values: Any, bits: int, xp: Any) -> Any:
    return xp.right_shift(values + (1 << bits - 1), bits)


def _rgb565_fields(images: Any, xp: Any) -> Any:
    return xp.floor_divide(images * RGB565_MAXIMA + 127, 255)


def _centred_planes(images: Any, xp: Any) -> Any:
    if images.shape[-1] == 1:
        return images - 128
    ycbcr = _rounded(xp.matmul(_rgb565_fields(images, xp), FIELDS_TO_YCBCR.T), COLOUR_BITS, xp)
    return ycbcr - np.array([128, 0, 0], np.int32)


def _two_passes(blocks: Any, basis: np.ndarray, final_bits: int, xp: Any) -> Any:
    rows = _rounded(xp.matmul(blocks, basis), BASIS_BITS - PASS_BITS, xp)
    return xp.swapaxes(_rounded(xp.matmul(xp.swapaxes(rows, -1, -2), basis), final_bits, xp), -1, -2)


def _to_blocks(planes: Any, xp: Any) -> Any:
    *batch, height, width, channels = planes.shape
    tiles = xp.reshape(planes, (-1, height // BLOCK, BLOCK, width // BLOCK, BLOCK, channels))
    blocks = xp.transpose(tiles, (0, 5, 1, 3, 2, 4))
    return xp.reshape(blocks, (*batch, *blocks.shape[1:]))


def _from_blocks(blocks: Any, xp: Any) -> Any:
    *batch, channels, rows, columns, side, _ = blocks.shape
    tiles = xp.transpose(xp.reshape(blocks, (-1, channels, rows, columns, side, side)), (0, 2, 4, 3, 5, 1))
    return xp.reshape(tiles, (*batch, rows * side, columns * side, channels))
