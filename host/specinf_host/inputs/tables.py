"""Reads a table as people save it: any usual separator, decimal commas, and rows that are no data."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
from python_calamine import CalamineError

from specinf_host.errors import UserError
from specinf_host.inputs.headers import MISSING, SPACES, UNIT, has_value, read_head

MAX_BYTES = 256 << 20
MAX_WORKBOOK_BYTES = 32 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLE_LINES = 300

_COMMA_DECIMAL = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Table:
    """Columns go by their index from 0."""

    path: Path
    names: list[str]  # "" where the header gives none
    cells: pd.DataFrame  # of text, indexed by line number
    separator: str
    decimal: str | None  # None if the first rows do not show which mark it uses
    preamble: list[str]  # the lines above the data

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, *names: str) -> int | None:
        """The first column to bear one of `names`, whole if possible, and else among other words."""
        found = [column for name in names for column in named(name, self.names)]
        return min(found, key=lambda at: words(self.names[at]) not in map(words, names), default=None)

    def where(self, chosen: np.ndarray) -> "Table":
        return replace(self, cells=self.cells[chosen])

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column + 1}"

    def texts(self, column: int) -> list[str]:
        return self.cells[column].fillna("").str.strip().tolist()

    def sample(self, column: int, count: int) -> list[str]:
        """Up to `count` filled cells, from all along the column."""
        cells = self.cells[column].iloc[:: len(self) // SAMPLE_LINES + 1].dropna()
        filled = [cell for cell in map(str.strip, cells) if cell.lower() not in MISSING]
        return filled[:: len(filled) // count + 1]

    def is_numeric(self, column: int) -> bool:
        return bool(self._parsed(pd.Series(self.sample(column, 50), dtype=str)).notna().mean() > 0.5)

    def numbers(self, column: int, gaps: bool = False) -> np.ndarray:
        values = self._parsed(self.cells[column]).to_numpy(float, na_value=np.nan)
        return self.checked(column, values, "is not a number: mend it", gaps)

    def checked(self, column: int, values: np.ndarray, complaint: str, gaps: bool = False) -> np.ndarray:
        """Refuse the first cell that gave no value. With `gaps`, an empty one may stay NaN."""
        unread = np.flatnonzero(~np.isfinite(values))
        for row, cell in zip(unread, self.cells[column].iloc[unread].fillna("").tolist(), strict=True):
            if _COMMA_GROUPS.fullmatch(cell.strip()):
                complaint = "has a comma that may mark decimals or thousands: use a decimal point"
            if not (gaps and cell.strip().lower() in MISSING):
                raise self.error(int(row), column, complaint)
        return values

    def error(self, row: int, column: int, complaint: str) -> UserError:
        cell = self.cells[column].fillna("").iloc[row].strip()
        where = f"{self.path}, line {self.cells.index[row]}"
        return UserError(f"{where}: {cell[:40]!r} in {self.title(column)} {complaint}")

    def _parsed(self, cells: pd.Series) -> pd.Series:
        """pandas' own `thousands` would read 1.5 as 15, so only true groups of three lose their marks."""
        if self.decimal != ",":
            try:
                return cells.astype(float)
            except ValueError:
                pass
        places, cells = cells.factorize(use_na_sentinel=False)
        cells = pd.Series(cells, dtype=str).str.normalize("NFKC").str.strip().str.replace("−", "-")
        if decimal := self.decimal or _decimal_mark(cells.dropna().tolist(), self.separator):
            group = r"[.\s']" if decimal == "," else r"[,\s']"
            grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+(\{decimal}\d*)?")
            cells = cells.mask(grouped, cells[grouped].str.replace(group, "", regex=True))
            cells = cells.str.replace(decimal, ".")
        return pd.to_numeric(cells, errors="coerce").take(places)


def words(name: str) -> list[str]:
    """The lower-case words of a name such as "startTime", "start_time" or "Start time (s)"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def named(wanted: str, names: Sequence[str]) -> list[int]:
    """The places of the names that are `wanted`, or else of those that have all its words."""
    exact = [place for place, name in enumerate(names) if words(name) == words(wanted)]
    return exact or [place for place, name in enumerate(names) if set(words(wanted)) <= set(words(name))]


def read_table(path: Path | str) -> Table:
    return parse_table(Path(path), read_text(Path(path)))


def read_text(path: Path) -> str:
    """A file's text, or a workbook's first sheet as CSV."""
    is_workbook = zipfile.is_zipfile(path)
    most_bytes = MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over {most_bytes >> 20} MiB: keep fewer columns, or average its rows")
    if is_workbook:
        try:
            with warnings.catch_warnings(action="ignore"):  # of how pandas calls calamine
                sheet = pd.read_excel(path, header=None, dtype=object, engine="calamine")
        except (CalamineError, ValueError):
            raise UserError(f"{path} is an archive but no workbook: unpack it, or save it as .xlsx") from None
        return sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    decoded = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best()
    if decoded is None:
        raise UserError(f"{path} is not text: save it as CSV in UTF-8, or as .xlsx")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


def parse_table(path: Path, text: str) -> Table:
    """The first lines show the separator, the header and the decimal mark. pandas then reads the rest."""
    lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    try:
        if not (head := read_head(lines)):
            raise UserError(f"{path} has no rows of data: give a table, in the first sheet if it has several")
        separator, names, first, body = head
        width = max(*map(len, body), len(names))
        cells = pd.read_csv(
            io.BytesIO(text.split("\n", first)[-1].encode()),
            sep=r"\s+" if separator == SPACES else separator,
            names=range(width + 1),  # room for a trailing separator
            index_col=False,
            dtype=str,
            na_values=[""],
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise UserError(f"{path} is not a regular table ({str(error).strip()}): mend that line") from None
    cells.index += first + 1
    cells = _data_rows(cells, names)
    # Numbers beyond the header may be decimals, or a sign that its names have slipped.
    if names and (suspect := cells[len(names)].dropna().str.fullmatch(r"[-\d.,]+")).any():
        raise UserError(
            f"{path}, line {suspect.idxmax()} has more cells than the header has names: name every "
            "column or, if its commas also mark decimals, separate the cells with semicolons"
        )
    names += [""] * (width - len(names))
    for column, cell in enumerate(body[0]):
        if unit := re.fullmatch(rf"[-\d.,]+( (?:{UNIT}))", cell):  # in every cell, as dashboards export it
            names[column] += unit[1]
            cells[column] = cells[column].str.removesuffix(unit[1])
    decimal = _decimal_mark([cell for row in body for cell in row], separator)
    return Table(path, names, cells.iloc[:, :width], separator, decimal, lines[:first])


def _data_rows(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Without empty rows, comments, the header again, and the notes or totals at the foot."""
    lone = cells.loc[cells.iloc[:, 1:].isna().all(axis=1), 0].fillna("")
    cells = cells.drop(lone.index[~lone.str.match(r"[^#]*\w").to_numpy(bool)])
    if len(names) > 1:
        cells = cells[(cells[0] != names[0]) | (cells[1] != names[1])]
    foot = cells.tail(SAMPLE_LINES).fillna("").to_numpy().tolist()
    is_data = [has_value(row) and not re.fullmatch(r"(?i)(total|average)s?:?", row[0]) for row in foot]
    return cells.iloc[: len(cells) - int(np.argmax(is_data[::-1]))]


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    commas = [cell for cell in cells if _COMMA_DECIMAL.fullmatch(cell)]
    if not all(map(_COMMA_GROUPS.fullmatch, commas)):
        return ","
    if any(re.fullmatch(r"[-+]?[\d,]*\.\d+", cell) for cell in cells):
        return "."
    return "," if commas and separator == ";" else None
