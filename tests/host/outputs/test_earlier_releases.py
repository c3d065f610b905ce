"""Records and nodes outlast the weights of a shipped model.

Commit d73d7d5 wrote record_format_2.db, listening to an emulated node that watched the demonstration's lawn.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from specinf_host.model import SHIPPED, Model, shipped_names
from specinf_models import DIGESTS
from support.hosts import host, json_lines, of_kind, running, watching_fleet

RECORD = Path(__file__).with_name("record_format_2.db")
BRIGHTNESS = [
    117.7,
    116.8,
    120.5,
    119.8,
    120.0,
    119.6,
    124.7,
    123.4,
]  # of its windows, as that commit decoded them


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    """The environment of a later release, whose `visitors` has other weights than today's."""
    package = shutil.copytree(SHIPPED, tmp_path_factory.mktemp("release") / "specinf_models")
    with (package / "visitors/level0_stage1.tflite").open("ab") as stage:
        stage.write(bytes(4))
    with (package / "__init__.py").open("a") as source:
        source.write(f"DIGESTS['visitors'].append({Model.load(package / 'visitors').digest.hex()!r})\n")
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), *sys.path])}


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(RECORD, tmp_path))


def test_each_shipped_models_digest_is_the_last_of_its_list():
    today = {name: Model.load(name).digest.hex() for name in shipped_names()}
    assert {name: digests[-1] for name, digests in DIGESTS.items()} == today


def test_a_record_of_earlier_weights_exports_whole_and_reruns(path, tmp_path, retrained):
    outputs = "--visits", "visits", "--frames", "frames", "--jsonl", "events.jsonl"
    assert host("export", path, *outputs, cwd=tmp_path, env=retrained).returncode == 0
    assert [Image.open(file).size for file in tmp_path.glob("visits/person/*.jpg")] == [(160, 120)]
    frames = sorted(tmp_path.glob("frames/*/*.png"), key=lambda file: file.name.partition("_")[2])
    assert [np.mean(Image.open(file)) for file in frames] == pytest.approx(BRIGHTNESS, abs=0.2)
    recorded = json_lines((tmp_path / "events.jsonl").read_text())
    rerun = json_lines(host("export", path, "--rerun", "--model", "visitors", "--json", env=retrained).stdout)
    assert [line for line in rerun if "visit" in line] == [line for line in recorded if "visit" in line]
    assert len(of_kind("commit", rerun)) == len(of_kind("commit", recorded)) == len(BRIGHTNESS)
    assert path.read_bytes() == RECORD.read_bytes()


SHOW_AND_TEACH = """
import json, sys
from specinf_host import Record
from specinf_host.outputs.view import Page
from specinf_tools.training.watching.records import material_of

with Record(sys.argv[1]) as record:
    page, (visit,) = Page("record", record=record), record.visits()
    page.correct(visit.id, "gardener")
    windows = page.windows("lawn", 0, visit.id)["windows"]
    shown = [page.frame("lawn", window["id"], 7) is not None for window in windows]
    classes = material_of(record, tell=lambda line: None).classes
    print(json.dumps([page.visits({})["totals"], sum(shown), classes[-1]]))
"""


def test_a_record_of_earlier_weights_shows_its_decisions_and_teaches(path, retrained):
    printed = subprocess.check_output([sys.executable, "-c", SHOW_AND_TEACH, path], env=retrained)
    assert json.loads(printed) == [{"label": {"gardener": 1}, "node": {"lawn": 1}}, 4, "gardener"]


def test_a_node_with_earlier_weights_is_served_and_adds_to_such_a_record(path, retrained):
    before = json_lines(host("export", path, "--json").stdout)
    with watching_fleet() as nodes, running("listen", *nodes.ports, "--record", path, env=retrained) as run:
        run.wait_for("arrive", label="person")
        run.wait_for("commit", 2)
        assert run.end(signal.SIGINT) == 0
    (notice,) = of_kind("outdated", run.lines)
    assert "flash it again" in notice["text"]
    assert json_lines(host("export", path, "--json", env=retrained).stdout) == before + run.lines
