"""What commit c2446a1 saved still opens whole. format_1/expected.json is what that commit made of its files.

tests/host/outputs has a record of the same age.
"""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from specinf_host.fusion import FusionModel
from specinf_host.fusion.model import Evidence
from specinf_host.fusion.networks import Verdict
from specinf_host.links.keys import key_for
from specinf_host.model import CLASSIFY, FUSE, Model
from specinf_host.simulation.power.profile import Profile
from support.toy_fusion import picture

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize(
    ("name", "task", "verdict"), [("camera", CLASSIFY, Verdict(1, 0.6)), ("streaming", FUSE, None)]
)
def test_a_model_codes_and_believes_as_it_did(name, task, verdict):
    model, expected = Model.load(FOLDER / name), EXPECTED[name]
    assert (model.task, model.digest.hex()) == (task, expected["digest"])
    fusion = FusionModel(model)
    layers = fusion.codec.encode(picture(np.random.default_rng(5), 2, model.frames), 0, 2)
    assert [layer.hex() for layer in layers] == expected["layers"]
    belief = fusion.believe(Evidence(0, tuple(layers), verdict, None, False))
    assert (belief.label, belief.confidence) == (
        expected["label"],
        pytest.approx(expected["confidence"], abs=1e-3),
    )


@pytest.mark.parametrize(("name", "digest"), EXPECTED["shipped"].items())
def test_records_of_a_shipped_model_still_find_it(name, digest):
    assert Model.load(name).serves(bytes.fromhex(digest))


def test_a_whole_profile_keeps_every_figure():
    profile = Profile.load(FOLDER / "whole.toml")
    assert {name: getattr(profile, name) for name in EXPECTED["whole"]} == EXPECTED["whole"]


def test_a_profile_based_on_a_board_keeps_its_own_figures():
    profile, own = Profile.load(FOLDER / "partial.toml"), tomllib.loads((FOLDER / "partial.toml").read_text())
    assert {name: getattr(profile, name) for name in own["board"]} == {
        name: entry["value"] for name, entry in own["board"].items()
    }


def test_a_key_is_found_where_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "specinf/keys").mkdir(parents=True)
    (tmp_path / "specinf/keys/shed.key").write_text(bytes(range(16)).hex() + "\n")
    assert key_for("ble://shed") == bytes(range(16))
