from dataclasses import replace

import numpy as np
import pytest

from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.profile import Profile
from specinf_host.simulation.power.starter import StarterSupply

PARTS = replace(Profile.load("xiao-nrf52840"), boost_efficiency=((1, 0.8),), buck_efficiency=((1, 1),))
MAIN_F, LOAD_W, STEP_S = 0.22, 5e-5, 0.5
HOURS_S = 3600.0 * np.arange(41)
WATTS = 5e-4 * np.isin(np.arange(40), [*range(8), *range(30, 38)])


def stepped_volts():
    """An ideal switch, by small steps of charge: at each hour, the voltage of the starter."""
    starter_rate = Costs(PARTS.with_detector()).leak_rate(PARTS.starter_f)
    starter = main = 0.0
    is_on, hourly = False, [0.0]
    for watts in WATTS:
        for _ in range(round(3600 / STEP_S)):
            is_on = starter > PARTS.off_volts if is_on else starter >= PARTS.on_volts
            net_w = watts * (PARTS.cold_efficiency if starter < PARTS.cold_volts else 0.8) - LOAD_W * is_on
            starter = (starter**2 * (1 - starter_rate * STEP_S) + 2 * net_w * STEP_S / PARTS.starter_f) ** 0.5
            main *= 1 - Costs(PARTS).own_leak_rate * STEP_S / 2
            shared = (starter * PARTS.starter_f + main * MAIN_F) / (PARTS.starter_f + MAIN_F)
            if shared > PARTS.join_volts:
                starter = main = min(shared, PARTS.full_volts)
            elif starter > PARTS.join_volts:
                main += (starter - PARTS.join_volts) * PARTS.starter_f / MAIN_F
                starter = PARTS.join_volts
        hourly.append(starter)
    return hourly


@pytest.mark.parametrize("volts", [0, 3.3, 5])
def test_every_joule_is_accounted_for_and_from_empty_it_follows_a_stepped_circuit(volts):
    supply = StarterSupply(PARTS, MAIN_F, HOURS_S, WATTS, volts)
    while not supply.ended:
        supply.charge()
        supply.draw(supply.load("sleep", 1000 * LOAD_W), supply.end_s)
    assert sum(supply.ledger_j().values()) == pytest.approx(supply.offered_j)
    assert min(supply.ledger_j().values()) >= 0
    if not volts:
        assert supply.history_volts.max() == pytest.approx(5) and supply.history_volts[30] < PARTS.off_volts
        assert supply.history_volts == pytest.approx(stepped_volts(), abs=0.02)
