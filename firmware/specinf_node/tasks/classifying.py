"""The node that classifies: wake, capture, answer, give the host the layers that it asks for, sleep."""

from specinf_node.compat import const, heap_lock, heap_unlock, ticks_add, ticks_diff
from specinf_node.protocol import packets
from specinf_node.protocol.backlog import Backlog
from specinf_node.protocol.packets import RESULT, fill_result
from specinf_node.tasks.loop import Loop
from specinf_node.tasks.reporting import BATCHES, NO_WINDOW, Reporter
from specinf_node.vision.scene import SceneWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.energy.gate import Gate
    from specinf_node.interfaces import Board, NodeModel
    from specinf_node.vision.coder import LayerCoder

_MOST_IN_FLIGHT = const(4)
_FREE_PACKETS = const(2)  # in a turn without the gate's consent, so that a backlog always shrinks
_CONFIRM_AFTER = const(32)  # results that were broadcast


class Node(Reporter):
    """With `wait_for_host` it captures only while a host listens, so that no frame goes unseen."""

    gate: "Gate"

    def __init__(
        self,
        board: "Board",
        model: "NodeModel",
        gate: "Gate",
        key: "bytes | None" = None,
        coder: "LayerCoder | None" = None,
        wait_for_host: bool = False,
        skip_unchanged: bool = True,
    ) -> None:
        super().__init__(board, model, gate, key, coder, wait_for_host)
        self.backlog = Backlog(self.uplink, self.clock, self._keep)
        self._scene = SceneWatch(model)
        self._skip_unchanged = skip_unchanged
        self._captured_at = board.ticks_ms()
        self._packets_sent = 0  # of results and batches, in this turn
        self._unconfirmed = packets.BACKLOG  # results since the host last had them all
        self._result_due = False  # to be broadcast
        self._sleep_announced = False

    def turn(self) -> None:
        board = self.board
        gate = self.gate
        self.clock.update()
        if not self._may_start():
            return
        if self._wait_for_host and self._on_offer != NO_WINDOW:
            self._listen(self._steady_reply_ms)  # a host that has just come may want the last frame's layers
        woke_at = board.ticks_ms()
        worked = self._wake(gate)
        if worked:
            self._work()
        gate.connected = self.uplink.accepted and board.link.broadcasts
        due = self._unconfirmed + 1 >= _CONFIRM_AFTER and self._expects_reply()
        gate.must_connect = due and not self._silent_turns and board.link.broadcasts
        rest_ms = self._rest_ms(gate, woke_at)
        if gate.steady:
            self._serve_until(ticks_add(board.ticks_ms(), rest_ms))
            return
        announce = gate.deep or self._on_offer != NO_WINDOW or not self._sleep_announced
        announce = announce or rest_ms > packets.heartbeat_ms(gate.period_ms, False)
        self._sleep_announced = True
        self._withdraw_offer()
        if gate.deep or (self.store and (self._silent_turns or self.uplink.on_air)):
            self.backlog.shrink(0)
            self.outbox.save_entries()
        self._sleep(rest_ms, announce and self._silent_turns <= 1 and (worked or gate.deep), gate.deep)

    def answer(self, send: bool = True) -> bool:
        """From `pixels` to a result in the uplink's numbers and, with `send`, to its framed packet.

        False if the scene has not changed, and so there is no result.
        """
        heap_lock()
        try:
            return self._answer(send)
        finally:
            heap_unlock()

    def _answer(self, send: bool) -> bool:
        gate = self.gate
        network = self.network
        uplink = self.uplink
        scene = self._scene
        level = gate.level
        coefficients = self.ring[0]
        self.model.transform(level, self.pixels, coefficients)
        if self._skip_unchanged and not scene.changed(level, coefficients):
            return False
        if scene.is_blank(level, coefficients):
            network.label = network.confidence = network.exit = layers_kept = 0
        else:
            network.start(level, coefficients)
            while gate.deepen(network):
                network.deepen(coefficients)
            layers_kept = gate.listen_ms and 1
        count = fill_result(
            uplink.numbers,
            self.captures,
            network.label,
            network.confidence,
            self.millivolts,
            gate.byte_price,
            ticks_diff(self.board.ticks_ms(), self._captured_at),
            level,
            network.exit,
            layers_kept,
        )
        if send:
            uplink.send(RESULT, count)
        return True

    def take_frame(self) -> bool:
        """Answer for `pixels`, and keep the result and its layers for the host. False if there is none."""
        window = self.captures
        clock = self.clock
        backlog = self.backlog
        self._captured_at = self.board.ticks_ms()
        clock.update()
        if backlog.count == packets.BACKLOG:
            backlog.shrink(packets.BACKLOG - 1)
            self.outbox.save_entries()
        first = not (backlog.count or self.outbox.has_entries)
        if first:
            self._unconfirmed = 0
        send = first and self.uplink.accepted and self.uplink.flush()
        changed = self.answer(send)
        self.captures += 1
        self._withdraw_offer()
        if changed:
            if self.uplink.numbers[packets.RESULT_DEPTH] & 1:
                self._sender.level = self.gate.level
                self._on_offer = self._sender.oldest = window
            self._packets_sent = int(send)
            self._unconfirmed += 1
            backlog.add(send, clock.seconds, clock.ms)
        return changed

    def _work(self) -> None:
        gate = self.gate
        board = self.board
        broadcasts = self._broadcasts()
        self._packets_sent = 0
        self._batches_left = BATCHES
        if broadcasts and (self._silent_turns or not gate.affords_connection(self.millivolts)):
            gate.listen_ms = 0
        answered = board.capture(self.pixels) and self.take_frame()
        offered = self._on_offer != NO_WINDOW
        # A host remembers only so many results, to know them when they come again.
        self._result_due = answered and broadcasts and not offered and self._unconfirmed <= packets.BACKLOG
        told = self._result_due or (answered and not broadcasts)
        self._progress_due = (gate.steady or self._heartbeat_due()) and not told
        self._report(offered or self._unconfirmed >= _CONFIRM_AFTER)

    def _keep(self, seconds: int, ms: int) -> None:
        """Move the result in the uplink's numbers to the outbox."""
        uplink = self.uplink
        if not self.store:
            self.outbox.count_lost(0, 1)
            return
        uplink.numbers[packets.RESULT_AGE] = 0
        uplink.numbers[packets.RESULT_DEPTH] &= ~1
        stop = packets.pack(uplink.body, 0, uplink.numbers, packets.RESULT_NUMBERS)
        self.outbox.add(packets.RESULT_ENTRY, uplink.numbers[0], seconds, ms, bytes(uplink.body[:stop]))

    def _may_call(self) -> bool:
        """On steady power calls are free. With no store, a result that a deep sleep will end is worth one."""
        return Reporter._may_call(self) or self.gate.steady or (self.gate.deep and not self.store)

    def _expects_reply(self) -> bool:
        return self.backlog.count > 0 or self.outbox.has_entries

    def _awaits_host(self) -> bool:
        offer_made = self._on_offer != NO_WINDOW and not self.backlog.due
        return offer_made or self.backlog.in_flight > 0 or self.outbox.in_flight or not self.uplink.accepted

    def _may_leave(self) -> bool:
        return self.uplink.accepted and not (
            self.backlog.in_flight or self.outbox.in_flight or self.gate.steady
        )

    def _repeat(self, afresh: bool, again: bool) -> None:
        if again or not self._packets_sent:
            Reporter._repeat(self, afresh, again)
            self.backlog.rewind(False)
            self._packets_sent = 0

    def _obey(self, kind: int, window: int) -> None:
        if packets.HEARD <= kind <= packets.ENOUGH:
            self.backlog.acknowledge(window, kind == packets.ENOUGH)
            if kind == packets.ENOUGH and window == self._on_offer:
                self._on_offer = NO_WINDOW
            Loop._obey(self, kind, window)
            return
        if kind == packets.WELCOME:
            self.backlog.rewind(True)
            self._packets_sent = 0
            self._sleep_announced = self.board.link.broadcasts
        elif kind == packets.NOTED and window and not self.backlog.count:
            self._scene.forget()  # a new host should learn what is there
        Reporter._obey(self, kind, window)

    def _send_news(self) -> bool:
        if self._result_due:  # it is still in the uplink's numbers
            self._result_due = False
            self.uplink.send(RESULT, packets.RESULT_NUMBERS)
        elif self._progress_due:
            self._send_progress()
        else:
            return False
        return True

    def _send_next(self) -> bool:
        backlog = self.backlog
        outbox = self.outbox
        if not (backlog.due or outbox.has_entries):
            return self._send_news() if self._progress_due else self._sender.send_next()
        if outbox.has_entries:
            ready = self.uplink.accepted and self._batches_left and not outbox.in_flight
        else:
            ready = backlog.due and backlog.in_flight < _MOST_IN_FLIGHT
        if not ready or not (self._packets_sent < _FREE_PACKETS or self._affords_packet()):
            return Loop._send_next(self)
        self._packets_sent += 1
        if outbox.has_entries:
            self._send_batch()
        else:
            backlog.send_next(self._on_offer)
        return True

    def _affords_packet(self) -> bool:
        millivolts = self.board.millivolts()
        if self.board.link.broadcasts:
            return self.gate.affords_packet(millivolts)
        return self.gate.affords_layer(millivolts)
