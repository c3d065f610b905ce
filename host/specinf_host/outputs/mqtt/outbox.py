"""Messages that the broker has yet to acknowledge. In a record, they outlive the listener."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from specinf_host.links.broker import Broker
from specinf_host.outputs.records import Recorder
from specinf_host.outputs.records.format import OUTBOX_SCHEMA

IN_FLIGHT = 100
MOST_IN_MEMORY = 20_000
TIDY_S = 1.0
PATIENCE_S = 3  # for the next acknowledgement, at the end


class MqttOutbox:
    def __init__(self, broker: Broker, recorder: Recorder | None, on_full: Callable[[], None]) -> None:
        self.dropped = 0  # for want of room
        self._broker = broker
        self._on_full = on_full
        self._recorder = recorder
        self._database = recorder.database if recorder else sqlite3.connect(":memory:")
        if not recorder:
            self._database.executescript(OUTBOX_SCHEMA)
        (self.waiting,) = self._database.execute("SELECT count(*) FROM outbox").fetchone()
        self._last_sent = self._in_flight = 0
        self._acknowledged: list[tuple[int]] = []
        self._progress = asyncio.Event()
        self._closed = False

    def put(self, topic: str, text: str) -> None:
        """A recorder that hears the event next saves the two together."""
        if not self._recorder and self.waiting >= MOST_IN_MEMORY:
            self.dropped += 1
            if self.dropped == 1:
                asyncio.get_running_loop().call_soon(self._on_full)
            return
        self._database.execute("INSERT INTO outbox (topic, text) VALUES (?, ?)", [topic, text])
        self.waiting += 1
        asyncio.get_running_loop().call_soon(self.send)

    def send(self) -> None:
        if self._closed or not self._broker.is_connected:
            return
        query = "SELECT * FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        for id, topic, text in self._database.execute(query, [self._last_sent, IN_FLIGHT - self._in_flight]):
            if not self._broker.publish(topic, text, partial(self._acknowledge, id)):
                break
            self._last_sent = id
            self._in_flight += 1

    async def close(self) -> None:
        """Deliver what is waiting, for as long as the broker keeps taking it."""
        self.send()
        with suppress(TimeoutError):
            while self.waiting and self._broker.is_connected:
                self._progress.clear()
                await asyncio.wait_for(self._progress.wait(), PATIENCE_S)
        self._closed = True
        self._tidy()

    def _acknowledge(self, id: int) -> None:
        if not self._closed:
            if not self._acknowledged:
                asyncio.get_running_loop().call_later(TIDY_S, self._tidy)
            self._acknowledged.append((id,))
            self._in_flight -= 1
            self.waiting -= 1
            self._progress.set()
            self.send()

    def _tidy(self) -> None:
        """Forget what has been acknowledged. Until then a kill would send it again, which MQTT allows."""
        if self._acknowledged:
            with self._recorder.transaction() if self._recorder else self._database:
                self._database.executemany("DELETE FROM outbox WHERE id = ?", self._acknowledged)
            self._acknowledged.clear()
