"""The node that watches: wake, capture the view, examine its regions, say what is in view, sleep.

A region's result is sent once, and matters only while it is fresh. What must last is the list of subjects.
Each change to who is in it is numbered, and stays in the outbox until a host has given a receipt, as does a
picture of each visit. Between changes a VIEW says where the subjects are, and is the node's sign of life.
"""

from struct import unpack_from

from specinf_node.clock import between
from specinf_node.compat import const, heap_lock, heap_unlock, ticks_add, ticks_diff
from specinf_node.energy.watching import EMPTY, OCCUPIED, UNSURE
from specinf_node.protocol import packets
from specinf_node.protocol.packets import ENOUGH, LOOK, NOTED
from specinf_node.tasks.reporting import BATCHES, NO_WINDOW, Reporter
from specinf_node.vision.network import CERTAIN
from specinf_node.vision.picture import PictureCoder
from specinf_node.vision.watcher import SUBJECT_BYTES, Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from specinf_node.energy.watching import WatchGate
    from specinf_node.interfaces import Board, NodeModel
    from specinf_node.vision.coder import LayerCoder

_TRIGGER_POLL_MS = const(20)
_PATIENT_REPLY_MS = const(10_000)  # a recording can wait for a slow host
_PICTURE_BYTES = const(4096)
_RADIO_PICTURE_BYTES = const(2560)  # where each byte is dear, and the heap may be small
_LEAST_PICTURE_BYTES = const(1400)  # about the first layer of every tile
_JPEG_BYTES = const(32_768)  # that the gate must allow before the camera is asked for its own picture
_RIPE_S = const(10)  # a picture waits this long for a better one before it is stored or called for
_LONG_AGO_MS = const(86_400_000)
_REPEATS = const(2)  # looks at which a change is broadcast

# What is due, in the order of sending.
_TRIGGER = const(1)
_RESULT = const(2)
_VIEW = const(4)


class WatchingNode(Reporter):
    """With `wait_for_host` it captures only while a host listens, so that no frame goes unseen."""

    gate: "WatchGate"

    def __init__(
        self,
        board: "Board",
        model: "NodeModel",
        gate: "WatchGate",
        key: "bytes | None" = None,
        coder: "LayerCoder | None" = None,
        wait_for_host: bool = False,
        rotate: int = 0,
        ignore: "Sequence[tuple[int, int, int, int]]" = (),
        bthome_key: "bytes | None" = None,
    ) -> None:
        rules = Watcher
        if model.BURSTS:
            from specinf_node.vision.bursts import BurstWatcher

            rules = BurstWatcher
        self.watcher = watcher = rules(model, rotate, ignore)  # first, for its one large piece
        self._triggered = board.has_trigger and board.triggered()
        super().__init__(board, model, gate, key, coder, wait_for_host)
        self.uplink.zones = b"".join(bytes(zone) for zone in ignore[: packets.MAX_ZONES])
        capacity = _RADIO_PICTURE_BYTES if board.link.broadcasts else _PICTURE_BYTES
        self._pictures = PictureCoder(model, self._coder, self.ring[0], self.pixels, capacity, rotate=rotate)
        if wait_for_host:
            self._steady_reply_ms = _PATIENT_REPLY_MS
        self.consults_host = True  # whether the host's network may have a say on a region
        self._due = 0
        self._scene = UNSURE
        self._unreachable = False  # whether the host has failed to answer in this turn
        self._trigger_window = NO_WINDOW  # while it awaits its result
        self._result = (0, 0, 0, 0, 0)  # window, label, confidence, level and exit
        self._box = b""
        self._woke_at = self._captured_at = board.ticks_ms()
        self._captured_s = self._changed_s = self._pictured_s = self.clock.seconds
        self._captured_ms = self._changed_ms = self._elapsed_ms = 0
        self._change = self._pictured_change = self._repeats = 0
        self._confirmed = -1 if self.outbox.has_entries else 0  # the last change that a host has
        self._census: "bytes | None" = None  # each subject's number and label, as of the last change
        self._is_first_look = True
        self._picture_owed = self._picture_asked = False

        self._bthome = None
        if bthome_key and self.store:
            from specinf_node.protocol.bthome import BtHome

            self._bthome = BtHome(board, bthome_key)
        self._asleep_ms = max(self._slept_s, 0) * 1000
        if self.store and self._slept_s >= 0 and self.store.load_state(watcher.view, watcher.STATE_BYTES):
            watcher.restore(watcher.view)
            self._elapsed_ms = self._asleep_ms
            self._recall_census()

    def turn(self) -> None:
        board = self.board
        gate = self.gate
        if self._wait_for_host and not self._may_start():
            return
        self._woke_at = board.ticks_ms()
        triggered = board.has_trigger and (board.triggered() or self._triggered) and gate.armed
        self._triggered = self._unreachable = False
        self.millivolts = board.millivolts()
        looks = gate.woke(self.millivolts, self._asleep_ms, triggered) and self._has_begun()
        if looks:
            self._batches_left = BATCHES
            if triggered:
                self._tell_trigger()
            self.look(board.capture(self.watcher.view), triggered)
        rest_ms = gate.plan(board.millivolts(), ticks_diff(board.ticks_ms(), self._woke_at), self._scene)
        board.armed = gate.armed
        rested_at = board.ticks_ms()
        if gate.steady:
            self._idle_until(ticks_add(rested_at, rest_ms))
        else:
            self._rest(rest_ms, looks)
        self._asleep_ms = ticks_diff(board.ticks_ms(), rested_at)

    def look(self, captured: bool, triggered: bool = False) -> None:
        """From the view's pixels to the last packet."""
        watcher = self.watcher
        clock = self.clock
        clock.update()
        now = self.board.ticks_ms()
        self._elapsed_ms = min(self._elapsed_ms + ticks_diff(now, self._captured_at), _LONG_AGO_MS)
        self._captured_at = now
        self._captured_s = clock.seconds
        self._captured_ms = clock.ms
        changed = False
        if captured:
            watcher.scan(max(self._elapsed_ms, -1), triggered)
            self._elapsed_ms = 0
            while watcher.next_region(self.pixels) and self.gate.affords_region():
                self._examine()
            changed = watcher.settle()
            self._scene = UNSURE if watcher.unsure else OCCUPIED if watcher.count else EMPTY
        if self._trigger_window != NO_WINDOW:
            self._close_trigger()
        if changed or watcher.count or self._is_first_look:
            self._note_view(changed)
        if captured and (watcher.best_moment or self._picture_owed or self._picture_asked):
            self._take_picture()
        if self._heartbeat_due() or self._repeats:
            self._due |= _VIEW
            self._repeats = max(self._repeats - 1, 0)
            if self._bthome and self.store and (counter := self.store.next_counter()):
                self._bthome.send(watcher.count, self.millivolts, counter)
        if self._due or self.outbox.has_entries or self.outbox.has_pictures:
            self._finish()

    # Regions and triggers

    def _examine(self) -> None:
        gate = self.gate
        network = self.network
        watcher = self.watcher
        may_consult = self.consults_host and gate.listen_ms
        will_consult = may_consult and gate.steady and self.uplink.accepted
        defers = self.model.DEFERS and will_consult and self._trigger_window == NO_WINDOW
        in_doubt = self._classify(not defers)
        consults = may_consult and (gate.steady or in_doubt) and not self._unreachable
        if self.uplink.on_air and self._silent_turns:
            consults = False
        if not network.label and (self._trigger_window != NO_WINDOW or not (consults or gate.steady)):
            return  # the trigger's window waits for a better region, and energy is not spent on nothing
        window = self._trigger_window if self._trigger_window != NO_WINDOW else self._next_window()
        self._trigger_window = NO_WINDOW
        if consults:
            self._sender.level = gate.level
            self._on_offer = self._sender.oldest = window
        self._tell_result(window, network.label, network.confidence, gate.level, network.exit, watcher.box)
        self._withdraw_offer()
        self._sender.forget_all()
        if defers and self._unreachable:
            self._classify(True)

    def _classify(self, deeply: bool) -> bool:
        """Give the watcher the node's verdict on the region in `pixels`, and say whether it is in doubt."""
        gate = self.gate
        network = self.network
        watcher = self.watcher
        coefficients = self.ring[0]
        heap_lock()
        try:
            self.model.transform(gate.level, self.pixels, coefficients)
            network.start(gate.level, coefficients)
            while (in_doubt := watcher.in_doubt(network)) and deeply and gate.deepen(network):
                network.deepen(coefficients)
            watcher.judge(self.model.logits)
        finally:
            heap_unlock()
        return in_doubt

    def _next_window(self) -> int:
        self.captures += 1
        self._withdraw_offer()
        return self.captures - 1

    def _tell_trigger(self) -> None:
        """The host speculates while the camera starts."""
        self._trigger_window = self._next_window()
        self.clock.update()
        self._due |= _TRIGGER
        self._tell_now()

    def _close_trigger(self) -> None:
        """No region has confirmed the trigger, so its answer is a subject that was there, or nothing."""
        window = self._trigger_window
        self._trigger_window = NO_WINDOW
        subject = self.watcher.subjects
        if self.watcher.count:
            box = subject[packets.SUBJECT_HEAD_BYTES : SUBJECT_BYTES]
            self._tell_result(window, subject[1], subject[2] * CERTAIN // 255, self.gate.level, 0, box)
        else:
            self._tell_result(window, 0, CERTAIN, self.gate.level, 0, b"")

    def _tell_result(
        self, window: int, label: int, confidence: int, level: int, exit: int, box: "bytes | bytearray"
    ) -> None:
        self._result = (window, label, confidence, level, exit)
        self._box = bytes(box)
        self._due |= _RESULT
        self._tell_now()

    def _tell_now(self) -> None:
        """Send a trigger or a result, or drop it: it will not be news for long."""
        if self._broadcasts() and self._on_offer == NO_WINDOW:
            self._send_news()
        elif not self._unreachable:
            batches = self._batches_left
            self._batches_left = 0
            self._deliver()
            self._batches_left = batches
            self._unreachable = not self.uplink.accepted
            if self._broadcasts() and self._due & _RESULT:
                self._on_offer = NO_WINDOW
                self._send_news()
        self._due &= _VIEW

    # What is in view

    def _note_view(self, moved: bool) -> None:
        watcher = self.watcher
        stale = watcher.count and self._captured_s >= self._changed_s + packets.CHANGE_S
        if not (moved or stale or self._is_first_look):
            return
        self._is_first_look = False
        subjects = bytes(watcher.subjects[: watcher.count * SUBJECT_BYTES])
        census = _census_of(subjects)
        if census != self._census or stale:
            self.outbox.save_picture()  # its visit may have ended
            self._census = census
            self._change += 1
            self._changed_s = self._captured_s
            self._changed_ms = self._captured_ms
            self.outbox.add(packets.VIEW_ENTRY, self._change, self._captured_s, self._captured_ms, subjects)
            self._repeats = _REPEATS if self._bthome or self._broadcasts() else 0
        elif self.gate.steady:
            self._due |= _VIEW

    def _recall_census(self) -> None:
        """After a deep sleep, take up from the last change if it is known, so that a wake is no news."""
        entry = self.outbox.last_entry()
        if len(entry) >= packets.ENTRY_HEAD_BYTES:
            _, boot_id, seconds, self._changed_ms, _, _ = unpack_from(packets.ENTRY_HEAD, entry)
            if boot_id[: packets.EPOCH_BYTES] == self.clock.boot_id[: packets.EPOCH_BYTES]:
                self._changed_s = seconds
                self._census = _census_of(entry[packets.ENTRY_HEAD_BYTES :])
        elif not self.watcher.count:
            self._census = b""

    def _take_picture(self) -> None:
        watcher = self.watcher
        outbox = self.outbox
        best = watcher.best_moment or (self._picture_owed and watcher.count > 0)
        asked = self._picture_asked and not best and outbox.picture is None and self.uplink.accepted
        self._picture_asked = False
        room = self.gate.picture_bytes(self.board.millivolts()) if best or asked else 0
        self._picture_owed = best and room < _LEAST_PICTURE_BYTES and watcher.count > 0
        if room < (_JPEG_BYTES if asked else _LEAST_PICTURE_BYTES):
            return
        if self._pictured_change != self._change:
            outbox.abandon_picture()
        outbox.drop_picture()
        self._pictured_change = self._change
        self._pictured_s = self._captured_s
        if best and room >= _JPEG_BYTES and self.uplink.accepted and (jpeg := self.board.jpeg()):
            outbox.add_picture(jpeg, len(jpeg), self._captured_s, self._captured_ms, False)
            self._batches_left += len(jpeg) // packets.PIECE_BYTES
            self._deliver()
            if outbox.picture is None:
                return
            outbox.drop_picture()  # the next capture ends it, and a part of it shows nothing
        if length := self._pictures.code(watcher.view, self.model.DEFAULT_LEVEL, room):
            outbox.add_picture(self._pictures.data, length, self._captured_s, self._captured_ms, asked)
            if asked:
                self._deliver()
                outbox.drop_picture()

    def _finish(self) -> None:
        """Tell the host what it lacks, and store what it has not taken."""
        outbox = self.outbox
        ripe = outbox.picture is None or self._captured_s >= self._pictured_s + _RIPE_S
        needs_host = self._confirmed < 0 or (ripe and self._may_send_picture())
        self.gate.must_connect = needs_host or not self.uplink.on_air
        if not self._unreachable or self._broadcasts():
            self._report(needs_host)
        self._due = 0
        outbox.save_entries()
        if ripe:
            outbox.save_picture()

    def _may_send_picture(self) -> bool:
        gate = self.gate
        return self.outbox.has_pictures and (gate.steady or gate.picture_bytes(self.board.millivolts()) > 0)

    # Serving the host

    def _may_send_batch(self) -> bool:
        if self._batches_left <= 0:
            return False
        if self.gate.steady:
            return self.outbox.has_entries or self.outbox.has_pictures
        if not self.outbox.has_entries:
            return self._may_send_picture()
        return self._batches_left == BATCHES or self.gate.affords_packet(self.board.millivolts())

    def _expects_reply(self) -> bool:
        return self._on_offer != NO_WINDOW or self._may_send_batch()

    def _awaits_host(self) -> bool:
        return self._on_offer != NO_WINDOW or self.outbox.in_flight or not self.uplink.accepted

    def _repeat(self, afresh: bool, again: bool) -> None:
        Reporter._repeat(self, afresh, again)
        if self._on_offer != NO_WINDOW:
            self._due |= _RESULT

    def _obey(self, kind: int, window: int) -> None:
        numbers = self.uplink.numbers
        if kind == ENOUGH and window == self._on_offer:
            self._on_offer = NO_WINDOW
            if 0 <= numbers[1] < self.model.CLASSES:
                self.watcher.overrule(numbers[1], min(numbers[2], CERTAIN))
        elif kind == LOOK:
            self._picture_asked = True
        elif kind == NOTED:
            self._due |= _RESULT * (self._on_offer != NO_WINDOW)
            if window:
                self._heartbeat_s = 0  # a new host learns what is there
        Reporter._obey(self, kind, window)
        if not self.outbox.has_entries:
            self._confirmed = self._change

    def _send_next(self) -> bool:
        if not self.uplink.accepted:
            return False
        outbox = self.outbox
        if self._due and (self._due & ~_VIEW or not outbox.has_entries):
            return self._send_news()
        if (outbox.has_entries or outbox.has_pictures) and not outbox.in_flight and self._may_send_batch():
            self._send_batch()
            return True
        return self._on_offer != NO_WINDOW and self._sender.send_next()

    def _send_news(self) -> bool:
        uplink = self.uplink
        numbers = uplink.numbers
        due = self._due & -self._due
        self._due -= due
        now = self.board.ticks_ms()
        age_ms = ticks_diff(now, self._captured_at)
        if due == _TRIGGER:
            numbers[0] = self._trigger_window
            numbers[1] = ticks_diff(now, self._woke_at) // packets.AGE_UNIT_MS
            numbers[2] = self.millivolts
            uplink.send(packets.TRIGGER, 3)
        elif due == _RESULT:
            window, label, confidence, level, exit = self._result
            offered = window == self._on_offer
            price = self.gate.byte_price * offered
            packets.fill_result(
                numbers, window, label, confidence, self.millivolts, price, age_ms, level, exit, offered
            )
            uplink.send_with(packets.RESULT, packets.RESULT_NUMBERS, self._box, len(self._box))
        elif due:
            numbers[0] = self._change
            numbers[1] = self._change - self._confirmed
            numbers[2] = between(self._changed_s, self._changed_ms, self._captured_s, self._captured_ms)
            numbers[3] = age_ms // packets.AGE_UNIT_MS
            numbers[4] = self.millivolts
            uplink.send_with(packets.VIEW, 5, self.watcher.subjects, self.watcher.count * SUBJECT_BYTES)
        return due > 0

    # Resting

    def _idle_until(self, deadline: int) -> None:
        """On steady power the node listens, and looks early if its trigger fires."""
        board = self.board
        if not self.gate.armed:
            self._serve_until(deadline)
            return
        while not self._triggered and (left_ms := ticks_diff(deadline, board.ticks_ms())) > 0:
            self.step(min(left_ms, _TRIGGER_POLL_MS))
            self._triggered = board.triggered()

    def _rest(self, duration_ms: int, looked: bool) -> None:
        gate = self.gate
        uplink = self.uplink
        gate.deep = gate.deep and self.store is not None  # which alone could keep the background
        long = duration_ms > packets.heartbeat_ms(gate.period_ms, False)
        if looked and long and not (uplink.accepted or uplink.on_air or self._unreachable):
            self._deliver()
        if not looked:
            self.clock.update()
        elif duration_ms > 1000 * _RIPE_S:
            self.outbox.save_picture()
        announce = long or gate.deep if looked else gate.trusting and (self._heartbeat_due() or long)
        self._sleep(duration_ms, announce and (uplink.accepted or uplink.on_air), False)

    def _suspend(self) -> None:
        watcher = self.watcher
        self.outbox.abandon()
        if self.store and self.store.begun and watcher.worth_saving:
            self.store.save_state(watcher.view, watcher.save(watcher.view))
        Reporter._suspend(self)


def _census_of(subjects: bytes) -> bytes:
    return b"".join(sorted(subjects[at : at + 2] for at in range(0, len(subjects), SUBJECT_BYTES)))
