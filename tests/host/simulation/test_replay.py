from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import specinf_boards
from specinf_host.errors import UserError
from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.replay import Deployment, Scenes, replay
from specinf_host.simulation.answers import rivals
from specinf_host.simulation.answers.bound import Bound
from specinf_host.simulation.answers.compare import AnswerComparison
from specinf_host.simulation.answers.frontier import Point
from specinf_host.simulation.answers.rivals import RivalOptions
from specinf_host.simulation.power.harvest import MAINTENANCE_DROP_V
from specinf_tools.bench.energy_cases import TRACES, read_trace
from support.sites import Commits, photographs, site

CHARGE = (2, 40)
FLICKER = [CHARGE, *[(15, 1.6), (25, 0.1)] * 8]
RUNS = ("price", "checkpoint", "greedy", "fixed")


def test_ample_power_answers_every_scene_and_the_ledger_charges_each_capture():
    deployment = site([(200, 100)], period_s=2)
    commits = Commits()
    summary = replay(deployment, photographs(), commits)
    assert (summary.scenes, summary.answered, summary.brownouts) == (100, 98, 0)  # two pass as it boots
    assert 80 < summary.correct < len(commits.timed) == 98
    assert summary.offered_j == pytest.approx(20)
    assert summary.ledger_j["camera"] == pytest.approx(98 * 0.017 * 2.2e-3)


def test_the_same_arguments_give_the_same_run_whatever_is_remembered():
    first, second = Commits(), Commits()
    assert replay(site(FLICKER), photographs(), first) == replay(site(FLICKER), Scenes.load(), second)
    assert first.timed == second.timed


def test_correct_counts_commits_with_the_true_label():
    scenes, commits = photographs(), Commits()
    cats = Scenes(scenes.model, scenes.images, ["cat"] * len(scenes.images))
    summary = replay(site([(60, 100)]), cats, commits)
    assert summary.correct == sum(event.label == "cat" for _, event in commits.timed) > 0


def test_every_image_is_shown_once_before_any_is_shown_again():
    deals = [[photographs().image_of(scene) for scene in range(first, first + 60)] for first in (0, 60)]
    assert sorted(deals[0]) == sorted(deals[1]) == list(range(60))
    assert deals[0] != deals[1]


def test_a_black_frame_is_never_given_a_class():
    dark = Scenes(photographs().model, np.zeros((1, 32, 32, 3), np.uint8), [None])
    commits = Commits()
    replay(site([(10, 100)]), dark, commits)
    assert {event.label for _, event in commits.timed} == {"unknown"}


def test_deep_sleep_is_a_reboot():
    commits = Commits()
    replay(site([(900, 500)], "openmv-ae3", 60, 1), photographs(), commits)
    assert len({event.id for _, event in commits.timed}) == len(commits.timed) >= 13
    assert {event.window for _, event in commits.timed} == {0}


def test_a_brown_out_loses_the_work_in_hand_and_every_id_still_gets_one_commit():
    class Kinds(Commits):
        def event(self, event, now):
            kinds[event.kind, getattr(event, "id", None)] += 1

    kinds = Counter()
    reckless = replace(rivals.checkpoint(photographs().kernels, RivalOptions(layers=True)), resumes=False)
    summary = replay(site([CHARGE, (300, 0.4)]), photographs(), Kinds(), reckless)
    ids = {name for kind, name in kinds if kind == "speculate"}
    assert summary.brownouts > 10 and len(ids) > 10
    assert all(kinds["speculate", name] == kinds["commit", name] == 1 for name in ids)


def test_a_checkpoint_finishes_work_that_no_one_charge_could():
    heavy = site([(400, 3)], period_s=20, capacitor_f=0.001)
    heavy = replace(heavy, profile=replace(heavy.profile, mips=5, full_volts=3))
    carrying = rivals.checkpoint(photographs().kernels, RivalOptions())
    assert replay(heavy, photographs(), policy=carrying).answered > 10
    assert replay(heavy, photographs(), policy=replace(carrying, resumes=False)).answered == 0


def test_a_capacitor_too_small_to_boot_answers_nothing_and_takes_no_time():
    summary = replay(site([(365 * 86400, 1)], period_s=60, capacitor_f=1e-6), photographs())
    assert summary.answered == 0 and summary.brownouts > 1e9
    assert sum(summary.ledger_j.values()) == pytest.approx(summary.offered_j, rel=1e-3)


def test_an_answer_that_a_link_holds_up_past_the_next_scene_does_not_count():
    """Only what needs a connection is held up, so this rival asks for one every time."""
    outage = LinkTrace([0, 40, 60, 100], [0, 4e5, 4e5, 8e5])
    consulting = rivals.fixed((2, 1), RivalOptions(layers=True))
    steady, held_up = (
        replay(site([(100, 100)], link=link), photographs(), policy=consulting) for link in (None, outage)
    )
    assert 50 <= held_up.answered < steady.answered


def test_the_wait_for_tools_is_that_of_the_boards():
    assembly = Path(specinf_boards.__file__).with_name("assembly.py")
    assert f"_MAINTENANCE_DROP_MV = const({round(MAINTENANCE_DROP_V * 1000)})\n" in assembly.read_text()


@pytest.mark.parametrize(
    "deployment",
    [
        site(FLICKER),
        site([CHARGE, (600, 0.3)]),
        site([CHARGE, (30, 0.6)], capacitor_f=0.001),
        site([(200, 5)], period_s=2),
        site([(3000, 60), (6000, 0), (9000, 4)], "openmv-ae3", 60, 1),
        site([(100, 0)]),
    ],
    ids=["flicker", "scarce", "brief", "ample", "costly boots", "dark"],
)
def test_no_policy_beats_the_bound_and_the_gate_comes_near_it(deployment):
    comparison = AnswerComparison(deployment, photographs())
    bound = comparison.summary("bound")
    for summary in [bound, *map(comparison.summary, RUNS)]:
        assert summary.correct <= bound.correct and summary.answered <= bound.answered <= bound.scenes
        assert sum(summary.ledger_j.values()) == pytest.approx(summary.offered_j, rel=1e-6)
    assert comparison.summary("price").correct >= 0.7 * bound.correct


def test_the_bound_charges_for_sleep_through_lulls_too_short_to_repay_a_boot():
    lulls = site([(2, 40), *[(4, 1.2), (21, 0)] * 40], capacitor_f=0.0022)
    answered = replay(lulls, photographs()).answered
    assert answered <= AnswerComparison(lulls, photographs()).summary("bound").answered < 1.25 * answered


def test_fixed_is_the_best_of_all_constant_choices():
    deployment, depths = site(FLICKER), rivals.all_depths(photographs().kernels)
    every = [rivals.fixed(depth, RivalOptions(layers)) for depth in depths for layers in (False, True)]
    best = max(replay(deployment, photographs(), policy=policy).correct for policy in every)
    assert AnswerComparison(deployment, photographs()).summary("fixed").correct >= best


def test_the_rivals_may_batch_and_exit_early():
    scarce, kernels = site([(60, 200), (6000, 25)], "openmv-ae3", 10, 2.2), photographs().kernels
    unbatched = replay(scarce, photographs(), policy=rivals.greedy(kernels, RivalOptions()))
    assert AnswerComparison(scarce, photographs()).summary("greedy").correct > 1.2 * unbatched.correct
    commits = Commits()
    replay(
        site([(60, 100)]),
        photographs(),
        commits,
        rivals.fixed((2, 3), RivalOptions(exit_price=kernels.DEFAULT_PRICE)),
    )
    assert len({event.exit for _, event in commits.timed}) > 1


def test_the_bounds_ledger_shows_a_plan_that_spends_too_much():
    scarce = site([CHARGE, (300, 0.15)])
    bound, offered_j = Bound(scarce), scarce.supply().offered_j
    plan = bound.plan([Point(photographs().cheapest_j(scarce.true_costs), 1)])
    assert sum(bound.ledger_j(plan).values()) == pytest.approx(offered_j, rel=1e-6)
    assert sum(bound.ledger_j(plan._replace(spent_j=1.2 * plan.spent_j)).values()) > 1.05 * offered_j


def test_a_trace_in_the_wrong_unit_of_time_is_refused_at_once():
    with pytest.raises(UserError, match="unit of time"):
        site([(1e12, 1)])


@pytest.mark.parametrize("name", TRACES)
def test_every_reference_trace_replays_and_its_ledger_closes(reference_data, name):
    trace = read_trace(reference_data, name)
    summary = replay(Deployment.at(trace, period_s=trace.duration_s / 300), photographs())
    assert sum(summary.ledger_j.values()) == pytest.approx(summary.offered_j, rel=1e-6)
    assert len(trace.gaps_s) == (name == "rfid-2")
