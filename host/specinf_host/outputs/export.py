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
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from specinf_host.errors import UserError
from specinf_host.events import Event, Notice, Report, iso_time
from specinf_host.inputs.names import folder_name, safe_name
from specinf_host.model.tasks import NOTHING
from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.printing import Printer, printable
from specinf_host.outputs.records import Record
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
    _write_table(
        path, EVENT_COLUMNS, (event.fields() for _, event in events if not isinstance(event, Notice))
    )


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
    visits = record.visits()[::-1]

    def rows() -> Iterator[dict[str, Any]]:
        for visit in visits:
            row: dict[str, Any] = {name: getattr(visit, name, None) for name in VISIT_COLUMNS}
            row |= {"visit": visit.id, "arrived": iso_time(visit.arrived)}
            if visit.left is not None:
                row |= {"left": iso_time(visit.left), "seconds": round(visit.left - visit.arrived, 3)}
                row["estimated"] |= visit.left_estimated
            if jpeg := record.picture(visit.id):
                class_folder = _class_folder(folder, EMPTY if visit.label == NOTHING else visit.label)
                path = class_folder / f"{_stem(visit.arrived, visit.id)}.jpg"
                path.write_bytes(jpeg)
                row["picture"] = path.relative_to(folder).as_posix()
            yield row

    _write_table(folder / "visits.csv", VISIT_COLUMNS, rows())
    pictured = sum(visit.pictured > 0 for visit in visits)
    return f"Saved {len(visits)} visit{'s' * (len(visits) != 1)}, {pictured} with a picture."


def _class_folder(folder: Path, label: str) -> Path:
    path = folder / folder_name(label)
    path.mkdir(exist_ok=True)
    return path


def _stem(time: float, id: str) -> str:
    return f"{datetime.fromtimestamp(time):%Y%m%d-%H%M%S}_{safe_name(id)}"


def _write_table(path: Path, columns: list[str], rows: Iterable[dict[str, Any]]) -> None:
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if FORMULA.match(value) else value)
