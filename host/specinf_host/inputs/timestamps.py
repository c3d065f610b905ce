"""Finds the times in a table, and reads them as seconds."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from specinf_host.errors import UserError
from specinf_host.inputs.dates import (
    DAY_S,
    HOUR_S,
    joined_years,
    moment_of,
    read_dates,
    seconds_of,
    without_summer_time,
)
from specinf_host.inputs.tables import Table, words

SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": float(DAY_S)}
TIME_NAMES = ("time", "timestamp", "datetime", "elapsed", "t", "date")
LENGTH_NAMES = ("duration", "length")

_UNIT_WORDS = {
    "us": "[uµμ]s(ec)?|microseconds",
    "ms": "ms(ec)?|millis(econds)?",
    "s": "ss?|secs?|seconds",
    "min": "mins?|minutes",
    "h": "hh?|hrs?|hours",
    "d": "days",
}
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_SHORT_CALENDAR = {"yr": "year", "mo": "month", "dy": "day", "hr": "hour"}
_CLOCK = re.compile(r"(?i)^(\d+:\d\d(?::\d\d)?(?:[.,]\d+)?)\s?(?:([ap])\.?m\.?)?$")
_SPREADSHEET_1970 = 25_569  # spreadsheets number the days from the end of 1899
_SAMPLE = 7

# The columns that together give a time, by their part in it: a "date", which may have its time of day too,
# and a "clock"; or a "number"; or those of _CALENDAR.
TimeField = dict[str, int]


class Times(NamedTuple):
    seconds: np.ndarray  # [field, row]
    on_clock: bool = True  # whether they count from some midnight; if they have dates, from 1970's first
    utc_offset_s: float | None = None  # of that clock, if the table gives it


def time_fields(table: Table) -> list[TimeField]:
    """Each way in which the table may give a time, from the left. A clock goes with a column of days."""
    dates, days, clocks = [], [], []
    for column, name in enumerate(table.names):
        sample = table.sample(column, _SAMPLE)
        moments = [] if unit_in(name) and table.is_numeric(column) else list(map(moment_of, sample))
        if _is_mostly(moments) or ("date" in words(name) and _are_serials(sample)):
            dates.append(column)
            days += [] if any(m and (m.hour or m.minute) for m in moments) else [column]
        elif _is_mostly(list(map(_CLOCK.match, sample))) and set(words(name)).isdisjoint(LENGTH_NAMES):
            clocks.append(column)
    fields = [{"date": date} for date in dates if not (clocks and date in days)]
    for place, clock in enumerate(clocks):
        near = days[place:] if len(days) == len(clocks) else sorted(days, key=lambda day: abs(day - clock))
        fields.append({"date": near[0], "clock": clock} if days else {"clock": clock})
    names = [_SHORT_CALENDAR.get(name, name) for name in map(" ".join, map(words, table.names))]
    if not fields and set(_CALENDAR[:4]) <= set(names):
        return [{name: names.index(name) for name in _CALENDAR if name in names}]
    return sorted(fields, key=lambda field: max(field.values())) or [{"number": c} for c in range(len(names))]


def field_words(table: Table, field: TimeField) -> list[str]:
    return [word for column in field.values() for word in words(table.names[column])]


def likeliest(table: Table, fields: Sequence[TimeField]) -> TimeField:
    """The first that changes from row to row and is named as a time, or else as a unit of time."""

    def merit(field: TimeField) -> tuple[bool, ...]:
        name = field_words(table, field)
        varies = "number" in field or any(len(set(table.sample(c, 50))) > 1 for c in field.values())
        return varies, *(word in name for word in TIME_NAMES), len(name) == 1 and bool(unit_in(name[0]))

    return max(fields, key=merit)


def read_times(table: Table, fields: Sequence[TimeField], unit: str | None, near_s: float = 0) -> Times:
    """The fields' times, on one clock. An empty cell is refused in the first field, and NaN in the others.

    Dates that are all of one day have their day or their month first, whichever is closer to `near_s`.
    """
    if "year" in fields[0]:
        moments = pd.to_datetime({part: table.numbers(c) for part, c in fields[0].items()}, errors="coerce")
        return Times(table.checked(fields[0]["day"], seconds_of(moments), "is no day of that month")[None])
    if "number" in fields[0]:
        return _counted(table, [field["number"] for field in fields], unit)
    dates = _dated(table, [field for field in fields if "date" in field], near_s)
    seconds, rows = np.zeros((len(fields), len(table))), iter(dates.seconds)
    for place, field in enumerate(fields):
        for part, column in field.items():
            found = next(rows) if part == "date" else _clock_s(table, column, hours_first=True)
            seconds[place] += table.checked(column, found, "is not a time: mend or remove the row", place > 0)
    if "date" not in fields[0]:
        seconds[0] += DAY_S * _midnights(seconds[0])
    return dates._replace(seconds=seconds)


def read_seconds(table: Table, column: int, unit: str | None, gaps: bool = False) -> np.ndarray:
    """Lengths of time: numbers of `unit`, or 1:02:03. The unit says if 1:02 starts with hours or minutes."""
    is_numeric = table.is_numeric(column)
    is_short = any(_CLOCK.match(cell) and cell.count(":") == 1 for cell in table.sample(column, _SAMPLE))
    if unit is None and (is_numeric or is_short):
        raise UserError(
            f"{table.path} does not give the unit of time in {table.title(column)}: add --time-unit with "
            f"one of {', '.join(SECONDS_IN)}, or write times as 2024-12-31 13:45 and lengths as 0:10:00"
        )
    if unit and is_numeric:
        return table.numbers(column, gaps) * SECONDS_IN[unit]
    complaint = "is not a time: write it like 2024-12-31 13:45, or a length like 0:10:00"
    return table.checked(column, _clock_s(table, column, hours_first=unit == "h"), complaint, gaps)


def read_offsets_s(table: Table, column: int) -> np.ndarray:
    """Times from a recording's start, which are seconds unless the header gives another unit."""
    if counted := {"frame", "frames", "sample", "samples"}.intersection(words(table.names[column])):
        raise UserError(f"{table.path} counts {table.title(column)} by {counted.pop()}: give seconds")
    return read_seconds(table, column, unit_in(table.names[column]) or "s")


def unit_in(name: str) -> str | None:
    """The unit of time that a column's name gives."""
    units = (unit for word in words(name) for unit, known in _UNIT_WORDS.items() if re.fullmatch(known, word))
    return next(units, None)


def _is_mostly(found: Sequence[object]) -> bool:
    return any(found) and 2 * sum(map(bool, found)) >= len(found)


def _are_serials(cells: list[str]) -> bool:
    """Whether these could be a spreadsheet's numbers for the days of 1982 to 2064."""
    return bool(cells) and all(re.fullmatch(r"[345]\d{4}([.,]\d+)?", cell) for cell in cells)


def _counted(table: Table, columns: list[int], unit: str | None) -> Times:
    """Numbers count from the recording's start, unless they are Unix times or a spreadsheet's days."""
    first, scale = columns[0], 1
    units = [unit or unit_in(table.names[column]) or unit_in(table.names[first]) for column in columns]
    if units[0] is None and table.names[first] and table.is_numeric(first):
        numbers = table.numbers(first)
        scale = 1000 ** max(round(np.log10(max(numbers[0], 1)) / 3) - 3, 0)  # from seconds to nanoseconds
        if (np.abs(numbers / scale - 1.75e9) < 0.45e9).all():  # the years 2011 to 2039
            units = ["s"] * len(columns)
    seconds = np.stack([read_seconds(table, c, units[at], at > 0) for at, c in enumerate(columns)]) / scale
    if units[0] == "d" and _are_serials(table.sample(first, _SAMPLE)):
        return Times(np.rint(seconds - _SPREADSHEET_1970 * DAY_S))
    if seconds[0].min() > 1e9 and seconds[0].max() < 4e9:  # 2001 to 2096; no recording has run for so long
        offset_s = time.localtime(seconds[0, 0]).tm_gmtoff
        return Times(seconds + offset_s, True, offset_s)
    return Times(seconds, False)


def _dated(table: Table, fields: list[TimeField], near_s: float) -> Times:
    """The fields' dates are read as one column, so that they agree on the zone and on the day's place."""
    columns = [field["date"] for field in fields]
    sample = [cell for column in columns for cell in table.sample(column, _SAMPLE)]
    if not sample:
        return Times(np.zeros(0))
    if _are_serials(sample):
        return _counted(table, columns, "d")
    # Beside a column of clocks, a date may be written only where it changes.
    texts = [table.cells[f["date"]].ffill() if "clock" in f else table.cells[f["date"]] for f in fields]
    readings, offset_s = read_dates(pd.concat(texts, ignore_index=True).str.strip(), sample)
    shifts_s = readings[0] - readings[-1]
    if len(np.unique(shifts_s[np.isfinite(shifts_s)])) > 1:
        raise table.error(0, columns[0], "may have its day or its month first: write dates as 2024-12-31")
    seconds = min(readings, key=lambda reading: abs(reading[0] - near_s) if near_s else 0)
    return Times(seconds.reshape(len(fields), -1), True, offset_s)


def _clock_s(table: Table, column: int, hours_first: bool) -> np.ndarray:
    """Times such as 1:02:03, 1:02 PM, "1 day, 0:10:00" or PT10M. NaN where a cell is none."""
    places, cells = table.cells[column].fillna("").factorize()
    cells = pd.Series(cells, dtype=str).str.strip()
    parts = cells.str.extract(_CLOCK)
    in_full = r"\g<0>:00" if hours_first else r"0:\g<0>"
    clocks = parts[0].str.replace(",", ".").str.replace(r"^\d+:[\d.]+$", in_full, regex=True)
    lengths = pd.to_timedelta(clocks.fillna(cells.where(cells.str.contains("[A-Za-z]"))), errors="coerce")
    seconds, half = lengths.dt.total_seconds(), parts[1].str.lower()
    return seconds.where(half.isna(), seconds % (DAY_S / 2) + DAY_S / 2 * (half == "p")).to_numpy()[places]


def _midnights(clock_s: np.ndarray) -> np.ndarray:
    """A step against the run of the rows passes midnight, unless it is small enough to be out of order."""
    steps_s = np.diff(clock_s)
    direction = -1 if (steps_s < 0).sum() > max(2 * (steps_s > 0).sum(), 1) else 1
    passes = (direction * steps_s < -HOUR_S).astype(int) - (direction * steps_s > DAY_S - HOUR_S)
    return direction * np.append(0, np.cumsum(passes))


def read_regular_times(table: Table, unit: str | None) -> tuple[Times, list[int]]:
    """A logger's or a weather service's times, with no jump of the years or the clocks; and their columns."""
    field = likeliest(table, time_fields(table))
    times = read_times(table, [field], unit)
    seconds = joined_years(times.seconds[0]) if times.on_clock else times.seconds[0]
    if times.on_clock and times.utc_offset_s is None:
        seconds = without_summer_time(seconds)
    return times._replace(seconds=seconds), list(field.values())
