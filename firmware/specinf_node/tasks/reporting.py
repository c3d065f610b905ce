"""What the nodes that run a network share: getting their answers to a host, now or later.

Over a connection the node sends what it owes, and listens until the host wants no more. It tries three times,
and then takes the host for absent and calls less and less often. What the host has not taken goes to the
store.

A node that is on the air broadcasts its news instead. Nobody acknowledges a broadcast, so all that matters is
stored too, and the node connects now and then to have it confirmed.
"""

from specinf_node.compat import const, ticks_diff
from specinf_node.protocol import packets
from specinf_node.protocol.packets import NOTED, RECEIPT
from specinf_node.store.outbox import Outbox
from specinf_node.tasks.loop import Loop
from specinf_node.vision.network import Network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.energy.base import BaseGate
    from specinf_node.interfaces import Board, NodeModel
    from specinf_node.vision.coder import LayerCoder

NO_WINDOW = const(-1)
BATCHES = const(64)  # in a turn, so that a full store does not keep the camera waiting for minutes

_BATCHES_TO_FEED = const(8)
_TRIES = const(3)
_REPLY_MS = const(100)  # the least wait for an acknowledgement, which ends when one comes
_BATCH_MS = const(300)  # more for a batch, which a slow radio may still be sending
_STEADY_REPLY_MS = const(1000)
_CALL_S = const(900)  # between the calls of a node on the air, by which a new host gets its session
_ABSENCE_SHARE = const(4)  # a radio waits this share of the host's absence between calls, up to _CALL_S


class Reporter(Loop):
    """A subclass says what it owes through `_expects_reply`, `_awaits_host`, `_repeat` and `_send_news`."""

    def __init__(
        self,
        board: "Board",
        model: "NodeModel",
        gate: "BaseGate",
        key: "bytes | None",
        coder: "LayerCoder | None",
        wait_for_host: bool,
    ) -> None:
        super().__init__(board, model, gate, key, coder, wait_for_host, 1)
        self.network = Network(model)
        self.outbox = Outbox(self.uplink, self.clock, self.store)
        self.outbox.count_lost(0, self._lost_asleep)
        self._on_offer = NO_WINDOW  # the window whose layers the host may still want
        self._steady_reply_ms = _STEADY_REPLY_MS
        self._batches_left = BATCHES
        self._met_s = self._called_s = self.clock.seconds
        self._was_steady = self._slept_s < 0
        self._heartbeat_s = (
            0 if self._was_steady else self._heartbeat_after(self.clock.seconds - self._slept_s)
        )

    def _heartbeat_due(self) -> bool:
        """Whether a sign of life is due. They keep to the clock's multiples, so a deep sleep forgets none."""
        if self.clock.seconds < self._heartbeat_s and self.gate.steady == self._was_steady:
            return False
        self._was_steady = self.gate.steady
        self._heartbeat_s = self._heartbeat_after(self.clock.seconds)
        return True

    def _heartbeat_after(self, seconds: int) -> int:
        gap_s = packets.heartbeat_ms(self.gate.period_ms, self._was_steady) // 1000
        return seconds - seconds % gap_s + gap_s

    def _broadcasts(self) -> bool:
        return self.uplink.on_air and not self.gate.steady

    def _report(self, needs_host: bool) -> None:
        """Tell the news. On the air, `needs_host` says whether something is worth a connection too."""
        if self._broadcasts():
            sent = False
            while self._send_news():
                sent = True
            if sent and self.board.link.connected():
                self._silent_turns = 0
            elif not needs_host and self.clock.seconds < self._called_s + _CALL_S:
                return
        self._deliver()

    def _deliver(self) -> None:
        """Send what is owed, and listen until the host wants no more or stays silent."""
        uplink = self.uplink
        if uplink.accepted and not self._expects_reply():
            while self.step(0):
                pass
            return
        absent = self._silent_turns > 0
        if not self._may_call():
            return
        self._called_s = self.clock.seconds
        self._repeat(absent, False)
        patience_ms = max(self.gate.listen_ms, _REPLY_MS)
        if self.gate.steady:
            patience_ms = 0 if absent else self._steady_reply_ms  # the node listens between captures anyway
        tries = 1
        receipts = self.outbox.receipts
        while not self._listen(patience_ms):
            unheard = self._silent_turns > 0
            if receipts != self.outbox.receipts:
                receipts = self.outbox.receipts
                tries = 0
            if tries == _TRIES or (absent and unheard):
                if unheard:
                    uplink.note_silence()
                break
            tries += 1
            self._repeat(unheard and tries == _TRIES, True)
        if self.store:
            self.store.commit()

    def _may_call(self) -> bool:
        """A radio's call is dear, so it also needs the gate's consent, and a pause that grows."""
        if not self._silent_turns:
            self._met_s = self.clock.seconds
        if self.board.link.broadcasts and not self.gate.steady and (self.uplink.on_air or self._silent_turns):
            pause_s = min((self.clock.seconds - self._met_s) // _ABSENCE_SHARE, _CALL_S)
            if self.clock.seconds < self._called_s + pause_s:
                return False
            # A host that has answered a broadcast has cost its connection already, and would come again.
            if not (self.board.link.connected() or self.gate.affords_connection(self.board.millivolts())):
                return False
            return Loop._may_call(self) or pause_s == _CALL_S
        return Loop._may_call(self)

    def _listen(self, patience_ms: int) -> bool:
        """Serve until nothing is awaited or a silence lasts too long. False if a repeat could help."""
        uplink = self.uplink
        uplink.flush()  # a first write may block while the radio connects, and that is not silence
        silent_at = None
        while True:
            while Loop.step(self, 0):  # quicker to find than `self.step`
                silent_at = None
                if not uplink.ready:
                    uplink.flush()
            if not self._awaits_host():
                return True
            left_ms = patience_ms + _BATCH_MS if self.outbox.in_flight and patience_ms else patience_ms
            if silent_at is None:
                silent_at = self.board.ticks_ms()
            else:
                left_ms -= ticks_diff(self.board.ticks_ms(), silent_at)
            if left_ms <= 0:
                return self._may_leave()
            uplink.wait(left_ms)

    def _expects_reply(self) -> bool:
        """Whether anything is owed that the host must acknowledge."""
        raise NotImplementedError

    def _awaits_host(self) -> bool:
        raise NotImplementedError

    def _may_leave(self) -> bool:
        """Whether the silence of the host means only that it wants no more."""
        return False

    def _repeat(self, afresh: bool, again: bool) -> None:
        """Make all that is unacknowledged due. `again` is False for the first try."""
        self.uplink.call(afresh)
        self.outbox.rewind()

    def _send_news(self) -> bool:
        """Send one packet that needs no reply, if any is due."""
        raise NotImplementedError

    def _send_batch(self) -> None:
        self._batches_left -= 1
        self.outbox.send_next()

    def _withdraw_offer(self) -> None:
        self._on_offer = NO_WINDOW
        self._sender.oldest = self.captures
        self._sender.newest = self.captures - 1

    def _obey(self, kind: int, window: int) -> None:
        if kind == RECEIPT:
            self.outbox.take_receipt(window)
            if not self.outbox.receipts % _BATCHES_TO_FEED:
                self.feed_watchdog()
        elif kind == NOTED:
            self.outbox.rewind(bool(window))
        else:
            Loop._obey(self, kind, window)
            return
        if self.store and not (self.outbox.has_entries or self.outbox.has_pictures):
            self.store.commit()

    def _suspend(self) -> None:
        self.outbox.abandon()
        self._lost_asleep = self.outbox.lost[0]
        if self.store and self.store.begun:
            self.store.commit()
        Loop._suspend(self)
