from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from specinf_host.inputs.footage import Footage
from specinf_host.model import Model
from specinf_tools.bench.watch_scores import LabelledScene, mean_shares, under_clouds
from specinf_tools.preview.watching import Frame, Preview, Sighting
from support.commands import refusal, run, run_json
from support.emulator import need_emulator
from support.watching import BLUE, RED, room, toy_watch_model, with_things

WALK = [[]] * 3 + [[(RED, 16 + 12 * step, 24, 24, 60)] for step in range(4)] + [[]] * 3
LABELS = [[]] * 3 + [["person"]] * 4 + [[]] * 3


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return toy_watch_model(tmp_path_factory.mktemp("toy"))


def save_footage(folder, scenes=WALK, turns=0):
    """Twice the view's size, and turned anticlockwise."""
    for number, things in enumerate(scenes):
        picture = np.rot90(with_things(room(), *things), turns).repeat(2, 0).repeat(2, 1)
        Image.fromarray(picture).save(folder / f"{number}.png")
    return folder


def labels(frames):
    return [[subject.label for subject in frame.subjects] for frame in frames]


def test_each_capture_gives_a_line_and_a_frame_of_video(toy, tmp_path):
    (tmp_path / "in").mkdir()
    video = tmp_path / "out.mp4"
    lines = run_json(
        "specinf-tools", "watch", save_footage(tmp_path / "in"), "--model", toy.folder, "-o", video
    )
    assert [list(line) for line in lines] == [["kind", "frame", "subjects", "instructions", "bytes"]] * 10
    assert [(line["kind"], line["frame"]) for line in lines] == [("frame", number) for number in range(10)]
    assert [[subject["label"] for subject in line["subjects"]] for line in lines] == LABELS
    (subject,) = lines[3]["subjects"]
    assert (
        subject["box"] == pytest.approx([0.1, 0.2, 0.15, 0.5], abs=1e-3) and 0.9 < subject["confidence"] <= 1
    )
    assert lines[3]["bytes"] > 1000 > lines[4]["bytes"] and lines[9]["instructions"] < 200_000
    with av.open(video) as saved:
        drawn = [frame.to_ndarray(format="rgb24").astype(int) for frame in saved.decode(video=0)]
    assert [(image[..., 1] - image[..., 0] > 100).sum() > 500 for image in drawn] == list(map(bool, LABELS))


def test_a_zone_hides_what_is_in_it(toy, tmp_path):
    save_footage(tmp_path, [[], [], [(RED, 16, 24, 24, 60), (BLUE, 100, 60, 40, 24)], []])
    done = run("specinf-tools", "watch", tmp_path, "--model", toy.folder, "--ignore", "0,0,0.5,1")
    assert "animal" in done.stdout and "person" not in done.stdout
    assert "in view in 1 of 4 frames" in done.stdout


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_footage_from_a_turned_camera_gives_upright_boxes(toy, tmp_path, turns):
    frames = list(Preview(toy, 0.5, rotate=90 * turns).watch(Footage(save_footage(tmp_path, turns=turns))))
    assert labels(frames) == LABELS
    assert frames[3].subjects[0].box == pytest.approx((0.1, 0.2, 0.15, 0.5), abs=1e-3)


def test_tall_footage_keeps_its_own_boxes(toy, tmp_path):
    frames = list(Preview(toy, 0.5).watch(Footage(save_footage(tmp_path, turns=1))))
    assert frames[3].subjects[0].box == pytest.approx((0.2, 0.75, 0.5, 0.15), abs=1e-3)


@pytest.mark.parametrize("period_s", [0.01, 60, 3600])
def test_any_period_will_do(toy, tmp_path, period_s):
    assert labels(Preview(toy, period_s).watch(Footage(save_footage(tmp_path), period_s))) == LABELS


def test_mistakes_are_refused_in_one_line(toy, tmp_path):
    watch = "specinf-tools", "watch", save_footage(tmp_path, [[]]), "--model"
    assert "does not watch" in refusal(*watch, "cifar10")
    assert "quarter turn" in refusal(*watch, toy.folder, "--rotate", 45)
    assert "fractions" in refusal(*watch, toy.folder, "--ignore", "10,10,50,50")
    assert ".mp4" in refusal(*watch, toy.folder, "-o", tmp_path / "boxes.txt")


def test_the_score_follows_the_rule():
    def frames(pattern):
        return [Frame(None, [Sighting("person", 1, None)] * int(mark), [], 0, 0, None) for mark in pattern]

    def scene(pattern):
        marks = np.array(list(pattern))
        return LabelledScene(
            "", [], {label: marks == label[0] for label in ("person", "animal", "vehicle", "unsure")}
        )

    long = scene("pppppuu.....").shares(frames("111101110000"))
    short = scene("pppp......").shares(frames("0000111000"))
    shares = mean_shares([long, short])
    assert (shares["person_found"], shares["person_false"]) == pytest.approx((0.8, (0.2 + 0.5) / 2))


@pytest.mark.parametrize("scene", ["room_fall", "cd_peopleinshade", "gmd_bedroom_sit"])
def test_the_emulated_node_equals_the_desktop_on_every_frame(reference_data, scene):
    """It also ties the desktop's estimate of instructions to the emulator's count."""
    need_emulator()
    captures = list(Footage(reference_data / f"scenes/val/{scene}.mp4"))
    desktop, emulated = (
        list(Preview(Model.load("visitors"), 0.5, node_only=scene == "room_fall", emulate=on).watch(captures))
        for on in (False, True)
    )
    assert ["person"] in labels(desktop)
    for ours, theirs in zip(desktop, emulated, strict=True):
        assert (ours.subjects, ours.bytes) == (theirs.subjects, theirs.bytes)
        assert [(each.label, each.confidence, each.box) for each in ours.windows] == [
            (each.label, each.confidence, each.box) for each in theirs.windows
        ]
        assert ours.instructions == pytest.approx(theirs.instructions, rel=0.25)
    totals = [sum(frame.instructions for frame in frames) for frames in (desktop, emulated)]
    assert totals[0] == pytest.approx(totals[1], rel=0.03)


def test_flicker_noise_and_a_cloud_give_no_subject_and_little_work(reference_data):
    empty = next(iter(Footage(reference_data / "scenes/val/cd_office.mp4")))
    frames = list(Preview(Model.load("visitors"), 0.5).watch(under_clouds(empty.picture, 60)))
    assert not any(labels(frames))
    assert np.mean([frame.instructions for frame in frames]) < 250_000


def test_the_benchmark_scores_each_scene_and_the_quiet_ones(reference_data, tmp_path):
    (tmp_path / "scenes/test").mkdir(parents=True)
    (tmp_path / "scenes/val").symlink_to(reference_data / "scenes/val")
    for name in ("room_fall.mp4", "labels.csv"):
        (tmp_path / "scenes/test" / name).symlink_to(reference_data / "scenes/val" / name)
    scene, both, alone, *quiet = run_json("specinf-tools", "bench", "watch", "--data", tmp_path)
    assert (scene["measure"], scene["frames"]) == ("room_fall", 24)
    assert both["person_found"] == scene["person_found"] > 0.8 and both["bytes"] > alone["bytes"]
    assert len(quiet) == 3 and all(row["instructions"] < 200_000 < row["cycles"] for row in quiet)


def test_the_published_figures_hold_on_the_test_scenes(reference_data):
    rows = run_json("specinf-tools", "bench", "watch", "--data", reference_data)
    both = rows[-5]  # then come the node alone, and three quiet scenes
    assert both["person_found"] >= 0.9
    assert both["person_false"] <= 0.05
    assert both["instructions"] <= 1_600_000


def test_a_node_leaves_its_deeper_exits_only_to_a_host_with_a_better_network():
    visitors = Model.load("visitors")
    footage = list(Footage(visitors.folder.parent / "demo/lawn"))

    def deeper_stages(model):
        frames = Preview(model, 0.5).watch(footage)
        return sum(frame.steps[model.network.default_level, 2] for frame in frames)

    assert deeper_stages(visitors) == 0 < deeper_stages(replace(visitors, defers=False))
