"""Reads a column of dates with pandas and dateutil, and settles whether the day or the month is first."""

import re
import warnings
from datetime import datetime
from statistics import mode

import numpy as np
import pandas as pd
from dateutil import parser
from pandas.tseries.api import guess_datetime_format

HOUR_S = 3600
DAY_S = 86_400
YEARS = range(1900, 2200)  # programs write 0001 or 9999 for a date that they do not know

# What the libraries would misread, or read slowly.
_RESPELLINGS = {
    r"^(\d{4}):(\d\d):(\d\d) ": r"\1-\2-\3 ",  # cameras'
    r"^((?:19|20)\d{6}):?((?:\d\d){1,3})$": r"\1T\2",  # PVGIS's, and other weather services'
    r"^(\d\d?[-/.]\w+[-/.])([0-6]\d)\b": r"\g<1>20\2",
    r"(:\d\d),(\d+)$": r"\1.\2",
    r" ?UTC$": "Z",
    r" [A-Z]{3,4}$": "",  # a zone's name may mean several
}
_DAY_END = r"(?<=[ T])24:00"
_CHANGING_MONTHS = (3, 4, 9, 10, 11)  # in which clocks change, in either hemisphere


def moment_of(text: str, day_first: bool = False) -> datetime | None:
    """None unless the text has a whole date: dateutil fills in any part that it lacks from a default."""
    for pattern, respelling in (*_RESPELLINGS.items(), (_DAY_END, "00:00")):
        text = re.sub(pattern, respelling, text)
    if re.fullmatch(r"(?!(19|20)\d{6}$)\d+(\.\d+)?", text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
            one, other = (parser.parse(text, default=d, dayfirst=day_first) for d in defaults)
        return one if one == other and one.year in YEARS else None
    except (ValueError, OverflowError):
        return None


def read_dates(texts: pd.Series, sample: list[str]) -> tuple[list[np.ndarray], float | None]:
    """Seconds from 1970 on the first row's clock, NaN where a cell is no date; and that clock's UTC offset.

    `texts` are indexed from 0. There are two readings, month first and day first, if either could be meant.
    """
    if _has_short_year_first(sample):
        texts, sample = "20" + texts, ["20" + cell for cell in sample]
    for pattern, respelling in _RESPELLINGS.items():
        if any(re.search(pattern, cell) for cell in sample):
            texts = texts.str.replace(pattern, respelling, regex=True)
            sample = [re.sub(pattern, respelling, cell) for cell in sample]
    mark = re.match(r"\d\d?([-/.])\d", sample[0])
    orders = [False] if not mark else [True, False] if mark[1] == "." else [False, True]
    readings = {day_first: _quickly(texts, sample, day_first) for day_first in orders}
    fewest = min(np.isnan(seconds).sum() for seconds in readings.values())
    orders = [day_first for day_first in orders if np.isnan(readings[day_first]).sum() == fewest]
    orders = orders[:1] if mark and mark[1] == "." else orders  # nobody writes the month first with dots
    found = [_with_stragglers(readings[day_first], texts, day_first) for day_first in orders]
    # With day and month swapped, every midnight would skip a month.
    found = [seconds for seconds in found if not (np.diff(np.sort(seconds)) > 27 * DAY_S).any()] or found

    first = next(filter(None, map(moment_of, sample)))
    offset = (first.astimezone() if sample[0].endswith("Z") else first).utcoffset()  # UTC is nobody's clock
    offset_s = None if offset is None else offset.total_seconds()
    return [seconds + (offset_s or 0) for seconds in found], offset_s


def _has_short_year_first(sample: list[str]) -> bool:
    """As in 24/12/31: the first number stays the same, though it is no month, and the last one changes."""
    found = [match.groups() for cell in sample if (match := re.match(r"(\d\d)[-/.]\d\d[-/.](\d\d)\b", cell))]
    firsts, lasts = {int(first) for first, _ in found}, {last for _, last in found}
    return len(firsts) == 1 and min(firsts) > 12 and len(lasts) > 1


def _quickly(texts: pd.Series, sample: list[str], day_first: bool) -> np.ndarray:
    """The cells that are spelt like most of the sample."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns whenever it settles an order itself
        mornings = (re.sub(r"(?i)\d+(:[\d:.]+ ?)[ap]m", r"11\1AM", cell) for cell in sample)
        spelling = mode(guess_datetime_format(cell, day_first) for cell in mornings) or "%Y-%m-%d"
    is_iso = re.match(r"%Y-%m-%d([ T]%H|$)", spelling) and texts.str.len().min() >= len("2024-12-31")
    moments = pd.to_datetime(texts, format="ISO8601" if is_iso else spelling, errors="coerce", utc=True)
    return seconds_of(moments.dt.tz_localize(None)).copy()


def _with_stragglers(seconds: np.ndarray, texts: pd.Series, day_first: bool) -> np.ndarray:
    """dateutil reads any spelling, a hundred times slower. It stops at the first cell that it cannot read."""
    for row, text in texts[np.isnan(seconds)].dropna().items():
        if not re.search(r"\d", text):
            continue
        if (moment := moment_of(text, day_first)) is None:
            break
        seconds[row] = pd.Timestamp(moment).timestamp() + DAY_S * bool(re.search(_DAY_END, text))
    return seconds


def seconds_of(moments: pd.Series) -> np.ndarray:
    return (moments.where(moments.dt.year.isin(YEARS)) - pd.Timestamp(0)).dt.total_seconds().to_numpy(float)


def joined_years(seconds: np.ndarray) -> np.ndarray:
    """A typical meteorological year takes each of its months from another year."""
    steps = np.diff(seconds)
    years = steps / (365.25 * DAY_S)
    seams = (np.abs(years) > 0.5) & (np.abs(years - np.rint(years)) < 0.007)
    if not seams.any() or seams.all():
        return seconds
    return seconds - np.append(0, np.cumsum(seams * (steps - np.median(steps[~seams]))))


def without_summer_time(seconds: np.ndarray) -> np.ndarray:
    """Regular rows on a local clock skip an hour one spring night, and repeat one in autumn."""
    steps_s = np.diff(seconds)
    usual_s = np.median(steps_s) if len(steps_s) else 0
    slips_s = np.where(np.abs(np.abs(steps_s - usual_s) - HOUR_S) < abs(usual_s) / 2, steps_s - usual_s, 0)
    for row in np.flatnonzero(slips_s):
        moment = pd.Timestamp(seconds[row : row + 2].mean() + HOUR_S, unit="s")
        if not (moment.month in _CHANGING_MONTHS and moment.day_name() == "Sunday" and moment.hour < 6):
            slips_s[row] = 0
    return seconds - HOUR_S * np.append(0, np.cumsum(np.sign(slips_s)))
