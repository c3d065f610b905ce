import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.messages import Progress
from specinf_host.model import Model
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.emulator.frames import read_frames
from specinf_tools.emulator.node import start_node
from support.emulator import need_emulator
from support.listening import BareHost


def test_a_streaming_node_plays_the_slow_one_of_two_streams(tmp_path):
    need_emulator()
    model = Model.load("words")
    layout = WindowLayout.load(model.folder)
    slow = np.random.default_rng(0).integers(0, 256, (round(layout.slow_hz), *model.shape), np.uint8)
    streams = {"slow": slow, "slow_hz": layout.slow_hz, "fast_hz": layout.fast_hz}
    labelling = {"clips": [[0, 1]], "windows": [[0, 1]], "labels": [0], "classes": ["word"]}
    np.savez(tmp_path / "two.npz", fast=np.zeros((round(layout.fast_hz), 1)), **streams, **labelling)
    frames = read_frames(tmp_path / "two.npz", model)
    assert np.array_equal(frames, slow)
    with start_node(model, frames) as board:
        BareHost(model).listen(
            board.port, lambda host: len(slow) in [seen.captures for seen in host.of(Progress)]
        )


def test_a_streaming_model_has_no_default_frames():
    with pytest.raises(UserError, match="--images"):
        read_frames(None, Model.load("words"))
