"""What a node owes its host until the host gives a receipt: entries, and then pictures, each oldest first.

They start in RAM, and move to the store only if the host does not take them. One batch is in flight at a
time, and always starts at the oldest. So order needs no numbers, and a repeat costs the host only a
comparison.

    in flight   send                 receipt with its tag     rewind, or a move to the store
    nothing     a batch, a new tag   -                        -
    a batch     -                    release it; nothing      nothing
"""

from array import array
from struct import pack_into

from specinf_node.compat import const
from specinf_node.protocol import packets
from specinf_node.protocol.packets import (
    BATCH,
    DATED,
    ENTRY_HEAD,
    ENTRY_HEAD_BYTES,
    LAST_PIECE,
    PIECE,
    PIECE_BYTES,
    TAGS,
    pack,
)
from specinf_node.protocol.wire import copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.clock import Clock
    from specinf_node.protocol.uplink import Uplink
    from specinf_node.store.store import Store

# What a batch is taken from. The first two are the store's logs.
_STORED_ENTRIES = const(0)
_STORED_PICTURES = const(1)
_ENTRIES = const(2)
_PICTURE = const(3)
_NOTHING = const(-1)

_BATCH_ROOM = const(244)  # leaves room for the seal
_MOST_IN_RAM = const(64)
_MOST_LOST = const(16383)  # in a batch: two bytes


class Outbox:
    def __init__(self, uplink: "Uplink", clock: "Clock", store: "Store | None") -> None:
        self.lost = store.lost if store else array("i", (0, 0))  # entries and pictures
        self.has_entries = self.has_pictures = False  # a loss to tell counts as an entry
        self.in_flight = False
        self.receipts = 0
        self.picture: "bytes | bytearray | memoryview | None" = None  # the one in RAM
        self._uplink = uplink
        self._clock = clock
        self._store = store
        self._entries: "list[bytes]" = []
        self._picture_time = (0, 0)
        self._picture_flag = self._picture_at = self._picture_stop = 0
        self._source = _NOTHING
        self._tag = self._extent = self._told_entries = self._told_pictures = 0  # of the batch in flight
        self._note_what_is_left()

    def add(self, kind: int, serial: int, seconds: int, ms: int, contents: "bytes | bytearray") -> None:
        if len(self._entries) == _MOST_IN_RAM:
            self.rewind()
            self._entries.pop(0)
            self.count_lost(_STORED_ENTRIES, 1)
        head = bytearray(ENTRY_HEAD_BYTES)
        self._write_head(head, 0, kind, seconds, ms, serial)
        self._entries.append(bytes(head + contents))
        self.has_entries = True

    def add_picture(
        self, data: "bytes | bytearray | memoryview", length: int, seconds: int, ms: int, asked: bool
    ) -> None:
        """It takes the place of the one in RAM. `data` must stay as it is while it is `picture`."""
        self.drop_picture()
        self.picture = data
        self._picture_time = (seconds, ms)
        self._picture_flag = packets.ASKED if asked else 0
        self._picture_at = 0
        self._picture_stop = length
        self.has_pictures = True

    def drop_picture(self) -> None:
        self.rewind()
        self.picture = None
        self._note_what_is_left()

    def count_lost(self, what: int, count: int) -> None:
        """`what` is 0 for entries and 1 for pictures."""
        self.lost[what] += count
        self.has_entries = self.has_entries or count > 0
        if self._store and count:
            self._store.changed = True

    def last_entry(self) -> bytes:
        """The newest that the store holds, or nothing."""
        return self._store.logs[_STORED_ENTRIES].last() if self._store else b""

    def save_entries(self) -> None:
        """Move entries to the store, as far as it takes them."""
        store = self._store
        entries = self._entries
        if store and entries:
            self.rewind()
            while entries and store.append(_STORED_ENTRIES, entries[0], 0, len(entries[0])):
                entries.pop(0)
            self._note_what_is_left()

    def save_picture(self) -> None:
        """Move the picture to the store. Its start is its coarse part, so as much as is taken will do."""
        store = self._store
        if not store or self.picture is None or self._entries:
            return
        self.rewind()
        began_at = self._picture_at
        while self._picture_at < self._picture_stop:
            length = self._make_piece(0)
            if not store.append(_STORED_PICTURES, self._uplink.body, 0, length):
                break
            self._picture_at += length - ENTRY_HEAD_BYTES
        if self._picture_at > began_at:
            self.picture = None
        self._note_what_is_left()

    def abandon_picture(self) -> None:
        """Store the picture, or else count it as lost."""
        self.save_picture()
        if self.picture is not None:
            self.count_lost(_STORED_PICTURES, not self._picture_at)
            self.drop_picture()

    def abandon(self) -> None:
        """RAM is about to go."""
        self.rewind()
        self.save_entries()
        self.count_lost(_STORED_ENTRIES, len(self._entries))
        self._entries.clear()
        self.abandon_picture()

    def rewind(self, new_host: bool = False) -> None:
        self.in_flight = False
        if new_host:
            self._picture_at = 0

    def send_next(self) -> None:
        """Send a batch. None is in flight, and there are entries or pictures."""
        uplink = self._uplink
        body = uplink.body
        numbers = uplink.numbers
        self._clock.update()
        self._tag = numbers[0] = self.receipts % TAGS * TAGS + (self._tag + 1) % TAGS
        numbers[1] = self._clock.seconds
        numbers[2] = self._clock.ms
        lost = self.lost
        self._told_entries = numbers[3] = lost[0] and min(lost[0], _MOST_LOST)
        self._told_pictures = numbers[4] = lost[1] and min(lost[1], _MOST_LOST)
        body[0] = BATCH
        at = pack(body, 1, numbers, 5)
        self._extent = 0
        if self.has_entries and self._is_stored(_STORED_ENTRIES):
            at = self._pack_stored(_STORED_ENTRIES, at)
        elif self.has_entries:
            at = self._pack_entries(at)
        elif self._is_stored(_STORED_PICTURES):
            at = self._pack_stored(_STORED_PICTURES, at)
        elif self.picture is not None:
            self._source = _PICTURE
            length = body[at] = self._make_piece(at + 1)
            self._extent = length - ENTRY_HEAD_BYTES
            at += 1 + length
        else:
            self._source = _NOTHING
        self.in_flight = True
        uplink.send_body(at)

    def take_receipt(self, tag: int) -> None:
        if not self.in_flight or tag != self._tag:
            return
        self.in_flight = False
        self.receipts += 1
        store = self._store
        if self._told_entries or self._told_pictures:
            self.lost[0] -= self._told_entries
            self.lost[1] -= self._told_pictures
            if store:
                store.changed = True
        if self._source == _ENTRIES:
            del self._entries[: self._extent]
        elif self._source == _PICTURE:
            self._picture_at += self._extent
            if self._picture_at == self._picture_stop:
                self.picture = None
                self._picture_at = 0
            else:
                return
        elif store and self._source != _NOTHING:
            store.logs[self._source].offset += self._extent
            store.changed = True
        self._note_what_is_left()

    def _note_what_is_left(self) -> None:
        self.has_entries = bool(self._entries or max(self.lost)) or self._is_stored(_STORED_ENTRIES)
        self.has_pictures = self.picture is not None or self._is_stored(_STORED_PICTURES)

    def _is_stored(self, number: int) -> bool:
        return bool(self._store and self._store.first(number))

    def _pack_stored(self, number: int, at: int) -> int:
        assert self._store
        self._source = number
        at, self._extent = self._store.copy_first(number, self._uplink.body, at, _BATCH_ROOM)
        return at

    def _pack_entries(self, at: int) -> int:
        self._source = _ENTRIES
        body = self._uplink.body
        for entry in self._entries:
            if at + 1 + len(entry) > _BATCH_ROOM:
                break
            body[at] = len(entry)
            at = copy(body, at + 1, entry, 0, len(entry))
            self._extent += 1
        return at

    def _make_piece(self, at: int) -> int:
        """Put the picture's next entry in the uplink's body, and give its length."""
        body = self._uplink.body
        offset = self._picture_at
        count = self._picture_stop - offset
        kind = LAST_PIECE
        if count > PIECE_BYTES:
            count = PIECE_BYTES
            kind = PIECE
        seconds, ms = self._picture_time
        self._write_head(body, at, kind | self._picture_flag, seconds, ms, offset)
        return copy(body, at + ENTRY_HEAD_BYTES, self.picture, offset, count) - at

    def _write_head(self, buffer: bytearray, at: int, kind: int, seconds: int, ms: int, serial: int) -> None:
        clock = self._clock
        kind |= DATED if clock.dated else 0
        pack_into(ENTRY_HEAD, buffer, at, kind, clock.boot_id, seconds, ms, clock.offset_s, serial)
