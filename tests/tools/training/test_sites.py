"""What `train --watch` makes of photographs and records, short of training."""

import sys
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.outputs.records import Record, Recorder
from specinf_host.outputs.records.examples import Crop
from specinf_host.outputs.records.visits import StoredVisit
from specinf_tools.datasets.sites import read_site
from specinf_tools.training.running import Progress, train_watcher
from specinf_tools.training.watching import photographs, records
from specinf_tools.training.watching.locating import Locator
from specinf_tools.training.watching.windows import Sampler
from support.feeder import photograph_feeder
from support.visiting import OPTIONS, Script
from support.watching import CLASSES, toy_watch_model


@pytest.fixture(scope="module")
def feeder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feeder")
    return photograph_feeder(folder, 12), read_site(folder, print)


def test_subjects_are_located_by_day_and_night_despite_the_info_bar(feeder):
    shots, site = feeder
    assert site.classes == ["nothing", "jay", "robin"]
    locator = Locator(site)
    for row, (label, box) in enumerate(shots):
        assert site.classes[site.labels[row]] == label.replace("Empty", "nothing")
        if box:
            assert locator.locate(row) == pytest.approx(box, abs=6)


def test_bursts_are_told_from_steady_footage(feeder, tmp_path):
    assert Locator(feeder[1]).comes_in_bursts()
    photograph_feeder(tmp_path, 12, steady=True)
    assert not Locator(read_site(tmp_path, print)).comes_in_bursts()


@pytest.mark.parametrize("tall", [False, True])
def test_windows_show_their_class_upright(tmp_path, tall, monkeypatch):
    monkeypatch.setattr(Sampler, "_relit", lambda self, sums: sums)  # so that colour tells the class
    photograph_feeder(tmp_path, 12, size=(120, 160) if tall else (160, 120))
    material = photographs.material_of(read_site(tmp_path, print))
    windows, labels = Sampler(material.learnt, np.random.default_rng(0), turns=material.turns).draw(300)
    is_red = windows[..., 0].astype(int) - windows[..., 2] > 40
    assert np.mean(is_red.any((1, 2)) == (labels == 2)) > 0.95
    assert is_red.any(1).sum() > 1.2 * is_red.any(2).sum()  # robins are wider than they are tall


@pytest.mark.parametrize(
    ("classes", "cause"),
    [(["fox", "cat"], "named empty"), (["empty"], "one class"), (["empty", "fox"], "no subject stands out")],
)
def test_photographs_that_teach_nothing_are_refused(tmp_path, classes, cause):
    for name in classes:
        (tmp_path / name).mkdir()
        for index in range(6):
            Image.new("L", (80, 60), 99).save(tmp_path / name / f"{index}.png")
    with pytest.raises(UserError, match=cause):
        photographs.material_of(read_site(tmp_path, print))


def visit(said, label=None, arrived=100):
    return StoredVisit(
        "v", "n", label or said, said, label is not None, arrived, arrived + 3, 1, False, False, 0
    )


def crop(time, left=0.4, visit=None, label="nothing"):
    return Crop("n", time, (left, 0.4, 0.2, 0.2), label, visit, True, None)


def test_one_correction_labels_all_of_a_visits_windows_and_those_that_lead_to_them():
    corrected = visit("animal", "Hedgehog")
    labeller = records.Labeller(CLASSES, [corrected])
    windows = [
        crop(50),
        crop(98, 0.14),
        crop(99, 0.27),
        crop(100, visit=corrected),
        crop(101, 0.8),
        crop(101),
    ]
    assert labeller.classes == [*CLASSES, "Hedgehog"]
    assert labeller.of_crops(windows) == [0, 4, 4, 4, None, 4]


def test_a_subject_that_never_became_a_visit_is_not_taught_as_nothing():
    assert records.Labeller(CLASSES, []).of_crops([crop(10), crop(20, label="animal")]) == [0, None]


def test_an_answer_that_was_corrected_elsewhere_is_no_label():
    visits = [visit("animal", "Person"), visit("animal"), visit("vehicle"), visit("person", "empty")]
    assert list(map(records.Labeller(CLASSES, visits).of_visit, visits)) == [1, None, 3, 0]


def test_a_record_whose_model_is_lost_keeps_its_classes_and_says_so(tmp_path):
    model, told = toy_watch_model(tmp_path / "toy"), []
    with closing(Recorder(tmp_path / "site.db", OPTIONS)) as recorder:
        Script(recorder, model).a_morning().ends()
    model.folder.rename(tmp_path / "moved")
    with Record(tmp_path / "site.db") as record:
        material = records.material_of(record, tell=told.append)
    assert (material.classes, material.start) == (CLASSES, "visitors")
    assert "toy has moved" in told[0] and "Corrected: 0" in told[1]


@pytest.mark.parametrize(("epochs", "warns"), [(3, True), (None, False)])
def test_too_few_epochs_are_named_before_training(tmp_path, monkeypatch, epochs, warns):
    monkeypatch.setitem(sys.modules, "specinf_tools.training.watching.teaching", Mock())
    with closing(Recorder(tmp_path / "site.db", OPTIONS)) as recorder:
        Script(recorder, toy_watch_model(tmp_path / "toy")).a_morning().ends()
    told = []
    train_watcher(tmp_path / "site.db", tmp_path / "garden", Progress(told.append, iter), epochs)
    assert ("may report nothing" in told[-1]) == warns


def test_a_record_with_no_corrections_gives_its_empty_scenes_and_rehearses_the_rest(tmp_path):
    recorder = Recorder(tmp_path / "site.db", OPTIONS)
    Script(recorder, toy_watch_model(tmp_path / "toy")).a_morning().ends()
    recorder.close()
    with Record(tmp_path / "site.db") as record:
        material = records.material_of(record)
    examples = material.learnt + material.held
    assert [np.unique(view).tolist() for view in examples.empty_views] == [[0xFFFF]]
    assert sorted(region.label for region in examples.tracked if region.view.shape == (32, 32)) == [0, 1, 2]
    assert examples.labels() == {0, 1, 2, 3}
