"""A record as files: events as JSON Lines or CSV, and frames and visits as images in class folders."""

import csv
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from specinf_host.errors import UserError
from specinf_host.events import Event, Notice, Report, iso_time
from specinf_host.inputs.names import folder_name, safe_name
from specinf_host.model.tasks import NOTHING
from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.printing import Printer, printable
from specinf_host.outputs.records import Record, StoredVisit
from specinf_host.outputs.records.examples import windows

FORMULA = re.compile(r"\s*[=+\-@]")
DRAFT_PREFIX = ".specinf-export-"
EVENT_COLUMNS = list(dict.fromkeys(["time", *Event.__slots__, "visit", "count", "continues"]))
VISIT_COLUMNS = "visit node label said corrected arrived left seconds count estimated picture".split()  # noqa: SIM905
EMPTY = "empty"  # the folder in which `train --watch` looks for nothing

Timed = Iterable[tuple[float, Report]]


@contextmanager
def drafts(files: Sequence[Path], folders: Sequence[Path]) -> Iterator[dict[Path, Path]]:
    """A place to write each target. They take their names together at the end, so a failure leaves none."""
    _check_targets(files, folders)
    with ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o077))  # what a record holds is private
        draft_of = {}
        for target in [*files, *folders]:
            near = next(folder for folder in (target, *target.resolve().parents) if folder.is_dir())
            draft_of[target] = Path(stack.enter_context(tempfile.TemporaryDirectory("", DRAFT_PREFIX, near)))
        yield {
            target: draft / target.name if target in files else draft for target, draft in draft_of.items()
        }
        for target, draft in draft_of.items():
            home = target.parent if target in files else target
            home.mkdir(parents=True, exist_ok=True)
            for path in draft.iterdir():
                path.rename(home / path.name)


def _check_targets(files: Sequence[Path], folders: Sequence[Path]) -> None:
    for path in [*files, *folders]:
        is_empty = path.is_dir() and all(each.name.startswith(DRAFT_PREFIX) for each in path.iterdir())
        if path.exists() and not (path in folders and is_empty):
            raise UserError(f"{path} is already there, and may hold corrections: give a new name")
        if path in files and not path.parent.is_dir():
            raise UserError(f"cannot write {path}: give a folder that exists")
    if len({path.resolve() for path in [*files, *folders]}) < len(files) + len(folders):
        raise UserError("two outputs have one name: give each its own")


def print_lines(record: Record, events: Timed, verbose: bool) -> None:
    printer = Printer(as_json=False, verbose=verbose, dates=True)
    printer.watching = {node for node, entry in record.entries() if entry.watches}
    for time, event in events:
        printer.event(event, time)


def write_json_lines(events: Timed, file: TextIO) -> None:
    """The very lines of `listen --json`."""
    for _, event in events:
        file.write(json.dumps(event.fields()) + "\n")


def write_csv(events: Timed, path: Path) -> None:
    lines = (event.fields() for _, event in events if not isinstance(event, Notice))
    rows = ([_cell(line[name]) if name in line else None for name in EVENT_COLUMNS] for line in lines)
    _write_table(path, EVENT_COLUMNS, rows)


def save_frames(record: Record, folder: Path) -> str:
    """Save each committed window's frames as far as their layers arrived, and say how that went."""
    tally: Counter[str] = Counter()
    for window in windows(record):
        if not (commit := window.commit):
            continue
        frames = window.frames()
        tally["none" if frames is None else "whole" if window.is_whole else "coarse"] += 1
        stem = _stem(unix_of(commit.time or ""), commit.id) + ("" if window.is_whole else "_coarse")
        for index, frame in enumerate(() if frames is None else frames):
            number = f"_{index:02}" if frames is not None and len(frames) > 1 else ""
            Image.fromarray(frame.squeeze()).save(_class_folder(folder, commit.label) / f"{stem}{number}.png")
    return (
        f"Saved the frames of {tally['whole'] + tally['coarse']} windows: {tally['whole']} whole "
        f"and {tally['coarse']} coarse."
    ) + f" No layer had arrived of {tally['none']} more." * bool(tally["none"])


def save_visits(record: Record, folder: Path) -> str:
    """Save a table of the visits, and each one's picture in its label's folder."""
    tally: Counter[bool] = Counter()  # by whether they have a picture
    folder_of = cache(lambda label: _class_folder(folder, EMPTY if label == NOTHING else label).name)

    def row_of(visit: StoredVisit) -> list[object]:
        jpeg, picture = visit.pictured and record.picture(visit.id), None
        tally[bool(jpeg)] += 1
        if jpeg:
            picture = f"{folder_of(visit.label)}/{_stem(visit.arrived, visit.id)}.jpg"
            with open(f"{folder}/{picture}", "wb") as file:
                file.write(jpeg)
        names = visit.id, visit.node, visit.label, visit.said
        end = (
            (None, None)
            if visit.left is None
            else (iso_time(visit.left), round(visit.left - visit.arrived, 3))
        )
        estimated = visit.estimated or (visit.left is not None and visit.left_estimated)
        return [
            *map(_cell, names),
            visit.corrected,
            iso_time(visit.arrived),
            *end,
            visit.count,
            estimated,
            _cell(picture),
        ]

    _write_table(folder / "visits.csv", VISIT_COLUMNS, map(row_of, record.all_visits()))
    return f"Saved {tally.total()} visit{'s' * (tally.total() != 1)}, {tally[True]} with a picture."


def _class_folder(folder: Path, label: str) -> Path:
    path = folder / folder_name(label)
    path.mkdir(exist_ok=True)
    return path


def _stem(time: float, id: str) -> str:
    return f"{datetime.fromtimestamp(time):%Y%m%d-%H%M%S}_{safe_name(id)}"


def _write_table(path: Path, columns: list[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(chain([columns], rows))


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if FORMULA.match(value) else value)
