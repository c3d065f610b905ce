"""The real command, and the real firmware on the emulated Cortex-M4."""

import numpy as np
import pytest
import soundfile

from specinf_host import Event
from specinf_host.images import read_images
from specinf_host.model import SHIPPED, Model
from specinf_tools.emulator.node import start_node
from support.emulator import need_emulator
from support.hosts import host, json_lines, of_kind, windows_of
from support.toy_fusion import check_lives


def test_photographs_are_committed_in_order_and_some_after_more_layers():
    need_emulator()
    model = Model.load("cifar10")
    images = read_images([SHIPPED / "demo" / "photographs"], model.shape)
    with start_node(model, images.pixels, period_s=0.1) as board:
        lines = json_lines(host("listen", board.port, "--count", len(images.labels), "--json").stdout)
    check_lives([Event(**line) for line in windows_of(lines)])
    commits = of_kind("commit", lines)
    assert [commit["window"] for commit in commits] == list(range(len(images.labels)))
    assert sum(commit["label"] == images.labels[commit["window"]] for commit in commits) >= 15
    assert any(c["bytes"] > s["bytes"] for s, c in zip(of_kind("speculate", lines), commits, strict=True))


def test_words_come_out_right_from_mouth_crops_and_sound_that_started_late(reference_data, tmp_path):
    need_emulator()
    duration_s, late_s = 15, 0.28
    words = np.load(reference_data / "words" / "test.npz")
    hz = int(words["fast_hz"])
    spoken = (words["windows"][:, 0] >= late_s) & (words["windows"][:, 1] <= duration_s)
    soundfile.write(tmp_path / "sound.wav", words["fast"][round(late_s * hz) : (duration_s + 1) * hz], hz)
    np.savetxt(tmp_path / "times.csv", words["windows"][spoken] - late_s, "%.3f", ",", header="start,end")
    options = [
        "--audio",
        tmp_path / "sound.wav",
        "--windows",
        tmp_path / "times.csv",
        "--count",
        spoken.sum(),
    ]

    with start_node(Model.load("words"), words["slow"][: (duration_s + 3) * int(words["slow_hz"])]) as board:
        lines = json_lines(host("listen", board.port, "--model", "words", *options, "--json").stdout)
    check_lives([Event(**line) for line in windows_of(lines)])
    commits = sorted(of_kind("commit", lines), key=lambda commit: commit["window"])
    truth = words["classes"][words["labels"][spoken]]
    assert of_kind("alignment", lines)[-1]["offset_ms"] == pytest.approx(1000 * late_s, abs=60)
    assert np.mean([commit["label"] for commit in commits] == truth) >= 0.9
    assert any(commit["bytes"] for commit in commits)
