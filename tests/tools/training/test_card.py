from dataclasses import replace

import numpy as np
import pytest

from specinf_host.model import Model
from specinf_node.vision.network import CERTAIN
from specinf_tools.preview.accuracy import Accuracy
from specinf_tools.preview.answers import Answers
from specinf_tools.training.camera_card import beside_guessing, verdict
from specinf_tools.training.saving import cheapest_of_the_best, expected_accuracy


def test_always_answering_the_commonest_class_is_no_use():
    score = Accuracy.of(np.zeros(82, int), np.repeat([0, 1], [80, 2]))
    assert "This model is no use" in verdict(score)
    assert "| Always guessing the commonest class | 50.0 % | 97.6 % |" in beside_guessing({"Node": score})


@pytest.mark.parametrize(
    ("right", "total", "doubted"),
    [
        ([70, 1], [80, 2], True),
        ([1, 1], [1, 1], True),
        ([52, 55], [100, 100], True),
        ([18, 9], [20, 10], False),
    ],
)
def test_luck_is_not_taken_for_skill(right, total, doubted):
    assert ("no use" in verdict(Accuracy(np.array(right), np.array(total)))) == doubted


@pytest.mark.parametrize(
    ("mistakes", "level", "exit"),
    [
        ([[9, 9, 9], [5, 5, 5], [0, 0, 0]], 2, 1),
        ([[0, 0, 0], [0, 0, 0], [0, 0, 0]], 0, 1),
        ([[9, 9, 9], [9, 5, 2], [20, 20, 20]], 1, 3),
    ],
)
def test_the_default_is_the_cheapest_of_the_best(mistakes, level, exit):
    truth = np.arange(100) % 2
    answers = [
        Answers(at, truth[:, None] ^ (np.arange(100)[:, None] < wrong), np.full((100, 3), CERTAIN * 9 // 10))
        for at, wrong in enumerate(mistakes)
    ]
    model = Model.load("cifar10")
    accuracy = [[expected_accuracy(labels, truth) for labels in each.labels.T] for each in answers]
    model = replace(model, network=replace(model.network, accuracy=accuracy))
    chosen, price = cheapest_of_the_best(model, answers, truth)
    assert chosen == level
    assert set(answers[level].exits_at(model, price)) == {exit}


def test_a_lower_level_that_ties_by_luck_is_not_the_default():
    truth, rows = np.arange(100) % 2, np.arange(100)[:, None].repeat(3, 1)
    confidences = np.full((100, 3), CERTAIN * 9 // 10)
    answers = [Answers(level, truth[:, None] ^ (rows // 10 == level), confidences) for level in range(3)]
    assert cheapest_of_the_best(Model.load("cifar10"), answers, truth)[0] == 2
