"""Records: what each node sent and what the host said of it, in SQLite. docs/records.md gives the format."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from specinf_host.errors import UserError
from specinf_host.events import Event, Notice
from specinf_host.fusion import Engine, FusionModel, Settings
from specinf_host.messages import Layer, Message, Samples
from specinf_host.model import SHIPPED, Model
from specinf_host.observer import Observer
from specinf_host.options import Options
from specinf_host.selection import Selection

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"spec")
SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE runs (id INTEGER PRIMARY KEY, started REAL, model TEXT, digest TEXT, options TEXT);
    CREATE TABLE log (run INTEGER, time REAL, node TEXT, source TEXT, kind TEXT, fields TEXT, data BLOB);
    CREATE VIEW events AS SELECT run, time, node, kind, fields FROM log WHERE source = 'host';
    CREATE VIEW packets AS SELECT run, time, node, kind, fields, data FROM log WHERE source = 'node';
    COMMIT;
"""
MESSAGE_OF_KIND = {message.__name__.lower(): message for message in get_args(Message)}
UNSAVED_S = 1.0  # packets that have led to no line yet may wait this long for the disk
RECALLED_COMMITS = 20_000
ROWS_AT_A_TIME = 2000


class Recorder(Observer):
    """Adds a run to a record, new or old. An event is in the file by the time `event` returns."""

    def __init__(self, path: Path, model: Model, options: Options, started: float) -> None:
        self._path = path
        self._saved = 0.0
        self.committed: set[str] = set()  # the latest ids of earlier runs
        fresh = not (path.exists() and path.stat().st_size)
        if not fresh:
            with Record(path) as earlier:
                earlier.check(model)
                self.committed = earlier.latest_commits(RECALLED_COMMITS)
        path.touch(0o600)  # frames and sound are private
        with self._writing():
            self._database = sqlite3.connect(path, check_same_thread=False)
            if fresh:
                self._database.executescript(SCHEMA)
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            name = model.name if model.folder.parent == SHIPPED else str(model.folder.resolve())
            row = started, name, model.digest.hex(), json.dumps(asdict(options))
            self._run = self._database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            self._database.commit()

    def message(self, node: str, message: Message | None, now: float) -> None:
        self._add((self._run, now, node, "node", *_encode(message)), now, now > self._saved + UNSAVED_S)

    def event(self, event: Event | Notice, now: float) -> None:
        self._add(
            (self._run, now, event.node, "host", event.kind, json.dumps(event.fields()), None), now, True
        )

    def close(self) -> None:
        """Fold the write-ahead log into the one file. If that fails, the log stays and readers use it."""
        with suppress(sqlite3.Error):
            self._database.commit()
            self._database.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        self._database.close()

    def _add(self, row: tuple[Any, ...], now: float, save: bool) -> None:
        with self._writing():
            self._database.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            if save:
                self._database.commit()
                self._saved = now

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
            cure = "close the program that is writing to it" if busy else "is the disk full? Free some space"
            raise UserError(
                f"cannot write {self._path} ({error}): {cure}. It keeps all that was printed"
            ) from None


@dataclass(frozen=True)
class Run:
    """One `listen`, from its start to its stop."""

    id: int
    started: float  # Unix time; the log counts seconds from here
    options: Options


class Record:
    """A record opened for reading, perhaps while it is being written."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise UserError(f"no record at {path}: make one with listen --record")
        # Writable where possible, so that SQLite can fold in the log of a killed listener.
        self._database = sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=rw", uri=True)
        try:
            self._read_runs()
        except UserError:
            self._database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def model(self, name: str | Path | None = None) -> Model:
        """The model that the nodes ran, from where it was then or from `name`."""
        return self.check(Model.load(name or self._model_name))

    def check(self, model: Model) -> Model:
        if model.digest.hex() != self._digest:
            raise UserError(
                f"{self.path} was made with another model than {model.name} as it is now: "
                "give that one with --model, or start a new record"
            )
        return model

    def events(self) -> Iterator[tuple[float, Event | Notice]]:
        """What was reported, each with its Unix time."""
        for run, now, _, item in self._log("source = 'host'"):
            if isinstance(item, Event | Notice):
                yield run.started + now, item

    def messages(self, run: Run) -> Iterator[tuple[str, Message | None, float]]:
        """What a run's engines were given: the node, a message or a bare tick, and the time."""
        for _, now, node, item in self._log(f"source = 'node' AND run = {run.id}"):
            if not isinstance(item, Event | Notice):
                yield node, item, now

    def show(self, observer: Observer, last_windows: int | None = None) -> None:
        """Tell an observer all that happened but the sound, in Unix time, or just the last of it."""
        recent = "1"
        if last_windows:
            query = "SELECT rowid FROM log WHERE kind = 'commit' ORDER BY rowid DESC LIMIT 1 OFFSET ?"
            with self._reading():
                for (last_left_out,) in self._database.execute(query, [last_windows]):
                    recent = f"(rowid > {last_left_out} OR kind = 'booted')"
        for run, now, node, item in self._log(f"{recent} AND kind NOT IN ('samples', 'tick', 'progress')"):
            if isinstance(item, Event | Notice):
                observer.event(item, run.started + now)
            else:
                observer.message(node, item, run.started + now)

    def rerun(self, model: Model | None = None) -> Iterator[tuple[float, Event | Notice]]:
        """Feed the packets to new engines. Unless the model has been recalibrated, they answer as before."""
        fusion = FusionModel(model or self.model())
        for run in self.runs:
            engines: dict[str, Engine] = {}
            said = _Collector()
            selection = Selection(said, run.options.only, run.options.count)
            for node, message, now in self.messages(run):
                if node not in engines:
                    engines[node] = run.options.engine(fusion, node)
                for output in engines[node].handle(message, now):
                    if isinstance(output, Event | Notice):
                        selection.event(output, run.started + now)
                yield from said.events
                said.events.clear()

    def latest_commits(self, count: int) -> set[str]:
        query = "SELECT fields FROM log WHERE kind = 'commit' ORDER BY rowid DESC LIMIT ?"
        with self._reading():
            return {json.loads(fields)["id"] for (fields,) in self._database.execute(query, [count])}

    def _read_runs(self) -> None:
        with self._reading():
            header = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = self._database.execute(header).fetchone()
            if application != APPLICATION_ID:
                raise UserError(f"{self.path} is not a specinf record: give another file")
            if version > FORMAT:
                raise UserError(f"{self.path} was made by a newer specinf: upgrade specinf")
            rows = self._database.execute("SELECT * FROM runs ORDER BY id").fetchall()
            self._model_name, self._digest = rows[-1][2:4]
            self.runs = []
            for id, started, _, _, text in rows:
                options = json.loads(text)
                self.runs.append(Run(id, started, Options(Settings(**options.pop("settings")), **options)))

    def _log(self, condition: str) -> Iterator[tuple[Run, float, str, Event | Notice | Message | None]]:
        """Rows come in short reads, so that a slow reader never holds up a listener."""
        runs = {run.id: run for run in self.runs}
        query = f"SELECT rowid, * FROM log WHERE rowid > ? AND {condition} LIMIT {ROWS_AT_A_TIME}"
        last = 0
        with self._reading():
            while rows := self._database.execute(query, [last]).fetchall():
                for last, run, now, node, source, kind, fields, data in rows:  # noqa: B007
                    if run in runs:
                        yield runs[run], now, node, _decode(source, kind, json.loads(fields), data)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
            raise UserError(f"{self.path} is not a specinf record, or is damaged ({error})") from None


class _Collector(Observer):
    def __init__(self) -> None:
        self.events: list[tuple[float, Event | Notice]] = []

    def event(self, event: Event | Notice, now: float) -> None:
        self.events.append((now, event))


def _encode(message: Message | None) -> tuple[str, str, bytes | None]:
    if message is None:
        return "tick", "{}", None
    fields = {name: getattr(message, name) for name in message.__slots__}
    data = fields.pop("payload", None)
    if isinstance(message, Samples):
        data = fields.pop("values").astype("<f4").tobytes()
        fields["channels"] = message.values.shape[1]
    return type(message).__name__.lower(), json.dumps(fields), data


def _decode(source: str, kind: str, fields: dict[str, Any], data: bytes) -> Event | Notice | Message | None:
    if source == "host" and "id" in fields:
        return Event(**fields)
    if source == "host":
        return Notice(fields.pop("node"), fields.pop("kind"), fields.pop("text"), fields)
    if kind == "layer":
        return Layer(**fields, payload=data)
    if kind == "samples":
        return Samples(
            fields["first"], fields["hz"], np.frombuffer(data, "<f4").reshape(-1, fields["channels"])
        )
    return None if kind == "tick" else MESSAGE_OF_KIND[kind](**fields)
