"""The gate alone, and in replays on made-up harvests."""

from statistics import mean

import numpy as np
import pytest

from specinf_host.replay import replay
from specinf_host.simulation.answers import rivals
from specinf_host.simulation.power.costs import Costs, gate_costs
from specinf_host.simulation.power.profile import Profile
from specinf_node.energy.base import RETAINED_BYTES
from specinf_node.energy.gate import Gate
from specinf_node.vision.network import Network
from support.sites import Commits, photographs, site

HOUR_S = 3600
CHARGE = (5, 40)  # enough for a cold start


def gate_for(board, capacitor_f, period_s):
    costs = gate_costs(Profile.load(board), capacitor_f, period_s)
    return Gate(photographs().kernels, round(period_s * 1000), costs)


def run(deployment, **options):
    commits = Commits()
    return replay(deployment, photographs(), commits, **options), commits


def test_steady_power_takes_the_models_defaults():
    model = photographs().kernels
    for gate in (Gate(model, 500), gate_for("reference", 0.1, 0.5)):
        assert gate.wake(0) and gate.steady
        assert (gate.level, gate.price, gate.byte_price) == (model.DEFAULT_LEVEL, model.DEFAULT_PRICE, 0)
        assert (gate.rest(0, 620), gate.deep) == (380, False)


def test_the_price_falls_as_the_store_fills():
    gates = [gate_for("reference", 0.0022, 1) for _ in range(3)]
    assert all(gate.wake(millivolts) for gate, millivolts in zip(gates, (3300, 4930, 5000), strict=True))
    assert gates[0].price > gates[1].price > gates[2].price
    assert gates[0].byte_price > gates[2].byte_price
    assert gates[0].level < gates[2].level


def test_warm_up_is_budgeted():
    costs = Costs(Profile.load("openmv-ae3"))

    def millivolts_with(spare_j):
        return round(1000 * (costs.floor_volts**2 + 2 * spare_j) ** 0.5)

    without_start = millivolts_with(1.5 * (costs.boot_j + costs.answer_j))
    gate = gate_for("openmv-ae3", 1, 60)
    assert not gate.wake(without_start)
    assert gate.wake(millivolts_with(1.5 * (costs.boot_j + costs.start_j + costs.answer_j)))
    assert gate.wake(without_start)


def test_no_reboot_loop_at_dawn():
    """The converter switches on with enough for a boot, but not for the camera and the radio."""
    dawn = site([(600, milliwatts) for milliwatts in np.linspace(0, 12, 18)], "openmv-ae3", 60, 0.22)
    careful, _ = run(dawn)
    careless, _ = run(dawn, policy=rivals.checkpoint(photographs().kernels, rivals.RivalOptions()))
    assert careful.brownouts == 0 and careless.brownouts > 20
    assert careful.answered > 20 and careful.answered > 2 * careless.answered


@pytest.mark.parametrize("cost_factor", [0.8, 1.2])
@pytest.mark.parametrize("milliwatts", [0.1, 0.5])
def test_it_never_starts_what_it_cannot_send(cost_factor, milliwatts):
    summary, _ = run(site([CHARGE, *[(20, 2 * milliwatts), (20, 0)] * 10], cost_factor=cost_factor))
    assert summary.brownouts == 0 and summary.answered > 50


def least_waking_millivolts(drop, classifies):
    """After twenty turns that each took this many times the table's cost, without the network's."""
    gate, network = gate_for("reference", 0.0022, 1), Network(photographs().kernels)
    network.exit = network.model.STAGES
    answer = gate_costs(Profile.load("reference"), 0.0022, 1)["answer"]
    for _ in range(20):
        assert gate.wake(3500)
        if classifies:
            gate.deepen(network)
        gate.rest(round((3500**2 - drop * answer) ** 0.5), 50)
    return next(filter(gate.wake, range(2400, 4500, 10)))


def test_it_learns_that_work_costs_more_than_the_table_says():
    assert least_waking_millivolts(4, True) > least_waking_millivolts(1, True) + 50


def test_quiet_scenes_do_not_teach_it_that_work_is_cheap():
    assert least_waking_millivolts(0.1, False) == least_waking_millivolts(1, False)
    assert least_waking_millivolts(0.1, False) > least_waking_millivolts(0.1, True)


def test_level_and_exit_follow_the_harvest():
    _, commits = run(site([CHARGE, (200, 3), (200, 0.25)]))
    rich, poor = commits.between(100, 200), commits.between(300, 400)
    assert mean(event.level for event in rich) > mean(event.level for event in poor) + 1
    assert mean(event.exit for event in rich) > mean(event.exit for event in poor) + 0.5


def test_it_buys_no_extras_in_a_burst_while_scenes_go_unanswered():
    bursts = site([(2, 40), *[(35, 0.8), (45, 0)] * 12], capacitor_f=0.001)
    cheapest, _ = run(bursts, policy=rivals.fixed((0, 1), rivals.RivalOptions()))
    assert 0.95 * cheapest.answered < run(bursts)[0].answered < 0.8 * cheapest.scenes


def test_it_saves_for_the_night():
    """The store holds a night of cheap answers, but not of the best."""
    day = site([(9 * HOUR_S, 2), (14 * HOUR_S, 0)], period_s=30, capacitor_f=0.25)
    last_hour = 22 * HOUR_S, 23 * HOUR_S
    assert len(run(day)[1].between(*last_hour)) >= 119
    assert not run(day, policy=rivals.greedy(photographs().kernels, rivals.RivalOptions()))[1].between(
        *last_hour
    )


@pytest.mark.parametrize(
    ("board", "period_s", "deep"),
    [("reference", 10, False), ("openmv-ae3", 2, False), ("openmv-ae3", 60, True)],
)
def test_it_sleeps_deeply_when_a_boot_is_the_cheaper(board, period_s, deep):
    gate = gate_for(board, 4.7, period_s)
    gate.wake(4500)
    sleep_ms = gate.rest(4499, 300)
    assert gate.deep == deep
    assert sleep_ms == period_s * 1000 - 300 - deep * Profile.load(board).boot_ms


def test_any_retained_bytes_give_a_working_gate():
    rng = np.random.default_rng(0)
    for _ in range(300):
        gate = gate_for("openmv-ae3", 4.7, 60)
        gate.load(bytearray(rng.bytes(RETAINED_BYTES)))
        assert gate.wake(5000)
        assert 1000 <= gate.rest(4950, 3000) <= 60_000


def test_it_runs_no_stage_that_would_overrun_a_short_period():
    _, commits = run(site([(20, 100)], period_s=0.1, capacitor_f=0.001))
    assert len(commits.between(10, 20)) > 80  # it stops now and then to have its answers confirmed


def test_a_node_that_is_switched_on_short_of_an_answer_does_not_sleep_through_the_sun():
    _, commits = run(site([(3000, 60)], "openmv-ae3", 60, 1))
    assert len(commits.between(1200, 3000)) >= 29
