"""What the nodes that have a camera share: serving the host, backing off from an absent one, and sleep."""

from array import array

from specinf_node.clock import Clock
from specinf_node.compat import const, heap_lock, heap_unlock, ticks_add, ticks_diff
from specinf_node.protocol import packets
from specinf_node.protocol.packets import ENOUGH, MORE, WELCOME
from specinf_node.protocol.sender import LayerSender
from specinf_node.protocol.uplink import Uplink
from specinf_node.tasks import retained
from specinf_node.vision.coder import LayerCoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.energy.base import BaseGate
    from specinf_node.energy.gate import Gate
    from specinf_node.interfaces import Board, NodeModel
    from specinf_node.store.store import Store

_WATCHDOG_MS = const(60_000)  # more than a turn waits for a host, with its tries and a radio's call

_CALL_MS = const(1000)  # between the hellos of a node that waits for a host
_DRAIN_MS = const(50)  # for the last packet before sleep
_MOST_SKIPPED = const(16)  # turns between calls to an absent host
_REBOOT_MS = const(1000)

# The retained number: 5 bits of silent turns, a cold bit, and 12 more. With a store those are the low bits
# of the clock's seconds. Without one they count the results that were lost.
_COLD = const(1 << 5)
_REST_SHIFT = const(6)
_REST_MASK = const(4095)


class Loop:
    """A subclass gives `turn`, and extends `_obey` and `_send_next` with what it alone sends."""

    def __init__(
        self,
        board: "Board",
        model: "NodeModel",
        gate: "BaseGate",
        key: "bytes | None",
        coder: "LayerCoder | None",
        wait_for_host: bool,
        ring_frames: int,
    ) -> None:
        self.board = board
        self.model = model
        self.gate = gate
        samples = model.HEIGHT * model.WIDTH
        # First, so that all the rest can use the room of the bytes that each array is made from.
        self.ring = [array("h", bytearray(2 * samples * model.CHANNELS)) for _ in range(ring_frames)]
        self.pixels = bytearray(samples * min(model.CHANNELS, 2))
        self.captures = 0  # a watching node counts its windows here
        self.millivolts = 0  # at the last wake
        self.clock = Clock(board)
        self.uplink = Uplink(board, self.clock, model.DIGEST, key, gate.period_ms)
        self.store: "Store | None" = None
        self._coder = coder or LayerCoder(model)
        self._sender = LayerSender(board, gate, self.uplink, self._coder, self.ring)
        self._wait_for_host = wait_for_host
        self._silent_turns = 0
        self._progress_due = False
        self._slept_s = -1  # in the deep sleep before this boot, if that is known
        self._lost_asleep = 0
        self._retained = bytearray(retained.RETAINED_BYTES)
        # MicroPython seeks a method among all of a node's attributes first. These serve every packet.
        self._bound_obey, self._bound_send_next = self._obey, self._send_next
        self._resume()

    def run(self) -> None:
        while self.captures < packets.NUMBER_MASK:
            self.feed_watchdog()
            self.turn()
        self.board.deep_sleep(_REBOOT_MS)

    def turn(self) -> None:
        raise NotImplementedError

    def feed_watchdog(self) -> None:
        """On steady power the node is awake for all of its period."""
        self.board.set_watchdog(min(self.gate.period_ms, 1 << 28) + _WATCHDOG_MS)

    def step(self, timeout_ms: int) -> bool:
        """Read one request or send one packet. If there is neither to do, wait and return False."""
        uplink = self.uplink
        kind = uplink.receive()
        if kind:
            self._silent_turns = 0
            self._bound_obey(kind, uplink.numbers[0])
            return True
        written = uplink.written
        if uplink.ready or uplink.flush():
            if self._bound_send_next():
                return True
        elif uplink.blocked() and uplink.written != written:
            return True
        if timeout_ms > 0:
            uplink.wait(timeout_ms)
        return False

    def _obey(self, kind: int, window: int) -> None:
        if kind == MORE:
            self._sender.ask(window, self.uplink.numbers[1], self.uplink.numbers[2])
        elif kind == ENOUGH:
            self._sender.forget(window)
        elif kind == WELCOME:
            self._sender.forget_all()

    def _send_next(self) -> bool:
        if not self._progress_due:
            return self._sender.send_next()
        self._send_progress()
        return True

    def _send_progress(self) -> None:
        self._progress_due = False
        numbers = self.uplink.numbers
        numbers[0] = self.captures
        numbers[1] = self._sender.level
        numbers[2] = self.millivolts
        numbers[3] = self.gate.byte_price
        self.uplink.send(packets.PROGRESS, 4)

    def _serve_until(self, deadline: int) -> None:
        while True:
            left_ms = ticks_diff(deadline, self.board.ticks_ms())
            self.step(left_ms)
            if left_ms <= 0:
                return

    def _may_start(self) -> bool:
        """False while the node has to wait for a host, which it then calls for a while."""
        uplink = self.uplink
        if uplink.accepted or not self._wait_for_host or not self._has_begun():
            return True
        uplink.call(True)
        deadline = ticks_add(self.board.ticks_ms(), _CALL_MS)
        while not uplink.accepted and (left_ms := ticks_diff(deadline, self.board.ticks_ms())) > 0:
            self.step(left_ms)
        return uplink.accepted

    def _has_begun(self) -> bool:
        """Whether the store has noted this epoch. Until it has, ids and nonces could repeat."""
        store = self.store
        return not store or store.begun or store.commit() or store.begun

    def _may_call(self) -> bool:
        """Count a turn without a word from the host, and say whether to try in it. The gaps double."""
        turns = self._silent_turns
        self._silent_turns = turns + 1 if turns + 1 < 2 * _MOST_SKIPPED else _MOST_SKIPPED
        return not turns & turns - 1

    def _wake(self, gate: "Gate") -> bool:
        """Ask the gate whether to work. A locked heap keeps call frames on the stack, which is quicker."""
        self.millivolts = self.board.millivolts()
        heap_lock()
        try:
            agreed = gate.wake(self.millivolts)
        finally:
            heap_unlock()
        return agreed and self._has_begun()

    def _rest_ms(self, gate: "Gate", woke_at: int) -> int:
        """Tell the gate how the turn has ended, and get its length of sleep."""
        millivolts = self.board.millivolts()
        awake_ms = ticks_diff(self.board.ticks_ms(), woke_at)
        heap_lock()
        try:
            return gate.rest(millivolts, awake_ms)
        finally:
            heap_unlock()

    def _affords_write(self, count: int) -> bool:
        millivolts = self.board.millivolts()
        return not millivolts or self.gate.affords_write(millivolts, count)

    def _sleep(self, duration_ms: int, announce: bool, prompt: bool) -> None:
        """`prompt` promises a word on waking."""
        uplink = self.uplink
        self._sender.forget_all()
        if announce and (uplink.on_air or uplink.flush()):
            uplink.numbers[0] = duration_ms
            uplink.numbers[1] = prompt
            uplink.send(packets.SLEEP, 2)
            for _ in range(_DRAIN_MS):
                if uplink.on_air or uplink.flush():
                    break
                uplink.wait(1)
        uplink.hang_up()
        if self.gate.deep:
            self._suspend()
            self.board.deep_sleep(duration_ms)
        else:
            self.board.sleep(duration_ms)

    def _suspend(self) -> None:
        self.clock.update()
        self.gate.save(self._retained)
        rest = self.clock.seconds & _REST_MASK if self.store else min(self._lost_asleep, _REST_MASK)
        counts = _COLD * self.uplink.cold | self._silent_turns
        if self.store and not self.store.suspend():
            counts = _COLD
        retained.save(self.board, self._retained, rest << _REST_SHIFT | counts)

    def _resume(self) -> None:
        board = self.board
        number = retained.load(board, self._retained)
        warm = number != retained.LOST
        if warm:
            retained.invalidate(board)
            self.gate.load(self._retained)
            self._silent_turns = number % _COLD
            self.uplink.cold = bool(number & _COLD)
        if storage := board.open_storage():
            from specinf_node.store.store import Store

            # A node that is cold and has never called may not have noted its epoch, so it starts another.
            warm = warm and number % (2 * _COLD) != _COLD
            self.store = Store(board, storage, self.clock, self.model.DIGEST, self._affords_write, warm)
            if self.store.begun:
                self._slept_s = self.clock.seconds - (number >> _REST_SHIFT) & _REST_MASK
            if not self._slept_s:  # a trigger came at once, and this boot needs a second of its own
                board.armed = False
                board.sleep(1000)
                self.store = Store(board, storage, self.clock, self.model.DIGEST, self._affords_write, warm)
        elif warm:
            self._lost_asleep = number >> _REST_SHIFT
