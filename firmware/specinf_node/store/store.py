"""The node's flash: entries and pictures for an absent host, its state for a deep sleep, and its clock.

Four logs share the blocks. The ledger is a log of which only the last record counts. It says where the others
start, so a record is released by a later ledger, and a cut before that only has it delivered again.

When blocks run out, the oldest pictures go first, and then the oldest entries. One block always stays free
for the ledger, which counts each loss before it happens.

Each new block is the least worn, and is refused if it is ahead of a schedule that spreads its erasures over
ten years of the node's clock. Pictures and the state have the tighter schedule, and so give way to entries.

BTHome's counter must never repeat or go back, even if all the flash is erased, and only the world's clock
outlasts that. So a tool starts the counter at four for each second of that clock, and until one has, the
store gives none. It then rises by two for each second of the node's clock, within a lease that each ledger
renews. A loss of power skips the rest of the lease, which is at most half the epoch so far. So the counter
stays behind the world's clock, and the next tool starts it higher.
"""

from array import array
from struct import pack, unpack_from

from specinf_node.compat import const
from specinf_node.protocol.packets import (
    BOOT_ID_BYTES,
    DIGEST_BYTES,
    ENTRY_HEAD,
    ENTRY_HEAD_BYTES,
    ENTRY_KIND,
    LAST_PIECE,
    MAX_ENTRY,
    NUMBER_MASK,
)
from specinf_node.protocol.wire import copy
from specinf_node.store.log import MAX_RECORD, Blocks, stored_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from specinf_node.clock import Clock
    from specinf_node.interfaces import Board, Storage

ENTRIES = const(0)
PICTURES = const(1)
_STATE = const(2)
_LEDGER = const(3)

# The epoch; the clock's seconds, and their lead on the board's; its offset, and whether that is dated; the
# counter's base, and its second; entries and pictures lost; the start of three logs; the digest.
_NUMBERS = "<9I6I"
_LEDGER_BYTES = const(68)
_STARTS_AT = const(9)

_LIFE_S = const(3653 * 86_400)
_LATEST_S = const(30 * 365 * 86_400)  # so that no record can push the clock past what a packet holds
_ENTRY_PERCENT = const(85)  # of a block's erasures; the ledger has the rest
_EXTRA_PERCENT = const(60)
_ADVANCE_PERCENT = const(2)  # that a new node may spend at once
_DRIFT_S = const(3600)  # between the ledgers that only correct the clock's offset
_LONGEST_LEASE_S = const(2048)
_UNIX_2025_S = 1_735_689_600  # a base is in seconds since then, so counters last until 2059
_LEAST_BASE = const(1 << 24)  # a lower one is not from a tool
_LAST_COUNTER = 0xFFFFFFFF


class Store:
    """It writes only what `affords(bytes)` agrees to, and the boot's id is safe to use once it has `begun`.

    `warm` says that the board's clock has run since the last boot. If not, a new epoch starts.
    """

    def __init__(
        self,
        board: "Board",
        storage: "Storage",
        clock: "Clock",
        digest: bytes,
        affords: "Callable[[int], bool]",
        warm: bool,
    ) -> None:
        self.pool = pool = Blocks(storage, _LEDGER + 1)
        self.logs = pool.logs
        self._clock = clock
        self._digest = digest
        self._affords = affords
        self._board = board
        self._counter = 0

        ledger = self._load()
        epoch, seconds, self._lead_s, clock.offset_s, dated, self._base, self._based_s = ledger[:7]
        self.lost = array("i", ledger[7:_STARTS_AT])  # entries and pictures, of which no host has been told
        self._committed_s = seconds
        self._committed_offset_s = clock.offset_s if dated else 0
        board_s = board.clock_s()
        now_s = board_s + self._lead_s & NUMBER_MASK
        self.begun = warm and board_s >= 0 and 0 < seconds <= now_s < seconds + _LIFE_S
        if self.begun:
            clock.dated = bool(dated)
        else:
            epoch = (epoch if seconds else int.from_bytes(board.random(3), "big") << 6) + 1 & NUMBER_MASK
            now_s = min(max(seconds, self._newest_s(ENTRIES), self._newest_s(PICTURES)) + 1, _LATEST_S)
            self._lead_s = now_s - board_s & NUMBER_MASK
            if self.has_counter():
                self._base = self._unused_base()
            self._based_s = now_s
            self._clear(_STATE)
        self._epoch = epoch
        self.changed = not self.begun  # whether the ledger is out of date
        clock.resume(epoch, now_s)

    def commit(self) -> bool:
        """Write the ledger if it is out of date. False if that has to wait."""
        clock = self._clock
        if clock.dated and abs(clock.offset_s - self._committed_offset_s) > 1:
            self.changed |= not self._committed_offset_s or clock.seconds > self._committed_s + _DRIFT_S
        if not self.changed:
            return True
        ledger = self.logs[_LEDGER]
        if not self._affords_record(_LEDGER, _LEDGER_BYTES):
            return False
        numbers = [self._epoch, clock.seconds, self._lead_s, clock.offset_s, clock.dated]
        numbers += [self._base & NUMBER_MASK, self._based_s, self.lost[ENTRIES], self.lost[PICTURES]]
        for log in self.logs[:_LEDGER]:
            numbers += [log.place(), log.offset]
        if not ledger.append(pack(_NUMBERS, *numbers) + self._digest, 0, _LEDGER_BYTES):
            self._fail()
            return False
        while len(ledger.blocks) > 1:
            ledger.drop()
        self._committed_s = clock.seconds
        self._committed_offset_s = clock.offset_s if clock.dated else 0
        self.changed = False
        self.begun = True
        return True

    def suspend(self) -> bool:
        """Before a deep sleep. False if the next boot's clock could start behind this one's.

        Asleep, the board's clock keeps the time, and it may have run slower than the node's while awake.
        """
        lead_s = self._clock.seconds - self._board.clock_s() & NUMBER_MASK
        if not self.begun or not 0 < lead_s - self._lead_s & NUMBER_MASK < _LIFE_S:
            return self.begun
        self._lead_s = lead_s
        self.changed = True
        return self.commit()

    def append(self, number: int, data: "bytes | bytearray", start: int, length: int) -> bool:
        """False if it has to wait: for energy, for room, or for the schedule of wear."""
        log = self.logs[number]
        if not self._affords_record(number, length):
            return False
        if not log.has_room(length) and not self._make_room(number):
            return False
        return log.append(data, start, length)

    def first(self, number: int) -> bool:
        """Whether a log holds anything. It skips what no batch could carry, which only damage leaves."""
        log = self.logs[number]
        while (length := log.first()) > MAX_ENTRY:
            log.offset += stored_bytes(length)
        return length > 0

    def copy_first(self, number: int, body: bytearray, at: int, stop: int) -> "tuple[int, int]":
        """Put a log's oldest records in `body[at:stop]`. Gives their end, and their bytes in the log."""
        extent = 0
        for length in self.logs[number].records():
            if at + 1 + length > stop:
                break
            at = copy(body, at, self.pool.record, 0, 1 + length)
            extent += stored_bytes(length)
        return at, extent

    def save_state(self, buffer: bytearray, length: int) -> bool:
        """The last state stays whole until this one is."""
        log = self.logs[_STATE]
        while len(log.blocks) > self._blocks_for(length):  # what a cut has left
            log.drop(len(log.blocks) - 1)
        earlier = len(log.blocks)
        log.close()
        for start in range(0, length, MAX_RECORD):
            if not self.append(_STATE, buffer, start, min(length - start, MAX_RECORD)):
                while len(log.blocks) > earlier:
                    log.drop(earlier)
                return False
        for _ in range(earlier):
            log.drop()
        self.changed = True
        return self.commit()

    def load_state(self, buffer: bytearray, length: int) -> bool:
        log = self.logs[_STATE]
        at = 0
        for index in range(min(len(log.blocks), self._blocks_for(length))):
            for count in log.records(index):
                if count != min(length - at, MAX_RECORD):
                    return False
                at = copy(buffer, at, self.pool.record, 1, count)
        if at < length:
            self._clear(_STATE)
        return at == length

    def commission(self, unix_s: int) -> bool:
        """For a tool, whose power pays: make nonces new, even after an erasure. False if that has failed."""
        if unix_s - _UNIX_2025_S > NUMBER_MASK:
            return False
        self._affords = lambda count: True
        self._epoch = unix_s - _UNIX_2025_S & NUMBER_MASK
        self._clock.update()
        self._base = max(self._unused_base(), unix_s - _UNIX_2025_S)
        self._based_s = self._clock.seconds
        self.changed = True
        return self.commit() and self.has_counter()

    def has_counter(self) -> bool:
        return _LEAST_BASE <= self._base <= NUMBER_MASK

    def next_counter(self) -> int:
        """A number above all that came before, in any boot; or 0 for now."""
        seconds = self._clock.seconds
        if not self.has_counter():
            return 0
        if seconds >= self._lease_end_s():
            self.changed = True
            if not self.commit():
                return 0
        first = 4 * self._base + 2 * (seconds - self._based_s)
        if self._counter > first or first >= _LAST_COUNTER:
            return 0
        self._counter = max(first, self._counter + 1)
        return self._counter

    def _lease_end_s(self) -> int:
        return self._committed_s + min(max(self._committed_s - self._based_s, 0) // 2 + 1, _LONGEST_LEASE_S)

    def _unused_base(self) -> int:
        """One above every counter that the last ledger allows."""
        return self._base + max(self._lease_end_s() - self._based_s + 1, 0) // 2

    def _fail(self) -> None:
        """The flash has not taken a ledger. The node must not fall silent, so chance names its boot."""
        ledger = self.logs[_LEDGER]
        if len(ledger.blocks) > 1:
            ledger.drop(len(ledger.blocks) - 1)
        if not self.begun:
            self._clock.boot_id = self._board.random(BOOT_ID_BYTES)
            self.begun = True

    def _load(self) -> "tuple[int, ...]":
        """The last ledger's numbers, with the logs set to them. Its block alone stays in the ledger's log."""
        log = self.logs[_LEDGER]
        while log.blocks and not self.pool.read(log.blocks[-1], log.offset):
            log.drop(len(log.blocks) - 1)
        while len(log.blocks) > 1:
            log.drop()
        record = log.last()
        if len(record) != _LEDGER_BYTES:
            record = bytes(_LEDGER_BYTES)
        numbers = [number & NUMBER_MASK for number in unpack_from(_NUMBERS, record)]
        for number in range(_LEDGER):
            self.logs[number].seek(
                numbers[_STARTS_AT + 2 * number], numbers[_STARTS_AT + 2 * number + 1] & ~3
            )
            if record[-DIGEST_BYTES:] != self._digest and number < _STATE:  # their labels are another model's
                numbers[_STARTS_AT - 2 + number] += self._clear(number)
        return tuple(numbers)

    def _newest_s(self, number: int) -> int:
        entry = self.logs[number].last()
        return unpack_from(ENTRY_HEAD, entry)[2] & NUMBER_MASK if len(entry) >= ENTRY_HEAD_BYTES else 0

    def _affords_record(self, number: int, length: int) -> bool:
        erased = 0 if self.logs[number].has_room(length) else self.pool.storage.block_bytes
        return self._affords(stored_bytes(length) + erased)

    def _make_room(self, number: int) -> bool:
        pool = self.pool
        if len(pool.free) < 2:
            victim = PICTURES if self.logs[PICTURES].blocks else ENTRIES
            log = self.logs[victim]
            if not log.blocks or (victim == ENTRIES and number != ENTRIES):
                return False
            if not self._may_erase(number, log.blocks[0]) or not self._affords(3 * pool.storage.block_bytes):
                return False
            self.lost[victim] += self._drop(victim)
            self.changed = True
        return self.commit() and len(pool.free) > 1 and self._may_erase(number, pool.least_worn())

    def _may_erase(self, number: int, block: int) -> bool:
        cycles = self.pool.storage.cycles // 100
        percent = _ENTRY_PERCENT if number == ENTRIES else _EXTRA_PERCENT
        earned = self._clock.seconds // (_LIFE_S // (cycles * (percent - _ADVANCE_PERCENT)))
        return self.pool.erasures[block] < cycles * _ADVANCE_PERCENT * percent // _ENTRY_PERCENT + earned

    def _drop(self, number: int) -> int:
        """Free a log's first block, and count the entries or pictures that end in it."""
        log = self.logs[number]
        record = self.pool.record
        count = sum(number == ENTRIES or record[1] & ENTRY_KIND == LAST_PIECE for _ in log.records())
        log.drop()
        return count

    def _clear(self, number: int) -> int:
        return sum(self._drop(number) for _ in range(len(self.logs[number].blocks)))

    def _blocks_for(self, length: int) -> int:
        pieces = -(-length // MAX_RECORD)
        return -(-pieces // (self.pool.storage.block_bytes // stored_bytes(MAX_RECORD) - 1))
