import csv
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from specinf_host import Observer, Record, UserError, Visit
from specinf_host.inputs.images import read_images
from specinf_host.messages import Gone, InView, Silent, Subject
from specinf_host.model import Model
from specinf_host.outputs.printing import Printer
from specinf_host.outputs.records import Recorder
from specinf_host.outputs.records.examples import crops, scenes
from specinf_host.outputs.selection import Selection
from support.hosts import assert_refused, host
from support.visiting import BOXES, OPTIONS, Script, jpeg_of

EPOCH = 1.7e9


def unix(now):
    return EPOCH + now


@pytest.fixture
def path(tmp_path, watch_model):
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        Script(recorder, watch_model, unix=unix).a_morning().ends()
    return tmp_path / "r.db"


def test_a_record_keeps_visits_with_their_pictures_and_corrections(path):
    with Record(path) as record:
        last, animal, people = record.visits()
        assert (people.label, people.arrived, people.left, people.count) == ("person", unix(10), unix(20), 2)
        assert [record.picture(visit.id) for visit in (people, animal, last)] == [
            jpeg_of("red"),
            jpeg_of("blue"),
            None,
        ]
        assert record.visits("person", "porch", unix(5), unix(50)) == [people]
        record.correct(animal.id, "squirrel")
        with pytest.raises(UserError, match="printable"):
            record.correct(animal.id, "a\nb")
    with Record(path) as record:
        assert record.visits("squirrel") == [replace(animal, label="squirrel", corrected=True)]
        record.correct(animal.id, None)
        assert record.visits("animal") == [animal]


def test_a_rerun_gives_the_same_visits_and_windows_for_each_of_two_models(path):
    with closing(Recorder(path, OPTIONS, unix)) as recorder:
        Script(recorder, Model.load("cifar10"), unix=unix).examines(200, None)
    with Record(path) as record:
        assert list(record.rerun()) == list(record.events())
        assert len(record.entries()) == 2


def test_a_moved_model_is_needed_only_to_fuse_again(tmp_path, watch_model):
    model = Model.load(shutil.copytree(watch_model.folder, tmp_path / "mine"))
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        Script(recorder, model, unix=unix).a_morning().ends()
    moved = model.folder.rename(tmp_path / "moved")
    assert host("export", "r.db", "--visits", "visits", "--frames", "frames", cwd=tmp_path).returncode == 0
    assert len(list(tmp_path.glob("frames/*/*.png"))) == 3
    assert_refused(host("export", "r.db", "--rerun", "--csv", "r.csv", cwd=tmp_path), "give it with --model")
    assert host("export", "r.db", "--rerun", "--csv", "r.csv", "--model", moved, cwd=tmp_path).returncode == 0


def test_a_visit_that_outlived_its_listener_is_ended_by_the_next(tmp_path, watch_model):
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        Script(recorder, watch_model, unix=unix).a_morning().sees(130, "person")
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        (leave,) = recorder.unsaid_leaves
        recorder.event(leave, 500)
    with Record(tmp_path / "r.db") as record:
        visit = record.visits()[0]
    assert (visit.arrived, visit.left, visit.left_estimated) == (unix(100), unix(130), True)


@pytest.fixture
def killed(tmp_path, watch_model):
    """Plays views to a listener that has `r.db`, kills it, and gives the lines of visits that it said."""

    def run(*timed):
        with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
            for leave in recorder.unsaid_leaves:
                recorder.event(leave, 0)
            script = Script(recorder, watch_model, unix=unix)
            for last in recorder.recall("porch"):
                script.send(last)
            for script.now, message in timed:
                if message.id not in recorder.committed:
                    script.send(message)
            recorder.save = lambda: None
        with Record(tmp_path / "r.db") as record:
            return [event for _, event in record.events()], record.visits()

    return run


def in_view(name, *labels, **details):
    return InView(name, tuple(Subject(label, label, 0.9, BOXES["person"]) for label in labels), 0, **details)


def test_a_kill_within_the_hold_does_not_lengthen_a_visit(killed):
    killed((10, in_view("b-v1", 1)), (20, in_view("b-v2")))
    _, (_, person) = killed((500, in_view("b-v3", 2)), (600, in_view("b-v4", 2)))
    assert (person.arrived, person.left, person.left_estimated) == (unix(10), unix(20), False)


def test_a_view_that_comes_again_after_a_kill_repeats_no_visit(killed):
    killed((10, in_view("b-v1", 1)))
    killed((10, in_view("b-v1", 1)), (20, in_view("b-v2", 1)))
    lines, (visit,) = killed((20, in_view("b-v2", 1)), (30, in_view("b-v3")), (40, in_view("b-v4")))
    assert [(line.kind, line.visit) for line in lines if isinstance(line, Visit)] == [
        (kind, id) for id in ("b-v1-1", "b-v2-1") for kind in ("arrive", "leave")
    ]
    assert (visit.arrived, visit.left, visit.left_estimated) == (unix(10), unix(30), False)


def test_a_leave_that_was_estimated_gets_its_true_time(tmp_path, watch_model):
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        script = Script(recorder, watch_model, unix=unix)
        script.sees(10, "person")
        script.now = 50
        script.send(Silent())
        script.now = 60
        script.send(None)
        assert script.reports[-1].estimated
        script.sees(900, age_s=800)
        script.ends()
    with Record(tmp_path / "r.db") as record:
        (visit,) = record.visits()
    assert (visit.arrived, visit.left, visit.left_estimated) == (unix(10), unix(100), False)


@pytest.mark.parametrize(("ended", "taken"), [(False, {"b-v1"}), (True, {"b-v1", "b-v2", "b-v3"})])
def test_views_whose_visits_a_killed_listener_may_not_have_saved_are_taken_again(tmp_path, ended, taken):
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        for name, now in ("b-v1", 1), ("b-v2", 2), ("b-v3", 2):
            recorder.message("porch", InView(name, (), 0), now)
        if ended:
            recorder.message("porch", Gone(), 3)
    with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
        assert recorder.committed == taken


def test_each_crop_and_scene_knows_its_visit(path):
    with Record(path) as record:
        _, animal, people = record.visits()
        assert [(crop.visit, crop.pixels.shape) for crop in crops(record)] == [
            (visit, (32, 32, 3)) for visit in (people, animal, None)
        ]
        assert [scene.subjects for scene in scenes(record)] == [
            [],
            [(BOXES["person"], people)],
            [(BOXES["animal"], animal)],
        ]


def test_export_saves_a_table_of_visits_and_pictures_that_training_reads_back(path, tmp_path):
    with Record(path) as record:
        record.correct(record.visits("animal")[0].id, "=fox/red: 50%25")
    assert host("export", path, "--visits", tmp_path / "out", "--csv", tmp_path / "all.csv").returncode == 0
    with (tmp_path / "out" / "visits.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["label"], row["seconds"]) for row in rows[:2]] == [
        ("person", "10.0"),
        ("'=fox/red: 50%25", "15.0"),
    ]
    assert (tmp_path / "out" / rows[0]["picture"]).read_bytes() == jpeg_of("red")
    assert read_images([tmp_path / "out"], (32, 32, 3)).classes == ["=fox/red: 50%25", "person"]
    assert (tmp_path / "all.csv").read_text().count(",arrive,") == 3


def test_people_are_told_of_visits_in_plain_words_and_not_of_windows(watch_model, capsys):
    Script(Printer(as_json=False, unix=unix), watch_model, unix=unix).a_morning()
    assert [line.partition("porch  ")[2] for line in capsys.readouterr().out.splitlines()] == [
        "person arrived",
        "animal arrived",
        "person left after 10 s, 2 at once",
        "animal left after 15 s",
        "person arrived",
    ]


def test_an_interrupted_visit_counts_once():
    full = []
    selection = Selection(Observer(), count=2, on_full=lambda: full.append(id))
    for id, continues in ("a", None), ("b", "a"), ("c", None):
        for kind in ("arrive", "leave"):
            selection.event(Visit(kind, id, "porch", "person", "", 1, continues=continues), 0)
    assert full == ["c"]


@pytest.mark.parametrize(
    ("only", "count", "expected"),
    [
        (["animal"], None, "arrive:animal photo leave:animal"),
        ([], 1, "arrive:person photo photo leave:person full"),
        (["person"], 2, "arrive:person photo leave:person arrive:person leave:person full"),
    ],
)
def test_only_and_count_choose_among_visits(watch_model, only, count, expected):
    seen = []

    class Seer(Printer):
        def event(self, event, now):
            seen.extend([f"{event.kind}:{event.label}"] if isinstance(event, Visit) else [])

        def photo(self, photo, now):
            seen.append("photo")

    Script(Selection(Seer(False), only, count, lambda: seen.append("full")), watch_model).a_morning().ends()
    assert " ".join(seen) == expected
