"""Chooses a panel, a capacitor and a period for a watching node: by estimate first, and then by replay."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specinf_host.fusion import Settings
from specinf_host.inputs.timestamps import DAY_S
from specinf_host.simulation import spans
from specinf_host.simulation.power.costs import CALL_S, gate_costs
from specinf_host.simulation.power.deployment import Deployment, capacitors_up_to, panels_up_to
from specinf_host.simulation.power.outlook import Needs, Outlook
from specinf_host.simulation.watching.run import Watch, WatchSummary
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.views import Views
from specinf_node.energy.watching import EMPTY, OCCUPIED, USEFUL_MS, WatchGate

PERIODS_S = (1, 2, 5, 10, 20, 60)
LOOKS_IN_A_SHORT_VISIT = 1.5
LOOKS_FOR_AN_ARRIVAL = 6  # with its leaving
LOOKS_FOR_A_FALSE_TRIGGER = 2
USUAL_GOAL = 0.9  # of what the light allows
MOST_FALSE_ALARMS = 0.02
QUICK_LOOK_S = 0.5
PICTURE_BYTES = 2000
LEAST_REFILLS = 3
AS_GOOD = 0.005  # parts whose scores are this close
ESTIMATE_ERROR = 0.02  # parts whose estimate falls this short of the goal are still replayed
TRIED_PANELS = (0, 1, 2, 3, 5, 8)  # stock sizes above the first that might do
LONGEST_REPLAY_S = 10 * DAY_S
WEEK_S = 7 * DAY_S


class Shares(NamedTuple):
    caught: float  # of the visits
    found: float  # of the occupied time

    def reach(self, goal: "Shares") -> bool:
        return self.caught >= goal.caught - 1e-9 and self.found >= goal.found - 1e-9


def in_light(site: Site, share: float = 1, after_s: float = 0) -> Shares:
    """The most that any node could give if it started then, or a share of that."""
    visible_s = site.visible_s.clip(min=after_s)
    visible_s = visible_s[visible_s[:, 1] > after_s]
    caught = float(np.mean(spans.overlaps_s(visible_s, site.visits_s) > 0))
    return Shares(share * caught, share * spans.total_s(visible_s) / (spans.total_s(site.occupied_s) or 1))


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
    takes_starter = deployment.profile.takes_starter
    stores = [(size_f, False) for size_f in capacitors_f if not (starter and takes_starter(size_f))]
    stores += [(size_f, True) for size_f in capacitors_f if starter is not False and takes_starter(size_f)]
    choices = [
        replace(deployment, panel_cm2=panel_cm2, period_s=period_s, capacitor_f=size_f, starter=started)
        for panel_cm2, period_s, (size_f, started) in itertools.product(panels_cm2, periods_s, stores)
    ]
    caught, found, prompt = _Prospects(site, views, choices).totals() * _refills(choices)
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


def ladder(
    largest: Deployment, site: Site, views: Views, periods_s: Sequence[float], starter: bool | None = None
) -> list[Estimate]:
    """For each stock panel up to that of `largest`, the best of the parts up to its others."""
    capacitors_f = capacitors_up_to(largest.profile, largest.capacitor_f)
    return best_for_each_panel(largest, site, views, panels_up_to(largest), capacitors_f, periods_s, starter)


def worth_replaying(estimates: list[Estimate], goal: Shares) -> list[Estimate]:
    """From the smallest panel that might meet the goal. If none might, the first that is as good as any."""
    nearly = Shares(goal.caught - ESTIMATE_ERROR, goal.found - ESTIMATE_ERROR)
    hopeful = [estimate for estimate in estimates if estimate.shares.reach(nearly)]
    if not hopeful:
        best = max(sum(estimate.shares) for estimate in estimates)
        return [next(estimate for estimate in estimates if sum(estimate.shares) >= best - AS_GOOD)]
    return [hopeful[step] for step in sorted({min(step, len(hopeful) - 1) for step in TRIED_PANELS})]


def check(estimate: Estimate, site: Site, views: Views) -> Fit:
    """Replay the whole trace, or else the week in which the estimate misses the most."""
    deployment = estimate.deployment
    if site.trace.duration_s <= LONGEST_REPLAY_S:
        summary = Watch(deployment, site, views).summary
        return Fit(deployment, shares_of(summary), summary, most_false_alarms(site))
    start_s, volts = _Prospects(site, views, [deployment]).hardest_week()
    week = site.part(start_s, start_s + WEEK_S)
    in_week = replace(deployment, trace=week.trace, start_volts=volts)
    summary = Watch(in_week, week, views).summary
    hoped = _Prospects(week, views, [in_week]).totals()[:2, 0]
    corrections = np.minimum(np.divide(shares_of(summary), np.maximum(hoped, 1e-9)), 1)
    shares = Shares(*(corrections * estimate.shares).tolist())
    return Fit(deployment, shares, summary, most_false_alarms(week), start_s)


class _Prospects:
    """What the outlook for some choices of parts means for a site's visits."""

    def __init__(self, site: Site, views: Views, choices: Sequence[Deployment]) -> None:
        self._outlook = Outlook(choices)
        edges_s = self._outlook.edges_s
        costs, trigger, useful_s = choices[0].true_costs, site.conditions.trigger, USEFUL_MS / 1000

        stores = {(choice.capacitor_f, choice.starter): choice for choice in choices}
        rules = {store: _gate_rules(choice, views, trigger) for store, choice in stores.items()}
        reserve_j, empty_s, occupied_s = np.transpose([rules[c.capacitor_f, c.starter] for c in choices])
        region_j = costs.region_j + sum(views.kernels.STAGE_INSTRUCTIONS[-1][:2]) * costs.instruction_j
        self._sleep_w, self._look_j = costs.sleep_w(useful_s), costs.watch_j + costs.waking_j(useful_s)
        call_j = costs.connect_j * (not costs.reboots(useful_s))  # a boot has paid for its own

        def powers_w(look_j: float, longest_s: np.ndarray, useful_s: float) -> tuple[np.ndarray, np.ndarray]:
            shortest_s = np.maximum([choice.period_s for choice in choices], useful_s)
            least_w, most_w = (
                self._sleep_w + look_j / gap_s + call_j / np.maximum(gap_s, CALL_S)
                for gap_s in (np.maximum(longest_s, shortest_s), shortest_s)
            )
            return least_w, most_w

        self._needs = Needs(
            costs.boot_j + costs.start_j + 2 * (costs.watch_j + region_j),
            reserve_j,
            powers_w(self._look_j, empty_s, useful_s * trigger),
            powers_w(self._look_j + region_j, occupied_s, useful_s),
        )

        seen_s = site.visits_s[site.in_light]
        visible_s = np.diff(spans.covered_s(site.visible_s, edges_s))
        arrivals = np.histogram(seen_s[:, 0], edges_s)[0]
        false_triggers = site.conditions.false_triggers * trigger * edges_s[1] / DAY_S
        self._busy = visible_s / edges_s[1]
        quick_look_j = costs.watch_j + region_j + QUICK_LOOK_S * costs.sleep_w(QUICK_LOOK_S)
        picture_j = call_j + PICTURE_BYTES * costs.layer_byte_j
        self._events_j = arrivals * (self._look_j + LOOKS_FOR_AN_ARRIVAL * quick_look_j + picture_j)
        self._events_j += false_triggers * (LOOKS_FOR_A_FALSE_TRIGGER * self._look_j + call_j)
        # A visit is caught if the node is on for some of it, which its middle stands for.
        middles = np.histogram(seen_s.mean(axis=1), edges_s)[0]
        count, total_s = max(len(site.visits_s), 1), spans.total_s(site.occupied_s) or 1
        self._weights = np.stack([middles / count, visible_s / total_s, arrivals / count], 1)
        self._lengths_s = np.diff(seen_s)[:, 0] if len(seen_s) else np.ones(1)
        self._trigger_catches = trigger * (1 - site.conditions.trigger_misses)

    def totals(self) -> np.ndarray:
        """[caught, found or on for the arrival, parts]"""
        return sum(gains for gains, _ in self._steps())  # type: ignore[return-value]

    def hardest_week(self) -> tuple[float, float]:
        """Its start, and the voltage then. Of weeks that miss alike, that with the lowest voltage."""
        gains, volts = (np.array(column)[..., 0] for column in zip(*self._steps(), strict=True))
        edges_s = self._outlook.edges_s
        hardship = (self._weights - gains).sum(axis=1) + 1e-3 * self._weights.sum(axis=1) / (volts + 1)
        first = int(np.convolve(hardship, np.ones(int(WEEK_S / edges_s[1]) + 1), "valid").argmax())
        return float(edges_s[first]), float(np.append(0, volts)[first])

    def _steps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # What looks alone would catch and find, by the gap between them.
        gaps_s = np.geomspace(0.5, 4000, 40)
        lengths_s = np.quantile(self._lengths_s, np.linspace(0.01, 0.99, 50))[:, None]
        catches = np.minimum(lengths_s / gaps_s, 1).mean(axis=0)
        finds = (
            np.where(lengths_s < gaps_s, lengths_s**2 / gaps_s / 2, lengths_s - gaps_s / 2).sum(axis=0)
            / lengths_s.sum()
        )
        catches, finds = (1 - (1 - share) * (1 - self._trigger_catches) for share in (catches, finds))
        steps = self._outlook.steps(self._needs, self._busy, self._events_j)
        for step, weights, events_j in zip(steps, self._weights, self._events_j, strict=True):
            if not weights.any():
                yield np.zeros((3, len(step.on))), step.volts
                continue
            looking_w = step.power_w - self._sleep_w - events_j / self._outlook.edges_s[1]
            gap_s = self._look_j / np.maximum(looking_w, 1e-15)
            chances = np.interp(gap_s, gaps_s, catches), np.interp(gap_s, gaps_s, finds), np.ones_like(gap_s)
            yield weights[:, None] * step.on * chances, step.volts


def _gate_rules(deployment: Deployment, views: Views, trigger: bool) -> tuple[float, ...]:
    """The gate's own reserve, and its gaps at that level for an empty and an occupied scene."""
    table = gate_costs(deployment.profile, deployment.capacitor_f, 1)
    gate = WatchGate(views.kernels, 1000, table, trigger)
    # The gate counts on no more than a starter below the joining voltage, even if there is none.
    uncounted = (
        (table["join"] - table["floor"]) * (1 - 16 / table["starter_16ths"]) * (not deployment.starter)
    )
    gaps_s = (gate.routine_ms(gate.reserve, scene) / 1000 for scene in (EMPTY, OCCUPIED))
    return (gate.reserve + uncounted) * deployment.capacitor_f / 2e6, *gaps_s
