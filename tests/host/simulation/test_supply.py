import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specinf_host.simulation.power.profile import Profile
from specinf_host.simulation.power.supply import Supply

# Shepherd knows a voltage to a 128th of the full one. With 5.12 V, both thresholds fall on its steps.
PARTS = replace(
    Profile.load("reference"), full_volts=5.12, boost_efficiency=((1, 0.875),), buck_efficiency=((1, 0.8),)
)
LOSSLESS = replace(PARTS, leak_ua_per_f=0, quiescent_ua=0, series_ohms=0, cold_volts=0)


def steady(profile, capacitor_f, watts, duration_s=1000.0):
    return Supply(profile, capacitor_f, np.array([0, duration_s]), np.array([watts]))


def run_load(supply, board_mw):
    """Keep a load on whenever the converter is, and count the brown-outs."""
    load = supply.load("compute", board_mw)
    cycles = 0
    while not supply.ended:
        supply.charge()
        supply.draw(load, supply.end_s)
        cycles += not supply.ended
    return cycles


def test_it_switches_on_when_the_harvest_has_filled_it_that_far():
    supply = steady(LOSSLESS, 0.01, 1e-3)
    supply.charge()
    assert supply.volts == pytest.approx(3.0)
    assert supply.now_s == pytest.approx(0.045 / 0.875e-3)


def test_an_empty_capacitor_in_the_dark_waits_to_the_end():
    supply = steady(LOSSLESS, 0.01, 0)
    supply.charge()
    assert (supply.ended, supply.volts) == (True, 0)


def test_a_cold_start_is_slow():
    supply = steady(replace(LOSSLESS, cold_volts=1.7), 0.01, 1e-3)
    supply.charge()
    cold_j = 0.01 * 1.7**2 / 2
    assert supply.now_s == pytest.approx(cold_j / 0.05e-3 + (0.045 - cold_j) / 0.875e-3)


def test_a_load_browns_out_at_the_threshold_and_says_how_much_was_left():
    supply = steady(LOSSLESS, 0.01, 0)
    supply.stored_j = supply.joules(3)
    assert supply.draw(supply.load("compute", 8), 5) == pytest.approx(5 - 0.0162 / 0.01)
    assert supply.volts == pytest.approx(2.4)


def test_series_resistance_brings_the_brown_out_forward():
    supply = steady(replace(LOSSLESS, series_ohms=1), 1, 0)
    supply.stored_j = supply.joules(3)
    assert supply.draw(supply.load("compute", 0.8 * 480), 100)
    assert supply.volts == pytest.approx(2.4 + 0.2)


def test_an_idle_capacitor_leaks_as_through_a_resistor():
    supply = steady(PARTS, 1, 0, 86400)
    supply.stored_j = supply.joules(2.9)
    supply.charge()
    assert supply.volts == pytest.approx(2.9 * math.exp(-86400 * 5.488e-6 / 3.76))


def test_a_full_store_spills():
    supply = steady(LOSSLESS, 0.01, 1e-2)
    run_load(supply, 1e-6)
    assert supply.volts == pytest.approx(5.12)
    assert supply.ledger_j()["spilled"] == pytest.approx(8.75 - 0.01 * 5.12**2 / 2, rel=1e-5)


def test_repeating_a_cycle_equals_going_round_it():
    slow, quick = steady(PARTS, 1e-4, 1e-3, 100), steady(PARTS, 1e-4, 1e-3, 100)
    cycles = run_load(slow, 10)
    quick.charge()
    mark = quick.mark()
    quick.draw(quick.load("compute", 10), 1)
    quick.charge()
    assert 1 + quick.repeat_since(mark) + run_load(quick, 10) == cycles > 400
    assert quick.ledger_j() == pytest.approx(slow.ledger_j())


@given(
    st.lists(st.tuples(st.floats(0.5, 20), st.sampled_from([0, 1e-5, 1e-3, 2e-2])), min_size=1, max_size=6),
    st.floats(0.01, 10),
)
def test_the_ledger_closes_and_no_account_is_negative(spans, board_mw):
    lengths_s, watts = np.transpose(spans)
    supply = Supply(Profile.load("reference"), 1e-3, np.append(0, lengths_s.cumsum()), watts)
    run_load(supply, board_mw)
    ledger_j = supply.ledger_j()
    assert sum(ledger_j.values()) == pytest.approx(lengths_s @ watts, rel=1e-6, abs=1e-12)
    assert min(ledger_j.values()) > -1e-12


@pytest.mark.parametrize(("harvest_mw", "load_mw"), [(2, 0.66), (0.5, 1.1), (1, 4.4), (6, 1.1)])
def test_a_minute_agrees_with_shepherd(harvest_mw, load_mw):
    """The cases charge, drain, brown out and recover, and fill up."""
    hz, capacitor_f, first_volts, output_volts = 1000, 0.01, 3.5, 2.0
    supply = Supply(PARTS, capacitor_f, np.arange(61.0), np.full(60, harvest_mw / 1000))
    supply.stored_j = supply.joules(first_volts)
    run_load(supply, load_mw)

    source = shepherd_source(hz, capacitor_f, first_volts, output_volts, 2 / supply.leak_rate / capacitor_f)
    volts, fed_s, output_uv = [], 0, 1
    for _ in range(60):
        for _ in range(hz):
            load_na = round(load_mw / output_volts * 1e6) if output_uv else 0
            fed_s += bool(output_uv) / hz
            output_uv = source.iterate_sampling(1_000_000, round(harvest_mw * 1e6), load_na)
        volts.append(source.cnv.storage.SoC_1_n62 / 2**62 * PARTS.full_volts)

    ours = supply.history_volts[1:]
    assert ours == pytest.approx(volts, rel=0.02)
    assert supply.ledger_j()["compute"] == pytest.approx(fed_s * load_mw / 1000, rel=0.02)


def shepherd_source(hz, capacitor_f, first_volts, output_volts, leak_ohms):
    from shepherd_core.config import core_config

    core_config.SAMPLERATE_SPS = hz  # its models read this as they are imported; 100 kHz would take minutes
    from shepherd_core.data_models.base.calibration import CalibrationEmulator
    from shepherd_core.data_models.content.virtual_source_config import VirtualSourceConfig
    from shepherd_core.data_models.content.virtual_storage_config import VirtualStorageConfig
    from shepherd_core.vsource.virtual_source_model import VirtualSourceModel

    storage = VirtualStorageConfig.capacitor(
        C_uF=capacitor_f * 1e6,
        V_rated=PARTS.full_volts,
        SoC_init=first_volts / PARTS.full_volts,
        R_series_Ohm=PARTS.series_ohms,
        R_leak_Ohm=leak_ohms,
    )
    config = VirtualSourceConfig(
        inherit_from="BQ25570",
        storage=storage,
        V_output_mV=output_volts * 1000,
        V_intermediate_max_mV=PARTS.full_volts * 1000,
        interval_check_thresholds_ms=1,
        LUT_input_efficiency=[[0.875] * 12] * 12,
        LUT_output_efficiency=[0.8] * 12,
    )
    return VirtualSourceModel(config, CalibrationEmulator())
