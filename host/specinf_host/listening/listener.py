"""Fuses live nodes: what `specinf-host listen` runs, and what programs iterate over."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from specinf_host import links
from specinf_host.errors import UserError
from specinf_host.events import Notice, Photo, Report
from specinf_host.fusion import Engine, Settings
from specinf_host.fusion.options import EVERY_NODE, Options
from specinf_host.fusion.settings import DEFAULT_HOLD_S, DEFAULT_MAX_LOSS
from specinf_host.links.keys import key_for
from specinf_host.listening.audio import NodeSound, SoundFile, hear_microphone
from specinf_host.listening.catalogue import Catalogue
from specinf_host.listening.inbox import Inbox
from specinf_host.listening.pictures import PictureQueue
from specinf_host.listening.ports import Port, parse_ports
from specinf_host.listening.service import Service
from specinf_host.listening.sources import MICROPHONE, SoundSource, check_sources, parse_sources, read_windows
from specinf_host.listening.switchboard import Line, Switchboard
from specinf_host.messages import Message, Samples
from specinf_host.observer import Observer, Observers
from specinf_host.outputs.clock import HostClock
from specinf_host.outputs.records import Record, Recorder
from specinf_host.outputs.records.writer import SCENE_GAP_S
from specinf_host.outputs.selection import Selection, known_labels
from specinf_host.session.connection import Connection
from specinf_host.session.station import Station

if TYPE_CHECKING:
    from specinf_host.outputs.view import Page

SILENCE_S = 3.0
PARTING_S = 0.05  # for the last acknowledgements to leave before the ports close
BEAT_S = 1.0
FIRST_SCENE_S = 5.0
MICROPHONE_HZ = 16_000  # unless a model that was given has a rate of its own


class Listener(Service):
    """The arguments are `listen`'s options. A listener runs once."""

    def __init__(
        self,
        *ports: str,
        model: str | Path | Sequence[str | Path] = (),
        audio: Sequence[str] = (),
        windows: str | Path | None = None,
        max_loss: float = DEFAULT_MAX_LOSS,
        deadline_s: float | None = None,
        hold_s: float = DEFAULT_HOLD_S,
        only: Sequence[str] = (),
        count: int | None = None,
        record: str | Path | None = None,
        mqtt: str | None = None,
        view: bool = False,
        view_port: int | None = None,
        whole_frames: bool = False,
    ) -> None:
        self.clock = HostClock()
        self._catalogue = Catalogue([model] if isinstance(model, str | Path) else model)
        audio, only = ([texts] if isinstance(texts, str) else texts for texts in (audio, only))
        self._ports = parse_ports(ports)
        for port in self._ports:
            key_for(port.address)  # a missing key is better told now than when the node comes in range
        self._sources = parse_sources(audio, self._ports)
        given = self._catalogue.given
        check_sources(self._sources.values(), given)
        if windows and given and not any(fusion.model.task.streams for fusion in given):
            raise UserError("--windows is for nodes that stream their frames: leave it out")
        self._view, self._view_port = view or view_port is not None, view_port
        settings = Settings(
            max_loss=max_loss,
            deadline_s=deadline_s,
            hold_s=hold_s,
            windows=read_windows(Path(windows)) if windows else None,
            whole_frames=bool(whole_frames or record or self._view),
        )
        self._options = Options(
            settings, list(self._sources), known_labels(only, self._catalogue.labels), count
        )
        self._record = record
        self._mqtt = mqtt
        self.reporters: list[Observer] = []  # hear what is reported, once it is in the record
        self._observer = Observer()
        self._recorder: Recorder | None = None
        self._lines: dict[str, Line] = {}
        self._playing: set[str] = set()
        super().__init__()

    def __iter__(self) -> Iterator[Report]:
        """Listen on another thread, until `count` is reached, `stop` is called or the loop is left."""
        inbox = Inbox(self)
        self.reporters.append(inbox)
        return iter(inbox)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            await self._open_outputs(stack)
            stack.push_async_callback(self._end_tasks)
            for port in self._ports:
                self._open(port, self._camera_line)
            for source in {source for source in self._sources.values() if isinstance(source, Port)}:
                self._open_sound(source)
            await self._until_stopped()
            for line in self._lines.values():
                line.finish()
            await asyncio.sleep(PARTING_S)

    async def _open_outputs(self, stack: AsyncExitStack) -> None:
        """The record comes first, so that a second listener is refused before it disturbs the first."""
        only, unix = self._options.only, self.clock.unix
        reporters = list(self.reporters)
        watchers: list[Observer] = []  # hear everything, whatever `only` and `count` say
        recorder = page = None
        if self._record:
            recorder = stack.enter_context(closing(Recorder(Path(self._record), self._options, unix)))
            reporters.insert(0, recorder)
            self._recorder = recorder
        if self._view:
            from specinf_host.outputs.view import Page, serving

            record = stack.enter_context(Record(self._record)) if self._record else None
            page = stack.enter_context(serving(Page("live", unix, record, only), self._view_port))
            watchers.append(page)
        if self._mqtt:
            from specinf_host.outputs.mqtt import publishing

            names = [port.public for port in self._ports]
            published = publishing(self._mqtt, names, recorder, only, self._tell)
            publisher, states = await stack.enter_async_context(published)
            reporters.insert(0, publisher)
            watchers.append(states)
        reported = Observers(*reporters)
        self._observer = Observers(Selection(reported, only, self._options.count, self.stop), *watchers)
        wants_pictures = any(type(each).photo is not Observer.photo for each in [*reporters, *watchers])
        if wants_pictures:
            self._observer = pictures = PictureQueue(self._observer, self.clock, self._keep_undecoded)
            self._start(pictures.keep_decoding())
            stack.callback(pictures.finish)
        if recorder:
            for leave in recorder.unsaid_leaves:
                reported.event(leave, self.clock.now())
            self._start(self._keep_saving(recorder))
            self._start(self._keep_asking_for_scenes())
        if page:
            self._start(self._keep_showing(page))

    def _keep_undecoded(self, photo: Photo) -> None:
        if self._recorder and (not self._options.only or photo.label in self._options.only):
            self._recorder.keep_undecoded(photo)

    async def _keep_saving(self, recorder: Recorder) -> None:
        while True:
            recorder.save()
            await asyncio.to_thread(recorder.fold)
            await asyncio.sleep(BEAT_S)

    async def _keep_asking_for_scenes(self) -> None:
        """Training needs pictures of the scene with no one in it. The nodes are asked in turn."""
        while True:
            await asyncio.sleep(FIRST_SCENE_S)
            for line in (lines := list(self._lines.values())):
                line.look()
                await asyncio.sleep(SCENE_GAP_S / len(lines))

    async def _keep_showing(self, page: "Page") -> None:
        while True:
            links = {node: line.connection for node, line in self._lines.items()}
            watched = page.beat({node: (link.heard_at, link.asleep_until) for node, link in links.items()})
            for node in self._lines.keys() & watched:
                self._lines[node].look()
            await asyncio.sleep(BEAT_S)

    def _tell(self, notice: Notice) -> None:
        self._observer.event(notice, self.clock.now())

    def _open(self, port: Port, new_line: Callable[[str, str], Line | None]) -> None:
        switchboard = Switchboard(port.name, new_line)

        async def remark_on_silence() -> None:
            await asyncio.sleep(SILENCE_S)
            if not switchboard:
                self._tell(Notice(port.public, "waiting", "no node is in reach yet"))

        self._start(links.serve(port.address, switchboard))
        self._start(remark_on_silence())

    def _camera_line(self, node: str, address: str) -> Line | None:
        try:
            key = key_for(address)
            if node in self._lines:
                raise UserError("another port has a node of this name: give one of them another")
        except UserError as error:  # a gateway may bring any node at any time, and the rest must go on
            self._tell(Notice(node, "refused", str(error)))
            return None
        station = Station.choosing(
            node,
            partial(self._engine_for, node),
            observer=self._observer,
            key=key,
            committed=self._recorder.committed if self._recorder else (),
            unix=self.clock.unix,
        )
        self._lines[node] = Line(node, station, self._report, self.clock)
        return self._lines[node]

    def _engine_for(self, node: str, digest: bytes) -> Engine | None:
        fusion = self._catalogue.find(digest)
        if fusion is None:
            return None
        now = self.clock.now()
        self._observer.model(node, fusion.model, now)
        name, only = fusion.model.name, self._options.only
        if digest != fusion.model.digest:
            text = f"it runs an earlier release of {name}, which still works: flash it again for today's"
            self._tell(Notice(node, "outdated", text))
        if only and not set(only) & set(fusion.labels):
            self._tell(Notice(node, "unused", f"--only names none of its labels: {', '.join(fusion.labels)}"))
        if self._source_of(node) and not fusion.fast_hz:
            self._tell(Notice(node, "unused", f"its model {name} takes no sound, so --audio is not for it"))
        engine = self._options.engine(fusion, node, self.clock.unix)
        if self._recorder:
            engine.visits.recall = partial(self._recorder.recall, node)
            for last in {visit.label: visit for visit in self._recorder.recall(node)}.values():
                self._observer.message(node, last, now)  # so that a rerun knows of it too
                engine.handle(last, now)
        return engine

    def _report(self, item: Report | Message, now: float) -> None:
        if isinstance(item, Report):
            self._observer.event(item, now)
        if isinstance(item, Notice) and item.kind == "hello" and item.node not in self._playing:
            source = self._source_of(item.node)
            if isinstance(source, SoundFile) and item.node in self._lines:
                self._playing.add(item.node)
                self._start(source.play(self._lines[item.node].feed))

    # Sound

    def _source_of(self, node: str) -> SoundSource | None:
        return self._sources.get(node) or self._sources.get(EVERY_NODE)

    def _open_sound(self, source: Port) -> None:
        if source == MICROPHONE:
            hz = max((fusion.fast_hz for fusion in self._catalogue.given), default=0) or MICROPHONE_HZ
            self._start(hear_microphone(hz, partial(self._hear, source)))
        else:
            self._open(source, partial(self._sampler_line, source))

    def _sampler_line(self, source: Port, node: str, address: str) -> Line:
        sound = NodeSound(partial(self._hear, source))

        def report(item: Report | Message, now: float) -> None:
            if isinstance(item, Report):
                self._report(item, now)
            else:
                sound.take(item, now)

        return Line(node, Connection(node, None, key_for(address)), report, self.clock)

    def _hear(self, source: Port, samples: Samples) -> None:
        for node, line in self._lines.items():
            if self._source_of(node) == source:
                line.feed(samples)
