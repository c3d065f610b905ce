"""Replays of a node that watches, on made-up sites."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.replay import Arrivals, Conditions, Deployment, Site, Trace, Views, Watch
from specinf_host.replay.watching import VisitStudy
from specinf_host.simulation import spans
from specinf_host.simulation.watching import rivals, sizing
from specinf_host.simulation.watching.views import LAWN
from support.sites import site

PERFECT = Conditions(trigger_misses=0, false_triggers=0, host_away=0, noise_mv=0)
VISITS = Arrivals(np.array([[700.0, 740], [1500, 1700]]))
lawn = functools.cache(Views.load)


def sunny(capacitor_f=0.047):
    return site([(30, 100), (2400, 1)], "xiao-nrf52840", 10, capacitor_f)


def watch(**conditions):
    deployment = sunny()
    return Watch(deployment, Site(deployment.trace, VISITS, replace(PERFECT, **conditions)), lawn())


def test_a_trigger_finds_each_visit_at_once_and_timed_looks_see_it_leave():
    run = watch()
    summary = run.summary
    assert (summary.caught, summary.pictured, summary.brownouts) == (2, 2, 0)
    assert summary.median_delay_s < 1 and summary.found > 0.98
    assert np.all(((late_s := run.shown_s[:, 1] - VISITS.spans_s[:, 1]) > 30) & (late_s < 65))
    assert sum(summary.ledger_j.values()) == pytest.approx(summary.offered_j, rel=1e-6)


def test_a_dead_trigger_makes_it_late_and_a_false_one_costs_looks_but_shows_nobody():
    perfect = watch().summary
    assert watch(trigger_misses=1).summary.found < perfect.found - 0.05
    noisy = watch(false_triggers=2000).summary
    assert noisy.looks > perfect.looks + 40 and noisy.false_alarms < perfect.false_alarms + 0.02


def test_a_visit_while_the_host_is_away_is_caught_late_and_not_shown():
    deployment = sunny()
    place = Site(deployment.trace, VISITS, PERFECT)
    vars(place)["away_s"] = np.array([[600.0, 900]])
    run = Watch(deployment, place, lawn())
    assert 200 <= run.delays_s[0] < np.inf
    assert spans.overlaps_s(run.shown_s, VISITS.spans_s)[0] == 0


def test_a_poor_node_gives_what_it_has_stored_to_a_host_that_answers_its_broadcast():
    """Until then the host shows nothing new, and answers every broadcast at the node's cost."""
    deployment = site([(2400, 0.055)], "xiao-nrf52840", 10, 0.022, start_volts=3.9)
    place = Site(deployment.trace, VISITS, PERFECT)
    vars(place)["away_s"] = np.array([[600.0, 900]])
    assert Watch(deployment, place, lawn()).delays_s[1] < 10


def test_the_clairvoyant_looks_least_and_misses_nothing():
    deployment = sunny()
    comparison = rivals.VisitComparison(deployment, Site(deployment.trace, VISITS, PERFECT), lawn())
    price, trigger, clairvoyant = map(comparison.summary, ("price", "trigger", "clairvoyant"))
    assert price.caught == trigger.caught == clairvoyant.caught == 2
    assert clairvoyant.looks < price.looks / 4 and clairvoyant.found > 0.99


def test_on_a_harvest_barely_above_sleep_the_gate_finds_more_than_any_fixed_period():
    deployment = site([(30, 100), (4 * 3600, 0.07)], "xiao-nrf52840", 10, 0.022)
    starts_s = np.array([900.0, 4000, 7100, 9900, 12_500])
    place = Site(deployment.trace, Arrivals(starts_s[:, None] + [0, 1500]))
    comparison = rivals.VisitComparison(deployment, place, lawn())
    price, fixed = map(comparison.summary, ("price", "fixed"))
    assert 1 - price.found < (1 - fixed.found) / 2 and price.false_alarms < 0.1


def test_a_starter_is_chosen_just_where_a_capacitor_for_the_night_would_be_slow_to_start():
    def suited(deployment, visit_s):
        place = Site(deployment.trace, Arrivals(86_400 * np.arange(4)[:, None] + visit_s), PERFECT)
        parts = VisitStudy(deployment, place, lawn()).with_suited_parts().deployment
        return parts.capacitor_f > 0.1, parts.starter

    days = site([(36_000, 0.45), (50_400, 0)] * 4, "xiao-nrf52840", 10)
    assert suited(days, [7200.0, 9000]) == (False, False)
    assert suited(days.charged(), [10.0, 70]) == (True, False)
    both_s = (86_400 * np.arange(4)[:, None, None] + np.array([[10.0, 70], [7200, 9000]])).reshape(-1, 2)
    place = Site(days.trace, Arrivals(both_s), PERFECT)
    parts = VisitStudy(days, place, lawn()).with_suited_parts().deployment
    assert parts.starter and parts.capacitor_f > 0.1
    for asked in (None, True):  # a user who names a capacitor gets just the parts that were named
        named = VisitStudy(replace(parts, starter=False), place, lawn(), asked)
        assert named.with_suited_parts(keep_capacitor=True).deployment.starter == bool(asked)


def test_figures_that_assume_a_starter_say_so_and_list_all_its_parts():
    deployment = replace(sunny(0.22), starter=True)
    study = VisitStudy(deployment, Site(deployment.trace, VISITS, PERFECT), lawn())
    verdict = study.verdict(study.run("price"))
    assert any("--no-starter" in finding for finding in verdict.findings)
    assert all(part in dict(verdict.parts)["Starter"] for part in ("under 1 Ω", "47 Ω", "MOSFET", "detector"))


def test_no_schedule_beats_the_bound_by_showing_a_visitor_on_into_the_dark():
    dusk = Trace("dusk", np.array([0.0, 1000, 2400]), np.array([5000.0, 0]), "lux")
    place = Site(dusk, Arrivals(np.array([[950.0, 1100]])), PERFECT)
    summary = Watch(Deployment.at(dusk, "xiao-nrf52840", 10, 0.022), place, lawn()).summary
    assert sizing.in_light(place).found < summary.found <= sizing.bound(place, summary.started_s).found


def test_footage_is_split_into_an_empty_scene_and_visitors(tmp_path):
    files = sorted(LAWN.glob("*.jpg"))
    for number, file in enumerate([files[0]] * 5 + files[1:4]):
        (tmp_path / f"{number}.jpg").write_bytes(file.read_bytes())
    views = Views.load(tmp_path, lawn().model)
    assert (views.empty, views.full) == (lawn().empty, lawn().full[:3])
    for number in range(5, 8):
        (tmp_path / f"{number}.jpg").unlink()
    with pytest.raises(UserError, match="nothing comes or goes"):
        Views.load(tmp_path, lawn().model)


def test_the_office_week_gives_the_published_figures(reference_data):
    """The first row of docs/benchmarks/energy.md."""
    office = reference_data / "energy/occupancy_office_datatraining.txt"
    trace = Trace.load(office, "Light", "lux")
    place = Site(trace, Arrivals.from_column(office, "Occupancy", trace))
    study = VisitStudy(Deployment.at(trace, "xiao-nrf52840", panel_cm2=25), place, lawn()).with_suited_parts()
    summary = study.summary("price")
    assert summary.visits == 21 and summary.caught >= 18 and summary.median_delay_s < 0.5
    assert summary.found > 0.95 and summary.false_alarms < 0.005
