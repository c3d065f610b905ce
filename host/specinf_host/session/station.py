"""One node's connection joined to its fusion engine. `listen`, `replay` and the benchmarks all drive this."""

from collections.abc import Callable, Container, Iterable
from typing import Any

from specinf_host.events import Notice, Photo, Report, ToUnix, event_id
from specinf_host.fusion import Engine
from specinf_host.messages import Booted, Enough, Gone, InView, Message, More, Result, Samples
from specinf_host.model import Model
from specinf_host.observer import Observer
from specinf_host.session.connection import Connection, earliest


class Station:
    """Each call gives what there is to tell the user. After it, write `outgoing()` and mind `wake_at`.

    A node sends a result or a change of view until it learns that it has come, so one can outlive the host
    that took it. `committed` holds the ids of those that earlier hosts took, if they are known.
    """

    def __init__(
        self,
        name: str,
        model: Model | Callable[[bytes], Model | None],
        engine: Engine | None,
        observer: Observer | None = None,
        key: bytes | None = None,
        committed: Container[str] = (),
        unix: ToUnix | None = None,
    ) -> None:
        self.name = name
        self.engine = self._next_engine = engine
        self.connection = Connection(name, model, key, unix)
        self._observer = observer or Observer()
        self._committed = committed

    @classmethod
    def choosing(cls, name: str, engine_for: Callable[[bytes], Engine | None], **options: Any) -> "Station":
        """A station that asks for an engine whenever its node's digest changes. None refuses the node."""

        chosen: dict[bytes, Engine] = {}  # the last choice

        def model_for(digest: bytes) -> Model | None:
            if digest not in chosen:
                if not (engine := engine_for(digest)):
                    return None
                chosen.clear()
                station._next_engine = chosen[digest] = engine
            return chosen[digest].fusion.model

        station = cls(name, model_for, None, **options)
        return station

    def opened(self, now: float) -> list[Report]:
        """The link has opened, or opened again."""
        self.connection.opened(now)
        return []

    def closed(self, why: str, now: float) -> list[Report]:
        return self._take(self.connection.closed(why, now), now)

    def receive(self, data: bytes, now: float) -> list[Report]:
        return self._take(self.connection.receive(data, now), now)

    def overhear(self, data: bytes, now: float) -> list[Report]:
        """Take an advertisement's manufacturer data. Then connect, if `connection.wants_link`."""
        return self._take(self.connection.overhear(data, now), now)

    def feed(self, samples: Samples, now: float) -> list[Report]:
        return self._fuse(samples, now)

    def tick(self, now: float) -> list[Report]:
        due_at = self.engine.next_tick_s if self.engine else None
        fused = self._fuse(None, now) if due_at is not None and due_at <= now else []
        return fused + self._take(self.connection.tick(now), now)

    def finish(self, now: float) -> list[Report]:
        """The run is ending: commit what is open."""
        last = self.connection.finish(now)
        messages = [item for item in last if not isinstance(item, Notice)]
        return self._take([*messages, Gone(), *(item for item in last if isinstance(item, Notice))], now)

    def outgoing(self) -> bytes:
        return self.connection.outgoing()

    @property
    def wake_at(self) -> float | None:
        """When to call `tick`, if nothing comes first."""
        return earliest(self.engine.next_tick_s if self.engine else None, self.connection.wake_at)

    def _take(self, heard: Iterable[Message | Notice], now: float) -> list[Report]:
        told: list[Report] = []
        for item in heard:
            match item:
                case Notice():
                    told.append(item)
                case Result() if (
                    event_id(item.boot or self.connection.boot_id, item.window) in self._committed
                ):
                    self.connection.request(Enough(item.window))
                case InView() if item.id in self._committed:
                    pass
                case Booted() if self._next_engine is not self.engine:
                    told += self._fuse(Gone(), now, observed=False)
                    self.engine = self._next_engine
                    told += self._fuse(item, now)
                case _:
                    told += self._fuse(item, now)
        return told

    def _fuse(self, message: Message | None, now: float, observed: bool = True) -> list[Report]:
        if not self.engine:
            return []
        if observed:
            self._observer.message(self.name, message, now)
        told: list[Report] = []
        for output in self.engine.handle(message, now):
            if isinstance(output, Photo):
                self._observer.photo(output, now)
            elif not isinstance(output, More | Enough):
                told.append(output)
            elif observed:
                self.connection.request(output)
        return told
