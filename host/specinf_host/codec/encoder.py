"""The definition of the node's layer coder. The generated kernel equals it bit for bit."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from specinf_host.codec.odds import ODDS_BITS, Symbols

if TYPE_CHECKING:
    from specinf_host.codec.codec import Codec

# The range stays between these powers of two, so that a carry still fits a signed word.
RANGE_BITS = 29
LEAST_RANGE_BITS = RANGE_BITS - 8


class DesktopCoder:
    """Implements specinf_node.interfaces.CoderKernel."""

    def __init__(self, codec: "Codec") -> None:
        self.CAPACITY = codec.capacity
        self.LAYERS: Sequence[int] = [codec.layer_count(level) for level in range(len(codec.plans))]
        self._codec = codec

    def code(
        self,
        level: int,
        layer: int,
        ring: "Sequence[array[int]]",
        first: int,
        out: bytearray,
        start: int,
        limit: int,
    ) -> int:
        layout, plan = self._codec.layout, self._codec.plans[level]
        if layer == 0:
            window = np.array([ring[(first + frame) % len(ring)] for frame in range(layout.frames)])
            self._symbols = Symbols.of(layout.split(window[None]), layout, plan.schedule.passes)
        passes = plan.schedule.layers[layer]
        rise, symbol, length, known = (column[0, passes] for column in self._symbols)
        context = plan.priors[passes, None] + rise
        # The sign takes the place of a magnitude's leading one.
        even_bits = np.where(known < 0, -known, known - (1 << length >> 1))
        columns = self._codec.odds[context, symbol], self._codec.odds[context, symbol + 1], length, even_bits
        payload = _range_code(*(column.ravel().tolist() for column in columns))
        if start + len(payload) > limit:
            return -1
        payload = payload.rstrip(b"\0")
        out[start : start + len(payload)] = payload
        return start + len(payload)


def _range_code(starts: list[int], stops: list[int], lengths: list[int], even_bits: list[int]) -> bytes:
    """The fewest bytes that, followed by zeros, lie within the symbols' range; perhaps with zeros after."""
    low, span, size = 0, 1 << RANGE_BITS, 1
    for start, stop, length, bits in zip(starts, stops, lengths, even_bits, strict=True):
        span >>= ODDS_BITS
        if start:
            low += span * start
        span *= stop - start
        while span < 1 << LEAST_RANGE_BITS or length:
            if span < 1 << LEAST_RANGE_BITS:
                low, span, size = low << 8, span << 8, size + 1
            else:
                span >>= length
                low += span * bits
                length = 0
    code = -(-low >> RANGE_BITS) << RANGE_BITS
    if code >= low + span:
        code = -(-low >> LEAST_RANGE_BITS) << LEAST_RANGE_BITS
    return (code >> LEAST_RANGE_BITS).to_bytes(size)
