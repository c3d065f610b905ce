"""Joins links to stations: carries bytes both ways, keeps each station's timer, and reports what it says."""

import asyncio
from collections.abc import Callable, Iterable

from specinf_host.events import Notice, Report
from specinf_host.links import Write
from specinf_host.messages import Message, Samples
from specinf_host.outputs.clock import HostClock
from specinf_host.session.connection import Connection
from specinf_host.session.station import Station

Tell = Callable[[Report | Message, float], None]


class Line:
    """One node's end of the host: a station, or a bare connection for a node that only sends samples."""

    def __init__(self, node: str, end: Station | Connection, report: Tell, clock: HostClock) -> None:
        self._node = node
        self._end = end
        self.connection = end.connection if isinstance(end, Station) else end
        self._report = report
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._write: Write | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._finished = False

    def opened(self, write: Write, device: str | None) -> None:
        # A node on BLE connects again and again, and its link never counts as closed.
        is_news, self._write = self._write is None, write
        if is_news and self.connection.asleep_until is None:
            self._say("opened", "waiting for the node's hello", device)
        self._step(lambda now: self._end.opened(now) or ())

    def received(self, data: bytes) -> None:
        self._step(lambda now: self._end.receive(data, now))

    def overheard(self, data: bytes) -> bool:
        self._step(lambda now: self._end.overhear(data, now))
        return self.connection.wants_link

    def closed(self, why: str) -> None:
        self._write = None
        self._step(lambda now: self._end.closed(why, now))

    def feed(self, samples: Samples) -> None:
        if isinstance(station := self._end, Station):
            self._step(lambda now: station.feed(samples, now))

    def look(self) -> None:
        """Ask a watching node for a picture, if its link is up."""
        if self._write:
            self.connection.look()
            self._step(lambda now: ())

    def finish(self) -> None:
        """Commit what is open, and take nothing more."""
        if isinstance(self._end, Station):
            self._step(self._end.finish)
        self._finished = True

    def _step(self, step: Callable[[float], Iterable[Report | Message]]) -> None:
        if self._finished:
            return
        now = self._clock.now()
        # Report first: the node must not be told that a result is safe before the record has it.
        for item in step(now):
            self._report(item, now)
        if (data := self._end.outgoing()) and self._write:
            self._write(data)
        self._set_timer()

    def _set_timer(self) -> None:
        """Most deadlines only move later, so the timer stays, and looks again when it rings."""
        wake_s = self._end.wake_at
        if wake_s is not None and (self._timer is None or wake_s + self._clock.start_s < self._timer.when()):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(wake_s + self._clock.start_s, self._ring)

    def _ring(self) -> None:
        self._timer = None
        wake_s = self._end.wake_at
        if wake_s is not None and wake_s <= self._clock.now():
            self._step(self._end.tick)
        else:
            self._set_timer()

    def _say(self, kind: str, text: str, device: str | None = None) -> None:
        if not self._finished:
            self._report(
                Notice(self._node, kind, text, {"device": device} if device else {}), self._clock.now()
            )


class Switchboard:
    """The hub of one port. For each node that appears there it asks for a line, by name and address."""

    def __init__(self, name: str | None, new_line: Callable[[str, str], Line | None]) -> None:
        self._name = name
        self._new_line = new_line
        self._lines: dict[str, Line | None] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def opened(self, node: str, write: Write, device: str | None = None) -> None:
        if line := self._line(node):
            line.opened(write, None if self._name else device)

    def received(self, node: str, data: bytes) -> None:
        if line := self._lines[node]:
            line.received(data)

    def overheard(self, node: str, data: bytes) -> bool:
        line = self._line(node)
        return line.overheard(data) if line else False

    def closed(self, node: str, why: str) -> None:
        if line := self._lines.get(node):
            line.closed(why)

    def _line(self, node: str) -> Line | None:
        if node not in self._lines:
            self._lines[node] = self._new_line(self._name or node, node)
        return self._lines[node]
