"""A node's past, across its boots: changes of view, stored results and pictures, each once and in order.

Entries come oldest first, and again whenever a receipt or the node's note of it was lost. Within an epoch,
boots' ids and serials only rise, so the newest entry that has been handed over tells a repeat.

A broadcast view can get ahead of its entry. It says how many changes the node still holds, and is handed over
only if none before it is missing. Otherwise there is a gap, and the host should connect.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from specinf_host.events import ToUnix
from specinf_host.messages import InView, Message, Picture, Subject
from specinf_host.model import Model
from specinf_host.session.boot import REMEMBERED
from specinf_host.session.handshake import Malformed
from specinf_host.session.readings import age_of, read_result, read_subjects
from specinf_node.compat import ticks_diff
from specinf_node.protocol import packets

EPOCHS = 1024  # whose newest entry is remembered
DATED_VIEWS = 256  # whose time a picture of the same capture can still take
MOST_PICTURE_BYTES = 1 << 20
JITTER_S = 1.0  # of a time that has come through a deep sleep, whose clock counts whole seconds
LAST_SEEN_S = packets.CHANGE_S / 2  # after the last entry, for a subject in view when the node lost power


class Entry(NamedTuple):
    flags: int
    boot: bytes
    seconds: int
    ms: int
    offset_s: int
    serial: int
    contents: bytes

    @property
    def capture(self) -> tuple[bytes, int, int]:
        return self.boot, self.seconds, self.ms


@dataclass(slots=True)
class _Transfer:
    first: Entry
    captured_s: float
    data: bytearray
    told_bytes: int = 0


class History:
    def __init__(self, unix: ToUnix | None) -> None:
        self.has_gap = False
        self._unix = unix
        self._newest: dict[bytes, tuple[bytes, int]] = {}  # boot and serial, by epoch
        self._heard: dict[tuple[bytes, int], None] = {}  # the latest results that came by themselves
        self._dated: dict[tuple[bytes, int, int], float] = {}
        self._ahead: dict[
            tuple[bytes, int], float
        ] = {}  # the times of changes that came before their entries
        self._delays: dict[bytes, float] = {}  # what each epoch's estimates are known to be early by
        self._view = (b"", 0, 0)  # the boot, the change and the time since it, of the last one handed over
        self._viewed_s = -math.inf
        self._occupied = False
        self._transfer: _Transfer | None = None

    def note_result(self, boot: bytes, window: int) -> None:
        _put(self._heard, (boot, window), None, REMEMBERED)

    def note_silence(self) -> None:
        """The engine has been told that nothing is in view."""
        self._occupied = False

    def take_batch(
        self, model: Model, boot: bytes, clock_s: float, data: bytes, now: float
    ) -> Iterator[Message]:
        """`clock_s` is the node's clock now, in the epoch of `boot`."""
        for entry in list(_entries(data)):
            age_s, estimated = self._age_of(entry, boot, clock_s, now)
            kind = entry.flags & packets.ENTRY_KIND
            epoch = _epoch(entry.boot)
            is_new = kind < packets.PIECE and (entry.boot, entry.serial) > self._newest.get(epoch, (b"", 0))
            if estimated:
                # If one falls before the last view, all its epoch moves, so that visits keep their lengths.
                if is_new and epoch not in self._delays:
                    _put(self._delays, epoch, max(self._viewed_s - (now - age_s), 0), EPOCHS)
                age_s = max(age_s - self._delays.get(epoch, 0), 0)
            if (viewed_s := self._ahead.get((entry.boot, entry.serial))) and kind == packets.VIEW_ENTRY:
                _put(self._dated, entry.capture, viewed_s, DATED_VIEWS)
            if kind >= packets.PIECE:
                yield from self._take_piece(entry, now - age_s, now)
            elif is_new:
                self._note_newest(entry.boot, entry.serial)
                try:
                    yield from self._take_entry(model, entry, age_s, estimated, now)
                except Malformed:
                    continue  # it would come for ever, and hold up all the rest

    def take_view(
        self,
        boot: bytes,
        change: int,
        held: int,
        since: int,
        age_s: float,
        subjects: tuple[Subject, ...],
        now: float,
    ) -> Iterator[Message]:
        newest_boot, serial = self._newest.get(_epoch(boot), (b"", 0))
        known = max(serial if newest_boot == boot else -1, change - held)
        self.has_gap = known < 0 or change > known + 1
        if self.has_gap or change < known:
            return
        self._note_newest(boot, change)
        if change > known:
            yield from self._hand_over((boot, change, 0), subjects, age_s + age_of(since), False, now)
            _put(self._ahead, (boot, change), self._viewed_s, DATED_VIEWS)
        if self._view[0] != boot or (change, since) > self._view[1:]:
            yield from self._hand_over((boot, change, since), subjects, age_s, False, now, is_change=False)

    def pause(self, now: float) -> Iterator[Message]:
        """No more of the picture is coming for now, so hand over what there is."""
        if (transfer := self._transfer) and len(transfer.data) > transfer.told_bytes:
            transfer.told_bytes = len(transfer.data)
            first = transfer.first
            name = f"{first.boot.hex()}-p{first.seconds}.{first.ms}"
            asked = bool(first.flags & packets.ASKED)
            yield Picture(name, now - transfer.captured_s, bytes(transfer.data), asked)

    def _age_of(self, entry: Entry, boot: bytes, clock_s: float, now: float) -> tuple[float, bool]:
        """An earlier epoch is dated by a host's word in it. Failing that, the next one followed at once."""
        same_epoch = _epoch(entry.boot) == _epoch(boot)
        if same_epoch or not (entry.offset_s and self._unix):
            return max(clock_s - entry.seconds - entry.ms / 1000, 0), not same_epoch
        whole_s, fraction_s = divmod(self._unix(now), 1)
        age_s = ticks_diff(int(whole_s), entry.offset_s + entry.seconds) + fraction_s - entry.ms / 1000
        return max(age_s, 0), not entry.flags & packets.DATED

    def _take_entry(
        self, model: Model, entry: Entry, age_s: float, estimated: bool, now: float
    ) -> Iterator[Message]:
        if entry.flags & packets.ENTRY_KIND == packets.VIEW_ENTRY:
            subjects = read_subjects(model, entry.contents)
            yield from self._hand_over((entry.boot, entry.serial, 0), subjects, age_s, estimated, now)
            if subjects:
                _put(self._dated, entry.capture, self._viewed_s, DATED_VIEWS)
        elif (entry.boot, entry.serial) not in self._heard and not model.task.streams:
            result = read_result(model, entry.contents, 1 + packets.ENTRY_HEAD_BYTES + len(entry.contents))
            yield replace(result, age_s=age_s, estimated=estimated, layers_kept=False, boot=entry.boot.hex())

    def _hand_over(
        self,
        view: tuple[bytes, int, int],
        subjects: tuple[Subject, ...],
        age_s: float,
        estimated: bool,
        now: float,
        is_change: bool = True,
    ) -> Iterator[Message]:
        boot, change, since = view
        name = f"{boot.hex()}-v{change}" + ("" if is_change else f".{since}")
        gap_s = now - age_s - self._viewed_s
        if gap_s < 0 and (estimated or gap_s > -JITTER_S):
            age_s = now - self._viewed_s
        elif (
            self._occupied and _epoch(boot) != _epoch(self._view[0]) and (gap_s > LAST_SEEN_S or not subjects)
        ):
            yield InView(f"{name}.off", (), max(now - self._viewed_s - LAST_SEEN_S, age_s), estimated=True)
        self._view, self._viewed_s, self._occupied = view, now - age_s, bool(subjects)
        yield InView(name, subjects, age_s, estimated, is_change)

    def _take_piece(self, entry: Entry, captured_s: float, now: float) -> Iterator[Message]:
        transfer = self._transfer
        # A picture that was too much for the link starts again in the node's own code, for the same capture.
        if not (transfer and transfer.first.capture == entry.capture) or (
            not entry.serial and entry.contents != transfer.first.contents
        ):
            yield from self.pause(now)
            captured_s = self._dated.get(entry.capture, captured_s)
            transfer = self._transfer = _Transfer(entry, captured_s, bytearray())
        if entry.serial == len(transfer.data) < MOST_PICTURE_BYTES:
            transfer.data += entry.contents
            if entry.flags & packets.ENTRY_KIND == packets.LAST_PIECE:
                yield from self.pause(now)

    def _note_newest(self, boot: bytes, serial: int) -> None:
        _put(self._newest, _epoch(boot), (boot, serial), EPOCHS)


def _entries(data: bytes) -> Iterator[Entry]:
    at = 0
    while at < len(data):
        entry, stop = data[at + 1 : at + 1 + data[at]], at + 1 + data[at]
        if stop > len(data):
            raise Malformed
        if len(entry) >= packets.ENTRY_HEAD_BYTES:
            flags, boot, seconds, ms, offset_s, serial = struct.unpack_from(packets.ENTRY_HEAD, entry)
            yield Entry(flags, boot, seconds, ms, offset_s, serial, entry[packets.ENTRY_HEAD_BYTES :])
        at = stop


def _epoch(boot: bytes) -> bytes:
    return boot[: packets.EPOCH_BYTES]


def _put(latest: dict[Any, Any], key: object, value: object, most: int) -> None:
    latest[key] = value
    if len(latest) > most:
        del latest[next(iter(latest))]
