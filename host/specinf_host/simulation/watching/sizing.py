"""Chooses a panel, a capacitor and a period for a watching node: by estimate first, and then by replay."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specinf_host.fusion import Settings
from specinf_host.inputs.timestamps import DAY_S
from specinf_host.simulation import spans
from specinf_host.simulation.power.deployment import Deployment, capacitors_up_to, panels_up_to
from specinf_host.simulation.watching.estimate import WEEK_S, VisitEstimate
from specinf_host.simulation.watching.run import Watch, WatchSummary
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.views import Views

PERIODS_S = (1, 2, 5, 10, 20, 60)
LOOKS_IN_A_SHORT_VISIT = 1.5
USUAL_GOAL = 0.9  # of what the light allows
MOST_FALSE_ALARMS = 0.02
LEAST_REFILLS = 3
AS_GOOD = 0.005  # parts whose scores are this close
ESTIMATE_ERROR = 0.02  # parts whose estimate falls this short of the goal are still replayed
TRIED_PANELS = (0, 1, 2, 3, 5, 8)  # stock sizes above the first that might do
LONGEST_REPLAY_S = 10 * DAY_S


class Shares(NamedTuple):
    caught: float  # of the visits
    found: float  # of the occupied time

    def reach(self, goal: "Shares") -> bool:
        return self.caught >= goal.caught - 1e-9 and self.found >= goal.found - 1e-9


def in_light(site: Site, share: float = 1, after_s: float = 0) -> Shares:
    """What a camera could see if it started then, or a share of that."""
    visible_s = site.visible_s.clip(min=after_s)
    visible_s = visible_s[visible_s[:, 1] > after_s]
    caught = float(np.mean(spans.overlaps_s(visible_s, site.visits_s) > 0))
    return Shares(share * caught, share * spans.total_s(visible_s) / (spans.total_s(site.occupied_s) or 1))


def bound(site: Site, started_s: float) -> Shares:
    """What no schedule can beat. One that stops looking goes on showing a subject, even in the dark."""
    visible_s = site.visible_s[site.visible_s[:, 1] > started_s]
    first_s = max(visible_s.min(initial=site.trace.duration_s), started_s)
    found = spans.total_s(site.occupied_s.clip(min=first_s)) / (spans.total_s(site.occupied_s) or 1)
    return Shares(in_light(site, after_s=started_s).caught, found)


def shares_of(summary: WatchSummary) -> Shares:
    return Shares(summary.caught / (summary.visits or 1), summary.found)


class Estimate(NamedTuple):
    deployment: Deployment
    shares: Shares


@dataclass(frozen=True)
class Fit:
    """For a long trace, `summary` is of its hardest week, and `shares` is the estimate corrected by that."""

    deployment: Deployment
    shares: Shares
    summary: WatchSummary
    most_false_alarms: float
    week_start_s: float | None = None

    def meets(self, goal: Shares) -> bool:
        return self.shares.reach(goal) and self.summary.false_alarms <= self.most_false_alarms


def most_false_alarms(site: Site) -> float:
    """The share of empty time that is acceptable, with what the host's hold adds to every visit."""
    empty_s = site.trace.duration_s - spans.total_s(site.occupied_s)
    return MOST_FALSE_ALARMS + len(site.occupied_s) * Settings.hold_s / (empty_s or 1)


def suited_periods_s(site: Site) -> list[float]:
    """The longest that fits in the short visits; and shorter ones, if only looks can find a visit."""
    short_s = np.quantile(np.diff(site.visits_s), 0.1)
    periods_s: list[float] = [s for s in PERIODS_S[::-1] if s <= max(short_s / LOOKS_IN_A_SHORT_VISIT, 1)]
    return periods_s[: 1 if site.conditions.trigger else 3]


def with_suited_period(deployment: Deployment, site: Site) -> Deployment:
    """With no trigger, the board's usual period could let a visit fall between two looks."""
    if site.conditions.trigger:
        return deployment
    return replace(deployment, period_s=min(deployment.period_s, suited_periods_s(site)[0]))


def best_for_each_panel(
    deployment: Deployment,
    site: Site,
    views: Views,
    panels_cm2: Sequence[float],
    capacitors_f: Sequence[float],
    periods_s: Sequence[float],
    starter: bool | None = None,
) -> list[Estimate]:
    """With the first parts that are as good as any. Unless told, it takes a starter only if that helps."""
    starter = bool(starter) if deployment.start_volts else starter  # a charged capacitor needs none
    takes_starter = deployment.profile.takes_starter
    stores = [(size_f, False) for size_f in capacitors_f if not (starter and takes_starter(size_f))]
    stores += [(size_f, True) for size_f in capacitors_f if starter is not False and takes_starter(size_f)]
    choices = [
        replace(deployment, panel_cm2=panel_cm2, period_s=period_s, capacitor_f=size_f, starter=started)
        for panel_cm2, period_s, (size_f, started) in itertools.product(panels_cm2, periods_s, stores)
    ]
    caught, found, prompt = VisitEstimate(site, views, choices).totals() * _refills(choices)
    scores = (caught + found + prompt).reshape(len(panels_cm2), -1) / 3
    firsts = (scores >= scores.max(axis=1, keepdims=True) - AS_GOOD).argmax(axis=1)
    return [
        Estimate(choices[index], Shares(float(caught[index]), float(found[index])))
        for index in np.arange(len(panels_cm2)) * scores.shape[1] + firsts
    ]


def _refills(choices: Sequence[Deployment]) -> np.ndarray:
    """Whether each panel could fill its capacitor a few times over. If not, a first charge is a battery."""
    joules_a_cm2 = replace(choices[0], start_volts=0, panel_cm2=1).supply().offered_j
    return np.array(
        [joules_a_cm2 * c.panel_cm2 >= LEAST_REFILLS * c.capacitor_f / 2 * c.start_volts**2 for c in choices]
    )


def estimate_panels(
    largest: Deployment, site: Site, views: Views, periods_s: Sequence[float], starter: bool | None = None
) -> list[Estimate]:
    """For each stock panel up to that of `largest`, the best of the parts up to its others."""
    capacitors_f = capacitors_up_to(largest.profile, largest.capacitor_f)
    return best_for_each_panel(largest, site, views, panels_up_to(largest), capacitors_f, periods_s, starter)


def replays(
    estimates: list[Estimate], goal: Shares, site: Site, views: Views, progress: Callable[[Deployment], None]
) -> Iterator[Fit]:
    """Of which only the last can meet the goal."""
    for estimate in _worth_replaying(estimates, goal):
        progress(estimate.deployment)
        yield (fit := _replay(estimate, site, views))
        if fit.meets(goal):
            return


def _worth_replaying(estimates: list[Estimate], goal: Shares) -> list[Estimate]:
    """From the smallest panel that might meet the goal. If none might, the first that is as good as any."""
    nearly = Shares(goal.caught - ESTIMATE_ERROR, goal.found - ESTIMATE_ERROR)
    hopeful = [estimate for estimate in estimates if estimate.shares.reach(nearly)]
    if not hopeful:
        best = max(sum(estimate.shares) for estimate in estimates)
        return [next(estimate for estimate in estimates if sum(estimate.shares) >= best - AS_GOOD)]
    return [hopeful[step] for step in sorted({min(step, len(hopeful) - 1) for step in TRIED_PANELS})]


def _replay(estimate: Estimate, site: Site, views: Views) -> Fit:
    """Replay the whole trace, or else the week in which the estimate misses the most."""
    deployment = estimate.deployment
    if site.trace.duration_s <= LONGEST_REPLAY_S:
        summary = Watch(deployment, site, views).summary
        return Fit(deployment, shares_of(summary), summary, most_false_alarms(site))
    start_s, volts = VisitEstimate(site, views, [deployment]).hardest_week()
    week = site.part(start_s, start_s + WEEK_S)
    in_week = replace(deployment, trace=week.trace, start_volts=volts)
    summary = Watch(in_week, week, views).summary
    hoped = VisitEstimate(week, views, [in_week]).totals()[:2, 0]
    corrections = np.minimum(np.divide(shares_of(summary), np.maximum(hoped, 1e-9)), 1)
    shares = Shares(*(corrections * estimate.shares).tolist())
    return Fit(deployment, shares, summary, most_false_alarms(week), start_s)
