import csv
import json
import resource
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from specinf_host import Event, Notice, Record, UserError
from specinf_host.fusion.options import Options
from specinf_host.inputs.images import read_images
from specinf_host.messages import Booted, Layer, Result, Samples
from specinf_host.model import SHIPPED
from specinf_host.outputs.records import Recorder
from support.hosts import assert_refused, fleet, host, json_lines, of_kind, running, until, windows_of

pytestmark = pytest.mark.xdist_group("records")
FORMAT_1 = Path(__file__).with_name("record_format_1.db")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A record of two runs, and the lines that they printed."""
    path = tmp_path_factory.mktemp("record") / "my record #1?.db"
    printed = []
    with fleet(nodes=2) as nodes:
        for options in (["--count", 24], ["--count", 3, "--max-loss", 0.01, "--only", "cat,dog"]):
            printed += json_lines(host("listen", *nodes.ports, "--record", path, "--json", *options).stdout)
    return path, printed


def exported(path, *options):
    outcome = host("export", path, "--json", *options)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    return json_lines(outcome.stdout)


def test_a_record_is_one_private_file_with_all_that_was_printed(recorded):
    path, printed = recorded
    assert len(of_kind("commit", printed)) == 27
    assert exported(path) == json_lines(host("view", path, "--json").stdout) == printed
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o077 == 0


def test_feeding_a_record_back_gives_the_same_events(recorded):
    path, printed = recorded
    assert windows_of(exported(path, "--rerun")) == windows_of(printed)


def test_what_was_printed_survives_kill_9_and_nothing_is_committed_twice(tmp_path):
    path, printed = tmp_path / "killed.db", []
    with fleet(nodes=5, period_s=None) as nodes:
        for _ in range(2):
            with running("listen", *nodes.ports, "--record", path) as listener:
                listener.wait_for("commit", 30)
                assert len(exported(path)) >= 60  # while it is being written
                listener.end(signal.SIGKILL)
            printed += listener.lines
    kept = exported(path)
    assert {*map(json.dumps, printed)} <= {*map(json.dumps, kept)}
    ids = [commit["id"] for commit in of_kind("commit", kept)]
    assert len(ids) == len(set(ids))


def test_a_file_that_cannot_grow_stops_the_listener_and_stays_readable(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    with fleet(period_s=None) as nodes:
        outcome = host("listen", *nodes.ports, "--record", tmp_path / "full.db", "--json", preexec_fn=limit)
    assert_refused(outcome, "is the disk full?")
    assert of_kind("commit", json_lines(outcome.stdout))
    assert exported(tmp_path / "full.db") == json_lines(outcome.stdout)


def test_no_other_file_is_written_over(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE runs (mine)")
    with fleet() as nodes:
        for path in tmp_path.iterdir():
            before = path.read_bytes()
            assert_refused(host("listen", *nodes.ports, "--record", path), "is not a specinf record")
            assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("PRAGMA user_version = 4", "newer specinf"),
        ("UPDATE log SET fields = json_set(fields, '$.digest', '00') WHERE kind = 'model'", "has moved or"),
        ("UPDATE log SET fields = '{'", "damaged"),
    ],
)
def test_a_record_that_cannot_be_used_says_why(recorded, tmp_path, change, complaint):
    path = shutil.copy(recorded[0], tmp_path / "changed.db")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(change)
    assert_refused(
        host("export", path, "--frames", tmp_path / "frames", "--csv", tmp_path / "r.csv"), complaint
    )
    assert list(tmp_path.iterdir()) == [path]  # so nothing is in the way of another try


def test_a_record_in_format_1_still_opens(tmp_path):
    with Record(shutil.copy(FORMAT_1, tmp_path)) as record:
        (run,) = record.runs
        commits = [event for _, event in record.events() if event.kind == "commit"]
        messages = [message for _, message, _ in record.messages(run)]
    assert (run.options.count, run.options.settings.max_loss) == (3, 0.03)
    assert [(commit.node, commit.window) for commit in commits] == [("porch", 0), ("porch", 1), ("porch", 2)]
    assert {Booted, Result, Layer, Samples} <= set(map(type, messages))


def test_a_record_in_format_1_reruns_and_is_added_to(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    path.chmod(0o644)
    before = exported(path)
    assert path.read_bytes() == FORMAT_1.read_bytes()

    def timeless(lines):
        return [line | {"time": None} for line in windows_of(lines)]

    assert timeless(exported(path, "--rerun")) == timeless(before)
    assert host("export", path, "--frames", tmp_path / "frames", "--visits", tmp_path / "v").returncode == 0
    assert len(list(tmp_path.glob("frames/*/*.png"))) == 3
    with fleet() as nodes:
        added = json_lines(host("listen", *nodes.ports, "--record", path, "--count", 2, "--json").stdout)
    assert exported(path) == before + added
    assert timeless(exported(path, "--rerun")) == timeless(before + added)
    assert path.stat().st_mode & 0o077 == 0


def test_a_live_record_can_be_copied_and_a_second_listener_is_refused(tmp_path):
    path = tmp_path / "live.db"
    path.touch(0o666)
    (tmp_path / "alias.db").symlink_to(path)

    def commits_in_a_plain_copy():
        with suppress(UserError), Record(shutil.copy(path, tempfile.mkdtemp(dir=tmp_path))) as copy:
            return sum(event.kind == "commit" for _, event in copy.events())

    with fleet(2, period_s=0.5) as nodes, running("listen", nodes.ports[0], "--record", path) as listener:
        listener.wait_for("commit", 2)
        until(lambda: (commits_in_a_plain_copy() or 0) >= 2)
        assert not any(Path(f"{path}{end}").stat().st_mode & 0o077 for end in ("", "-wal", "-shm"))
        second = host("listen", nodes.ports[1], "--record", tmp_path / "alias.db")
        assert_refused(second, "another listen is recording")
        printed = list(listener.lines)
        assert host("export", path, "--copy", tmp_path / "copy.db").returncode == 0
        assert exported(tmp_path / "copy.db")[: len(printed)] == printed
        listener.wait_for("commit", len(of_kind("commit", listener.lines)) + 1)
        assert listener.end(signal.SIGINT) == 0


def test_frames_go_into_class_folders_that_training_can_read(recorded, tmp_path):
    path, printed = recorded
    assert host("export", path, "--frames", tmp_path).returncode == 0
    labels = {commit["id"]: commit["label"] for commit in of_kind("commit", printed)}
    originals = read_images([SHIPPED / "demo" / "photographs"], (32, 32, 3)).pixels.astype(float)
    whole = [file for file in tmp_path.glob("*/*.png") if "coarse" not in file.name]
    assert len(whole) >= 20
    for file in whole:
        assert labels[file.stem.partition("_")[2]] == file.parent.name
        assert np.abs(originals - Image.open(file)).mean(axis=(1, 2, 3)).min() < 8
    assert set(read_images([tmp_path], (32, 32, 3)).labels) <= set(labels.values())
    assert not any(each.stat().st_mode & 0o077 for each in tmp_path.rglob("*"))
    assert_refused(host("export", path, "--frames", tmp_path), "already there")


def test_a_table_holds_each_event_and_no_formula(tmp_path):
    with closing(Recorder(tmp_path / "r.db", Options(), lambda now: 1e9 + now)) as recorder:
        recorder.event(Notice("n", "log", "left out"), 0)
        recorder.event(
            Event("b-0", 0, "=HYPERLINK(1)", "speculate", '@Möwe,"\n', 0.5, 1, 2, 9, 1.5, None), 2.5
        )
    outcome = host("export", tmp_path / "r.db", "--csv", tmp_path / "r.csv", "--jsonl", tmp_path / "r.jsonl")
    assert (outcome.returncode, outcome.stdout) == (0, "")
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["node"], row["label"], row["volts"]) == ("'=HYPERLINK(1)", "'@Möwe,\"\\n", "")
    assert row["time"].startswith("2001-09-0")
    assert json_lines((tmp_path / "r.jsonl").read_text()) == exported(tmp_path / "r.db")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--csv", "no/x.csv"], "a folder that exists"), (["--csv", "x", "--jsonl", "x"], "one name")],
)
def test_a_refused_export_writes_nothing(recorded, tmp_path, options, complaint):
    assert_refused(host("export", recorded[0], "--frames", "frames", *options, cwd=tmp_path), complaint)
    assert not any(tmp_path.iterdir())
