import json
import shutil
from dataclasses import replace

import pytest

from specinf_host.desktop_model import read_stages
from specinf_host.errors import UserError
from specinf_host.model import MANIFEST, SHIPPED, Model


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED / "cifar10", tmp_path / "copy")


def test_a_saved_model_loads_as_it_was(tmp_path):
    model = replace(Model.load("cifar10"), folder=tmp_path, classes=["ü", 'a"b'])
    model.save()
    assert Model.load(tmp_path) == model


def test_the_digest_follows_the_node_and_not_the_host(copy):
    digest = Model.load("cifar10").digest
    (copy / "fusion.json").write_text("{}")
    assert Model.load(copy).digest == digest
    shutil.copyfile(copy / "level1_stage3.tflite", copy / "level0_stage3.tflite")
    assert Model.load(copy).digest != digest


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"format": 99}), "newer specinf")]
)
def test_a_manifest_that_cannot_be_used_says_why(copy, text, cause):
    (copy / MANIFEST).write_text(text)
    with pytest.raises(UserError, match=cause):
        Model.load(copy)


def test_every_level_has_the_same_int8_weights():
    model = Model.load("cifar10")
    weights = [
        [
            op.weights.values.tobytes()
            for graph in read_stages(model, level)
            for op in graph.operators
            if op.weights
        ]
        for level in range(len(model.levels))
    ]
    assert weights[0] and weights[0] == weights[1] == weights[2]
