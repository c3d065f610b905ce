from datetime import datetime, timedelta

import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.inputs.harvest import Unit
from specinf_host.inputs.trace import Trace
from specinf_host.simulation.power.profile import Profile

MOMENTS = [datetime(2024, 3, 1, 6) + timedelta(hours=6 * step) for step in range(8)]
MILLIWATTS = [1.5, 4.0, 2.0, 0.0] * 2
JOULES = sum(MILLIWATTS) / 1000 * 6 * 3600


@pytest.fixture
def load(tmp_path):
    def load(header, rows, **options):
        (tmp_path / "trace.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return Trace.load(tmp_path / "trace.csv", **options)

    return load


def joules(trace, panel_cm2=1):
    profile = Profile.load("reference")
    return trace.watts(panel_cm2, profile.panel_efficiency, profile.lux_per_w_m2) @ np.diff(trace.times_s)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("header", "spelling"),
    [
        ("time", "%Y-%m-%d %H:%M:%S"),
        ("time", "%Y-%m-%dT%H:%M:%S-07:00"),
        ("time", "%Y/%m/%d %H:%M"),
        ("time", "%d.%m.%Y %H:%M"),
        ("time", "%m/%d/%Y %I:%M %p"),
        ("time", "%d %b %Y %H:%M"),
        ("time", "%H:%M"),
        ("time", "%m/%d/%y %I:%M:%S %p"),
        ("time", "%a %d %b %Y %H:%M CET"),
        ("time", "%y/%m/%d %H:%M"),
        ("TIMESTAMP", "%Y%m%d%H%M"),
        ("date,time", "%d/%m/%Y,%H:%M"),
        ("time,date", "%H:%M:%S,%m/%d/%y"),
        ("Year,Month,Day,Hour,Minute", "%Y,%m,%d,%H,%M"),
    ],
)
def test_times_may_be_spelt_and_ordered_in_many_ways(load, header, spelling, order):
    rows = [f"{moment.strftime(spelling)},{value}" for moment, value in zip(MOMENTS, MILLIWATTS, strict=True)]
    trace = load(f"{header},power (mW)", rows[::order])
    assert (trace.duration_s, trace.clock_s, trace.gaps_s) == (48 * 3600, 6 * 3600, ())
    assert trace.first_day == (None if spelling == "%H:%M" else MOMENTS[0].date())
    assert trace.values.tolist() == [value / 1000 for value in MILLIWATTS]


def test_a_typical_year_runs_to_24_00_and_takes_its_months_from_several_years(load):
    rows = ["01/31/1988,22:00,1", "01/31/1988,23:00,2", "01/31/1988,24:00,3", "02/01/1979,01:00,4"]
    trace = load("Date,Time,GHI (W/m^2)", rows)
    assert trace.times_s.tolist() == [0, 3600, 7200, 10800, 14400]
    assert trace.values.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "quantity", "scale"),
    [
        ("p_mpp_W", "W", 1),
        ("RSSI,mW", "W", 1e-3),
        ("POWER (MW)", "W", 1e-3),
        ("Current (M A)", "A", 1e-3),
        ("P [µW] mean", "W", 1e-6),
        ("Light （lux）", "lux", 1),
        ("microwatts", "W", 1e-6),
        ("GHI (W/m²)", "W/m2", 1),
        ("ghi_w_m2", "W/m2", 1),
        ("kW m-2", "W/m2", 1e3),
        ("irr,microW/cm^2", "W/m2", 1e-2),
        ("GH illum (lx)", "lux", 1),
    ],
)
def test_a_header_names_its_unit(name, quantity, scale):
    unit = Unit.named_in(name)
    assert (unit.quantity, unit.scale) == (quantity, pytest.approx(scale))


@pytest.mark.parametrize("name", ["Light", "flow", "Wh/m2", "W/ft2", "c_per_V", "flux", "power"])
def test_no_unit_is_guessed(name):
    assert Unit.named_in(name) is None


def test_volts_need_a_current_or_a_load(load):
    assert joules(load("t (s),U (V),I (mA)", ["0,2,3", "10,1,1"])) == pytest.approx(0.07)
    assert joules(load("", ["0\t2", "1000\t1"], unit="V", time_unit="ms", load_ohms=100)) == pytest.approx(
        0.05
    )


def test_light_falls_on_a_panel_and_negative_readings_harvest_nothing(load):
    assert joules(load("sec,W/m2", ["0,1000", "1,-5"]), panel_cm2=100) == pytest.approx(1.5)
    assert joules(load("sec,lux", ["0,250", "1,250"]), panel_cm2=1e4) == pytest.approx(0.3)


def test_a_flat_panel_takes_the_global_irradiance(load):
    header, rows = "sec,DNI (W/m^2),GHI (W/m^2),GHI source,GH illum (lx)", ["0,1,2,3,4", "1,1,2,3,4"]
    assert load(header, rows).values[0] == load(header, rows, column="ghi").values[0] == 2
    assert load(header, rows, column="2").values[0] == 1


def test_gaps_are_reported_and_harvest_nothing(load):
    trace = load("sec,W", ["0,1", "1,1", "2,", "3,1", "4,1", "44,1", "45,1"])
    assert trace.gaps_s == ((2, 3), (5, 44))
    assert joules(trace) == 6


def test_a_timestamp_that_steps_back_is_put_in_its_place(load):
    assert load("sec,W", ["0,1", "2,3", "1,2", "3,4", "3,6"]).values.tolist() == [1, 2, 3, 5]


def test_a_spreadsheet_may_leave_out_midnights_time(load):
    trace = load("time,mW", ["13/03/2024,1", "13/03/2024 12:00,2", "14/03/2024,3", "14/03/2024 12:00:00,4"])
    assert (trace.times_s / 3600).tolist() == [0, 12, 24, 36, 48]


def test_exports_that_overlap_are_one_recording(load):
    rows = [f"2024-03-01 10:{minute:02},{minute}" for minute in range(60)]
    assert load("time,W", rows[:50] + rows[10:]).values.tolist() == list(range(60))


def test_refining_or_repeating_keeps_the_power(load):
    trace = load("sec,mW", [f"{6 * 3600 * step},{value}" for step, value in enumerate(MILLIWATTS)])
    assert joules(trace.refined(77)) == pytest.approx(JOULES)
    assert joules(trace.repeated(3)) == pytest.approx(3 * JOULES)


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        ("time,mW", ["0,1", "1,1"], {}, "--time-unit"),
        ("sec,Light", ["0,1", "1,1"], {}, "--unit"),
        ("sec,Light", ["0,1", "1,1"], {"unit": "furlongs"}, "--unit furlongs"),
        ("sec,Light,CO2", ["0,1,2", "1,1,2"], {"unit": "lux"}, "--column with one of: 2 Light; 3 CO2"),
        ("sec,Light,CO2", ["0,1,2", "1,1,2"], {}, "--unit, and --column"),
        ("sec,a (mW),b (mW)", ["0,1,2", "1,1,2"], {}, "--column"),
        ("sec,mW", ["0,1", "1,1"], {"column": "7"}, "--column 7"),
        ("sec,V", ["0,1", "1,1"], {}, "--load-ohms"),
        ("date,hour,mW", [f"2024-01-0{1 + n // 3},{n % 3},1" for n in range(6)], {}, "time of day"),
        ("sec,mW", ["0,1"], {}, "one row"),
        ("sec,mW", ["0,", "1,"], {}, "no values"),
        ("sec,W/m2", ["0,1", "1,80000"], {}, "line 3.*brighter than the sun"),
        ("date,mW", ["01/02/2024,1", "02/02/2024,1", "04/03/2024,1"], {}, "day or its month first"),
        ("date,mW", ["2024-01-02,1", "2024-01-03,1", "2024-01-04,1", "2024-13-45,1"], {}, "line 5"),
        ("sec,mW", [f"{step % 20},1" for step in range(40)], {}, "line 22.*starts the time again"),
    ],
)
def test_what_is_missing_or_ambiguous_is_asked_for(load, header, rows, options, message):
    with pytest.raises(UserError, match=message):
        load(header, rows, **options)
