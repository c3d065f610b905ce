"""The gate of a node that watches, alone."""

import numpy as np
import pytest

from specinf_host.simulation.power.costs import gate_costs
from specinf_host.simulation.power.profile import Profile
from specinf_node.energy.base import RETAINED_BYTES
from specinf_node.energy.watching import EMPTY, LONGEST_MS, OCCUPIED, UNSURE, WatchGate
from support.sites import photographs

FULL, HALF, LOW = 5000, 4100, 3250


def gate_for(board="xiao-nrf52840", capacitor_f=0.1, trigger=True):
    return WatchGate(photographs().kernels, 2000, gate_costs(Profile.load(board), capacitor_f, 2), trigger)


def turns(gate, millivolts, scene, count=1, triggered=False):
    """The sleeps of some turns that are all alike."""
    sleeps_ms = [0]
    for _ in range(count):
        gate.woke(millivolts, sleeps_ms[-1], triggered and gate.armed)
        sleeps_ms.append(gate.plan(millivolts, 200, scene))
    return sleeps_ms[1:]


def test_on_steady_power_it_looks_every_period_and_affords_everything():
    gate = WatchGate(photographs().kernels, 500, None, True)
    assert gate.woke(0, 0, False) and gate.affords_region() and gate.affords_connection(0)
    assert gate.affords_write(0, 4096) and gate.picture_bytes(0) > 32768
    assert (gate.plan(0, 120, EMPTY), gate.armed, gate.deep) == (380, True, False)


def test_it_looks_seldom_at_an_empty_room_unless_it_has_no_trigger_or_energy_would_spill():
    assert turns(gate_for(), HALF, EMPTY)[0] > 30 * 60_000
    assert 120_000 < turns(gate_for(trigger=False), HALF, EMPTY)[0] < 240_000
    assert turns(gate_for(), FULL, EMPTY) == [30_000]
    assert turns(gate_for(trigger=False), FULL, EMPTY) == [2000]


def test_the_gap_grows_with_a_visit_and_as_the_store_falls():
    sleeps_ms = turns(gate_for(), FULL, OCCUPIED, 60)
    assert sleeps_ms == sorted(sleeps_ms) and (sleeps_ms[0], sleeps_ms[-1]) == (2000, 30_000)
    by_voltage = [turns(gate_for(trigger=False), volts, OCCUPIED)[0] for volts in (FULL, 4800, HALF)]
    assert by_voltage[0] < by_voltage[1] < by_voltage[2]


def looks_s(gate, fires_s, until_s):
    """When a poor node looks at a subject whose trigger fires at these times."""
    now_s, sleep_s, triggered, looks = 0, 0, True, []
    while now_s < until_s:
        looks += [now_s] * gate.woke(HALF, 1000 * sleep_s, triggered)
        sleep_s = gate.plan(HALF, 0, OCCUPIED) // 1000
        fired_s = [s - now_s for s in fires_s if gate.armed and 0 < s - now_s < sleep_s]
        sleep_s, triggered = min(fired_s, default=sleep_s), bool(fired_s)
        now_s += sleep_s
    return looks


def test_a_poor_node_takes_the_triggers_word_for_a_subject_and_looks_when_it_goes_quiet():
    assert looks_s(gate_for(), range(0, 1201, 40), 1300) == [0, 900, 1290]


def test_a_subject_that_fires_nothing_is_looked_at_less_and_less():
    assert list(np.diff(looks_s(gate_for(), [], 1600))) == [90, 150, 270, 510, 510]


def test_a_scene_that_never_settles_cannot_drain_it():
    sleeps_ms = turns(gate_for(), HALF, UNSURE, 30)
    assert sleeps_ms[0] == 500 and sleeps_ms[-1] == 900_000


def test_a_chattering_trigger_is_heeded_less_and_less_and_again_once_it_has_been_quiet():
    gate = gate_for()
    sleeps_ms = turns(gate, FULL, EMPTY, 40, triggered=True)
    assert sleeps_ms[0] == 1000 and min(sleeps_ms[-10:]) == 30_000
    turns(gate, FULL, EMPTY, 2)
    assert turns(gate, FULL, EMPTY, triggered=True) == [1000]


def test_it_keeps_the_last_of_its_store_for_an_arrival():
    def least_millivolts(triggered):
        gate = gate_for()
        turns(gate, FULL, EMPTY)
        return next(volts for volts in range(3100, 4000) if gate.woke(volts, 1000, triggered))

    assert least_millivolts(False) > least_millivolts(True) + 10


def test_a_picture_may_take_more_of_a_fuller_store_and_none_of_a_low_one():
    gate = gate_for()
    gate.woke(FULL, 0, True)
    assert gate.picture_bytes(FULL) > gate.picture_bytes(HALF) > 1400 > gate.picture_bytes(LOW) == 0
    assert gate.affords_write(LOW, 4096) and not gate.affords_connection(LOW)


def test_a_low_store_pays_only_for_a_connection_that_cannot_wait():
    gate = gate_for(capacitor_f=0.022)
    gate.woke(3700, 0, True)
    assert not gate.affords_connection(3700)
    gate.must_connect = True
    assert gate.affords_connection(3700)


def test_below_the_joining_voltage_it_counts_on_the_starter_alone():
    def least_millivolts(capacitor_f):
        return next(
            volts for volts in range(3100, 5000) if gate_for(capacitor_f=capacitor_f).woke(volts, 0, True)
        )

    assert least_millivolts(4.7) == pytest.approx(least_millivolts(0.022), abs=20)


@pytest.mark.parametrize(("scene", "deep"), [(UNSURE, False), (EMPTY, True)])
def test_a_board_with_a_costly_boot_stays_up_only_for_a_quick_look(scene, deep):
    gate = gate_for("openmv-ae3", 4.7)
    turns(gate, FULL, scene)
    assert gate.deep == deep


def test_it_goes_on_after_a_deep_sleep_as_it_would_have_without_one():
    awake, retained = gate_for(), bytearray(RETAINED_BYTES)
    turns(awake, FULL, EMPTY, 6, triggered=True)
    awake.save(retained)
    rebooted = gate_for()
    rebooted.load(retained)
    assert turns(rebooted, FULL, EMPTY, 4, triggered=True) == turns(awake, FULL, EMPTY, 4, triggered=True)


def test_any_retained_bytes_give_a_working_gate():
    dice = np.random.default_rng(0)
    for _ in range(100):
        gate = gate_for("openmv-ae3", 4.7)
        gate.load(bytearray(dice.bytes(RETAINED_BYTES)))
        assert gate.woke(FULL, 1000, True)
        assert 500 <= gate.plan(FULL, 3000, dice.integers(3)) <= LONGEST_MS
