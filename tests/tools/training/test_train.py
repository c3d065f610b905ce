import subprocess
import time

import numpy as np
import pytest
from PIL import Image, ImageDraw

from specinf_host.inputs.images import read_images
from specinf_host.model import Model
from support.commands import command_line, run, run_json
from support.emulator import need_emulator

CLASSES = {"rings": 60, "stripes | <b>": 30}


def draw(folder, seed):
    rng = np.random.default_rng(seed)
    for name, count in CLASSES.items():
        (folder / name).mkdir(parents=True)
        for index in range(count):
            image = Image.new("RGB", (120, 90), tuple(rng.integers(30, 110, 3)))
            pen, colour = ImageDraw.Draw(image), tuple(rng.integers(150, 240, 3))
            for place in range(rng.integers(5, 15), 120, 18):
                if name == "rings":
                    pen.circle((60, 45), place, outline=colour, width=6)
                else:
                    pen.line((0, place, 120, place), colour, width=6)
            image.save(folder / name / f"{index}.jpg")
    (folder / "rings" / "notes.txt").write_text("taken in May")
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model whose training was killed at its first checkpoint and then run again."""
    folder = tmp_path_factory.mktemp("train")
    arguments = "train", draw(folder / "photographs", 0), "-o", folder / "model", "--size", 40, "--epochs", 14
    with subprocess.Popen(command_line("specinf-tools", *arguments), stdout=subprocess.DEVNULL) as first:
        while first.poll() is None and not list(folder.glob("model/unfinished/*/checkpoint1.npz")):
            time.sleep(0.1)
        first.kill()
    done = run("specinf-tools", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return Model.load(folder / "model"), done.stdout, draw(folder / "unseen", 1)


pytestmark = pytest.mark.xdist_group("train")


def test_training_carries_on_and_says_what_it_left_out(trained):
    model, output, _ = trained
    assert "Carrying on" in output and "notes.txt" in output
    assert not (model.folder / "unfinished").exists()


def test_the_node_learns_on_the_desktop_and_the_board_agrees(trained):
    model, _, unseen = trained
    arguments = "classify", unseen, "--model", model.folder
    answers = run_json("specinf-tools", *arguments)
    assert np.mean([f"/{answer['label']}/" in answer["file"] for answer in answers]) > 0.9
    need_emulator()
    emulated = run_json("specinf-tools", *arguments, "--emulate")
    assert [answer["confidence"] for answer in emulated] == [answer["confidence"] for answer in answers]


def test_the_model_replays(trained):
    model, _, unseen = trained
    (summary,) = run_json("specinf-host", "replay", "--model", model.folder, "--images", unseen, "--summary")
    assert summary["correct"] > 0.9 * summary["answered"] > 0


def test_the_card_keeps_class_names_as_text(trained):
    card = (trained[0].folder / "README.md").read_text()
    assert r"| stripes \| \<b\> | 6 |" in card
    assert any(row.startswith("| openmv-rt1062 |") and row.endswith("| fits |") for row in card.splitlines())


def test_the_host_does_not_undo_the_node_on_later_footage_of_a_site(tmp_path, reference_data):
    """Three people come before frame 149, and three others after it."""
    frames = read_images([reference_data / "scenes/val/one_by_one.mp4"], (32, 32, 3)).pixels
    labels = np.zeros(len(frames), int)
    for first, last in (15, 37), (48, 86), (104, 136), (152, 171), (188, 236), (250, 269):
        labels[first - 3 : last + 5] = -1  # entering or leaving
        labels[first : last + 1] = 1

    def part(name, rows, gain=1):
        rows = rows[labels[rows] >= 0]
        x = (frames[rows] * gain).astype(np.uint8)
        np.savez(tmp_path / name, x=x, y=labels[rows], classes=["room", "person"])
        return tmp_path / name, np.array(["room", "person"])[labels[rows]]

    site = tmp_path / "site"
    assert not run(
        "specinf-tools", "train", part("a.npz", np.arange(149))[0], "-o", site, "--epochs", 25
    ).stderr
    for gain in 1, 0.4:
        later, truth = part("b.npz", np.arange(149, len(frames)), gain)
        node, hosted = (
            np.mean(
                [line["label"] for line in run_json("specinf-tools", "classify", later, *options)] == truth
            )
            for options in (["--model", site], ["--model", site, "--with-host"])
        )
        assert hosted >= node - 0.03
        assert node > 0.9 or gain < 1
