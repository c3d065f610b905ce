"""Visits, with their pictures and the user's corrections, in a record or in memory."""

import math
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from specinf_host.errors import UserError
from specinf_host.events import Notice, Photo, Report, Visit
from specinf_host.observer import Observer
from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.records.format import TOTALS_SCHEMA, VISITS_SCHEMA

LONGEST_LABEL = 60
VISITS_AT_A_TIME = 2000


@dataclass(frozen=True, slots=True)
class StoredVisit:
    id: str
    node: str
    label: str  # the user's, if corrected
    said: str  # the host's
    corrected: bool
    arrived: float  # in Unix time
    left: float | None  # None while it lasts
    count: int  # the most at once
    estimated: bool  # `arrived` is a guess
    left_estimated: bool
    pictured: int  # the bytes of its picture, or 0


class VisitTable(Observer):
    """What it observes joins the connection's open transaction, which its owner commits."""

    def __init__(self, database: sqlite3.Connection, capacity: int | None = None) -> None:
        self._database = database
        self._capacity = capacity

    @classmethod
    def in_memory(cls, capacity: int | None = None) -> Self:
        """An empty table, which forgets all but the last `capacity` visits that it hears of."""
        database = sqlite3.connect(":memory:", check_same_thread=False)
        database.executescript(VISITS_SCHEMA + TOTALS_SCHEMA)
        return cls(database, capacity)

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Visit) and event.kind == "arrive":
            self._add(event)
        elif isinstance(event, Visit):
            self._end(event.whole, event.time, event.estimated, event.count)
        elif isinstance(event, Notice) and event.kind == "amended":
            self._end(event.details["amends"], event.details["time"], event.details["estimated"])

    def _add(self, visit: Visit) -> None:
        if self._database.execute("UPDATE visits SET departed = NULL WHERE id = ?", [visit.whole]).rowcount:
            return
        added = self._database.execute(
            "INSERT INTO visits VALUES (?, ?, ?, ?, FALSE, ?, NULL, ?, ?, FALSE)",
            [
                visit.whole,
                visit.node,
                visit.label,
                visit.label,
                unix_of(visit.time),
                visit.count,
                visit.estimated,
            ],
        )
        if self._capacity and added.lastrowid:
            forgotten = "DELETE FROM visits WHERE rowid <= ? RETURNING id"
            ids = self._database.execute(forgotten, [added.lastrowid - self._capacity]).fetchall()
            self._database.executemany("DELETE FROM pictures WHERE visit = ?", ids)

    def _end(self, id: str, time: str, estimated: bool, count: int = 0) -> None:
        change = "UPDATE visits SET departed = ?, departed_estimated = ?, count = max(count, ?) WHERE id = ?"
        self._database.execute(change, [unix_of(time), estimated, count, id])

    def photo(self, photo: Photo, now: float) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", [photo.visit, unix_of(photo.time), photo.jpeg]
        )

    def find(
        self,
        label: str | None = None,
        node: str | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int | None = None,
        before: str | None = None,
    ) -> list[StoredVisit]:
        """Newest first. `since` and `until` bound the arrival, and `before` goes on from a visit's id."""
        filters = {
            "label = ?": label,
            "node = ?": node,
            "arrived >= ?": since,
            "arrived < ?": until,
            "(arrived, id) < (SELECT arrived, id FROM visits WHERE id = ?)": before,
        }
        given = {condition: value for condition, value in filters.items() if value is not None}
        condition = f"{' AND '.join(given) or 'TRUE'} ORDER BY arrived DESC, id DESC LIMIT ?"
        return self._select(condition, *given.values(), -1 if limit is None else limit)

    def oldest_first(self) -> Iterator[StoredVisit]:
        """In short reads, so that a slow reader never holds up a listener."""
        batch = f"(arrived, id) > (?, ?) ORDER BY arrived, id LIMIT {VISITS_AT_A_TIME}"
        last = -math.inf, ""
        while visits := self._select(batch, *last):
            yield from visits
            last = visits[-1].arrived, visits[-1].id

    def get(self, id: str) -> StoredVisit | None:
        return next(iter(self._select("id = ?", id)), None)

    def unfinished(self) -> list[StoredVisit]:
        return self._select("departed IS NULL")

    def totals(self) -> dict[str, dict[str, int]]:
        """How many visits each label has, and each node."""
        query = "SELECT name, visits FROM totals WHERE kind = ? AND visits"
        return {kind: dict(self._database.execute(query, [kind])) for kind in ("label", "node")}

    def picture(self, id: str) -> bytes | None:
        row = self._database.execute("SELECT jpeg FROM pictures WHERE visit = ?", [id]).fetchone()
        return row and row[0]

    def correct(self, id: str, label: str | None) -> None:
        """Give a visit its right label or, with None, the host's again."""
        if label is not None and not (0 < len(label) <= LONGEST_LABEL and label.isprintable()):
            raise UserError(f"a label is 1 to {LONGEST_LABEL} printable characters")
        with self._database:
            change = "UPDATE visits SET label = coalesce(?, said), corrected = ? WHERE id = ?"
            if not self._database.execute(change, [label, label is not None, id]).rowcount:
                raise UserError(f"there is no visit {id}")

    def _select(self, condition: str, *values: object) -> list[StoredVisit]:
        size = "coalesce((SELECT length(jpeg) FROM pictures WHERE visit = id), 0)"
        rows = self._database.execute(f"SELECT *, {size} FROM visits WHERE {condition}", values)
        return list(map(_as_visit, rows))


def _as_visit(row: tuple[Any, ...]) -> StoredVisit:
    id, node, label, said, corrected, arrived, left, count, guess, end_guess, size = row
    return StoredVisit(
        id, node, label, said, bool(corrected), arrived, left, count, bool(guess), bool(end_guess), size
    )
