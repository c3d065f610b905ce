"""When visitors came and went, read from a table of visits or from a column of a trace."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs import timestamps
from specinf_host.inputs.harvest import logs_changes, named_column, of_one_sensor
from specinf_host.inputs.headers import MISSING
from specinf_host.inputs.tables import Table, read_table
from specinf_host.inputs.timestamps import DAY_S, TimeField, Times
from specinf_host.inputs.trace import GAP_STEPS, Trace

SIGHTING_S = 30.0  # how long a visit is taken to last if only its time is known
MOST_VISITS = 200_000
WORKING_WEEK_DAYS = 5  # a table this long or longer repeats by whole weeks

_START = re.compile(r"(dt)?start\w*|begin\w*|arriv\w+|entry|from|in")
_END = re.compile(r"(dt)?end\w{0,3}|stop\w*|left|leave|depart\w+|exit|until|to|out")
_BODY_LENGTH = re.compile(r"(?i)length.*(?<![a-z:])[cm]?m(?![a-z:])")  # the animal's own, unlike hh:mm
_STATE_NAMES = ("state", "occupancy", "occupied", "presence", "present", "motion", "pir")
_PRESENT = ("on", "true", "yes", "occupied", "detected", "present", "home", "open")
_ABSENT = ("off", "false", "no", "unoccupied", "vacant", "empty", "clear", "absent", "away", "closed")
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Arrivals:
    """`spans_s` has each visit's start and end in a trace's seconds, in order. Visits may overlap."""

    spans_s: np.ndarray
    remarks: tuple[str, ...] = ()  # what was assumed

    @classmethod
    def load(cls, path: Path | str, trace: Trace, time_unit: str | None = None) -> "Arrivals":
        """Rows of starts and ends, of starts and durations, of bare times, or of a sensor's states."""
        table = read_table(path)
        state = table.find(*_STATE_NAMES)
        if logs_changes(table) or (state is not None and _is_switch(table, state)):
            return cls._from_states(table, None, trace, time_unit)
        return cls._from_visits(table, trace, time_unit)

    @classmethod
    def from_column(
        cls, path: Path | str, name: str, trace: Trace, time_unit: str | None = None
    ) -> "Arrivals":
        """A column, or an entity of Home Assistant's history, that is nonzero or `on` during visits."""
        return cls._from_states(read_table(path), name, trace, time_unit)

    @classmethod
    def _from_visits(cls, table: Table, trace: Trace, time_unit: str | None) -> "Arrivals":
        fields, is_guess = _start_and_end(table)
        start, end, remarks = fields[0], fields[-1], []
        # The option serves the trace too, so this table's own header comes first.
        unit = timestamps.unit_in(table.names[max(start.values())]) or time_unit
        times = timestamps.read_times(table, fields, unit, near_s=_origin_s(trace))
        starts_s = times.seconds[0]
        if start == end and list(start) == ["date"] and not (starts_s % DAY_S).any():
            raise table.error(0, start["date"], "has no time of day: write times as 2024-12-31 13:45")
        if list(start) == ["clock"] and np.ptp(starts_s // DAY_S):
            remarks.append("Times of day that start again are taken to be the next day's.")

        column, lengths_s = max(end.values()), times.seconds[-1] - starts_s
        if "clock" in end and end.get("date") in (None, start.get("date")):
            lengths_s %= DAY_S
        if start == end or (is_guess and (lengths_s < 0).any()):
            column, lengths_s = _lengths(table, time_unit)
        elif is_guess and any(table.names):
            remarks.append(f"Visits are taken to end at the times in {table.title(column)}.")
        if len(early := np.flatnonzero(lengths_s < 0)):
            raise table.error(early[0], column, "is before its visit's start: mend the row")

        is_sighting = ~(lengths_s > 0)
        if is_sighting.any():
            remarks.append(f"A visit that has only a time is taken to last {SIGHTING_S:g} s.")
        spans_s = np.stack([starts_s, starts_s + np.where(is_sighting, SIGHTING_S, lengths_s)], 1)
        # A trail camera's export has a row for each photograph of a burst, and for each animal in it.
        spans_s = np.concatenate([np.unique(spans_s[~is_sighting], axis=0), merged(spans_s[is_sighting])])
        return _placed(spans_s, times._replace(seconds=starts_s), trace, table.path, remarks)

    @classmethod
    def _from_states(cls, table: Table, name: str | None, trace: Trace, time_unit: str | None) -> "Arrivals":
        table, name = of_one_sensor(table, name, "--visits-column")
        times, time_columns = timestamps.read_regular_times(table, time_unit)
        if not times.on_clock and table.path.name == trace.name:  # its own first row is the trace's start
            times = times._replace(seconds=times.seconds - times.seconds.min())
        column = None if name else table.find(*_STATE_NAMES)
        if column is None:
            others = [other for other in range(len(table.names)) if other not in time_columns]
            column = named_column(table, others, name or "state", "--visits-column")
        order = np.argsort(times.seconds, kind="stable")
        times_s, present = times.seconds[order], _presence(table, column)[order]
        steps_s = np.diff(times_s)
        usual_s = float(np.median(steps_s)) if len(steps_s) else SIGHTING_S
        steps_s = np.append(steps_s, usual_s)
        is_logger = not logs_changes(table) and 2 * np.diff(present).sum() < len(present) - 1
        if is_logger:  # it writes whether or not anything has changed, and may have paused
            steps_s[steps_s > GAP_STEPS * np.quantile(steps_s, 0.9)] = usual_s
        spans_s = merged(np.stack([times_s, times_s + steps_s], 1)[present])
        return _placed(spans_s, times, trace, table.path, [])


def merged(spans_s: np.ndarray) -> np.ndarray:
    """The same time, in spans that are in order and do not touch."""
    if not len(spans_s):
        return np.zeros((0, 2))
    spans_s = spans_s[np.argsort(spans_s[:, 0], kind="stable")]
    ends_s = np.maximum.accumulate(spans_s[:, 1])
    apart = spans_s[1:, 0] > ends_s[:-1] + 1e-6
    return np.stack([spans_s[np.append(True, apart), 0], ends_s[np.append(apart, True)]], 1)


def _start_and_end(table: Table) -> tuple[list[TimeField], bool]:
    """Where visits start, and where they end if the table says; and whether that end is only a guess."""
    fields = timestamps.time_fields(table)
    fields = [f for f in fields if "number" not in f or table.is_numeric(f["number"])] or fields
    names = [timestamps.field_words(table, field) for field in fields]
    starts, ends = (
        [field for field, name in zip(fields, names, strict=True) if any(map(pattern.fullmatch, name))]
        for pattern in (_START, _END)
    )
    others = [field for field in fields if field not in ends]
    start = starts[0] if starts else timestamps.likeliest(table, others or fields)
    if ends := [field for field in ends if field != start]:
        return [start, ends[0]], False
    # With no header, or one in another language, an end is the next column and is written like its start.
    is_pair = len(fields) == 2 and fields[0].keys() == fields[1].keys() and not starts
    if is_pair and {*names[0], *names[1]}.isdisjoint({"time", "timestamp", "t", *timestamps.LENGTH_NAMES}):
        return fields, True
    return [start], False


def _lengths(table: Table, unit: str | None) -> tuple[int, np.ndarray]:
    """The column of the visits' lengths and their seconds, which are NaN if there is none."""
    column = table.find(*timestamps.LENGTH_NAMES)
    if column is None or _BODY_LENGTH.search(table.names[column]):
        return 0, np.full(len(table), np.nan)
    unit = timestamps.unit_in(table.names[column]) or unit
    return column, timestamps.read_seconds(table, column, unit, gaps=True)


def _is_switch(table: Table, column: int) -> bool:
    """Whether it says that someone comes and goes, in words, or as a count that is sometimes 0."""
    texts = {text.lower().removesuffix(".0") for text in table.texts(column)}
    is_spoken = texts <= {*_PRESENT, *_ABSENT, *MISSING, "0", "1"} or "not_home" in texts
    return (is_spoken or table.is_numeric(column)) and not texts.isdisjoint({*_ABSENT, "not_home", "0"})


def _presence(table: Table, column: int) -> np.ndarray:
    texts = table.cells[column].fillna("").str.strip().str.lower()
    if texts.isin(["home", "not_home"]).any():  # Home Assistant names any other place where a person is
        return (texts == "home").to_numpy(bool)
    spoken = texts.replace(dict.fromkeys(_PRESENT, "1") | dict.fromkeys(_ABSENT, "0"))
    return replace(table, cells=spoken.to_frame(column)).numbers(column, gaps=True) > 0


def _origin_s(trace: Trace) -> float:
    return (trace.first_day - _EPOCH).days * DAY_S + trace.clock_s if trace.first_day else trace.clock_s


def _placed(spans_s: np.ndarray, rows: Times, trace: Trace, path: Path, remarks: list[str]) -> Arrivals:
    """Put visits on the trace's clock. Those of other dates keep their time of day, and repeat to fill it."""
    if rows.on_clock:
        origin_s = _origin_s(trace)
        trace_day = int(origin_s // DAY_S)
        first_day, last_day = int(rows.seconds.min() // DAY_S), int(rows.seconds.max() // DAY_S)
        days, trace_days = last_day - first_day + 1, math.ceil((trace.clock_s + trace.duration_s) / DAY_S)
        is_dated = abs(first_day) > 365
        if is_dated and first_day < trace_day + trace_days and last_day >= trace_day:
            if rows.utc_offset_s is not None and trace.utc_offset_s is not None:
                origin_s += rows.utc_offset_s - trace.utc_offset_s
        else:
            shift = trace_day - first_day
            if is_dated and trace.first_day and min(days, trace_days) >= WORKING_WEEK_DAYS:
                days, shift = -(-days // 7) * 7, shift // 7 * 7
            shifts = np.arange(shift, trace_day + trace_days - first_day, days)
            _check_count(len(shifts) * len(spans_s), path)
            spans_s = (spans_s + DAY_S * shifts[:, None, None]).reshape(-1, 2)
            if is_dated:
                remarks.append("The visits are from other dates, and keep their time of day.")
            if trace_days > days:
                remarks.append(
                    f"They repeat every {f'{days} days' if days > 1 else 'day'}, to fill the trace."
                )
        spans_s = spans_s - origin_s
    _check_count(len(spans_s), path)
    spans_s = spans_s[(spans_s[:, 1] > 0) & (spans_s[:, 0] < trace.duration_s)].clip(0, trace.duration_s)
    if not len(spans_s):
        raise UserError(f"{path} has no visit within the hours of {trace.name}: check the times of both")
    return Arrivals(spans_s[np.argsort(spans_s[:, 0], kind="stable")], tuple(remarks))


def _check_count(count: int, path: Path) -> None:
    if count > MOST_VISITS:
        raise UserError(f"{path} makes over {MOST_VISITS:,} visits: give a shorter trace, or fewer rows")
