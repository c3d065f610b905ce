from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

from specinf_host.errors import UserError
from specinf_host.inputs.arrivals import Arrivals
from specinf_host.inputs.trace import Trace

HOUR, DAY = 3600, 86400
MONDAY = date(2024, 3, 4)


def light(days=1, first_day=MONDAY, clock_s=8 * HOUR):
    return Trace(
        "light.csv", np.array([0.0, days * DAY - clock_s]), np.ones(1), "lux", (), clock_s, first_day
    )


def unix(hour, minute=0):
    return round(datetime.combine(MONDAY, time(hour, minute)).timestamp())


@pytest.fixture
def table(tmp_path):
    def write(*rows):
        (tmp_path / "visits.csv").write_text("\n".join(rows))
        return tmp_path / "visits.csv"

    return write


@pytest.mark.parametrize(
    "rows",
    [
        ["start,end", "2024-03-04 09:00,2024-03-04 09:10", "2024-03-04 13:00,2024-03-04 13:30"],
        ["who;Left;Arrived", "b;2024-03-04 13:30;2024-03-04 13:00", "a;2024-03-04 09:10;2024-03-04 09:00"],
        ["2024-03-04 09:00,2024-03-04 09:10", "2024-03-04 13:00,2024-03-04 13:30"],
        ["date,from,to", "2024-03-04,09:00,09:10", "2024-03-04,13:00,13:30"],
        [
            "start date,start time,end date,end time",
            "2024-03-04,09:00,2024-03-04,09:10",
            "2024-03-04,13:00,2024-03-04,13:30",
        ],
        ["start,end", "04/03/2024 09:00,04/03/2024 09:10", "04/03/2024 13:00,04/03/2024 13:30"],
        ["start,end", "3/4/24 9:00 AM,3/4/24 9:10 AM", "3/4/24 1:00 PM,3/4/24 1:30 PM"],
        ["Anfang;Ende", "04.03.2024 09:00;04.03.2024 09:10", "04.03.2024 13:00;04.03.2024 13:30"],
        ["first_seen,last_seen", "20240304T0900,20240304T0910", "20240304T1300,20240304T1330"],
        ["date,from,to", "45355,09:00,09:10", "45355,13:00,13:30"],
        ["date,in,out", "2024-03-04 00:00:00,09:00,09:10", ",13:00,13:30"],
        [
            "Start Date,End Date,Start Time,End Time,Description",
            '2024-03-04,2024-03-04,09:00,09:10,"Dial 123 456\n\nCode 7 8"',
            '2024-03-04,2024-03-04,13:00,13:30,"Dial 123 456\n\nCode 7 8"',
        ],
        ["started_at,ended_at", *(f"{unix(9)},{unix(9, 10)}",) * 2, f"{unix(13)},{unix(13, 30)}"],
        ["time,duration", "2024-03-04 09:00,10 min", "2024-03-04 13:00,30 min", "Total,40 min"],
        ["time,length (mm:ss)", "2024-03-04 09:00,10:00", "2024-03-04 13:00,30:00"],
        ["time,length (hh:mm)", "2024-03-04 09:00,00:10", "2024-03-04 13:00,00:30"],
        ["time,motion", "09:00,on", "09:10,off", "13:00,on", "13:30,off"],
        ["time,state", "09:00,home", "09:10,Work", "13:00,home", "13:30,not_home"],
        ["start,end", "9:00 AM,9:10 AM", "1:00 PM,1:30 PM"],
        ["time,duration (min)", "2024-03-04 09:00,10", "2024-03-04 13:00,30"],
        ["start,duration", "2024-03-04 09:00,0:10:00", "2024-03-04 13:00,0:30:00"],
        ["start (s),end (s)", "3600,4200", "18000,19800"],
        ["start (s),end (s)", f"{unix(9)},{unix(9, 10)}", f"{unix(13)},{unix(13, 30)}"],
        ["time (s),state", "3600,on", "4200,off", "18000,on", "19800,off"],
        ["time,occupancy", "09:00,2", "09:10,0", "13:00,1", "13:30,0"],
        ["start,end", "2019-07-01 09:00,2019-07-01 09:10", "2019-07-01 13:00,2019-07-01 13:30"],
        [
            "entity_id,state,last_changed",
            *(f"binary_sensor.desk,{row}" for row in ("on,2024-03-04 09:00", "off,2024-03-04 09:10")),
            *(f"binary_sensor.desk,{row}" for row in ("on,2024-03-04 13:00", "off,2024-03-04 13:30")),
        ],
    ],
)
def test_the_same_visits_however_they_are_written(table, rows):
    assert Arrivals.load(table(*rows), light()).spans_s.tolist() == [[3600, 4200], [18000, 19800]]


@pytest.mark.parametrize("stamp", ["2017-07-01 09:00:00", "2017:07:01 09:00:00", "09:00"])
def test_a_bare_time_is_a_short_visit_that_keeps_its_time_of_day_and_repeats(table, stamp):
    arrivals = Arrivals.load(table("DateTimeOriginal,Species", f"{stamp},Bushpig"), light(days=2))
    assert arrivals.spans_s.tolist() == [[HOUR, HOUR + 30], [DAY + HOUR, DAY + HOUR + 30]]
    assert "repeat" in arrivals.remarks[-1]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "SourceFile,FileModifyDate,DateTimeOriginal",
            "a.jpg,2024:04:01 10:00:{0}+01:00,2024:03:04 09:00:{0}",
        ),
        ("deployment,set up,timestamp,length (cm)", "Cam 03/01/2024,2024-03-01,2024-03-04 09:00:{0},80"),
        ("File,Date,Time,motion", "2024-03-04_{0}.jpg,04-Mar-2024,09:00:{0},1"),
        ("time", "9:00:{0} AM"),
    ],
)
def test_a_cameras_burst_is_one_visit_at_the_time_of_its_photographs(table, header, row):
    arrivals = Arrivals.load(table(header, *map(row.format, ["00", "01", "02"])), light())
    assert arrivals.spans_s.tolist() == [[HOUR, HOUR + 32]]


def test_a_duration_in_m_is_not_taken_for_metres(table):
    with pytest.raises(UserError, match="--time-unit"):
        Arrivals.load(table("time,duration (m)", "2024-03-04 09:00,10", "2024-03-04 13:00,30"), light())


def test_the_end_of_one_visit_can_show_that_days_come_first(table):
    rows = "12/03/2024 09:00,12/03/2024 10:00", "12/03/2024 23:00,13/03/2024 01:00"
    arrivals = Arrivals.load(table("start,end", *rows), light(days=14))
    assert (arrivals.spans_s / HOUR - 8 * 24).tolist() == [[1, 2], [15, 17]]


def test_a_visit_that_has_not_ended_is_a_sighting(table):
    rows = "2024-03-04 09:00,2024-03-04 09:10", "2024-03-04 13:00,"
    assert np.diff(Arrivals.load(table("start,end", *rows), light()).spans_s).tolist() == [[600], [30]]


def test_visits_and_light_agree_across_a_change_of_the_clocks(table, tmp_path):
    (tmp_path / "light.csv").write_text("time,lux\n2024-03-31T00:00+01:00,1\n2024-03-31T12:00+02:00,1\n")
    path = table("start,end", "2024-03-31T09:00+02:00,2024-03-31T08:00Z")
    assert Arrivals.load(path, Trace.load(tmp_path / "light.csv")).spans_s.tolist() == [[8 * HOUR, 9 * HOUR]]


def test_sightings_a_year_apart_stay_so(table):
    path = table("time", "2024-03-04 09:00", "2024-03-04 10:00", "2025-03-04 17:00")
    assert Arrivals.load(path, light()).spans_s[:, 0].tolist() == [HOUR, 2 * HOUR]


def test_a_workbook_with_dates_and_times_apart(tmp_path):
    sheet = pd.DataFrame({"Date": [MONDAY] * 2, "From": [time(9), time(13)], "To": [time(10), time(15)]})
    sheet.to_excel(tmp_path / "visits.xlsx", index=False)
    assert (Arrivals.load(tmp_path / "visits.xlsx", light()).spans_s / HOUR).tolist() == [[1, 2], [5, 7]]


def test_a_visit_may_pass_midnight(table):
    arrivals = Arrivals.load(table("date,start,end", "2024-03-04,23:50,00:20"), light(days=2))
    assert np.diff(arrivals.spans_s).tolist() == [[1800]]


def test_a_visit_may_last_over_a_day(table):
    arrivals = Arrivals.load(table("start,duration (h)", "2024-03-04 09:00,30"), light(days=3))
    assert np.diff(arrivals.spans_s).tolist() == [[30 * HOUR]]


def test_a_trace_in_unix_time_has_a_date_and_a_time_of_day(table, tmp_path):
    rows = (f"{unix(hour)},300" for hour in range(8, 12))
    (tmp_path / "light.csv").write_text("\n".join(["time (s),light (lux)", *rows]))
    arrivals = Arrivals.load(table("time", "2024-03-04 09:00"), Trace.load(tmp_path / "light.csv"))
    assert arrivals.spans_s.tolist() == [[HOUR, HOUR + 30]]


def test_a_working_week_from_other_dates_keeps_its_weekdays(table):
    week = table("time", *(f"2023-05-{day} 10:00" for day in range(15, 20)))
    from_thursday = Arrivals.load(week, light(days=7, first_day=date(2024, 3, 7)))
    assert (from_thursday.spans_s[:, 0] // DAY).tolist() == [0, 1, 4, 5, 6]


def test_visits_of_the_traces_own_dates_are_not_repeated(table):
    assert len(Arrivals.load(table("time", "2024-03-05 10:00"), light(days=7)).spans_s) == 1


def test_a_column_is_nonzero_while_someone_is_there_but_not_through_a_pause(table):
    minutes = [*range(30), *range(50, 59)]
    path = table(
        "time,lux,People", *(f"2024-03-04 08:{m:02},300,{2 * (5 <= m < 9 or m == 29)}" for m in minutes)
    )
    arrivals = Arrivals.from_column(path, "people", Trace.load(path))
    assert arrivals.spans_s.tolist() == [[300, 540], [1740, 1800]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["start,end", "2024-03-04 09:00,2024-03-04 08:00"], "line 2.* before its visit's start"),
        (["start,duration (min)", "2024-03-04 09:00,-5"], "line 2.* before its visit's start"),
        (["time", "2024-03-04 03:00"], "no visit within"),
        (["start,end", "2024-03-04 09:00,2024-03-04 09:10", "2024-03-04 10:00,9999-12-31 23:59"], "line 3"),
        (["Datum;von", "04.03.2024;09.15"], "no time of day"),
        (["time,duration", "2024-03-04 09:00,0:15"], "unit of time in 'duration'"),
        (["time", "01/02/2024 09:00", "04/07/2024 09:00"], "day or its month first"),
        (
            ["entity_id,state,last_changed", "a.pir,on,09:00", "a.lux,400,09:01"],
            "--visits-column with one of",
        ),
        (["start,end", "2024-03-04 09:00,2024-03-04 09:10", "2024-03-04 10:00,soon"], "line 3"),
    ],
)
def test_a_mistake_is_named(table, rows, message):
    with pytest.raises(UserError, match=message):
        Arrivals.load(table(*rows), light())


def test_the_reference_visits(reference_data):
    office = reference_data / "energy/occupancy_office_datatraining.txt"
    spans_s = Arrivals.from_column(office, "Occupancy", Trace.load(office, "Light", "lux")).spans_s
    assert np.diff(spans_s).sum() == pytest.approx(1729 * 60, rel=1e-3)
    june = Trace.load(reference_data / "energy/nrel_midc_2023jun_7days.txt")
    assert len(Arrivals.load(reference_data / "visits/gorongosa_week.csv", june).spans_s) == 42
