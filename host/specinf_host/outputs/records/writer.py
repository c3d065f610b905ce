"""Writes a record."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path

from specinf_host.errors import UserError
from specinf_host.events import Photo, Report, ToUnix, Visit, iso_time
from specinf_host.fusion.options import Options
from specinf_host.messages import InView, Message, Picture, Recalled
from specinf_host.model import CODER, MANIFEST, Model
from specinf_host.observer import Observer
from specinf_host.outputs.records.format import ADD_ROW, Item, ModelEntry, connect, encode, upgrade
from specinf_host.outputs.records.reader import Record
from specinf_host.outputs.records.visits import StoredVisit, VisitTable

PRIVATE = 0o600
MOST_UNSAVED = 500  # packets that have led to no line yet are saved together
RECALLED_IDS = 20_000
RECALLED_VISITS = 64
SCENE_GAP_S = 1800.0


class Recorder(Observer):
    """Adds a run to a record, new or old. An event is in the record by the time `event` returns.

    It is then in SQLite's write-ahead log, a second file, until `fold` or `close` moves it to the first.
    """

    def __init__(self, path: Path, options: Options, unix: ToUnix = float) -> None:
        if path.is_dir() or not path.parent.is_dir():
            raise UserError(f"cannot record to {path}: give a file's name, in a folder that exists")
        self._path = path
        self._unix = unix
        self._unsaved: list[tuple[object, ...]] = []
        self._scenes: dict[str, tuple[str, float]] = {}  # each node's last: its id and time
        self._folding = threading.Lock()
        with ExitStack() as stack, self._explained():
            stack.enter_context(_sole_writer(path))
            undecoded = []
            if path.exists() and path.stat().st_size:
                with Record(path) as record:  # it refuses anything else
                    undecoded = record.undecoded()
            _make_private(path)
            self.database = stack.enter_context(closing(connect(path)))
            upgrade(self.database)
            self._table = VisitTable(self.database)
            self.committed = self._latest_ids()
            self.unsaid_leaves = [self._leave(visit) for visit in self._table.unfinished()]
            run = "INSERT INTO runs (options) VALUES (?)"
            self._run = self.database.execute(run, [json.dumps(asdict(options))]).lastrowid
            self.database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            for photo in undecoded:
                self.photo(photo, 0)
            self._closing = stack.pop_all()

    def model(self, node: str, model: Model, now: float) -> None:
        entry = ModelEntry.of(model)
        self._add(node, entry, now)
        with self.transaction():
            first = "UPDATE runs SET model = ?, digest = ? WHERE id = ? AND digest IS NULL"
            self.database.execute(first, [entry.name, entry.digest, self._run])
            if not self.database.execute("SELECT 1 FROM models WHERE digest = ?", [entry.digest]).fetchone():
                files = [(model.folder / name).read_bytes() for name in (MANIFEST, CODER)]
                self.database.execute("INSERT INTO models VALUES (?, ?, ?)", [entry.digest, *files])

    def message(self, node: str, message: Message | None, now: float) -> None:
        is_spare = isinstance(message, Picture) and message.asked and not self._is_scene(node, message, now)
        self._add(node, None if is_spare else message, now)
        # A node forgets a change once it has a receipt, and one that starts a hold has no line to save it.
        if len(self._unsaved) >= MOST_UNSAVED or (isinstance(message, InView) and message.is_change):
            self.save()

    def event(self, event: Report, now: float) -> None:
        self._add(event.node, event, now)
        with self.transaction():
            self._table.event(event, now)

    def photo(self, photo: Photo, now: float) -> None:
        with self.transaction():
            self._table.photo(photo, now)
            decoded = "DELETE FROM undecoded WHERE visit = ? AND data = ?"
            self.database.execute(decoded, [photo.visit, photo.decoding.data])

    def keep_undecoded(self, photo: Photo) -> None:
        """Until `photo` hears of it. If this run is killed first, the next one decodes it."""
        row = photo.visit, photo.node, photo.label, photo.time, photo.decoding.data
        with self.transaction():
            self.database.execute("INSERT OR REPLACE INTO undecoded VALUES (?, ?, ?, ?, ?)", row)

    def recall(self, node: str, until: float | None = None) -> list[Recalled]:
        """A node's last visits that have ended, oldest first: of all, or of those begun by a Unix time."""
        return [
            Recalled(visit.id, visit.said, visit.count, visit.arrived, visit.left, visit.left_estimated)
            for visit in reversed(self._table.find(node=node, until=until, limit=RECALLED_VISITS))
            if visit.left is not None
        ]

    def save(self) -> None:
        with self.transaction():
            pass

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Whatever is written inside is saved with the waiting rows, all or nothing."""
        with self._explained(), self.database:
            self.database.executemany(ADD_ROW, self._unsaved)
            yield
        self._unsaved.clear()

    def fold(self) -> None:
        """Bring the one file up to date, and onto the disk. That may be slow, so any thread may do it."""
        with self._folding, suppress(sqlite3.Error), closing(connect(self._path)) as database:
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        """Leave one file. If that fails, the write-ahead log stays and readers use it."""
        with self._folding, self._closing, suppress(sqlite3.Error, UserError):
            self.save()
            self.database.executescript(
                "PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(PASSIVE); PRAGMA journal_mode = DELETE"
            )

    def _add(self, node: str, item: Item, now: float) -> None:
        self._unsaved.append((self._run, now, self._unix(now), node, *encode(item)))

    def _is_scene(self, node: str, picture: Picture, now: float) -> bool:
        """Of the pictures that the host asks for, as many as one a second for the live view, few are kept."""
        if node not in self._scenes or now > self._scenes[node][1] + SCENE_GAP_S / 2:
            self._scenes[node] = picture.id, now
        return self._scenes[node][0] == picture.id

    def _latest_ids(self) -> set[str]:
        """Of the windows and views that earlier runs took, which a node may not know.

        A run that was killed may have saved a batch of views but not all their visits. So the views of the
        record's last instant count as taken only as far as the last whose arrival was saved.
        """
        query = """
            SELECT kind, coalesce(json_extract(fields, '$.id'), json_extract(fields, '$.visit')),
                (run, time) = (SELECT run, time FROM log ORDER BY rowid DESC LIMIT 1)
            FROM log WHERE kind IN ('commit', 'inview', 'arrive') ORDER BY rowid DESC LIMIT ?
        """
        rows = self.database.execute(query, [RECALLED_IDS]).fetchall()
        begun = {id.rpartition("-")[0] for kind, id, _ in rows if kind == "arrive"}
        last_views = (id for kind, id, is_last in rows if kind == "inview" and is_last)
        return {id for _, id, _ in rows} - set(takewhile(lambda id: id not in begun, last_views))

    def _leave(self, visit: StoredVisit) -> Visit:
        """A visit that outlived its listener ends when its hold began, or else with the last capture."""
        last_arrival = (
            "SELECT json_extract(fields, '$.visit') FROM log WHERE kind = 'arrive' AND node = :node "
            "AND json_extract(fields, '$.continues') = :id AND unix >= :arrived ORDER BY unix DESC LIMIT 1"
        )
        (id,) = self.database.execute(last_arrival, asdict(visit)).fetchone() or [visit.id]
        views = "SELECT unix, fields FROM log WHERE kind = 'inview' AND node = ? ORDER BY rowid DESC"
        end, estimated = 0.0, True
        for unix, fields in self.database.execute(views, [visit.node]):
            view = json.loads(fields)
            captured = unix - view["age_s"]
            if captured < visit.arrived or any(id.endswith(f"-{each['label']}") for each in view["subjects"]):
                end = end or captured
                break
            end, estimated = captured, view["estimated"]
        time, continues = iso_time(max(end, visit.arrived)), None if id == visit.id else visit.id
        return Visit("leave", id, visit.node, visit.said, time, visit.count, estimated, continues)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                cure = "is the disk full? Free some space. The record keeps all that was printed"
            else:
                cure = "give a sound file that you may write to, and that no other program is writing to"
            raise UserError(f"cannot write {self._path} ({error}): {cure}") from None


def _make_private(path: Path) -> None:
    """Frames and sound are private. SQLite gives the files that it adds the mode of the first."""
    if not path.exists():
        path.touch(PRIVATE)
    for file in (Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")):
        if file.exists() and file.stat().st_mode & 0o077:
            file.chmod(PRIVATE)


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock on an empty database beside the record. It ends with the process, however that ends."""
    lock_path = Path(f"{path.resolve()}-lock")
    with closing(sqlite3.connect(lock_path, timeout=0, check_same_thread=False)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            raise UserError(
                f"another listen is recording to {path}: give that one all the ports, or this one another"
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file
                lock_path.unlink()
