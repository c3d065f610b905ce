"""What the page is told. A run writes it on one thread while the server reads it on others."""

import math
import secrets
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import PurePath
from typing import Any, Literal

from specinf_host.errors import UserError
from specinf_host.events import Event, Notice, Photo, Report, ToUnix
from specinf_host.messages import Message
from specinf_host.model import Model
from specinf_host.observer import Observer
from specinf_host.outputs.clock import dated
from specinf_host.outputs.records import Record, StoredVisit
from specinf_host.outputs.records.reader import LEAD_S
from specinf_host.outputs.records.visits import VisitTable
from specinf_host.outputs.selection import Selection
from specinf_host.outputs.view import frames
from specinf_host.outputs.view.nodes import NodeState
from specinf_host.outputs.windows import CAPACITY, RecentWindows, WindowLog
from specinf_host.visits.pictures import Decoding

VISITS_IN_MEMORY = 2000
MOST_VISITS_AT_ONCE = 1000
ROWS_OF_A_VISIT = 20_000
LOOKING_S = 3.0  # after the live view last asked, for a node to be asked for pictures

Source = Literal["live", "replay", "record"]
Json = dict[str, Any]


class Page(Observer):
    """Visits come from `record`. With none, the page keeps the last ones of the labels in `only` itself.

    A replay has no dates: its days count from `midnight`, a Unix time.
    """

    def __init__(
        self,
        source: Source,
        unix: ToUnix = float,
        record: Record | None = None,
        only: Collection[str] = (),
        midnight: float | None = None,
    ) -> None:
        self.source = source
        self.finished = False
        self._unix = unix
        self._record = record
        self._midnight = midnight
        self._run = secrets.token_hex(4)  # tells an open tab that the host has started again
        self._nodes: dict[str, NodeState] = {}
        self._windows = RecentWindows(forget=self._count_forgotten)
        self._visits_windows = RecentWindows()  # of the last visit that was asked for
        self._table = record.table if record else VisitTable.in_memory(VISITS_IN_MEMORY)
        self._chosen = Selection(self._table, only)
        self._broker_trouble = ""
        self._beat = time.time()
        self._heard_at: dict[str, float] = {}
        self._looked_at: dict[str, float] = {}
        self._unread = source == "record"
        # The run never waits for a query or a decoder: those have locks of their own.
        self._lock, self._querying, self._decoding = threading.Lock(), threading.RLock(), threading.Lock()
        entries = record.entries() if record else []
        self._has_visits = any(entry.watches for _, entry in entries)
        self._recorded_classes = {node: list(entry.classes) for node, entry in entries if entry.watches}
        if source == "record" and not self._has_visits:
            self._read_record()
        for node, entry in entries if self._unread else ():
            self._nodes[node] = NodeState(node, PurePath(entry.name).name, list(entry.classes), entry.watches)
        self._nodes.pop("", None)

    # From the run

    def model(self, node: str, model: Model, now: float) -> None:
        with self._lock:
            state = self._node(node)
            state.model, state.classes, state.watches = model.name, model.classes, model.task.watches
            state.pictures.clear()
            self._has_visits |= state.watches
            self._windows.model(node, model, now)

    def message(self, node: str, message: Message | None, now: float) -> None:
        with self._lock:
            self._node(node).take_message(message, self._unix(now))
            self._windows.message(node, message, now)

    def event(self, event: Report, now: float) -> None:
        if not (self._record or isinstance(event, Event)):
            with self._querying:
                self._chosen.event(event, now)
        with self._lock:
            if isinstance(event, Notice):
                self._take_notice(event, self._unix(now))
            elif isinstance(event, Event):
                event = dated(event, self._unix(now))
                self._node(event.node).take_event(event, self._unix(now))
                self._windows.event(event, now)

    def photo(self, photo: Photo, now: float) -> None:
        if not self._record:
            with self._querying:
                self._chosen.photo(photo, now)

    def supply(self, node: str, times_s: Iterable[float], volts: Iterable[float]) -> None:
        """A replay knows the voltage even while its node is off."""
        with self._lock:
            self._node(node).supply = [
                (self._unix(float(t)), float(v)) for t, v in zip(times_s, volts, strict=True)
            ]

    def beat(self, links: Mapping[str, tuple[float | None, float | None]]) -> list[str]:
        """The host is alive, and says when it last heard each node and until when that sleeps.

        It gets back the nodes whose live view is open.
        """
        with self._lock:
            self._beat = time.time()
            for node, (heard_at, asleep_until) in links.items():
                # Dated once, so that a suspend of this computer cannot make it look recent.
                if heard_at is not None and heard_at != self._heard_at.get(node):
                    self._heard_at[node] = heard_at
                    state = self._node(node)
                    state.heard, state.asleep_until = (
                        self._unix(heard_at),
                        asleep_until and self._unix(asleep_until),
                    )
            return [node for node, at in self._looked_at.items() if at > self._beat - LOOKING_S]

    # For the server

    def status(self) -> Json:
        with self._lock:
            now = time.time()
            return {
                "run": self._run,
                "source": self.source,
                "finished": self.finished,
                "now": now,
                "beat": self._beat if self.source == "live" else now,
                "midnight": self._midnight,
                "record": self._record and self._record.path.name,
                "has_visits": self._has_visits,
                "broker": self._broker_trouble,
                "nodes": [node.brief() for node in self._nodes.values()],
            }

    def visits(self, query: Mapping[str, str]) -> Json:
        since, until = (float(query[name]) if name in query else None for name in ("since", "until"))
        limit = min(max(int(query.get("limit", 1)), 1), MOST_VISITS_AT_ONCE)
        with self._table_in_use():
            found = self._table.find(
                query.get("label"), query.get("node"), since, until, limit + 1, query.get("before")
            )
            opened = self._table.get(query.get("visit", ""))
            totals = self._table.totals()
        with self._lock:
            classes = {node.name: node.classes for node in self._nodes.values() if node.watches}
        return {
            "visits": [asdict(visit) for visit in found[:limit]],
            "more": len(found) > limit,
            "opened": opened and asdict(opened),
            "totals": totals,
            "classes": self._recorded_classes | classes,
            "capacity": None if self._record else VISITS_IN_MEMORY,
        }

    def visit_picture(self, id: str) -> bytes | None:
        with self._table_in_use():
            return self._table.picture(id)

    def correct(self, id: str, label: str | None) -> Json:
        with self._table_in_use():
            self._table.correct(id, label)
        return {}

    def live(self, node: str) -> Json:
        with self._lock:
            state = self._nodes[node]
            self._looked_at[node] = now = time.time()
            windows = reversed(self._windows.of_node[node].values())
            shown = None if state.watches else next((w for w in windows if w.layers and w.events), None)
            taken, data = state.pictures[-1] if state.pictures else (None, b"")
            return state.boxes(now) | {
                "picture": taken and {"time": taken, "bytes": len(data)},
                "frame": shown and frames.describe(shown),
            }

    def live_picture(self, node: str) -> bytes | None:
        with self._lock:
            pictures, codec = list(self._nodes[node].pictures), self._windows.codec(node)
        with self._decoding:
            return next(filter(None, (Decoding(data, codec).jpeg for _, data in reversed(pictures))), None)

    def windows(self, node: str, since: int, visit_id: str | None) -> Json:
        """Those of a node's windows that have changed after revision `since`, or all of one visit's."""
        with self._table_in_use():
            visit = self._table.get(visit_id or "")
            if not visit:
                self._read_record()
        of_visit = self._windows_of(visit) if visit else None
        with self._lock:
            state, held = self._nodes.get(node, NodeState(node)), self._windows.of_node.get(node, {})
            changed = [window for window in held.values() if window.revision > since and window.events]
            answer = {
                "revision": self._windows.revision,
                "oldest": 0 if visit else next((window.first_revision for window in held.values()), 0),
                "capacity": CAPACITY,
                "cut": self._was_cut(state),
                "notices": list(state.notices),
                "supply": [] if visit else state.supply,
            }
        return answer | {"windows": list(map(frames.describe, changed if of_visit is None else of_visit))}

    def frame(self, node: str, id: str, layers: int) -> bytes | None:
        with self._lock:
            held = (
                windows.of_node.get(node, {}).get(id) for windows in (self._windows, self._visits_windows)
            )
            window = max(filter(None, held), key=lambda window: len(window.layers), default=None)
        with self._decoding:
            return frames.as_png(window, max(layers, 0)) if window else None

    def _node(self, name: str) -> NodeState:
        if name not in self._nodes:
            self._nodes[name] = NodeState(name)
        return self._nodes[name]

    def _take_notice(self, notice: Notice, now: float) -> None:
        if notice.kind == "broker":
            self._broker_trouble = "" if notice.details.get("connected") else f"{notice.node}: {notice.text}"
        elif not (notice.kind == "waiting" and notice.node.lower().startswith("mqtt")):
            self._node(notice.node).take_notice(notice, now)

    def _count_forgotten(self, window: WindowLog) -> None:
        self._nodes[window.node].forgotten += 1

    def _was_cut(self, node: NodeState) -> bool:
        """Whether the node has earlier windows than those held."""
        is_full = self.source == "record" and sum(each.commits for each in self._nodes.values()) >= CAPACITY
        return is_full or node.forgotten > 0

    def _read_record(self) -> None:
        """Only when its windows are wanted, since that takes a second and needs its models."""
        if self._unread and self._record:
            for heard in self._record.heard(CAPACITY):
                heard.tell(self)
            self._unread = False

    def _windows_of(self, visit: StoredVisit) -> list[WindowLog]:
        windows = self._windows
        if self._record:
            windows = RecentWindows()
            with self._table_in_use():
                for heard in islice(self._record.heard_during(visit), ROWS_OF_A_VISIT):
                    heard.tell(windows)
            self._visits_windows = windows
        with self._lock:
            spoken = [window for window in windows.of_node[visit.node].values() if window.events]
        start, end = visit.arrived - LEAD_S, visit.left or math.inf
        return [window for window in spoken if start <= frames.captured(window) <= end]

    @contextmanager
    def _table_in_use(self) -> Iterator[None]:
        try:
            with self._querying:
                yield
        except sqlite3.DatabaseError as error:
            raise UserError(f"the record cannot be used ({error})") from None
