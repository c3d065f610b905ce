"""The host's end of the wire protocol: bytes and a time go in, messages and bytes come out."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from specinf_host.events import Notice, ToUnix
from specinf_host.messages import Booted, Message, Progress, Request, Result, Silent, Triggered
from specinf_host.model import Model
from specinf_host.session.boot import Boot
from specinf_host.session.handshake import KNOCK, Handshake, Malformed, Refused, Session, numbers_of
from specinf_host.session.history import History
from specinf_host.session.lines import LineReader, Packet
from specinf_host.session.presence import WHY_OVERDUE, Contact, Happening, Presence
from specinf_host.session.readings import age_of, read_subjects, read_zones, volts_of
from specinf_node.protocol import packets

if TYPE_CHECKING:
    from specinf_host.session.broadcasts import Broadcasts

KNOCK_GAPS_S = (0.25, 0.5, 1.0, 2.0)  # after these the host waits for the node to call
STRAYS_TO_KNOCK = 8  # packets in a row that do not fit the session
LOSS_NOTICE_GAP_S = 5.0
LOSS_NAMES = {
    "corrupt": "corrupt packets",
    "foreign": "foreign packets",
    "lost": "results lost",
    "pictures_lost": "pictures given up",
    "restarts": "restarts of the node",
}
FAST_STREAM_DIGEST = bytes(packets.DIGEST_BYTES)
BROADCAST_HEADER_BYTES = 7  # of an advertisement, before its manufacturer's data

Heard = Iterator[Message | Notice]


@dataclass(slots=True)
class Counts:
    corrupt: int = 0  # packets with a wrong checksum, cut or too long; and stretches of noise
    foreign: int = 0  # packets of no session, forged, replayed, or of an unknown kind
    lost: int = 0  # results and changes of view that the node had to give up unacknowledged
    pictures_lost: int = 0  # which a full store gives up first
    restarts: int = 0  # losses of power and resets, which take what was only in RAM with them, uncounted


class Connection:
    """To one node. With a key it accepts no other, and with `unix` it tells the node the time.

    `model` is the one that the node must run, or a function that finds one by its digest. With neither, the
    node must be a fast-stream node. Run each iterator to its end, and make the requests that a message calls
    for before taking the next.
    """

    def __init__(
        self,
        name: str,
        model: Model | Callable[[bytes], Model | None] | None = None,
        key: bytes | None = None,
        unix: ToUnix | None = None,
    ) -> None:
        self.name = name
        self.counts = Counts()
        self.random = os.urandom  # a simulation may seed it
        self.wants_link = False  # whether the last broadcast that was overheard calls for a connection
        self._wanted = model
        self._model: Model | None = None
        self._key = key
        self._unix = unix
        self._reader = LineReader()
        self._outgoing = bytearray()
        self._handshake = Handshake(key)
        self._presence = Presence()
        self._history = History(unix)
        self._broadcasts: Broadcasts | None = None
        self._boot: Boot | None = None  # None while the session's node is refused
        self._details: dict[str, Any] = {}  # of its hello
        self._refusal = ""
        self._strays = 0  # since the session last worked
        self._last_batch = ("", 0), 0, 0  # its boot and count of receipts, and the losses that it told
        self._knocked_at = -math.inf
        self._knock_gaps_s: list[float] = []
        self._losses_due = False
        self._losses_told_at = -math.inf

    @property
    def boot_id(self) -> str:
        return self._boot.id if self._boot else ""

    @property
    def heard_at(self) -> float | None:
        """When the last sound packet came."""
        return self._presence.heard_at

    @property
    def asleep_until(self) -> float | None:
        """As announced; None once the node has spoken again."""
        return self._presence.asleep_until

    def opened(self, now: float) -> None:
        """The link has opened, or opened again."""
        self.wants_link = False
        self._presence.opened(now)
        self._knock_gaps_s = list(KNOCK_GAPS_S)
        self._knock(now)

    def closed(self, why: str, now: float) -> list[Message | Notice]:
        """The link has closed. For an announced sleep that is no news."""
        self._handshake = Handshake(self._key)  # what waits in the node's buffers will have stale ages
        self._knock_gaps_s.clear()
        return list(self._lose("closed", why, now))

    def receive(self, data: bytes, now: float) -> Heard:
        for item in self._reader.read(data):
            try:
                if not isinstance(item, str):
                    yield from self._take(item, now)
                elif not self._key:  # with a key, anyone in range could have written it
                    yield Notice(self.name, "log", item)
            except Malformed:
                self._count_stray(now, foreign=True)
            except Refused as refusal:
                self._presence.move("refused")
                if str(refusal) != self._refusal:
                    self._refusal = str(refusal)
                    yield Notice(self.name, "refused", f"the node {refusal}")
        yield from self.tick(now)

    def overhear(self, data: bytes, now: float) -> Heard:
        """Take the manufacturer's data of an advertisement, which may be anyone's."""
        from specinf_host.session.broadcasts import is_hinted

        self.wants_link = self._key is not None and is_hinted(self._key, data)
        if not (self.wants_link and self._broadcasts and self._boot):
            return
        try:
            if body := self._broadcasts.open(data, now):
                wire_bytes = BROADCAST_HEADER_BYTES + len(data)
                yield from self._take_body(self._boot, body, wire_bytes, now, self._broadcasts.late_s)
            self.wants_link = self._history.has_gap
        except Malformed:
            pass  # the node has a session with another host, which a connection will replace
        self._boot.replies.clear()

    def request(self, request: Request) -> None:
        if self._boot:
            self._boot.request(request)

    def look(self) -> None:
        """Ask a watching node for a picture of its next capture, which it gives if it has energy to spare."""
        if self._boot and self._model and self._model.task.watches:
            self._boot.replies.append((packets.LOOK,))

    def tick(self, now: float) -> list[Message | Notice]:
        told: list[Message | Notice] = []
        if self._knock_gaps_s and now >= self._knocked_at + self._knock_gaps_s[0]:
            del self._knock_gaps_s[0]
            self._knock(now)
        if (deadline := self._presence.deadline) is not None and now >= deadline:
            told += self._lose("overdue", WHY_OVERDUE[self._presence.state], now)
        if self._losses_due and now >= self._losses_told_at + LOSS_NOTICE_GAP_S:
            self._losses_told_at = now
            told += self._untold_losses()
        return told

    @property
    def wake_at(self) -> float | None:
        """When to call `tick`, if no bytes come first."""
        knock_at = self._knocked_at + self._knock_gaps_s[0] if self._knock_gaps_s else None
        losses_at = self._losses_told_at + LOSS_NOTICE_GAP_S if self._losses_due else None
        return earliest(earliest(knock_at, losses_at), self._presence.deadline)

    def finish(self, now: float) -> list[Message | Notice]:
        """The run is ending: what there is of a picture, and the losses that have not been told."""
        return [*self._history.pause(now), *self._untold_losses()]

    def outgoing(self) -> bytes:
        """The bytes to write to the link now."""
        if self._boot and (session := self._handshake.session):
            for reply in self._boot.replies:
                self._outgoing += session.line(*reply)
            self._boot.replies.clear()
        data = bytes(self._outgoing)
        self._outgoing.clear()
        return data

    def _take(self, packet: Packet | None, now: float) -> Heard:
        handshake = self._handshake
        if packet and (session := handshake.session_with(packet.salt)):
            body = session.open(packet.body)
            if body is None or (session is handshake.offered and body[0] != packets.STATUS):
                raise Malformed
            self._strays = 0
            if body[0] == packets.STATUS:
                yield from self._take_status(session, body, now)
            elif self._boot:
                yield from self._take_body(self._boot, body, packet.wire_bytes, now)
        elif packet and packet.salt == packets.OPEN_SALT:
            welcome = handshake.take_hello(packet.body, self.random)
            if welcome not in self._outgoing:
                self._outgoing += welcome
                handshake.note_welcome()
        else:
            self._count_stray(now, foreign=bool(packet and not handshake.session))
            if self._boot:
                self._boot.repeat_asks(even_if_repeated=False)

    def _take_status(self, session: Session, body: bytearray, now: float) -> Heard:
        (cold, period_ms, millivolts, seconds, ms), zones = numbers_of(body, 5, packets.STATUS_NUMBERS_AT)
        self._details = {"private": bool(self._key)} | ({"zones": read_zones(zones)} if zones else {})
        boot_id = body[1 : 1 + packets.BOOT_ID_BYTES].hex()
        if renewed := self._handshake.take_status(session):
            self._knock_gaps_s.clear()
            if session.key:
                from specinf_host.session.broadcasts import Broadcasts

                self._broadcasts = Broadcasts(session.key, now)
        boot, self._boot = self._boot, None
        self._model = self._choose(bytes(body[1 + packets.BOOT_ID_BYTES : packets.STATUS_NUMBERS_AT]))
        self._presence.period_ms, self._presence.steady = period_ms, not millivolts
        self._history.has_gap = False
        self._refusal = ""
        is_new = boot is None or boot.id != boot_id
        if boot and is_new and cold:
            self.counts.restarts += 1
            self._losses_due = True
        boot = self._boot = Boot(boot_id, self._model) if boot is None or is_new else boot
        boot.clock_s(seconds, ms, now)
        yield from self._note_sign(now)
        if is_new:
            yield Booted(boot_id)
        host_s = round(self._unix(now)) & packets.NUMBER_MASK if self._unix else 0
        boot.replies.append((packets.NOTED, is_new, host_s))
        if renewed:
            boot.repeat_asks(even_if_repeated=True)

    def _choose(self, digest: bytes) -> Model | None:
        wanted = self._wanted
        if wanted is None:
            if digest != FAST_STREAM_DIGEST:
                raise Refused("is a camera, not a fast-stream node: give it as a PORT, not to --audio")
            return None
        if digest == FAST_STREAM_DIGEST:
            raise Refused("sends a fast stream, not frames: give its port to --audio")
        model = wanted(digest) if callable(wanted) else wanted
        if model is None or not model.serves(digest):
            other = f"not {model.name} ({model.digest.hex()})" if model else "which this host does not know"
            raise Refused(f"runs model {digest.hex()}, {other}: give its model to --model, or flash it again")
        return model

    def _take_body(
        self, boot: Boot, body: bytearray, wire_bytes: int, now: float, late_s: float = 0
    ) -> Heard:
        """Any packet of the session but its status, however it has come."""
        kind, model = body[0], self._model
        yield from self._note_sign(now)
        if kind == packets.BATCH and model:
            yield from self._take_batch(boot, model, body, now)
        elif kind == packets.VIEW and model:
            (change, held, since, age, millivolts), data = numbers_of(body, 5)
            subjects = read_subjects(model, data)
            self._note_power(not millivolts, now)
            yield from self._history.pause(now)
            boot_id = bytes.fromhex(boot.id)
            yield from self._history.take_view(
                boot_id, change, held, since, age_of(age) + late_s, subjects, now
            )
            if millivolts:
                yield Progress(0, volts_of(millivolts), 0.0)
        elif kind == packets.SLEEP:
            (duration_ms, prompt), _ = numbers_of(body, 2)
            self._presence.slept(now, duration_ms / 1000, bool(prompt))
            yield from self._history.pause(now)
            yield from boot.drop_all()
        else:
            for message in boot.take(body, wire_bytes):
                if isinstance(message, Result):
                    self._history.note_result(bytes.fromhex(boot.id), message.window)
                if isinstance(message, Result | Triggered | Progress):
                    self._note_power(message.volts is None, now)
                yield message

    def _take_batch(self, boot: Boot, model: Model, body: bytearray, now: float) -> Heard:
        (tag, seconds, ms, lost, pictures_lost), entries = numbers_of(body, 5)
        # A batch with no more receipts behind it than the last one tells that one's losses again.
        receipts = boot.id, tag // packets.TAGS
        told, pictures_told = self._last_batch[1:] if receipts == self._last_batch[0] else (0, 0)
        self._last_batch = receipts, lost, pictures_lost
        self.counts.lost += max(lost - told, 0)
        self.counts.pictures_lost += max(pictures_lost - pictures_told, 0)
        self._losses_due |= lost > told or pictures_lost > pictures_told
        yield from self._history.take_batch(
            model, bytes.fromhex(boot.id), boot.clock_s(seconds, ms, now), entries, now
        )
        boot.replies.append((packets.RECEIPT, tag))

    def _note_sign(self, now: float) -> Iterator[Notice]:
        if self._presence.spoke(now):
            yield Notice(self.name, "hello", "connected", self._details)

    def _note_power(self, steady: bool, now: float) -> None:
        if steady != self._presence.steady:
            self._presence.steady = steady
            self._presence.spoke(now)

    def _lose(self, happening: Happening, why: str, now: float) -> Heard:
        if self._presence.move(happening) and self._presence.state is Contact.GONE:
            yield from self._history.pause(now)
            self._history.note_silence()
            yield Silent()
            yield Notice(self.name, "gone", why)

    def _untold_losses(self) -> list[Notice]:
        if not self._losses_due:
            return []
        self._losses_due = False
        counts = asdict(self.counts)
        names = LOSS_NAMES | (
            {"lost": "changes of view lost"} if self._model and self._model.task.watches else {}
        )
        text = ", ".join(f"{names[name]}: {count}" for name, count in counts.items() if count)
        return [Notice(self.name, "loss", text, counts)]

    def _count_stray(self, now: float, foreign: bool) -> None:
        self.counts.foreign += foreign
        self.counts.corrupt += not foreign
        self._losses_due = True
        self._strays += 1
        adrift = self._strays >= STRAYS_TO_KNOCK or not self._handshake.session
        if adrift and now >= self._knocked_at + KNOCK_GAPS_S[0]:
            self._knock(now)

    def _knock(self, now: float) -> None:
        self._knocked_at = now
        self._outgoing += KNOCK


def earliest(first: float | None, second: float | None) -> float | None:
    return first if second is None else second if first is None else min(first, second)
