"""The fast-stream node: it sends a microphone's or an IMU's samples as they come, and never repeats any."""

from specinf_node.clock import Clock
from specinf_node.compat import const, ticks_diff
from specinf_node.protocol import packets
from specinf_node.protocol.uplink import Uplink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import Board, Sensor
    from specinf_node.store.store import Store

_SAMPLE_ROOM = const(224)  # leaves room for the packet's numbers and its seal
_POLL_MS = const(10)
_CALL_MS = const(1000)
_WATCHDOG_MS = const(10_000)


class SamplingNode:
    """Samples are numbered from boot, so whatever the link or the sensor loses shows as a gap."""

    def __init__(self, board: "Board", sensor: "Sensor", key: "bytes | None" = None) -> None:
        clock = Clock(board)
        digest = bytes(packets.DIGEST_BYTES)
        self.store: "Store | None" = None
        if key and (storage := board.open_storage()):
            from specinf_node.store.store import Store

            self.store = Store(board, storage, clock, digest, lambda count: True, False)
            self.store.commit()  # for unique nonces
        self.uplink = Uplink(board, clock, digest, key)
        self.uplink.call(True)
        self._board = board
        self._sensor = sensor
        self._sample_bytes = 2 * sensor.CHANNELS
        self._samples = bytearray(_SAMPLE_ROOM - _SAMPLE_ROOM % self._sample_bytes)
        self._first = self._missed = 0
        self._called_at = board.ticks_ms()

    def run(self) -> None:
        while True:
            self._board.set_watchdog(_WATCHDOG_MS)
            self.turn()

    def turn(self) -> None:
        uplink = self.uplink
        now = self._board.ticks_ms()
        uplink.receive()
        if uplink.accepted or ticks_diff(now, self._called_at) >= _CALL_MS:
            self._called_at = now
            if not uplink.accepted:
                uplink.call(True)
        ready = uplink.flush()
        # While the link is blocked the sensor's own buffer fills, and then overflows.
        count = 0 if uplink.blocked() else self._sensor.readinto(self._samples)
        if count:
            self._count(self._sensor.missed - self._missed)
            self._missed = self._sensor.missed
            if ready:
                self._send(count)
            self._count(count // self._sample_bytes)
        if count < len(self._samples):
            uplink.wait(_POLL_MS)

    def _count(self, samples: int) -> None:
        self._first = self._first + samples & packets.NUMBER_MASK

    def _send(self, count: int) -> None:
        uplink = self.uplink
        numbers = uplink.numbers
        numbers[0] = self._first
        numbers[1] = self._sensor.HZ
        numbers[2] = self._sensor.CHANNELS
        numbers[3] = self._sensor.FULL_SCALE
        uplink.send_with(packets.SAMPLES, 4, self._samples, count)
        uplink.flush()
