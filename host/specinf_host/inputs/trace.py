"""A recording of light or power, read from a table as its author saved it."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.harvest import logs_changes, of_one_sensor, read_values
from specinf_host.inputs.tables import Table, parse_table, read_text
from specinf_host.inputs.timestamps import DAY_S, read_regular_times
from specinf_host.inputs.weather import on_site_clock, read_weather, sunlight_table, weather_kind

UNDATED_DAY = date(2024, 1, 1)
GAP_STEPS = 2.5  # a pause longer than this many of the usual steps is a gap
NEIGHBOURS = 5  # steps on each side of a pause, which show how often the logger wrote just then


@dataclass(frozen=True)
class Trace:
    """Each value holds from its time to the next. There is one more time than values, and the first is 0."""

    name: str
    times_s: np.ndarray
    values: np.ndarray
    quantity: str  # W, W/m2 or lux
    gaps_s: tuple[tuple[float, float], ...] = ()  # start and end
    clock_s: float = 0  # the time of day at which it starts
    first_day: date | None = None  # if its rows have dates
    utc_offset_s: float | None = None  # of its clock, if its file gives that

    @classmethod
    def load(
        cls,
        path: Path | str,
        column: str | None = None,
        unit: str | None = None,
        time_unit: str | None = None,
        load_ohms: float | None = None,
    ) -> "Trace":
        """`column` is a name or a number from 1. What the header does not name must be given."""
        path = Path(path)
        text = read_text(path)
        # A user who names a column wants it, and only an EPW file is no table of named columns.
        if (kind := weather_kind(text)) and (kind == "EPW" or not column):
            return cls._of(path, *_merged(*read_weather(path, text, kind)), "W/m2")
        table, column = of_one_sensor(parse_table(path, sunlight_table(text)), column, "--column")
        if len(table) < 2:
            raise UserError(f"{path} has one row: give two or more, each with a time and a value")
        (times_s, on_clock, offset_s), time_columns = read_regular_times(table, time_unit)
        others = [index for index in range(len(table.names)) if index not in time_columns]
        if not others:
            raise UserError(f"{path} has nothing but times: give it a column of light or power")
        values, quantity, index = read_values(table, others, column, unit, load_ohms)
        if on_clock:
            times_s, offset_s = on_site_clock(text, table.names[index], times_s, offset_s)
        else:
            times_s = times_s - times_s.min()
        times_s, values = _in_order(table, time_columns[0], times_s, values)
        trace = cls._of(path, times_s, values, quantity, pauses_are_gaps=not logs_changes(table))
        return replace(trace, utc_offset_s=offset_s)

    @classmethod
    def _of(
        cls, path: Path, times_s: np.ndarray, values: np.ndarray, quantity: str, pauses_are_gaps: bool = True
    ) -> "Trace":
        if len(times_s) < 2:
            raise UserError(f"{path} has one time: give two or more, each with a value")
        edges_s, values = _held(times_s - times_s[0], values, pauses_are_gaps)
        changes = np.flatnonzero(np.diff(np.isnan(values), prepend=False, append=False))
        gaps_s = tuple((start, end) for start, end in edges_s[changes].reshape(-1, 2).tolist())
        day, clock_s = divmod(float(times_s[0]), DAY_S)
        first_day = date(1970, 1, 1) + timedelta(day) if abs(day) > 365 else None
        return cls(path.name, edges_s, np.fmax(values, 0), quantity, gaps_s, clock_s, first_day)

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1])

    @property
    def is_light(self) -> bool:
        return self.quantity != "W"

    def watts(self, panel_cm2: float, efficiency: float, lux_per_w_m2: float) -> np.ndarray:
        """What the harvester offers the converter. A trace of power is simply multiplied."""
        if not self.is_light:
            return self.values * panel_cm2
        irradiance = self.values / (lux_per_w_m2 if self.quantity == "lux" else 1)
        return irradiance * panel_cm2 / 1e4 * efficiency

    def refined(self, spans: int) -> "Trace":
        """The same trace, in at least this many spans."""
        if len(self.values) >= spans:
            return self
        times_s = np.union1d(self.times_s, np.linspace(0, self.duration_s, spans + 1))
        values = self.values[self.times_s.searchsorted(times_s[:-1], "right") - 1]
        return replace(self, times_s=times_s, values=values)

    def part(self, start_s: float, end_s: float) -> "Trace":
        start_s, end_s = max(start_s, 0), min(end_s, self.duration_s)
        times_s = np.append(start_s, self.times_s[(start_s < self.times_s) & (self.times_s < end_s)])
        days, clock_s = divmod(self.clock_s + start_s, DAY_S)
        return replace(
            self,
            times_s=np.append(times_s, end_s) - start_s,
            values=self.values[self.times_s.searchsorted(times_s, "right") - 1],
            gaps_s=(),
            clock_s=clock_s,
            first_day=self.first_day and self.first_day + timedelta(days),
        )

    def unix(self, seconds: float) -> float:
        """The Unix time at which this computer's clock would read as the trace's does."""
        midnight = datetime.combine(self.first_day or UNDATED_DAY, time())
        return midnight.timestamp() + self.clock_s + seconds

    def repeated(self, count: int) -> "Trace":
        starts = np.add.outer(np.arange(count) * self.duration_s, self.times_s[:-1])
        times_s = np.append(starts, count * self.duration_s)
        return replace(self, times_s=times_s, values=np.tile(self.values, count), gaps_s=())


def _in_order(
    table: Table, column: int, times_s: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows, and average those that share a time."""
    back = np.flatnonzero(np.diff(times_s) < 0)
    order = np.argsort(times_s, kind="stable")
    # Two recordings interleave. So do two exports of one that overlap, but they agree on dates and values.
    is_copy = (np.diff(times_s[order]) == 0) & (np.diff(values[order]) == 0) & (times_s[0] > 365 * DAY_S)
    jumps = np.count_nonzero(np.diff(order[np.append(True, ~is_copy)]) != 1)
    if len(back) and jumps > 3 * len(back) + len(times_s) / 50 + 3:
        raise table.error(back[0] + 1, column, "starts the time again: give one recording at a time")
    unique_s, means = _merged(times_s, values)
    if len(unique_s) < 2 or (len(times_s) > 2 * len(unique_s) and np.diff(unique_s).min() >= DAY_S):
        raise table.error(0, column, "is the time of many rows: give each row's time of day, as 13:45")
    return unique_s, means


def _merged(times_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    unique_s, slots, counts = np.unique(times_s, return_inverse=True, return_counts=True)
    return unique_s, np.bincount(slots, values) / counts


def _held(times_s: np.ndarray, values: np.ndarray, pauses_are_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the spans over which the values hold, with a span of NaN for each gap.

    A gap is long beside the steps on both sides of it, so a logger that changes its rate makes none.
    """
    steps_s = np.diff(times_s)
    has_rate = np.isclose(steps_s, _usual(steps_s), rtol=0.25).sum() > 1  # a timetable has none
    long_s = GAP_STEPS * np.quantile(steps_s, 0.9, method="lower")
    paused = np.flatnonzero((steps_s > long_s) & (pauses_are_gaps and has_rate))
    around = paused[:, None] + np.arange(NEIGHBOURS)
    padded_s = np.pad(steps_s, NEIGHBOURS, constant_values=_usual(steps_s))
    before_s, after_s = _usual(padded_s[around]), _usual(padded_s[around + NEIGHBOURS + 1])
    is_gap = steps_s[paused] > GAP_STEPS * np.maximum(before_s, after_s)
    gaps, end_s = paused[is_gap], times_s[-1] + _usual(steps_s[-NEIGHBOURS:])
    edges_s = np.insert(np.append(times_s, end_s), gaps + 1, times_s[gaps] + before_s[is_gap])
    return edges_s, np.insert(values, gaps + 1, np.nan)


def _usual(steps_s: np.ndarray) -> np.ndarray:
    return np.sort(steps_s)[..., (steps_s.shape[-1] - 1) // 2]
