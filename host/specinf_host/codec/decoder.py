"""Decodes one window's layers as they arrive."""

from bisect import bisect_right
from typing import TYPE_CHECKING

import numpy as np

from specinf_node import coder

if TYPE_CHECKING:
    from specinf_host.codec.codec import Codec

LARGEST_VALUE = 2**15 - 1


class CorruptLayer(ValueError):
    """The bytes are no layer that the node could have sent next."""


class Decoder:
    """`layers` counts the layers added so far, and `frames` shows what they hold."""

    def __init__(self, codec: "Codec", level: int) -> None:
        self.codec = codec
        self.level = level
        self.layers = 0
        self._known = np.zeros((codec.layout.subbands, codec.layout.blocks), np.int16)
        self._activity = [[0] * codec.layout.blocks for _ in range(coder.ACTIVITY_LINES)]

    def add(self, payload: bytes) -> None:
        """Take the next layer. Work depends on the schedule alone, and a refusal changes nothing."""
        if self.layers == self.codec.layer_count(self.level):
            raise CorruptLayer(f"level {self.level} has only {self.layers} layers")
        if len(payload) > self.codec.capacity or payload[-1:] == b"\0":
            raise CorruptLayer(f"layer {self.layers} is too long")
        activity = [line.copy() for line in self._activity]
        changed = self._decode(payload, activity)
        rows = np.array(list(changed.values())).reshape(-1, self.codec.layout.blocks)
        planes = self.codec.plans[self.level].schedule.planes[self.layers, list(changed)]
        if (np.abs(rows) > LARGEST_VALUE >> planes[:, None]).any():
            raise CorruptLayer(f"layer {self.layers} holds a value that no frame has")
        self._known[list(changed)] = rows
        self._activity = activity
        self.layers += 1

    def frames(self) -> np.ndarray:
        """The window as uint8 (frames, H, W, C)."""
        return self.codec.picture(self._known[None], self.level, self.layers)[0]

    def _decode(self, payload: bytes, activity: list[list[int]]) -> dict[int, list[int]]:
        """The new values of each subband that the layer visits. It mirrors the node's `_code_pass`."""
        layout = self.codec.layout
        odds_bits, least_span, busiest = coder.ODDS_BITS, 1 << coder.LEAST_RANGE_BITS, coder.BUSIEST
        # The code is held to whole bytes, a few bits more finely than the range.
        spare_bits = 32 - coder.RANGE_BITS
        stream = int.from_bytes(payload.ljust(4, b"\0")[:4])
        code, spare = stream >> spare_bits, stream
        span = 1 << coder.RANGE_BITS
        position = 4
        size = len(payload)
        total = activity[coder.TOTAL_LINE]
        changed: dict[int, list[int]] = {}
        for step, contexts in self.codec.decoding_passes(self.level)[self.layers]:
            values = changed.get(step.subband) or self._known[step.subband].tolist()
            changed[step.subband] = values
            row = activity[coder.ROW_LINES + step.row]
            column = activity[coder.COLUMN_LINES + step.column]
            unknown_odds = coder.LENGTH_ODDS if step.first_visit else 0
            for block, value in enumerate(values):
                busy = row[block] + column[block] + total[block]
                odds = contexts[busy if busy < busiest else busiest]
                unit = span >> odds_bits
                length = 0
                if value:
                    even = (
                        unit
                        * odds[coder.BIT_ODDS_SIZE + 1 if -2 < value < 2 else 2 * coder.BIT_ODDS_SIZE + 1]
                    )
                    if code < even:
                        span = even
                        values[block] = 2 * value
                    else:
                        code -= even
                        span = (unit << odds_bits) - even
                        values[block] = 2 * value + (1 if value > 0 else -1)
                else:
                    span = unit * odds[unknown_odds + 1]
                    if code >= span:
                        symbol = unknown_odds + 1
                        if step.first_visit:
                            symbol = bisect_right(odds, code // unit, symbol, coder.CONTEXT_SIZE - 1) - 1
                        code -= unit * odds[symbol]
                        span = unit * (odds[symbol + 1] - odds[symbol])
                        length = symbol - unknown_odds
                while span < least_span or length:
                    if code >= span:
                        raise CorruptLayer(f"layer {self.layers} does not decode")
                    if span < least_span:
                        spare = (spare & 255) << 8 | (payload[position] if position < size else 0)
                        code = code << 8 | spare >> spare_bits & 255
                        span <<= 8
                        position += 1
                        continue
                    span >>= length
                    bits, code = divmod(code, span)
                    if bits >> length:
                        raise CorruptLayer(f"layer {self.layers} does not decode")
                    values[block] = -bits if bits >> length - 1 else bits + (1 << length - 1)
                    length = 0
                    row[block] += coder.LINE_WEIGHT
                    column[block] += coder.LINE_WEIGHT
                    total[block] += 1
            if step.predicted:
                for block, (left, above) in enumerate(zip(*layout.neighbours, strict=True), 1):
                    values[block] += values[left] + values[above] >> 1
        if code >= span or size > position - 3:
            raise CorruptLayer(f"layer {self.layers} does not end where its bytes do")
        return changed
