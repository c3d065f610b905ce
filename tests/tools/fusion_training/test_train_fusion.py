import json

import numpy as np
import pytest
from click.testing import CliRunner

from specinf_host.errors import UserError
from specinf_host.fusion import FusionModel
from specinf_host.model import Model
from specinf_tools.bench.fusion import command as bench_fusion
from specinf_tools.commands.train_fusion import command as train_fusion
from specinf_tools.datasets.layout import WindowLayout
from support import two_streams


def run(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout


def scores(folder, data):
    printed = run(bench_fusion, "--model", folder, "--data", data, "--snr", 10, "--draws", 1, "--json")
    return {row.get("method"): row for row in map(json.loads, printed.splitlines())}


def brightness_parts(folder):
    """An encoder that averages the rows of each class, one that hears nothing, and a head with a softmax."""
    import keras

    def dense(inputs, weights, **options):
        layer = keras.layers.Dense(weights.shape[1], use_bias=False, **options)
        outputs = layer(keras.layers.Flatten()(inputs))
        layer.set_weights([weights])
        return outputs

    frames, samples = keras.Input((8, 16, 16, 1)), keras.Input((1280,))
    rows = np.indices((8, 16, 16))[1].reshape(-1, 1) // 5 == np.arange(3)
    slow, fast = keras.Input((3,), name="slow"), keras.Input((2,), name="fast")
    chances = dense(keras.ops.concatenate([fast, slow], 1), np.eye(5)[:, 2:], activation="softmax")
    keras.Model(frames, dense(frames, rows / 1000)).save(folder / "slow.keras")
    keras.Model(samples, dense(samples, np.zeros((1280, 2)))).save(folder / "fast.keras")
    keras.Model([fast, slow], chances).save(folder / "head.keras")
    return [item for name in ("slow", "fast", "head") for item in (f"--{name}", folder / f"{name}.keras")]


def test_a_model_trained_from_nothing_scores_on_new_data(tmp_path):
    data, unseen = two_streams.save(tmp_path / "a.npz", 30), two_streams.save(tmp_path / "b.npz", 6, seed=1)
    run(train_fusion, data, "-o", tmp_path / "model", "--epochs", 12, "--credit", "Made up.")
    rows = scores(tmp_path / "model", unseen)
    assert min(rows[method]["accuracy"] for method in ("specinf", "fast-only", "blocking")) > 0.9
    assert not (tmp_path / "model/rivals").exists()
    assert "GAN" not in (tmp_path / "model/README.md").read_text()
    assert rows[None]["alignment_ms"] < 20
    assert (tmp_path / "model/README.md").read_text().endswith("Made up.\n")


def test_a_users_own_parts_are_kept_as_they_are(tmp_path):
    data, folder = two_streams.save(tmp_path / "a.npz", 6), tmp_path / "model"
    printed = run(train_fusion, data, "-o", folder, "--rivals", *brightness_parts(tmp_path))
    assert "too few" in printed

    window = two_streams.made_up(1)["slow"][:8]
    networks = FusionModel(Model.load(folder)).networks
    rows = [window[:, first : first + 5].sum() / 1000 for first in (0, 5, 10)]
    assert networks.see(window).features == pytest.approx(rows, rel=1e-4)
    scored = scores(folder, data)
    assert scored["specinf"]["accuracy"] == scored["paper"]["accuracy"] == 1

    parts = [item for name in ("slow", "fast", "head") for item in (f"--{name}", folder / f"{name}.tflite")]
    run(train_fusion, data, "-o", tmp_path / "again", *parts)
    assert (tmp_path / "again/head.tflite").read_bytes() == (folder / "head.tflite").read_bytes()

    with pytest.raises(UserError, match=r"slow.tflite takes .* needs \(4, 16, 16, 1\)"):
        run(train_fusion, data, "-o", tmp_path / "unfit", "--window", 0.16, *parts)
    assert [path.name for path in (tmp_path / "unfit").iterdir()] == ["unfinished"]


def test_an_encoder_of_samples_gets_them_back_from_their_frames(tmp_path):
    import keras

    from specinf_host.fusion.part import Part
    from specinf_tools.training.fusion.parts import OwnParts, adopt

    own = OwnParts(*(tmp_path / f"{name}.keras" for name in OwnParts._fields))
    for path, shape in zip(own, [(128, 3), (128, 1), (512,)], strict=True):
        keras.Sequential([keras.Input(shape), keras.layers.Rescaling(1)]).save(path)
    layout = WindowLayout(2, (8, 24, 1), 50, 128, 1, 50, sample_unit=0.01)
    adopt(own, layout, 512, tmp_path)
    samples = np.random.default_rng(0).uniform(-2, 2, (1, 128, 3))
    assert Part(tmp_path / "slow.tflite")(layout.packed(samples))[0] == pytest.approx(
        samples.ravel(), 0.03, 1e-3
    )


def test_mistakes_are_refused_before_any_training(tmp_path):
    data = two_streams.save(tmp_path / "a.npz", 2)
    with pytest.raises(UserError, match="is not empty"):
        run(train_fusion, data, "-o", tmp_path)
    with pytest.raises(UserError, match="belong together"):
        run(train_fusion, data, "-o", tmp_path / "model", "--head", data)
    with pytest.raises(UserError, match="at most 16 frames"):
        run(train_fusion, data, "-o", tmp_path / "model", "--window", 2)
