"""How a record lays out what it keeps. docs/records.md describes it."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from specinf_host.events import Event, Notice, Report, Visit
from specinf_host.messages import InView, Layer, Message, Picture, Samples, Subject
from specinf_host.model import SHIPPED, Model
from specinf_host.outputs.clock import dated

APPLICATION_ID = int.from_bytes(b"spec")
LOG_SCHEMA = """
    CREATE TABLE runs (id INTEGER PRIMARY KEY, model TEXT, digest TEXT, options TEXT);
    CREATE TABLE log (
        run INTEGER, time REAL, unix REAL, node TEXT, source TEXT, kind TEXT, fields TEXT, data BLOB
    );
    CREATE VIEW events AS SELECT run, time, unix, node, kind, fields FROM log WHERE source = 'host';
    CREATE VIEW packets AS SELECT run, time, unix, node, kind, fields, data FROM log WHERE source = 'node';
"""
ADD_ROW = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
VISITS_SCHEMA = """
    CREATE TABLE visits (
        id TEXT PRIMARY KEY, node TEXT, label TEXT, said TEXT, corrected INTEGER,
        arrived REAL, departed REAL, count INTEGER, estimated INTEGER, departed_estimated INTEGER
    );
    CREATE INDEX visits_by_time ON visits (arrived, id);
    CREATE INDEX visits_by_label ON visits (label, arrived, id);
    CREATE INDEX visits_by_node ON visits (node, arrived, id);
    CREATE TABLE pictures (visit TEXT PRIMARY KEY, time REAL, jpeg BLOB);
"""
OUTBOX_SCHEMA = "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, text TEXT);"
# The rows that a reader needs in order to start in the middle of a long log.
LANDMARKS_SCHEMA = """
    CREATE INDEX landmarks ON log (kind, node, unix)
    WHERE kind = 'model' OR kind = 'booted' OR kind = 'arrive';
"""
# The files of each model that its layers and pictures cannot be decoded without.
MODELS_SCHEMA = "CREATE TABLE models (digest TEXT PRIMARY KEY, manifest BLOB, coder BLOB);"
# Pictures that are safe, and wait for their turn to become JPEGs.
UNDECODED_SCHEMA = (
    "CREATE TABLE undecoded (visit TEXT PRIMARY KEY, node TEXT, label TEXT, time TEXT, data BLOB);"
)
# So that neither the page nor a new run has to go through all the visits.
COUNT_TOTALS = """
    SELECT 'node' AS kind, node AS name, count(*) AS visits FROM visits GROUP BY node
    UNION ALL SELECT 'label', label, count(*) FROM visits GROUP BY label
"""
_TALLY = """
    INSERT INTO totals VALUES ('node', {0}.node, {1}), ('label', {0}.label, {1})
    ON CONFLICT DO UPDATE SET visits = visits + {1};
"""
_ADDED, _DELETED = _TALLY.format("new", 1), _TALLY.format("old", -1)
TOTALS_SCHEMA = f"""
    CREATE TABLE totals (kind TEXT, name TEXT, visits INTEGER, PRIMARY KEY (kind, name)) WITHOUT ROWID;
    INSERT INTO totals {COUNT_TOTALS};
    CREATE TRIGGER count_added AFTER INSERT ON visits BEGIN {_ADDED} END;
    CREATE TRIGGER count_deleted AFTER DELETE ON visits BEGIN {_DELETED} END;
    CREATE TRIGGER count_corrected AFTER UPDATE OF node, label ON visits BEGIN {_ADDED} {_DELETED} END;
    CREATE INDEX visits_by_both ON visits (label, node, arrived, id);
    CREATE INDEX visits_going_on ON visits (node) WHERE departed IS NULL;
"""
# Each makes the next format of the one before it, starting from an empty file.
UPGRADES = (
    LOG_SCHEMA,
    VISITS_SCHEMA + OUTBOX_SCHEMA + LANDMARKS_SCHEMA,
    MODELS_SCHEMA + UNDECODED_SCHEMA + TOTALS_SCHEMA,
)
FORMAT = len(UPGRADES)
MESSAGE_OF_KIND = {message.__name__.lower(): message for message in get_args(Message)}


@dataclass(frozen=True, slots=True)
class ModelEntry:
    """Says which model a node runs from here on, and enough of it to show visits if it has been lost."""

    name: str  # a shipped model's, or a folder
    digest: str
    classes: tuple[str, ...] = ()
    watches: bool = False

    @classmethod
    def of(cls, model: Model) -> Self:
        name = model.name if model.folder.parent == SHIPPED else str(model.folder.resolve())
        return cls(name, model.digest.hex(), tuple(model.classes), model.task.watches)


Item = Report | Message | ModelEntry | None
Columns = tuple[str, str, str, bytes | None]  # source, kind, fields, data


def is_record(path: Path) -> bool:
    try:
        with closing(connect(path)) as database:
            return database.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
    except sqlite3.DatabaseError:
        return False


def connect(path: Path) -> sqlite3.Connection:
    """To a file that exists, and read-only if it must be. Whoever shares it between threads takes turns."""
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, check_same_thread=False)


def upgrade(database: sqlite3.Connection) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    header = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
    database.executescript(f"BEGIN; {header} {''.join(UPGRADES[version:])} COMMIT")


def encode(item: Item) -> Columns:
    if isinstance(item, Report):
        return "host", item.kind, json.dumps(item.fields()), None
    if item is None:
        return "node", "tick", "{}", None
    fields = {name: getattr(item, name) for name in item.__slots__}
    data = fields.pop("payload", fields.pop("data", None))
    if isinstance(item, Samples):
        data = fields.pop("values").astype("<f4").tobytes()
        fields["channels"] = item.values.shape[1]
    kind = "model" if isinstance(item, ModelEntry) else type(item).__name__.lower()
    return "node", kind, json.dumps(fields, default=asdict), data


def decode(source: str, kind: str, text: str, data: Any, unix: float) -> Item:
    fields = json.loads(text)
    if source == "host":
        return _report(fields, unix)
    match kind:
        case "tick":
            return None
        case "model":
            return ModelEntry(**_with_tuples(fields))
        case "layer":
            return Layer(**fields, payload=data)
        case "picture":
            return Picture(**fields, data=data)
        case "inview":
            subjects = tuple(Subject(**_with_tuples(subject)) for subject in fields.pop("subjects"))
            return InView(**_with_tuples(fields), subjects=subjects)
        case "samples":
            values = np.frombuffer(data, "<f4").reshape(-1, fields.pop("channels"))
            return Samples(**fields, values=values)
    return MESSAGE_OF_KIND[kind](**_with_tuples(fields))


def _report(fields: dict[str, Any], unix: float) -> Report:
    if "text" in fields:
        return Notice(fields.pop("node"), fields.pop("kind"), fields.pop("text"), fields)
    if "visit" in fields:
        return Visit(**fields)
    return dated(Event(**_with_tuples(fields)), unix)  # format 1 has no time of capture


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
