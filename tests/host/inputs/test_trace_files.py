"""Traces as loggers, spreadsheets and weather services save them."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pvlib
import pytest

from specinf_host.errors import UserError
from specinf_host.inputs.arrivals import Arrivals
from specinf_host.inputs.trace import Trace

HOURS = [datetime(2023, 5, 2) + timedelta(hours=hour) for hour in range(48)]
SUN = [max(0, 600 - 100 * abs(moment.hour - 12)) for moment in HOURS]


@pytest.fixture
def load(tmp_path):
    def load(*lines, **options):
        (tmp_path / "trace.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return Trace.load(tmp_path / "trace.csv", **options)

    return load


def total(trace):
    """In the trace's unit, times hours."""
    return pytest.approx(trace.values @ np.diff(trace.times_s) / 3600)


def rows(spelling, hours=HOURS, sun=SUN):
    return [moment.strftime(spelling).format(value) for moment, value in zip(hours, sun, strict=True)]


def later(hours):
    return [moment + timedelta(hours=hours) for moment in HOURS]


def open_meteo(site, hours, column="shortwave_radiation"):
    """It gives the mean of the hour before each row's time, unless the column is an instant's."""
    return [
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation",
        site,
        "",
        f"time,direct_radiation (W/m²),{column} (W/m²)",
        *rows("%Y-%m-%dT%H:%M,7,{}", later(hours)),
    ]


MADRID = "40.1,-3.2,650.0,7200,Europe/Madrid,GMT+2"
SYDNEY = open_meteo("-33.9,151.2,20.0,0,GMT,GMT", -9)
SERVICES = {
    "NASA POWER": [
        "-BEGIN HEADER-",
        "Dates (month/day/year): 05/02/2023 through 05/03/2023 in LST",
        "Location: Latitude  40.1   Longitude -3.2",
        "The value for missing source data: -999",
        "ALLSKY_SFC_SW_DWN     All Sky Surface Shortwave Downward Irradiance (Wh/m^2)",
        "-END HEADER-",
        "YEAR,MO,DY,HR,T2M,ALLSKY_SFC_SW_DWN",
        *rows("%Y,%m,%d,%H,11.5,{}"),
    ],
    "NASA POWER in UTC": [
        "-BEGIN HEADER-",
        "Dates (month/day/year): 05/02/2023 through 05/04/2023 in UTC",
        "Location: latitude  41.9   longitude -87.6 ",
        "ALLSKY_SFC_SW_DWN     All Sky Surface Shortwave Downward Irradiance (Wh/m^2)",
        "-END HEADER-",
        "YEAR,MO,DY,HR,ALLSKY_SFC_SW_DWN",
        *rows("%Y,%m,%d,%H,{}", later(6)),
    ],
    "Open-Meteo": open_meteo(MADRID, 1),
    "Open-Meteo's instants": open_meteo(MADRID, 0, "shortwave_radiation_instant"),
    "Open-Meteo in UTC": open_meteo("41.9,-87.6,180.0,0,UTC,UTC", 7),
    "Open-Meteo in GMT, with a daily table": [*SYDNEY, "", "time,sunshine_duration (s)", "2023-05-02,300.5"],
    "Open-Meteo from a spreadsheet": [line.replace(",", "\t") for line in SYDNEY],
    "a HOBO logger": [
        '"Plot Title: Roof"',
        '"#","Date Time, GMT+02:00","Solar Radiation, W/m² (LGR S/N: 1, SEN S/N: 2)"',
        *rows("1,%m/%d/%y %I:%M:%S %p,{}"),
    ],
    "PVGIS's rows alone": ["time(UTC),T2m,G(h)", *rows("%Y%m%d:%H%M,11.5,{}")],
    "PVGIS, an hour east": [
        "Latitude (decimal degrees):\t45.0",
        "Longitude (decimal degrees):\t14.0",
        "Elevation (m):\t200",
        "Radiation database:\tPVGIS-SARAH3",
        "",
        "time,Gb(i),Gd(i),Gr(i),Int",
        *rows("%Y%m%d:%H%M,{},0,0,0", [moment - timedelta(hours=1) for moment in HOURS]),
        "",
        "Gb(i): Beam irradiance on the plane (W/m2)",
    ],
    "PVGIS as JSON": [
        json.dumps(
            {
                "inputs": {"location": {"longitude": 3.0}},
                "outputs": {
                    "hourly": [
                        {"time": f"{moment:%Y%m%d:%H%M}", "G(i)": value, "Int": 0}
                        for moment, value in zip(HOURS, SUN, strict=True)
                    ]
                },
                "meta": {"inputs": {}, "outputs": {"hourly": {"variables": {}}}},
            }
        )
    ],
    "NSRDB, in UTC": [
        "Source,Location ID,Latitude,Longitude,Time Zone,Elevation,Local Time Zone",
        "NSRDB,1,40.1,-105.2,0,1600,-7",
        "Year,Month,Day,Hour,Minute,DNI,GHI",
        *rows("%Y,%m,%d,%H,%M,7,{}", [moment + timedelta(hours=7) for moment in HOURS]),
    ],
    "EPW": [
        "LOCATION,Nowhere,-,ESP,TMY,1,40.1,-3.2,1.0,650",
        *["COMMENTS,none"] * 7,
        *(
            f"{moment:%Y,%m,%d},{moment.hour + 1},60,?{',1' * 7},{value}{',1' * 21}"
            for moment, value in zip(HOURS, SUN, strict=True)
        ),
        ",,,",
    ],
}


@pytest.mark.parametrize("lines", SERVICES.values(), ids=SERVICES)
def test_a_services_file_needs_no_option(load, lines):
    trace = load(*lines)
    assert (trace.quantity, trace.values.tolist(), trace.duration_s) == ("W/m2", SUN, 48 * 3600)
    assert (trace.first_day, trace.clock_s) == (date(2023, 5, 2), 0)


@pytest.mark.parametrize(("lines", "noon"), [(SYDNEY, "02:00"), (open_meteo(MADRID, 1), "10:00")])
def test_visits_in_utc_meet_the_sun_of_their_own_moment(load, tmp_path, lines, noon):
    (tmp_path / "visits.csv").write_text(f"time\n2023-05-02T{noon}:00.000Z\n")
    assert Arrivals.load(tmp_path / "visits.csv", load(*lines)).spans_s[0, 0] == 12 * 3600


def test_nasa_powers_other_unit(load):
    lines = [line.replace("(Wh/m^2)", "(MJ/hr)") for line in SERVICES["NASA POWER"][:7]]
    assert total(load(*lines, *rows("%Y,%m,%d,%H,11.5,{}", sun=[0.0036 * each for each in SUN]))) == sum(SUN)


def test_a_typical_year_is_a_year_and_its_other_columns_can_be_named():
    path = Path(pvlib.__file__).parent / "data" / "723170TYA.CSV"
    trace = Trace.load(path)
    assert (trace.duration_s, trace.clock_s, trace.gaps_s) == (8760 * 3600, 0, ())
    assert total(trace) == pd.read_csv(path, skiprows=1)["GHI (W/m^2)"].sum()
    assert Trace.load(path, column="GH illum (lx)").quantity == "lux"


def test_a_damaged_weather_file_is_named(load):
    with pytest.raises(UserError, match="EPW"):
        load(*(line.replace(",", ";") for line in SERVICES["EPW"]))


def test_a_workbook(tmp_path):
    sheet = pd.DataFrame({"Time": HOURS, "Note": "a, b", "GHI (W/m²)": SUN})
    sheet.to_excel(tmp_path / "site.xlsx", startrow=2, index=False)
    trace = Trace.load(tmp_path / "site.xlsx")
    assert (trace.values.tolist(), trace.duration_s) == (SUN, 48 * 3600)


def history(entity, *states):
    return [f"{entity},{state},2023-05-02T{time}:00.000Z" for time, state in states]


MORNING = [(f"08:{minute:02}", 300) for minute in range(30)]
HEADER = "entity_id,state,last_changed"


def test_a_state_in_home_assistant_holds_until_it_changes(load):
    states = [*MORNING, ("12:00", "unavailable"), ("13:00", 100), ("18:00", 0)]
    trace = load(HEADER, *history("sensor.hall_illuminance", *states))
    assert (trace.quantity, total(trace), trace.gaps_s) == ("lux", 1700, ((4 * 3600, 5 * 3600),))


def test_the_rows_of_several_sensors_are_never_mixed(load):
    lines = HEADER, *history("sensor.hall", *MORNING), *history("sensor.battery", ("08:10", 9), ("09:00", 8))
    with pytest.raises(UserError, match=r"--column with one of: sensor\.hall; sensor\.battery"):
        load(*lines, unit="lux")
    assert total(load(*lines, unit="lux", column="hall")) == 150


@pytest.mark.parametrize("order", [1, -1])
def test_a_timetable_may_have_steps_of_over_half_a_day(load, order):
    assert total(load("time,lux", *["00:00,0", "05:00,200", "22:00,0"][::order])) == 17 * 200


def test_times_of_day_that_start_again_are_the_next_day(load):
    trace = load("time,lux", *[f"{hour}:00,200" for hour in range(9, 17)] * 3)
    assert (total(trace), len(trace.gaps_s), trace.duration_s) == (24 * 200, 2, 56 * 3600)


@pytest.mark.parametrize("steps", [[1] * 600 + [10] * 30, [10] * 30 + [1] * 600])
def test_a_logger_may_change_its_rate(load, steps):
    trace = load("min,lux", *(f"{minute},200" for minute in np.cumsum([0, *steps[:-1]])))
    assert (total(trace), trace.gaps_s) == (15 * 200, ())


@pytest.mark.parametrize("mark", [-999, -9999, -7999.0])
def test_a_mark_for_no_reading_is_a_gap(load, mark):
    assert load("h,W/m2", "0,-2", f"1,{mark}", "2,5").gaps_s == ((3600, 7200),)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", ["1min", "1h"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Berlin", "2023-10-28"), ("Europe/London", "2023-03-25"), ("America/Denver", "2023-11-04")],
)
def test_a_change_of_the_clocks_loses_no_hour(load, zone, start, step, order):
    moments = pd.date_range(start, periods=pd.Timedelta("3D") // pd.Timedelta(step), freq=step, tz=zone)
    trace = load("time,lux", *[f"{moment:%Y-%m-%d %H:%M},1" for moment in moments][::order])
    assert (total(trace), trace.duration_s, trace.gaps_s) == (72, 72 * 3600, ())


def test_a_first_row_that_is_no_time_says_how_to_write_one(load):
    with pytest.raises(UserError, match=r"line 2.*like 2024-12-31"):
        load("time,lux", "2024-45-45 10:00,1", "2024-46-45 10:00,1")
