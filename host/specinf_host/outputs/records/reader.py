"""Reads a record, perhaps while it is being written."""

import json
import os
import sqlite3
import sys
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from specinf_host.codec import Codec
from specinf_host.errors import UserError
from specinf_host.events import Photo, Report
from specinf_host.fusion import Engine, FusionModel, Settings
from specinf_host.fusion.options import Options
from specinf_host.messages import Gone, Message
from specinf_host.model import CODER, MANIFEST, SHIPPED, Model, shipped_names
from specinf_host.observer import Observer
from specinf_host.outputs.clock import EPOCH_DIGITS
from specinf_host.outputs.records.format import (
    APPLICATION_ID,
    COUNT_TOTALS,
    FORMAT,
    Item,
    ModelEntry,
    connect,
    decode,
)
from specinf_host.outputs.records.visits import StoredVisit, VisitTable
from specinf_host.outputs.selection import Selection
from specinf_host.visits.pictures import Decoding

ROWS_AT_A_TIME = 2000
LEAD_S = 5.0  # the windows that make a node believe in a subject come up to this long before its arrival
LEAD_ROWS = 50_000
OF_WINDOWS = """kind NOT IN (
    'samples', 'progress', 'tick', 'inview', 'picture', 'recalled', 'arrive', 'leave'
)"""


@dataclass(frozen=True)
class RecordedRun:
    """One `listen`, from its start to its stop."""

    id: int
    options: Options
    first_model: ModelEntry | None  # in format 1, the only one


class Heard(NamedTuple):
    node: str
    item: Model | Message | Report | None
    unix: float

    def tell(self, observer: Observer) -> None:
        if isinstance(self.item, Model):
            observer.model(self.node, self.item, self.unix)
        elif isinstance(self.item, Report):
            observer.event(self.item, self.unix)
        else:
            observer.message(self.node, self.item, self.unix)


class _Row(NamedTuple):
    run: int
    time: float
    unix: float
    node: str
    item: Item


class Record:
    """`models` are the record's own, where they have moved since."""

    def __init__(self, path: Path | str, models: Sequence[str | Path] = ()) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise UserError(f"no record at {path}: make one with listen --record")
        if not os.access(path, os.R_OK):  # SQLite would not say that permission is what it lacks
            raise UserError(f"no permission to read {path}: a record is private to whoever made it")
        self._models: dict[str, Model] = {}  # by digest
        self._closing = ExitStack()
        self._database = self._closing.enter_context(closing(connect(self.path)))
        self._decoding_model = cache(self._load_for_decoding)
        try:
            with self._reading():
                self._format = self._read_format()
                self.runs = self._read_runs()
                self._first_models = {run.id: run.first_model for run in self.runs}
                if self._format == 2:
                    self._database.execute(f"CREATE TEMP VIEW totals AS {COUNT_TOTALS}")
            self.table = VisitTable(self._database) if self._format >= 2 else VisitTable.in_memory()
            for name in models:
                self.model(name)
        except UserError:
            self.close()
            raise
        with suppress(sqlite3.Error):  # so that a copy of the one file has all that is there now
            self._database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.close()

    def copy_to(self, path: Path) -> None:
        """A whole copy as of one moment, even while a listener writes."""
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot copy {self.path} ({error}): is the disk full?") from None

    # Visits

    def visits(
        self,
        label: str | None = None,
        node: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
    ) -> list[StoredVisit]:
        """Newest first. `since` and `until` bound the arrival, in Unix time."""
        with self._reading():
            return self.table.find(label, node, since, until, limit)

    def all_visits(self) -> Iterator[StoredVisit]:
        """Oldest first, and in bounded memory."""
        with self._reading():
            yield from self.table.oldest_first()

    def picture(self, visit_id: str) -> bytes | None:
        """A JPEG of the whole view."""
        with self._reading():
            return self.table.picture(visit_id)

    def correct(self, visit_id: str, label: str | None) -> None:
        """Give a visit its right label or, with None, the host's again."""
        try:
            self.table.correct(visit_id, label)
        except sqlite3.DatabaseError as error:
            raise UserError(f"cannot write {self.path} ({error})") from None

    def undecoded(self) -> list[Photo]:
        """The pictures that a killed listener had taken, but had not yet decoded."""
        with self._reading():
            rows = self._database.execute("SELECT * FROM undecoded").fetchall() if self._format >= 3 else []
        entries = dict(self.entries()) if rows else {}
        codec_of = cache(lambda entry: Codec.load(self._decoding_model(entry)))
        return [
            Photo(visit, node, label, time, Decoding(data, codec_of(entries[node])))
            for visit, node, label, time, data in rows
        ]

    # Models

    def entries(self) -> list[tuple[str, ModelEntry]]:
        """Each node with each model that it has run, by their last start. Format 1 names no node."""
        logged = "rowid IN (SELECT max(rowid) FROM log WHERE kind = 'model' GROUP BY node, fields)"
        entries = [(row.node, row.item) for row in self._rows(logged) if isinstance(row.item, ModelEntry)]
        digests = {entry.digest for _, entry in entries}
        older = [run.first_model for run in self.runs if run.first_model]
        return [*(("", entry) for entry in older if entry.digest not in digests), *entries]

    def model(self, name: str | Path | None = None) -> Model:
        """The model that a node ran last. With `name`, any that one ran, from where it is now."""
        if name is None:
            return self._load(self._last_entry())
        model, digests = Model.load(name), (entry.digest for _, entry in self.entries())
        served = {digest: model for digest in digests if model.serves(bytes.fromhex(digest))}
        if not served:
            raise UserError(f"{self.path} was made with another model than {model.name}: give that one")
        self._models |= served
        return model

    def model_or_copy(self) -> Model:
        """The model that a node ran last or, if that is lost, the record's copy, which has no networks."""
        return self._decoding_model(self._last_entry())

    def _last_entry(self) -> ModelEntry:
        if not (entries := self.entries()):
            raise UserError(f"{self.path} has heard no node yet: listen to one with --record")
        return entries[-1][1]

    def _load(self, entry: ModelEntry) -> Model:
        """From where it was or else, since it may have been a copy, from among the shipped ones."""
        if entry.digest not in self._models:
            for place in (entry.name, *(str(SHIPPED / name) for name in shipped_names())):
                with suppress(UserError):
                    if (model := Model.load(place)).serves(bytes.fromhex(entry.digest)):
                        self._models[entry.digest] = model
                        break
            else:
                raise UserError(
                    f"{self.path} needs the model that was at {entry.name}, which has moved or changed: "
                    "put it back, or give it with --model"
                )
        return self._models[entry.digest]

    def _load_for_decoding(self, entry: ModelEntry) -> Model:
        """If the model is lost, the record's own copy of it, which has a coder and no networks."""
        try:
            return self._load(entry)
        except UserError:
            query = "SELECT manifest, coder FROM models WHERE digest = ?"
            files = self._format >= 3 and self._first(query, entry.digest)
            if not files:
                raise
        folder = Path(self._closing.enter_context(tempfile.TemporaryDirectory()), PurePath(entry.name).name)
        folder.mkdir(exist_ok=True)
        for name, content in zip((MANIFEST, CODER), files, strict=True):
            (folder / name).write_bytes(content)
        return Model.load(folder)

    # The log

    def events(self) -> Iterator[tuple[float, Report]]:
        """What was reported, each with the Unix time at which it was."""
        for row in self._rows("source = 'host'"):
            if isinstance(row.item, Report):
                yield row.unix, row.item

    def messages(
        self, run: RecordedRun, model: Model | None = None
    ) -> Iterator[tuple[str, Message | None, float]]:
        """What a run's engines, or one model's, were given: the node, a message or a tick, and the time."""
        is_served: dict[str, bool] = {}
        for _, time, _, node, item in self._rows_of_engines(run):
            if isinstance(item, ModelEntry):
                is_served[node] = model is not None and model.serves(bytes.fromhex(item.digest))
            elif not isinstance(item, Report) and (model is None or is_served[node]):
                yield node, item, time

    def rerun(self) -> Iterator[tuple[float, Report]]:
        """Feed the packets to new engines. With the very same models, they answer as before."""
        fusion_of = cache(lambda entry: FusionModel(self._load(entry)))
        for run in self.runs:
            engines: dict[str, Engine] = {}
            said = _Collector()
            selection = Selection(said, run.options.only, run.options.count)
            for _, now, unix, node, item in self._rows_of_engines(run):
                said.epoch_s = round(unix - now, EPOCH_DIGITS)
                if isinstance(item, ModelEntry):
                    if node in engines:  # it has been flashed with another model
                        _report(selection, engines[node].handle(Gone(), now), unix)
                    engines[node] = run.options.engine(fusion_of(item), node, said.unix)
                    selection.model(node, self._load(item), unix)
                elif not isinstance(item, Report):
                    _report(selection, engines[node].handle(item, now), unix)
                yield from said.events
                said.events.clear()

    def heard(self, last_windows: int | None = None, kinds: Sequence[str] = ()) -> Iterator[Heard]:
        """Each node's model, and all that bears on windows or else the rows of some `kinds`."""
        left_out = "SELECT rowid FROM log WHERE kind = 'commit' ORDER BY rowid DESC LIMIT 1 OFFSET ?"
        after = self._number(left_out, last_windows) if last_windows else 0
        wanted = f"kind IN ('model'{', ?' * len(kinds)})" if kinds else OF_WINDOWS
        return self._as_heard(self._rows_after(after, wanted, *kinds))

    def heard_during(self, visit: StoredVisit) -> Iterator[Heard]:
        """The same of one node, from just before a visit until just after it."""
        start = visit.arrived - LEAD_S
        arrival = (
            "SELECT rowid FROM log WHERE kind = 'arrive' AND node = ? AND unix >= ? ORDER BY unix LIMIT 1"
        )
        first = "SELECT rowid FROM log WHERE rowid > ? AND unix >= ? LIMIT 1"
        after = self._number(first, self._number(arrival, visit.node, start) - LEAD_ROWS, start) - 1
        stop = self._number(first, after, visit.left + LEAD_S) if visit.left else 0
        wanted = f"{OF_WINDOWS} AND node = ? AND rowid < ?"
        return self._as_heard(self._rows_after(after, wanted, visit.node, stop or sys.maxsize))

    def _as_heard(self, rows: Iterable[_Row]) -> Iterator[Heard]:
        for _, _, unix, node, item in self._with_entries(rows):
            yield Heard(node, self._decoding_model(item) if isinstance(item, ModelEntry) else item, unix)

    def _rows_of_engines(self, run: RecordedRun) -> Iterator[_Row]:
        """Runs never overlap, so each one's rows lie together."""
        run_from = partial(self._number, "SELECT run FROM log WHERE rowid >= ? LIMIT 1")
        rowids = range(self._number("SELECT max(rowid) + 1 FROM log") or 0)
        start, stop = (bisect_left(rowids, id, key=run_from) for id in (run.id, run.id + 1))
        return self._with_entries(self._rows("source = 'node' AND rowid < ?", stop, after=start - 1))

    def _with_entries(self, rows: Iterable[_Row]) -> Iterator[_Row]:
        """Put a node's model before its first message, where format 1 names it only in the run."""
        entered: set[tuple[int, str]] = set()
        for row in rows:
            if isinstance(row.item, ModelEntry):
                entered.add((row.run, row.node))
            elif not isinstance(row.item, Report) and (row.run, row.node) not in entered:
                if not self._first_models.get(row.run) or isinstance(row.item, Gone | None):
                    continue  # the node was refused
                entered.add((row.run, row.node))
                yield row._replace(item=self._first_models[row.run])
            yield row

    def _rows_after(self, after: int, condition: str, *values: object) -> Iterator[_Row]:
        """The rows after that one, led by those that say which model and boot each node then had."""
        latest = "SELECT max(rowid) FROM log WHERE kind = '{}' AND +rowid <= {} GROUP BY node"
        landmarks = " UNION ".join(latest.format(kind, after) for kind in ("model", "booted"))
        if after > 0:
            yield from self._rows(f"rowid IN ({landmarks}) AND {condition}", *values)
        yield from self._rows(condition, *values, after=after)

    def _rows(self, condition: str, *values: object, after: int = 0) -> Iterator[_Row]:
        """Rows come in short reads, so that a slow reader never holds up a listener."""
        query = (
            f"SELECT rowid, * FROM log WHERE rowid > ? AND {condition} ORDER BY rowid LIMIT {ROWS_AT_A_TIME}"
        )
        with self._reading():
            while rows := self._database.execute(query, [after, *values]).fetchall():
                after = rows[-1][0]
                for _, run, time, unix, node, source, kind, fields, data in rows:
                    yield _Row(run, time, unix, node, decode(source, kind, fields, data, unix))

    def _number(self, query: str, *values: object) -> int:
        return (self._first(query, *values) or [0])[0]

    def _first(self, query: str, *values: object) -> tuple[Any, ...] | None:
        with self._reading():
            return self._database.execute(query, values).fetchone()

    def _read_format(self) -> int:
        header = "SELECT * FROM pragma_application_id, pragma_user_version"
        application, version = self._database.execute(header).fetchone()
        if application != APPLICATION_ID:
            raise UserError(f"{self.path} is not a specinf record: give another file")
        if version > FORMAT:
            raise UserError(f"{self.path} was made by a newer specinf: upgrade specinf")
        return version

    def _read_runs(self) -> list[RecordedRun]:
        runs = []
        for id, name, digest, text in self._database.execute("SELECT * FROM runs ORDER BY id"):
            fields = json.loads(text)
            if "hearing" in fields:  # its name in runs before format 3
                fields["fast_stream_nodes"] = fields.pop("hearing")
            options = Options(Settings(**fields.pop("settings")), **fields)
            runs.append(RecordedRun(id, options, ModelEntry(name, digest) if digest else None))
        return runs

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
            raise UserError(f"{self.path} is not a specinf record, or is damaged ({error})") from None


def _report(observer: Observer, outputs: Iterable[object], now: float) -> None:
    for output in outputs:
        if isinstance(output, Report):
            observer.event(output, now)


class _Collector(Observer):
    def __init__(self) -> None:
        self.events: list[tuple[float, Report]] = []
        self.epoch_s = 0.0

    def unix(self, now: float) -> float:
        return self.epoch_s + now

    def event(self, event: Report, now: float) -> None:
        self.events.append((now, event))
