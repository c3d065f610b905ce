"""The node's end of a connection: it meets a host, reads requests, and sends one packet at a time.

The handshake has two round trips. The node's HELLO offers a nonce, and a host's WELCOME takes it up: that
makes a session. The node's STATUS then says who it is, and the host's NOTED accepts it. Anyone may knock, and
a hello may go unheard, so the old session stands until a welcome replaces it. A radio that sleeps loses its
connection but keeps its session, in which it then broadcasts.

    state      call           call afresh, knock   welcome           noted      silence    hang up
    ALONE      hello          hello                GREETED, status   -          -          -
    GREETED    status         hello                GREETED, status   ACCEPTED   -          ALONE
    ACCEPTED   -              hello                GREETED, status   -          GREETED    ON_AIR
    ON_AIR     hello          hello                GREETED, status   -          -          -

There is no queue of packets. Callers keep what they owe, and make the next packet when `flush` agrees.
"""

import struct
from array import array

from specinf_node.compat import const, ticks_diff
from specinf_node.protocol import packets, wire
from specinf_node.protocol.packets import ENOUGH, HELLO, NOTED, OPEN_SALT, STATUS, pack, unpack
from specinf_node.protocol.wire import gather, salt_of, unframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.clock import Clock
    from specinf_node.interfaces import Board
    from specinf_node.protocol.broadcast import Broadcaster

_ALONE = const(0)
_GREETED = const(1)
_ACCEPTED = const(2)
_ON_AIR = const(3)

_CALL = const(0)
_AFRESH = const(1)
_WELCOME = const(2)
_NOTED = const(3)
_SILENCE = const(4)
_HANG_UP = const(5)

# For each state and event, the next state and the packet that falls due.
_HANDSHAKE = (
    ((_ALONE, HELLO), (_ALONE, HELLO), (_GREETED, STATUS), (_ALONE, 0), (_ALONE, 0), (_ALONE, 0)),
    ((_GREETED, STATUS), (_GREETED, HELLO), (_GREETED, STATUS), (_ACCEPTED, 0), (_GREETED, 0), (_ALONE, 0)),
    ((_ACCEPTED, 0), (_ACCEPTED, HELLO), (_GREETED, STATUS), (_ACCEPTED, 0), (_GREETED, 0), (_ON_AIR, 0)),
    ((_ON_AIR, HELLO), (_ON_AIR, HELLO), (_GREETED, STATUS), (_ON_AIR, 0), (_ON_AIR, 0), (_ON_AIR, 0)),
)

_INBOX_BYTES = const(128)
_READS_AT_ONCE = const(8)  # so that endless noise cannot hold up the loop
_REQUEST_ROOM = const(32)
_FRESH_MS = const(1000)  # after the welcome; a time from the host that comes later may be that stale
_BLOCKED_POLL_MS = const(5)  # a link says when something arrives, but not when it has room again

# The numbers in each request.
_NUMBERS = {
    NOTED: 2,
    packets.HEARD: 1,
    packets.MORE: 3,
    ENOUGH: 1,
    packets.RECEIPT: 1,
    packets.LOOK: 0,
}
_OPEN = wire.Channel(OPEN_SALT)


class Uplink:
    """A packet to send is made in `body` or `numbers`, and a request's numbers arrive in `numbers`."""

    def __init__(
        self, board: "Board", clock: "Clock", digest: bytes, key: "bytes | None", period_ms: int = 0
    ) -> None:
        self.body = bytearray(wire.BODY_ROOM)
        self.numbers = array("i", bytearray(4 * packets.RESULT_NUMBERS))
        self.channel = _OPEN  # until there is a session
        self.accepted = self.on_air = False  # the state, for those who ask at every step
        self.cold = True  # whether no host has yet learnt that the node lost power or was reset
        self.zones = b""  # that a watching node ignores
        self.ready = False  # whether `flush` has agreed, and would again without writing anything
        self.written = 0  # of the line on its way out

        self._board = board
        self._link = board.link
        self._clock = clock
        self._digest = digest
        self._key = key
        self._period_ms = period_ms
        self._state = _ALONE
        self._due = 0  # the kind of the handshake's next packet
        self._nonce = b""  # on offer until a host takes it up
        self._nonces = self._welcomed_at = 0
        self._broadcaster: "Broadcaster | None" = None

        self._line = bytearray(wire.MAX_LINE)
        self._length = 0
        self._inbox = bytearray(_INBOX_BYTES)
        self._filled = 0  # or 0 once all of it has been read
        self._cursor = array("i", (0, wire.INVALID))
        self._escaped = bytearray(2 * _REQUEST_ROOM)

    def call(self, afresh: bool) -> None:
        """Try for the host's attention. `afresh` offers a new session, in case it has forgotten this one."""
        self._move(_AFRESH if afresh else _CALL)

    def note_silence(self) -> None:
        self._move(_SILENCE)

    def hang_up(self) -> None:
        """The link is about to sleep. One that broadcasts loses its connection, and what was on its way."""
        if self._link.broadcasts:
            self._move(_HANG_UP if self._broadcaster else _SILENCE)
            self._due = self._length = self.written = 0

    def receive(self) -> int:
        """The kind of the next packet that has come from the session's host, or 0."""
        if not self._filled:
            self._filled = self._link.readinto(self._inbox)
        return self._filled and self._take_lines()

    def flush(self) -> bool:
        """Write what the link will take. True if the caller may now send a packet over the connection."""
        while True:
            if self._length:
                self.written += self._link.write(self._line, self.written, self._length)
                if self.written < self._length:
                    return False
                self.written = self._length = 0
            if not self._due:
                self.ready = self.accepted or self._state == _GREETED
                return self.ready
            if self._due == HELLO:
                self._send_hello()
            else:
                self._send_status()
            self._due = 0

    def wait(self, timeout_ms: int) -> None:
        self._link.wait(min(timeout_ms, _BLOCKED_POLL_MS) if self._length else timeout_ms)

    def blocked(self) -> bool:
        return self._length > 0

    def send(self, kind: int, count: int) -> None:
        """Send the first `count` of `numbers`."""
        body = self.body
        body[0] = kind
        stop = pack(body, 1, self.numbers, count)
        if self.on_air:
            self.send_body(stop)
        else:
            self.ready = False
            self._length = self.channel.frame(body, stop, self._line)

    def send_with(self, kind: int, count: int, tail: "bytes | bytearray", tail_bytes: int) -> None:
        """As `send`, and then the start of `tail`."""
        body = self.body
        body[0] = kind
        self.send_body(wire.copy(body, pack(body, 1, self.numbers, count), tail, 0, tail_bytes))

    def send_body(self, count: int) -> None:
        """On the air it leaves at once, and otherwise at the next `flush`."""
        if self.on_air and self._broadcaster:
            self._broadcaster.send(self.body, count)
        else:
            self.ready = False
            self._length = self.channel.frame(self.body, count, self._line)

    def _move(self, event: int) -> None:
        state, due = _HANDSHAKE[self._state][event]
        self._state = state
        self._due = due or self._due
        self.accepted = state == _ACCEPTED
        self.on_air = state == _ON_AIR
        self.ready = False

    def _send_hello(self) -> None:
        self._nonce = self._nonce or self._new_nonce()
        body = self.body
        body[0] = HELLO
        body[1] = packets.VERSION
        body[2] = 1 if self._key else 0
        wire.copy(body, 3, self._nonce, 0, packets.NONCE_BYTES)
        self._length = _OPEN.frame(body, packets.HELLO_BYTES, self._line)

    def _new_nonce(self) -> bytes:
        """It comes from the boot's id and a count, so it is new even if chance repeats."""
        self._nonces += 1
        block = self._clock.boot_id + struct.pack("<I", self._nonces) + self._board.random(4)
        if not self._key:
            return struct.pack("<I", wire.checksum(block, len(block))) + block[-4:]
        from specinf_node.protocol.security import encrypted

        return bytes(encrypted(self._board.aes, self._key, block)[: packets.NONCE_BYTES])

    def _send_status(self) -> None:
        body = self.body
        numbers = self.numbers
        body[0] = STATUS
        at = wire.copy(body, 1, self._clock.boot_id, 0, packets.BOOT_ID_BYTES)
        at = wire.copy(body, at, self._digest, 0, packets.DIGEST_BYTES)
        numbers[0] = self.cold
        numbers[1] = self._period_ms
        numbers[2] = self._board.millivolts()
        self._clock.update()
        numbers[3] = self._clock.seconds
        numbers[4] = self._clock.ms
        self.send_body(wire.copy(body, pack(body, at, numbers, 5), self.zones, 0, len(self.zones)))

    def _take_lines(self) -> int:
        cursor = self._cursor
        reads = _READS_AT_ONCE
        while self._filled:
            length = gather(self._inbox, self._filled, cursor, self._escaped, 2 * _REQUEST_ROOM)
            if cursor[0] == self._filled:
                cursor[0] = self._filled = 0
            if length and (kind := self._take(length)):
                return kind
            if not self._filled and (reads := reads - 1):
                self._filled = self._link.readinto(self._inbox)
        return 0

    def _take(self, length: int) -> int:
        body = self.body
        count = unframe(self._escaped, length, body, _REQUEST_ROOM)
        if count < 0:
            return 0
        salt = salt_of(body, count)
        if salt == OPEN_SALT:
            if body[0] == packets.KNOCK:
                self._move(_AFRESH)
        elif salt == self.channel.salt:
            return self._take_request(self.channel.open(body, count))
        elif self._nonce and salt == packets.session_salt(self._nonce) and body[0] == packets.WELCOME:
            return self._take_welcome(salt, count)
        return 0

    def _take_request(self, count: int) -> int:
        body = self.body
        numbers = self.numbers
        kind = body[0]
        if kind not in _NUMBERS:
            return 0
        numbers[1] = -1  # the label of an ENOUGH that has none
        stop = unpack(body, 1, count, numbers, _NUMBERS[kind])
        if kind == ENOUGH and stop < count:
            stop = unpack(body, 1, count, numbers, 3)
        if stop != count:
            return 0
        if kind == NOTED:
            self._move(_NOTED)
            self.cold = False
            if numbers[1] and ticks_diff(self._board.ticks_ms(), self._welcomed_at) < _FRESH_MS:
                self._clock.date(numbers[1])
        return kind

    def _take_welcome(self, salt: int, count: int) -> int:
        channel = wire.Channel(salt)
        aes = self._board.aes if self._key else None
        if aes and self._key:
            from specinf_node.protocol.security import Cipher, session_key

            key = session_key(aes, self._key, self._nonce, bytes(self.body[1 : packets.WELCOME_BYTES]))
            channel.cipher = Cipher(aes, key, True)
        if channel.open(self.body, count, packets.WELCOME_BYTES) != packets.WELCOME_BYTES:
            return 0
        if aes and self._key and self._link.broadcasts:
            from specinf_node.protocol.broadcast import TAG_BYTES, Broadcaster, hint_of
            from specinf_node.protocol.security import Ccm

            self._clock.update()
            ccm = Ccm(aes, key, TAG_BYTES)
            self._broadcaster = Broadcaster(self._link, self._clock, ccm, hint_of(aes, self._key))
        self.channel = channel
        self._nonce = b""
        self._welcomed_at = self._board.ticks_ms()
        self._move(_WELCOME)
        return packets.WELCOME
