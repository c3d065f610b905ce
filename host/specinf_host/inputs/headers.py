"""Finds, in the first lines of a table, its separator, its columns' names and where its data starts."""

import csv
import re
from collections.abc import Iterable
from itertools import pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

SPACES = " "
SEPARATORS = "\t;|, "  # a comma may also be a decimal mark, so it comes late
MISSING = ("", "-", "n/a", "na", "nan", "null", "none", "#n/a", "unavailable", "unknown")
UNIT = r"[muµμnk]?(?:s|sec|W|V|A|lu?x)(?:/c?m\^?[2²])?|seconds|min|h|%"

_VALUE = re.compile(r"[-+−(]?[.,]?\d.*|.*\d:\d\d.*|[\w ,.]+ \d\d?,? \d{4}")  # a number, date or time

Row = tuple[str, ...]


class Head(NamedTuple):
    separator: str
    names: list[str]  # none if there is no header
    first_line: int  # of data, from 0
    rows: list[Row]  # of data


def read_head(lines: list[str]) -> Head | None:
    """None if the lines hold no data."""
    separator = _separator(lines)
    rows = _rows(lines, separator)
    first = _first_data_line(rows)
    if first is None:
        return None
    body = [row for number, row in rows.items() if number >= first and has_value(row)]
    return Head(separator, _names(lines[:first], separator, body), first, body)


def _rows(lines: Iterable[str], separator: str) -> dict[int, Row]:
    """The rows that say anything, by the line on which each starts, and without empty cells at their ends."""
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    reader, rows, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), {}, 0
    for row in reader:
        if filled := [at for at, cell in enumerate(row) if re.search(r"\w|%", cell)]:
            rows[number] = tuple(cell.strip() for cell in row[: filled[-1] + 1])
        number = reader.line_num
    return rows


def has_value(row: Iterable[str]) -> bool:
    return any(map(_VALUE.fullmatch, row))


def _separator(lines: list[str]) -> str:
    """The first that most of the later rows have. `csv.Sniffer` gives up if they differ in length."""
    plain = re.sub(r'(?i)"[^"]*"|(?<=\d) [ap]m\b', "0", "\n".join(lines))
    later = [line.strip(" ") for line in plain.split("\n") if re.search(r"\d", line)]
    later = later[len(later) // 2 :]  # where no title counts
    if all(re.fullmatch(r"-?\d+(,\d+)?( +-?\d+(,\d+)?)+", line) for line in later):
        return SPACES  # and the commas mark decimals
    return next((s for s in SEPARATORS if 2 * sum(s in line for line in later) > len(later)), ",")


def _first_data_line(rows: dict[int, Row]) -> int | None:
    """Look at the columns in which the later rows have values, and give each row a letter.

    H is a header, with words in all of them, and D is data, with values in all. A row with values in half
    is d if the first has one, and else s. The data starts below the header, but a single row about the site,
    under a header of its own, may come before that.
    """
    numbers = {row: number for number, row in reversed(rows.items())}  # a row that repeats shows nothing new
    rows = dict(sorted((number, row) for row, number in numbers.items()))
    later = list(filter(has_value, rows.values()))
    later = later[len(later) // 2 :]
    columns = enumerate(zip_longest(*later, fillvalue=""))
    valued = [at for at, cells in columns if 2 * sum(bool(_VALUE.fullmatch(c)) for c in cells) >= len(later)]

    def letter(row: Row) -> str:
        cells = [row[at] for at in valued if at < len(row) and row[at].lower() not in MISSING]
        values = sum(bool(_VALUE.fullmatch(cell)) for cell in cells)
        if len(cells) == len(valued) and values in (0, len(valued)):
            return "D" if values else "H"
        return "-" if 2 * values < len(valued) else "d" if _VALUE.fullmatch(row[valued[0]]) else "s"

    site = "(?:[^D]*D)?" * (len(valued) > 1)
    above = re.match(rf"(?:{site}[^D]*H[^Dds]*|[^Dd]*)(?=[Dds])", "".join(map(letter, rows.values())))
    return list(rows)[above.end()] if above and valued else None


def _names(lines: list[str], separator: str, body: list[Row]) -> list[str]:
    """The names in the last full line above the data, joined to a row of units if that is the last."""
    if separator == SPACES:
        lines = [re.sub(r"(?<=\w) (?=[(\[])", "", line) for line in lines]
    rows = list(_rows((re.sub(r"^#+ *(?=\w)", "", line) for line in lines), separator).values())
    width, is_unit = mode(map(len, body)), re.compile(rf"[(\[].*[)\]]|{UNIT}|-|UTC|").fullmatch
    full = [row for row in rows if len(row) >= max(width - 1, min(width, 2))]
    if len(rows) > 1 and len(rows[-2]) >= len(rows[-1]) and all(map(is_unit, rows[-1])):
        names = [f"{name} {unit}".strip() for name, unit in zip_longest(*rows[-2:], fillvalue="")]
    elif full or not rows or len(rows[-1]) > 1:
        names = list((full or rows or [()])[-1])
    else:  # the header has a separator of its own
        respelt = (row for other in SEPARATORS[::-1] for row in _rows(rows[-1], other).values())
        names = next((list(row) for row in respelt if len(row) == width), [])
    return ["", *names] if len(names) == width - 1 and _is_numbered(body) else names


def _is_numbered(rows: list[Row]) -> bool:
    """Whether the first column counts the rows, as R's does unnamed. Among whole numbers, it may be data."""
    counts = [int(found[0]) if (found := re.match(r"\d+", row[0])) else -1 for row in rows]
    steps_by_one = all(abs(later - earlier) == 1 for earlier, later in pairwise(counts))
    return steps_by_one and not all(cell.lstrip("-").isdecimal() for row in rows for cell in row)
