"""Where a streaming node's windows lie on its clock and on the fast stream's, and when each is due."""

import math
from collections.abc import Iterable, Iterator

from specinf_host.fusion.settings import Settings
from specinf_host.fusion.streams import ArrivalClock, FastStream
from specinf_host.fusion.window import Window
from specinf_host.model import Model
from specinf_node.protocol.packets import PROGRESS_MS

# Windows open this far beyond the node's last word, so that requests reach it before their frames are taken.
LEAD_S = PROGRESS_MS / 1000 + 0.3
BACKLOG_S = 5.0
FAST_PATIENCE_S = 0.5  # how late the fast stream may be before a window goes on without it


class WindowSchedule:
    """Windows follow one another on the node's clock, or follow a table on the fast stream's."""

    def __init__(self, model: Model, settings: Settings, fast: FastStream | None) -> None:
        self.frames = model.frames
        self.hz = model.frame_hz
        self.span_s = model.frames / model.frame_hz
        self.fast = fast
        self.slow = ArrivalClock()
        self._given_offset_s = settings.offset_s
        self.found_offset_s: float | None = None
        self._by_table = settings.windows is not None
        self._middles_s = sorted(((start + end) / 2 for start, end in settings.windows or ()), reverse=True)
        self._last: int | None = None
        self._next_hop: int | None = None
        self._reserved = range(0)

    def reserve(self, count: int, now_s: float) -> range:
        """The first captures of `count` windows in a row from now on, which no other window will share."""
        first = max(
            round((now_s - self.slow.origin_s) * self.hz), 0 if self._last is None else self._last + 1
        )
        first += first % self.frames == 0
        self._reserved = range(first, first + count * self.frames, self.frames)
        return self._reserved

    @property
    def arrival_offset_s(self) -> float | None:
        if self.fast and self.fast.clock.started and self.slow.started:
            return self.fast.clock.origin_s - self.slow.origin_s
        return None

    @property
    def offset_s(self) -> float | None:
        """The node's clock less the fast stream's: as given, as found, or else by arrival times."""
        known = (self._given_offset_s, self.found_offset_s, self.arrival_offset_s)
        return next((offset_s for offset_s in known if offset_s is not None), None)

    def restart(self, unspoken: Iterable[Window]) -> None:
        """The node has booted, and its clock with it. Rows of the table that it never answered go back."""
        middles_s = (window.middle_s for window in unspoken if window.middle_s is not None)
        self._middles_s += sorted(middles_s, reverse=True)
        self.slow = ArrivalClock()
        self.found_offset_s = self._last = self._next_hop = None

    def note(self, captures: int, now_s: float) -> None:
        self.slow.note(captures / self.hz, now_s)
        # A host that comes late, or was away, starts from the present: the frames between are gone.
        if self._next_hop is None or captures - self._next_hop > BACKLOG_S * self.hz + self.frames:
            self._next_hop = max(captures // self.frames - 1, 0) * self.frames

    def due(self) -> Iterator[tuple[int, float | None]]:
        """Each window that should open now: its first capture, and its middle on the fast clock if fixed."""
        if self.slow.started:
            yield from self._due_by_table() if self._by_table else self._due_by_hop()

    def middle_s(self, window: Window) -> float | None:
        """A window's middle on the fast stream's clock, if there is such a stream."""
        offset_s = self.offset_s
        if not (self.fast and self.fast.clock.started) or offset_s is None:
            return None
        if window.middle_s is not None:
            return window.middle_s
        return window.capture / self.hz + self.span_s / 2 - offset_s

    def captured_s(self, capture: int) -> float:
        """The host's time when the node should have all of the window that starts at `capture`."""
        return self.slow.origin_s + capture / self.hz + self.span_s

    def heard(self, window: Window, but_s: float = 0) -> bool:
        """Whether the fast stream has reached the window's end, or all but its last `but_s`."""
        middle_s = self.middle_s(window)
        if middle_s is None or self.fast is None:
            return False
        return self.fast.clock.position_s >= middle_s + self.fast.window_s / 2 - but_s - 1 / self.fast.hz

    def heard_s(self, window: Window) -> float:
        """The host's time when the fast stream reached the window's end, or should."""
        middle_s = self.middle_s(window)
        if middle_s is None or self.fast is None:
            return math.inf
        return self.fast.clock.origin_s + middle_s + self.fast.window_s / 2

    def due_s(self, window: Window) -> float:
        """The host's time to speak of a window: when its fast samples have come, or are overdue."""
        if self.heard(window):
            return -math.inf
        silent_s = self.fast.clock.heard_s if self.fast else -math.inf
        return max(self.captured_s(window.capture), min(self.heard_s(window), silent_s) + FAST_PATIENCE_S)

    def _horizon_s(self) -> float:
        """How far windows open on the node's clock, which the fast stream drives if the node is silent."""
        offset_s = self.offset_s
        heard_s = self.fast.clock.position_s + offset_s if self.fast and offset_s is not None else -math.inf
        return max(self.slow.position_s + LEAD_S, heard_s)

    def _due_by_hop(self) -> Iterator[tuple[int, None]]:
        while self._next_hop is not None and (self._next_hop + self.frames) / self.hz <= self._horizon_s():
            self._last = self._next_hop
            self._next_hop += self.frames
            yield self._last, None

    def _due_by_table(self) -> Iterator[tuple[int, float]]:
        offset_s = self.offset_s if self.fast else self.offset_s or 0.0
        if offset_s is None:
            return
        while self._middles_s and self._middles_s[-1] + offset_s + self.span_s / 2 <= self._horizon_s():
            middle_s = self._middles_s.pop()
            capture = round((middle_s + offset_s - self.span_s / 2) * self.hz)
            # A capture number names one window, so a row that lands on a taken one moves a frame on.
            self._last = capture if self._last is None else max(capture, self._last + 1)
            self._last += self._last in self._reserved
            yield self._last, middle_s
