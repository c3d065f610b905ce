"""The results that no host has committed yet. When it is full, a new result pushes out the oldest."""

from array import array

from specinf_node.compat import const, ticks_add, ticks_diff
from specinf_node.packets import AGE_UNIT_MS, BACKLOG, NUMBER_MASK, RESULT, pack_depth

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.network import Network
    from specinf_node.uplink import Uplink

# A result's row: the numbers of its packet, then the time of its capture.
_WINDOW = const(0)
_LABEL = const(1)
_CONFIDENCE = const(2)
_MILLIVOLTS = const(3)
_PRICE = const(4)
_AGE = const(5)
_DEPTH = const(6)
_CAPTURED = const(7)
_ROW = const(8)

_DUE = const(0)
_SENT = const(1)
_HEARD = const(2)
_COMMITTED = const(3)


class Backlog:
    """A ring of results, sent oldest first."""

    def __init__(self, uplink: "Uplink", ticks_ms: int) -> None:
        self.count = 0
        self.due = 0  # how many of the newest have not been looked at since the last `rewind`
        self.in_flight = 0  # sent, and not known to be heard
        self._uplink = uplink
        self._rows = array("i", bytearray(4 * _ROW * BACKLOG))
        self._states = bytearray(BACKLOG)
        self._was_heard = bytearray(BACKLOG)  # by this session's host, at any sending
        self._next = 0
        # Ticks can be compared across six days, and a host may be away for longer.
        self._clock = 0
        self._clock_ticks = ticks_ms

    def set_clock(self, ticks_ms: int) -> None:
        units = ticks_diff(ticks_ms, self._clock_ticks) // AGE_UNIT_MS
        self._clock = ticks_add(self._clock, units)
        self._clock_ticks = ticks_add(self._clock_ticks, units * AGE_UNIT_MS)

    def add(self, window: int, network: "Network", millivolts: int, price: int) -> None:
        """Keep the network's answer for a frame captured at the last `set_clock`."""
        slot = self._next
        if self.count == BACKLOG:
            self._push_out(slot)
        rows = self._rows
        row = slot * _ROW
        rows[row + _WINDOW] = window
        rows[row + _LABEL] = network.label
        rows[row + _CONFIDENCE] = network.confidence
        rows[row + _MILLIVOLTS] = millivolts
        rows[row + _PRICE] = price
        rows[row + _DEPTH] = pack_depth(network.level, network.exit, False)
        rows[row + _CAPTURED] = self._clock
        self._states[slot] = self._was_heard[slot] = _DUE
        self._next = (slot + 1) % BACKLOG
        self.count += 1
        self.due += 1

    def send_next(self, window_on_offer: int, ticks_ms: int) -> None:
        """Send the oldest of those that are due, unless it has been committed meanwhile."""
        slot = (self._next - self.due) % BACKLOG
        self.due -= 1
        if self._states[slot] == _COMMITTED:
            return
        self._states[slot] = _SENT
        self.in_flight += 1
        rows = self._rows
        row = slot * _ROW
        since_clock = ticks_diff(ticks_ms, self._clock_ticks) // AGE_UNIT_MS
        rows[row + _AGE] = self._clock - rows[row + _CAPTURED] + since_clock & NUMBER_MASK
        rows[row + _DEPTH] = rows[row + _DEPTH] & ~1 | (rows[row + _WINDOW] == window_on_offer)
        self._uplink.send(RESULT, rows, row, _CAPTURED)

    def acknowledge(self, window: int, committed: bool) -> None:
        states = self._states
        for back in range(self.count, 0, -1):
            slot = (self._next - back) % BACKLOG
            if self._rows[slot * _ROW + _WINDOW] == window and states[slot] != _COMMITTED:
                self.in_flight -= states[slot] == _SENT
                states[slot] = _COMMITTED if committed else _HEARD
                self._was_heard[slot] = 1
                break
        while self.count and states[(self._next - self.count) % BACKLOG] == _COMMITTED:
            self.count -= 1
        self.due = min(self.due, self.count)

    def rewind(self, new_host: bool) -> None:
        """Make all that are not committed due again. What an earlier host heard, a new one has not."""
        for back in range(1, self.count + 1):
            slot = (self._next - back) % BACKLOG
            if self._states[slot] != _COMMITTED:
                self._states[slot] = _DUE
                if new_host:
                    self._was_heard[slot] = 0
        self.due = self.count
        self.in_flight = 0

    def abandon(self) -> None:
        """Count as lost all that no host has heard: RAM is about to go."""
        while self.count:
            self._push_out((self._next - self.count) % BACKLOG)

    def _push_out(self, slot: int) -> None:
        self.in_flight -= self._states[slot] == _SENT
        self.count -= 1
        self.due = min(self.due, self.count)
        if not self._was_heard[slot]:
            self._uplink.count_lost(1)
