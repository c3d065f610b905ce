import csv
import gzip
import json

import numpy as np
import pytest
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.model import Model, crop
from specinf_host.model.tasks import WATCH
from specinf_tools.training.recipes.visitors import boxes
from specinf_tools.training.recipes.visitors.photographs import CLASSES, NOTHING, PERSON, Photographs
from specinf_tools.training.recipes.visitors.scenes import KINDS, SceneMaker

SUBJECTS = {"person": (255, 0, 0), "dog": (0, 255, 0), "car": (0, 0, 255), "bicycle": (255, 255, 0)}
PLACE = (0.25, 0.5, 0.25, 0.5)


def photograph(path, subject=None):
    """Grey noise, with a block of the subject's colour at PLACE."""
    pixels = np.random.default_rng(0).integers(90, 170, (128, 128, 1), np.uint8).repeat(3, -1)
    if subject:
        pixels[32:96, 16:48] = SUBJECTS[subject]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95)


def detect(image):
    yield "toaster", 0.99, PLACE
    yield "person", 0.2, PLACE
    for subject, colour in SUBJECTS.items():
        if np.abs(np.subtract(image.getpixel((32, 64)), colour)).max() < 20:
            yield subject, 0.999, PLACE


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Small sets in the layouts of the real ones, and reference data with their boxes."""
    sets, data = tmp_path_factory.mktemp("photographs"), tmp_path_factory.mktemp("data")
    for place in "y/yard", "d/driveway":
        for index in range(200):
            subject = [*SUBJECTS, None][index % 5]
            photograph(sets / "miniplaces/data/images/train" / place / f"{index:08}.jpg", subject)
    for number in 1, 2:
        photograph(sets / f"mirflickr/images/im{number}.jpg", "person")
    (sets / "mirflickr/annotations").mkdir()
    for name, numbers in {"people": "1\n", "dog": "", "bird": ""}.items():
        (sets / f"mirflickr/annotations/{name}.txt").write_text(numbers)
    capston = sets / "capston/Capston2-11/train"
    (capston / "labels").mkdir(parents=True)
    for copy, label in {"a": "0 0.25 0.5 0.25 0.5", "b": "0 0.125 0.25 0.375 0.25 0.25 0.75"}.items():
        photograph(capston / f"images/one_jpg.rf.{copy}.jpg", "person")
        (capston / f"labels/one_jpg.rf.{copy}.txt").write_text(label)
    for synset, subject in {"n02481823": "dog", "n02843684": "bicycle", "n01443537": "car"}.items():
        tiny = sets / "tinyimagenet/tiny-imagenet-200/train" / synset
        for index in range(60):
            photograph(tiny / f"images/{synset}_{index}.JPEG", subject)
        rows = (f"{synset}_{index}.JPEG\t8\t16\t23\t47\n" for index in range(60))
        (tiny / f"{synset}_boxes.txt").write_text("".join(rows))
    photograph(sets / "deer/data/deer_train/Deer_Train1.jpg", "dog")
    found = {"conf": 0.99, "bbox": [0.125, 0.25, 0.25, 0.5]}
    (table := sets / "deer/automl_training/deer_cxl").mkdir(parents=True)
    (table / "output.json").write_text(
        json.dumps({"images": [{"file": "../deer_cxl/Deer_Train1.jpg", "detections": [found]}]})
    )
    noise = np.random.default_rng(0).integers(0, 256, (90, 32, 32, 3), np.uint8)
    for name in "boy", "chair":
        (sets / "cifar100/train" / name).mkdir(parents=True)
        for index in range(26):
            Image.fromarray(noise[index]).save(sets / "cifar100/train" / name / f"{index}.png")
    (data / "cifar10").mkdir()
    np.savez(data / "cifar10/train.npz", x=noise, y=np.arange(90) % 3, classes=["cat", "truck", "ship"])
    for name, pattern in boxes.MODEL_LABELLED.items():
        boxes.write_boxes(sets / name, pattern, data / f"boxes/{name}.csv.gz", detect)
    return sets, data


@pytest.fixture(scope="module")
def photographs(folders):
    sets, data = folders
    return Photographs.read(sets, data / "boxes", data / "cifar10")


def test_the_shipped_model_watches_through_the_crop():
    model = Model.load("visitors")
    assert (model.task, model.classes, model.shape) == (WATCH, CLASSES, (crop.SIDE, crop.SIDE, 3))


def test_labelling_carries_on_after_an_interruption(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(boxes, "PART", 1)
    seen = []

    def stops_once(image):
        seen.append(image.filename)
        if len(seen) == 2:
            raise KeyboardInterrupt
        return detect(image)

    arguments = folders[0] / "mirflickr", "images/*.jpg", tmp_path / "table.csv.gz", stops_once
    with pytest.raises(KeyboardInterrupt):
        boxes.write_boxes(*arguments)
    boxes.write_boxes(*arguments)
    assert len(seen) == 3
    with gzip.open(tmp_path / "table.csv.gz", "rt", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [[f"images/im{number}.jpg", "person", "1.0", *map(str, PLACE)] for number in (1, 2)]


def test_every_format_gives_the_same_box(photographs):
    assert np.unique(photographs.boxes["edges"], axis=0).tolist() == [[16, 32, 48, 96]]


def test_a_sets_own_list_overrules_the_detector(photographs):
    flickr = np.char.startswith(photographs.topics[photographs.boxes["photograph"]], "mirflickr")
    assert photographs.boxes["score"][flickr].tolist() == [1, 0.5]


def test_missing_photographs_are_named(tmp_path):
    with pytest.raises(UserError, match="miniplaces"):
        Photographs.read(tmp_path, tmp_path, tmp_path)


def test_backgrounds_are_clear_of_subjects_and_subjects_are_in_frame(photographs):
    scenes = SceneMaker(photographs, held=False)
    scenes.random.seed(0)

    def coloured(scene):
        return (np.ptp(np.asarray(scene), axis=-1) > 128).mean()

    assert np.mean([coloured(scenes.background(NOTHING)) for _ in range(200)]) < 0.01
    assert min(coloured(scenes.whole(PERSON)) for _ in range(200)) > 0.08


def test_held_out_subjects_never_train(photographs):
    learnt, held = (SceneMaker(photographs, held).subjects[PERSON].indices for held in (False, True))
    assert held
    assert not set(learnt) & set(held)


def test_every_kind_of_scene_is_repeatable(photographs):
    scenes = SceneMaker(photographs, held=False)
    for kind in KINDS:
        first, again, other = (scenes.examples(8, seed, [kind]) for seed in (1, 1, 2))
        assert (first["label"] == kind.label).all()
        assert first.tobytes() == again.tobytes() != other.tobytes()


def test_the_hardest_backgrounds_are_kept_but_for_the_suspect_few():
    from specinf_tools.training.recipes.visitors.training import hardest

    assert hardest(np.linspace(1, 0, 1000)).tolist() == list(range(996, 749, -1))


def test_training_is_resumed_without_repeating_work(tmp_path):
    import keras

    from specinf_tools.training.loop import Loop
    from specinf_tools.training.networks import fix_statistics, node_network
    from specinf_tools.training.recipes.visitors.imagenet import resnet
    from specinf_tools.training.recipes.visitors.training import Amounts, VisitorsTrainer
    from specinf_tools.training.shapes import Conv, Stage

    labels = np.arange(64) % 2
    windows = np.broadcast_to((60 + 130 * labels).astype(np.uint8)[:, None, None, None], (64, 32, 32, 3))
    computed, store = [], {}

    def kept(name, compute):
        if name not in store:
            computed.append(name)
            store[name] = compute()
        return store[name]

    def trained():
        trainer = VisitorsTrainer(Loop(tmp_path), kept)
        node = node_network([Stage((Conv(4, stride=2),))] * 3, len(CLASSES), 3)
        host = resnet(len(CLASSES), widths=[])
        fix_statistics(node, host)
        amounts = Amounts(mining_steps=2, host_steps=12, node_steps=2)
        trainer.train(node, host, windows, labels, windows[::2], amounts)
        answers = keras.ops.argmax(host(windows.astype(np.float32))[0], -1)
        return np.asarray(answers), node.get_weights()

    (answers, weights), (_, resumed) = trained(), trained()
    assert answers.tolist() == labels.tolist()
    assert computed == ["emptiness", "opinions"]
    assert all(map(np.array_equal, weights, resumed))


def test_the_hosts_network_starts_as_imagenets_on_a_window_of_twice_the_size():
    import keras

    from specinf_tools.training.recipes.visitors import imagenet

    host, rng, weights = imagenet.resnet(len(CLASSES)), np.random.default_rng(0), {}
    for name, conv, norm in imagenet.names():
        side, _, inputs, outputs = host.get_layer(name).kernel_shape
        side = 7 if name == "stem" else side
        weights[f"{conv}.weight"] = rng.normal(0, 0.1, (outputs, inputs, side, side)).astype(np.float32)
        for part in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{part}"] = rng.uniform(0.2, 1, outputs).astype(np.float32)
    imagenet.take_weights(host, weights)
    window = rng.uniform(0, 255, (1, 32, 32, 3)).astype(np.float32)
    ours = keras.Model(host.input, host.get_layer("stem").output)(window)

    enlarged = keras.ops.image.resize((window - 128) / 57, (64, 64))
    padded = np.pad(enlarged, [(0, 0), (3, 3), (3, 3), (0, 0)])
    convolved = keras.ops.conv(padded, weights["conv1.weight"].transpose(2, 3, 1, 0), 2)
    statistics = (weights[f"bn1.{name}"] for name in ("running_mean", "running_var"))
    theirs = keras.ops.batch_normalization(
        convolved, *statistics, -1, weights["bn1.bias"], weights["bn1.weight"], 1e-5
    )
    inside = np.s_[0, 2:-2, 2:-2]
    assert np.asarray(ours)[inside] == pytest.approx(np.maximum(theirs, 0)[inside], abs=0.01)


def test_fixing_the_statistics_changes_no_answer():
    from specinf_tools.training.networks import camera_networks, fix_statistics

    node, host = camera_networks(CLASSES, (32, 32, 3), Model.load("visitors"))
    images = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype(np.float32)
    before = host(images)[1]
    fix_statistics(node, host)
    assert np.asarray(host(images, training=True)[1]) == pytest.approx(np.asarray(before), abs=1e-3)


def test_the_networks_and_the_held_windows_expect_as_few_empty_regions():
    from specinf_tools.training.networks import camera_networks
    from specinf_tools.training.recipes.visitors.training import expect_regions, like_regions

    node, host = camera_networks(CLASSES, (32, 32, 3))
    expect_regions(node, host)
    image, labels = np.zeros((1, 32, 32, 3), np.float32), np.arange(40_000) % 4
    kept = np.bincount(labels[like_regions(labels)]) / 10_000
    kept /= kept[PERSON]
    assert kept[NOTHING] < 0.5
    for logits in *node(image, level=1), host(image)[0]:
        assert np.exp(logits[0]) == pytest.approx(kept, abs=0.04)
