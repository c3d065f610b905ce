"""Reads which spans of which videos have which label."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from specinf_host.errors import UserError
from specinf_host.inputs.images import VIDEO_SUFFIXES
from specinf_host.inputs.names import folded
from specinf_host.inputs.tables import Table, read_table
from specinf_host.inputs.timestamps import read_offsets_s

TABLE_SUFFIXES = {".align", ".csv", ".tsv", ".txt", ".xlsx"}
COLUMNS = {
    "file": ("file", "filename", "video", "path", "clip"),
    "start": ("start", "begin", "from", "onset"),
    "end": ("end", "stop", "to", "offset"),
    "label": ("label", "class", "word", "category", "action"),
}
GRID_TICKS_A_SECOND = 25_000  # in the .align files of the GRID corpus
GRID_SILENCES = ("sil", "sp")


class Span(NamedTuple):
    video: Path
    start_s: float
    end_s: float
    label: str


def read_labels(path: Path) -> list[Span]:
    """`path` is a table for many videos, or a folder that holds one, or a table named after each video."""
    spans = [span for table, video in _tables(path) for span in _spans(read_table(table), video)]
    if not spans:
        raise UserError(f"{path} labels nothing: give rows of file, start, end and label")
    commonest_last = Counter(span.label for span in spans).most_common()[::-1]
    spellings = {folded(label): unicodedata.normalize("NFC", label) for label, _ in commonest_last}
    return list(dict.fromkeys(span._replace(label=spellings[folded(span.label)]) for span in spans))


def _tables(path: Path) -> list[tuple[Path, Path | None]]:
    """Each table, with the video that it is named after."""
    files = sorted((path if path.is_dir() else path.parent).glob("[!.~]*"))
    videos = {file.stem: file for file in files if file.suffix.lower() in VIDEO_SUFFIXES}
    if not path.is_dir() and path.suffix.lower() not in VIDEO_SUFFIXES:
        return [(path, videos.get(path.stem))]
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    if not path.is_dir():
        tables = [table for table in tables if table.stem == path.stem]
    shared = [table for table in tables if table.stem not in videos and table.suffix.lower() != ".txt"]
    chosen = shared or [table for table in tables if table.stem in videos] or tables
    if not chosen:
        raise UserError(f"{path} has no labels: add labels.csv, with the columns file, start, end and label")
    if len(chosen) > 1 and chosen[0].stem not in videos:
        raise UserError(
            f"{path} holds {chosen[0].name} and {chosen[1].name}: name the table of labels itself"
        )
    return [(table, videos.get(table.stem)) for table in chosen]


def _spans(table: Table, video: Path | None) -> Iterator[Span]:
    columns = _columns(table, video)
    starts_s, ends_s = (read_offsets_s(table, columns[name]) for name in ("start", "end"))
    from_grid = table.path.suffix.lower() == ".align"
    scale = 1 / GRID_TICKS_A_SECOND if from_grid else 1
    names = table.texts(columns["file"]) if "file" in columns else []
    found = _find_videos(table.path.parent, set(names))
    for row, label in enumerate(table.texts(columns["label"])):
        if not 0 <= starts_s[row] < ends_s[row]:
            raise table.error(row, columns["end"], "is not after a start of 0 or more: mend the row")
        if not label:
            raise table.error(row, columns["label"], "is empty: give a label, or delete the row")
        source = found[names[row]] if names else video
        if source is None:
            raise table.error(row, columns["file"], "is no file: give its path from the table's folder")
        if not (from_grid and label in GRID_SILENCES):
            yield Span(source, starts_s[row] * scale, ends_s[row] * scale, " ".join(label.split()))


def _columns(table: Table, video: Path | None) -> dict[str, int]:
    """By name or, in a table with no header, in the order of COLUMNS."""
    needed = [name for name in COLUMNS if name != "file" or video is None]
    named = {name: column for name in COLUMNS if (column := table.find(*COLUMNS[name])) is not None}
    if not named and len(table.names) == len(needed) and not any(table.names):
        return {name: column for column, name in enumerate(needed)}
    for name in needed:
        if name not in named:
            raise UserError(f"{table.path} has no column {name!r}: head its columns {', '.join(needed)}")
    return named


def _find_videos(folder: Path, names: set[str]) -> dict[str, Path | None]:
    """The file of each name, which may have Windows's slashes, another letter case or no suffix."""
    paths = {name: folder / name.replace("\\", "/") for name in names}
    spellings = {
        (parent, spelling.lower()): file
        for parent in {path.parent for path in paths.values()}
        for file in sorted(parent.glob("*"))
        for spelling in (file.name, file.stem)
        if file.suffix.lower() in VIDEO_SUFFIXES
    }
    return {
        name: path if path.is_file() else spellings.get((path.parent, path.name.lower()))
        for name, path in paths.items()
    }
