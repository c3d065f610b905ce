"""Codes and sends the layers that the host asks for, in the order of its asking."""

from array import array

from specinf_node.compat import const
from specinf_node.protocol import packets
from specinf_node.protocol.packets import LAYER, MAX_PAYLOAD
from specinf_node.protocol.wire import copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.energy.base import BaseGate
    from specinf_node.interfaces import Board
    from specinf_node.protocol.uplink import Uplink
    from specinf_node.vision.coder import LayerCoder

_WINDOW = const(0)
_LAYER = const(1)
_STOP = const(2)
_ASK = const(3)


class LayerSender:
    """The windows from `oldest` to `newest` can be coded. Later ones are waited for."""

    def __init__(
        self,
        board: "Board",
        gate: "BaseGate",
        uplink: "Uplink",
        coder: "LayerCoder",
        ring: "list[array[int]]",
    ) -> None:
        self.level = self.oldest = 0
        self.newest = -1
        self._board = board
        self._gate = gate
        self._uplink = uplink
        self._coder = coder
        self._ring = ring
        self._asks = array("i", bytearray(4 * _ASK * packets.MAX_ASKS))
        self._asks_end = 0
        self._payload = bytearray(min(coder.capacity, MAX_PAYLOAD * packets.LAST_PART))
        self._window = self._layer = self._sent = self._length = 0  # of the layer in `_payload`

    def ask(self, window: int, first: int, stop: int) -> None:
        """Note a request. One that finds no room is ignored, and the host repeats it."""
        asks = self._asks
        for at in range(0, self._asks_end, _ASK):
            if asks[at + _WINDOW] == window:
                asks[at + _LAYER] = min(asks[at + _LAYER], first)
                asks[at + _STOP] = max(asks[at + _STOP], stop)
                return
        at = self._asks_end
        if at < len(asks) and first < stop:
            asks[at + _WINDOW] = window
            asks[at + _LAYER] = first
            asks[at + _STOP] = stop
            self._asks_end += _ASK

    def forget(self, window: int) -> None:
        for at in range(0, self._asks_end, _ASK):
            if self._asks[at + _WINDOW] == window:
                self._remove(at)
                break
        if self._window == window:
            self._length = 0

    def forget_all(self) -> None:
        self._asks_end = self._length = 0

    def send_next(self) -> bool:
        """Send one packet if any is owed."""
        if self._sent < self._length:
            self._send_payload()
            return True
        for at in range(0, self._asks_end, _ASK):
            if self._asks[at + _WINDOW] <= self.newest:
                self._start_layer(at)
                return True
        return False

    def _start_layer(self, at: int) -> None:
        asks = self._asks
        window = self._window = asks[at + _WINDOW]
        layer = self._layer = asks[at + _LAYER]
        asks[at + _LAYER] += 1
        if asks[at + _LAYER] == asks[at + _STOP]:
            self._remove(at)
        self._sent = 0
        self._length = -1
        kept = window >= self.oldest and layer < self._coder.layer_count(self.level)
        if kept and (self._gate.steady or self._gate.affords_layer(self._board.millivolts())):
            slot = window % len(self._ring)
            self._length = self._coder.encode(window, self._ring, slot, self.level, layer, self._payload, 0)
        if self._length < 0:
            self.forget(window)
            self._uplink.numbers[0] = window
            self._uplink.send(packets.DROPPED, 1)
        else:
            self._send_payload()

    def _send_payload(self) -> None:
        body = self._uplink.body
        count = self._length - self._sent
        if count > MAX_PAYLOAD:
            count = MAX_PAYLOAD
        body[0] = LAYER | self._layer
        body[1] = self._window & 255
        at = 2
        if count < self._length:
            last = self._sent + count == self._length
            body[0] = packets.PART | self._layer
            body[2] = self._sent // MAX_PAYLOAD | (packets.LAST_PART if last else 0)
            at = 3
        self._uplink.send_body(copy(body, at, self._payload, self._sent, count))
        self._sent += count

    def _remove(self, at: int) -> None:
        self._asks_end -= _ASK
        for index in range(at, self._asks_end):
            self._asks[index] = self._asks[index + _ASK]
