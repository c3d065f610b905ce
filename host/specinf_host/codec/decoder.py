"""Decodes one window's layers as they arrive."""

from bisect import bisect_right
from typing import TYPE_CHECKING

import numpy as np

from specinf_host.codec.encoder import LEAST_RANGE_BITS, RANGE_BITS
from specinf_host.codec.odds import BIT_ODDS, CONTEXT_SIZE, LENGTH_ODDS, NEIGHBOUR_ACTIVITY, ODDS_BITS
from specinf_host.codec.subbands import AREA

if TYPE_CHECKING:
    from specinf_host.codec.codec import Codec

LARGEST_VALUE = 2**15 - 1
LEAST_RANGE = 1 << LEAST_RANGE_BITS


class CorruptLayer(ValueError):
    """The bytes are no layer that the node could have sent next."""


class Decoder:
    """`layers` counts the layers added so far, and `frames` shows what they hold."""

    def __init__(self, codec: "Codec", level: int) -> None:
        self.codec = codec
        self.level = level
        self.layers = 0
        self._known = np.zeros((codec.layout.subbands, codec.layout.blocks), np.int16)
        self._found = [[0] * codec.layout.blocks for _ in range(codec.layout.subbands // AREA)]

    def add(self, payload: bytes) -> None:
        """Take the next layer. The schedule alone bounds the work, and a refusal changes nothing."""
        if self.layers == self.codec.layer_count(self.level):
            raise CorruptLayer(f"level {self.level} has only {self.layers} layers")
        if len(payload) > self.codec.capacity or payload[-1:] == b"\0":
            raise CorruptLayer(f"layer {self.layers} is too long")
        found = [counts.copy() for counts in self._found]
        changed = self._decode(payload, found)
        subbands = list(changed)
        known = np.array(list(changed.values()), int).reshape(-1, self.codec.layout.blocks)
        planes = self.codec.plans[self.level].schedule.planes[self.layers, subbands]
        if (np.abs(known) > LARGEST_VALUE >> planes[:, None]).any():
            raise CorruptLayer(f"layer {self.layers} holds a value that no frame has")
        self._known[subbands] = known
        self._found = found
        self.layers += 1

    def frames(self, restored: bool = False) -> np.ndarray:
        """The window as uint8 (frames, H, W, C). Restore it for people; networks do worse on that."""
        return self.codec.picture(self._known[None], self.level, self.layers, restored)[0]

    def _decode(self, payload: bytes, found: list[list[int]]) -> dict[int, list[int]]:
        """The new values of each subband that the layer visits. It is one loop, as calls are slow."""
        stream = (int.from_bytes(payload) << RANGE_BITS).to_bytes(len(payload) + 4)
        code, span, position = int.from_bytes(stream[:4]), 1 << RANGE_BITS, 4
        changed: dict[int, list[int]] = {}
        for subband, first_visit, predicted, contexts in self.codec.decoding_passes[self.level][self.layers]:
            values = changed[subband] = changed.get(subband) or self._known[subband].tolist()
            counts = found[subband // AREA]
            nonzero = LENGTH_ODDS + 1 if first_visit else 1
            neighbour = 0
            for block, value in enumerate(values):
                odds = contexts[counts[block] + neighbour]
                unit = span >> ODDS_BITS
                if value:
                    neighbour, length = NEIGHBOUR_ACTIVITY, 0
                    span = unit * odds[BIT_ODDS + 1 if -2 < value < 2 else 2 * BIT_ODDS + 1]
                    if code < span:
                        values[block] = 2 * value
                    else:
                        values[block] = 2 * value + (1 if value > 0 else -1)
                        code, span = code - span, (unit << ODDS_BITS) - span
                elif code < (span := unit * odds[nonzero]):
                    neighbour = length = 0
                else:
                    symbol = nonzero
                    if first_visit:
                        symbol = bisect_right(odds, code // unit, symbol, CONTEXT_SIZE - 1) - 1
                    code, span = code - unit * odds[symbol], unit * (odds[symbol + 1] - odds[symbol])
                    neighbour, length = NEIGHBOUR_ACTIVITY, symbol - nonzero + 1
                while span < LEAST_RANGE or length:
                    if span < LEAST_RANGE:
                        if code >= span:
                            raise CorruptLayer(f"layer {self.layers} does not decode")
                        code = code << 8 | (stream[position] if position < len(stream) else 0)
                        span <<= 8
                        position += 1
                    else:
                        span >>= length
                        bits, code = divmod(code, span)
                        if bits >> length:
                            raise CorruptLayer(f"layer {self.layers} does not decode")
                        values[block] = -bits if bits >> length - 1 else bits + (1 << length - 1)
                        counts[block] += 1
                        length = 0
            if predicted:
                for block, (left, above) in enumerate(self.codec.layout.neighbours.tolist(), 1):
                    values[block] += values[left] + values[above] >> 1
        if code >= span or len(payload) > position - 3:
            raise CorruptLayer(f"layer {self.layers} does not end where its bytes do")
        return changed
