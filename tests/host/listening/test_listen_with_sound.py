"""A streaming node beside each kind of fast stream. Each scene's label shows in its sound alone."""

import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
import soundfile

from specinf_host import Listener, Record, UserError
from specinf_host.listening.audio import NodeSound
from specinf_host.listening.sources import read_windows
from specinf_host.messages import Booted, Samples
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_node.energy.gate import Gate
from specinf_node.tasks.sampling import SamplingNode
from specinf_node.tasks.streaming import StreamingNode
from specinf_tools.bench.fleet import desk_board
from support.toy_fusion import CLASSES, FAST_HZ, FAST_SAMPLES, TONES, streaming_model

WINDOW_S = FAST_SAMPLES / FAST_HZ


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return streaming_model(tmp_path_factory.mktemp("model"), held_out=150)


@contextmanager
def turning(board, node):
    """Run a node on a thread, and yield its port."""
    stopping = threading.Event()
    thread = threading.Thread(target=lambda: [node.turn() for _ in iter(stopping.is_set, True)])
    with closing(board.link):
        thread.start()
        try:
            yield board.link.port
        finally:
            stopping.set()
            thread.join()


def grey_camera(model):
    def capture(pixels):
        pixels[:] = b"\x80" * len(pixels)
        return True

    board, kernels = desk_board(capture), DesktopModel(model)
    return turning(board, StreamingNode(board, kernels, Gate(kernels, kernels.FRAME_MS), wait_for_host=True))


def commits(listener):
    return [event for event in listener if event.kind == "commit"]


def test_a_file_is_heard_at_the_times_in_a_table_and_the_record_gives_the_same(model, tmp_path):
    labels = [2, 0, 3, 1]
    silence = np.zeros(2 * FAST_SAMPLES)
    sound = np.concatenate([part for label in labels for part in (silence, TONES[label])] + [silence])
    soundfile.write(tmp_path / "a=b.wav", sound, FAST_HZ, "FLOAT")
    rows = [f"word;{(3 * turn + 2) * WINDOW_S:.1f};{(3 * turn + 3) * WINDOW_S:.1f}" for turn in range(4)]
    (tmp_path / "times.csv").write_text("\n".join(["Label;Start;End", *rows]).replace(".", ","))
    with grey_camera(model) as port:
        options = {"windows": tmp_path / "times.csv", "record": tmp_path / "r.db", "count": 4}
        heard = commits(Listener(port, model=model.folder, audio=[f"{port}={tmp_path}/a=b.wav"], **options))
    assert [commit.label for commit in sorted(heard, key=lambda c: c.window)] == [CLASSES[i] for i in labels]
    with Record(tmp_path / "r.db") as record:
        assert commits(event for _, event in record.rerun()) == heard


def test_a_fast_stream_node_is_heard_by_the_camera_that_it_is_given_to(model, tmp_path):
    class Sensor:
        HZ, CHANNELS, FULL_SCALE, missed = FAST_HZ, 1, 1, 0
        started, given = time.monotonic(), 0

        def readinto(self, buffer):
            count = min(int((time.monotonic() - self.started) * self.HZ) - self.given, len(buffer) // 2)
            buffer[: 2 * count] = np.arange(self.given, self.given + count, dtype="<i2").tobytes()
            self.given += count
            return 2 * count

    board = desk_board()
    with grey_camera(model) as near, grey_camera(model) as far:  # noqa: SIM117
        with turning(board, SamplingNode(board, Sensor())) as sampler:
            options = {"audio": [f"near={sampler}"], "record": tmp_path / "r.db", "count": 12}
            commits(Listener(f"near={near}", far, model=model.folder, **options))
    with Record(tmp_path / "r.db") as record:
        runs = [(node, m) for node, m, _ in record.messages(record.runs[0]) if isinstance(m, Samples)]
    assert {node for node, _ in runs} == {"near"}
    assert len({round(run.values[0, 0] * 32768) - run.first for _, run in runs}) == 1


def test_a_fast_stream_nodes_reboot_is_a_gap_and_not_a_step_back():
    runs = []
    sound = NodeSound(runs.append)
    run = np.zeros((100, 1), np.float32)
    story = [Booted("a"), Samples(7000, 100, run), Samples(7150, 100, run), Booted("b"), Samples(0, 100, run)]
    for message, now in zip(story, [0, 1, 2.5, 9, 10], strict=True):
        sound.take(message, now)
    assert [run.first for run in runs] == [0, 150, 900]


@pytest.mark.parametrize(
    "text",
    [
        "start,end,label\n0.5,1.25,bin\n2,2.5,blue\n",
        "0.5\t1.25\tbin\n2\t2.5\tblue\n",  # Audacity's labels
        "Word times\n\nWord;End (ms);Start (ms)\nbin;1250;500\nblue;2500;2000\n",
    ],
)
def test_tables_of_windows(tmp_path, text):
    (tmp_path / "times").write_text(text)
    assert read_windows(tmp_path / "times") == [(0.5, 1.25), (2, 2.5)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("0 23750 sil\n23750 29500 bin\n", "line 1.*give times in seconds"),
        ("start,end\n1,2\n3,0.5\n", "line 3.*a later end"),
        ("start,duration\n0,2\n1,3\n", "name two of its columns"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, complaint):
    (tmp_path / "times").write_text(text)
    with pytest.raises(UserError, match=complaint):
        read_windows(tmp_path / "times")
