"""Replays and sizing of a node that watches for visitors, in words."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from specinf_host.inputs.timestamps import DAY_S
from specinf_host.replay import wording
from specinf_host.replay.verdict import SiteVerdict, life, print_parts, shopping_list
from specinf_host.simulation import spans
from specinf_host.simulation.power.deployment import (
    LARGEST_CAPACITOR_F,
    LARGEST_PANEL_CM2,
    Deployment,
    capacitors_up_to,
)
from specinf_host.simulation.watching import sizing
from specinf_host.simulation.watching.rivals import VisitComparison
from specinf_host.simulation.watching.run import Watch, WatchSummary
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.sizing import Estimate, Fit, Shares
from specinf_host.simulation.watching.views import Views

WORKS = sizing.USUAL_GOAL  # of what the light allows
PARTLY_WORKS = 0.5
NEARLY_BEST = 0.85  # of what the largest parts would give; advice aims at that, or halfway there if more
ADVICE_REPLAYS = 2
LEAST_GAIN = 0.04  # in the two shares together, that is worth a change of parts
ASSUMES_STARTER = (
    "These figures need a starter: a second, small capacitor and a switch. "
    "`--no-starter` gives those for one capacitor, and `--charged` those for one that you charge first."
)


class VisitStudy:
    """A deployment at a site, under each policy. `starter` is None to take one wherever it helps."""

    watches = True

    def __init__(self, deployment: Deployment, site: Site, views: Views, starter: bool | None = None) -> None:
        self.deployment, self.site, self.views = deployment, site, views
        self.model = views.model
        self.comparison = comparison = VisitComparison(deployment, site, views)
        self.policies, self.run, self.summary = comparison.policies, comparison.run, comparison.summary
        self._starter = starter

    @property
    def remarks(self) -> list[str]:
        site, conditions = self.site, self.site.conditions
        trigger = (
            f"The trigger misses {wording.percent(conditions.trigger_misses)} of movements and fires falsely "
            f"{conditions.false_triggers:g} times a day"
            if conditions.trigger
            else "There is no trigger"
        )
        return [
            f"{wording.counted(len(site.visits_s), 'visit')}, "
            f"{wording.duration(spans.total_s(site.occupied_s))} in all. " + " ".join(site.arrivals.remarks),
            f"{trigger}, and the host is away for "
            f"{wording.percent(spans.total_s(site.away_s) / site.trace.duration_s)} of the time.",
            *self.views.remarks,
        ]

    def with_suited_parts(self, keep_capacitor: bool = False) -> "VisitStudy":
        now = self.deployment
        capacitors_f = [now.capacitor_f] if keep_capacitor else capacitors_up_to(now.profile)
        starter = bool(self._starter) if keep_capacitor else self._starter  # add nothing to a user's parts
        [estimate] = sizing.best_for_each_panel(
            now, self.site, self.views, [now.panel_cm2], capacitors_f, [now.period_s], starter
        )
        return VisitStudy(estimate.deployment, self.site, self.views, self._starter)

    def policy_name(self, policy: str) -> str:
        if policy == "fixed":
            return f"a look every {self.comparison.best_fixed[0]:g} s"
        if policy == "trigger":
            return f"the trigger alone, resting {self.comparison.best_trigger[0]:g} s"
        return "specinf's gate" if policy == "price" else "knowing every visit ahead"

    def score_rows(self, summaries: list[Any]) -> list[list[str]]:
        rows = [["when to look", "visits caught", "median delay", "time found", "false alarms", "looks"]]
        for summary in summaries:
            delay = "" if summary.median_delay_s is None else wording.duration(summary.median_delay_s)
            shares = map(wording.percent, (summary.found, summary.false_alarms))
            caught = f"{summary.caught:,} of {summary.visits:,}"
            rows.append([self.policy_name(summary.policy), caught, delay, *shares, f"{summary.looks:,}"])
        most = sizing.bound(self.site, summaries[0].started_s)
        caught = f"{round(most.caught * summaries[0].visits):,} of {summaries[0].visits:,}"
        return rows + [["any schedule, at most", caught, "", wording.percent(most.found), "", ""]] * (
            len(rows) > 2
        )

    def verdict(self, watch: Watch) -> SiteVerdict:
        """A first charge happens only once, so what a brief one misses is not held against the node."""
        summary, site, started_s = watch.summary, self.site, watch.summary.started_s
        shares = sizing.shares_of(summary)
        most = sizing.in_light(site, after_s=started_s * (started_s < min(DAY_S, summary.duration_s / 4)))
        worse, better = sorted(share / (limit or 1) for share, limit in zip(shares, most, strict=True))
        stale = summary.false_alarms > sizing.most_false_alarms(site)
        headline = "This node will work here"
        if worse < PARTLY_WORKS:
            headline = "This node will not work here"
        elif better < WORKS:
            headline = "This node will work only part of the time"
        elif worse < WORKS:
            few = shares.caught < WORKS * most.caught
            headline += ", but miss some short visits" if few else ", but be late for some visits"
        elif stale:
            headline += ", but often show a visitor who has left"
        elif summary.dark_visits > 0.1 * summary.visits:
            headline += ", while there is light"
        works = worse >= WORKS and not stale
        findings = [*catches(summary), life(self.deployment, watch.history), *self._misses(watch)]
        findings += [ASSUMES_STARTER] * self.deployment.starter
        chosen, advice = self.deployment, []
        if works:
            advice = ["The parts need no change." + self._saving(shares)]
        elif site.in_light.any():
            chosen, advice = self._remedy(summary, stale)
        if summary.dark_visits:
            advice.append("To see in the dark it would need a lamp, which this replay does not model.")
        parts = shopping_list(chosen, self.model, site.conditions.trigger)
        return SiteVerdict(f"{headline}.", works, findings, advice, parts)

    def _misses(self, watch: Watch) -> list[str]:
        site, off_s = self.site, watch.history.off_s
        missed = np.isinf(watch.delays_s) & site.in_light
        off = missed & (spans.overlaps_s(off_s, site.visits_s) > np.diff(site.visits_s)[:, 0] / 2)
        early = off & (site.visits_s[:, 0] < watch.summary.started_s)
        causes = {
            "in the dark": watch.summary.dark_visits,
            "before it first starts": int(early.sum()),
            "while it is out of energy": int((off & ~early).sum()),
            "while it is on, but between looks or unrecognised": int((missed & ~off).sum()),
        }
        told = [f"{count:,} {cause}" for cause, count in causes.items() if count]
        return [f"It misses {', and '.join(told)}."] if told else []

    def _estimates(self, panel_cm2: float) -> list[Estimate]:
        largest = replace(self.deployment, capacitor_f=LARGEST_CAPACITOR_F, panel_cm2=panel_cm2)
        return sizing.estimate_panels(largest, self.site, self.views, [largest.period_s], self._starter)

    def _saving(self, shares: Shares) -> str:
        for parts, hoped in self._estimates(self.deployment.panel_cm2):
            if hoped.reach(shares) and parts.panel_cm2 <= self.deployment.panel_cm2 / 2:
                return " A much smaller panel may do as well: `specinf-host size` finds the smallest."
        return ""

    def _remedy(self, summary: WatchSummary, stale: bool) -> tuple[Deployment, list[str]]:
        """The parts to buy, and why. An estimate picks them, and a replay checks them."""
        now, site = self.deployment, self.site
        estimates = self._estimates(max(now.panel_cm2, LARGEST_PANEL_CM2 * now.trace.is_light))
        utmost = max(estimates, key=lambda estimate: sum(estimate.shares)).shares
        if not utmost.reach(sizing.in_light(site, PARTLY_WORKS)):
            return now, ["No panel or capacitor would be enough. Try more light, or a board that draws less."]
        shares = sizing.shares_of(summary)
        halfway = np.minimum(np.mean([shares, utmost], axis=0), utmost)
        goal = Shares(*np.maximum(np.multiply(utmost, NEARLY_BEST), halfway))
        hopeful = [
            estimate for estimate in estimates if estimate.shares.reach(goal) and estimate.deployment != now
        ]
        fits = islice(
            sizing.replays(hopeful, goal, site, self.views, lambda _: None), ADVICE_REPLAYS * bool(hopeful)
        )
        best = max(fits, key=lambda fit: (fit.meets(goal), sum(fit.shares)), default=None)
        gain = sum(best.shares) - sum(shares) if best else 0
        if not best or not (gain >= LEAST_GAIN or (stale and best.meets(goal))):
            lacks_trigger = now.profile.trigger_pin and not site.conditions.trigger
            remedy = "a trigger or a shorter `--period`" if lacks_trigger else "a shorter `--period`"
            return now, [f"Other parts would do no better. Try {remedy}, and the model on your own footage."]
        return best.deployment, [
            f"Change to {wording.parts(best.deployment)}. Replayed, they catch {share_words(best.shares)}."
        ]

    def size(self, goal: Shares, periods_s: list[float], progress: Callable[[str], None]) -> list[Fit]:
        """The parts that were replayed, of which only the last can meet the goal."""
        progress("Estimating every stock panel and capacitor.")
        estimates = sizing.estimate_panels(self.deployment, self.site, self.views, periods_s, self._starter)

        def announce(deployment: Deployment) -> None:
            progress(f"Replaying {wording.parts(deployment)}.")

        return list(sizing.replays(estimates, goal, self.site, self.views, announce))

    def print_fit(self, fit: Fit) -> None:
        console, deployment = wording.console(), fit.deployment
        console.print(
            f"\nThe smallest that meet the goal: {wording.parts(deployment)}, "
            f"with --period {deployment.period_s:g}.",
            style="bold green",
        )
        if fit.week_start_s is not None:
            console.print(
                "Over the whole trace, by an estimate that a replay has corrected, "
                f"it catches {share_words(fit.shares)}."
            )
            console.print(f"In its hardest week, from {wording.day(deployment.trace, fit.week_start_s)}:")
        console.print("\n".join(catches(fit.summary) + [ASSUMES_STARTER] * deployment.starter), end="\n\n")
        print_parts(shopping_list(deployment, self.model, self.site.conditions.trigger))

    def fit_fields(self, fit: Fit) -> dict[str, Any]:
        if fit.week_start_s is None:
            return fit.summary.fields()
        visits = len(self.site.visits_s)
        whole = {"visits": visits, "caught": round(fit.shares.caught * visits), "found": fit.shares.found}
        return whole | {
            "estimated": True,
            "hardest_week": fit.summary.fields() | {"start_s": fit.week_start_s},
        }


def share_words(shares: Shares) -> str:
    named = zip(shares, ("the visits", "the occupied time"), strict=True)
    return " and ".join(f"{wording.percent(share)} of {name}" for share, name in named if share) or "nothing"


def catches(summary: WatchSummary) -> list[str]:
    caught = f"It catches {summary.caught:,} of {wording.counted(summary.visits, 'visit')}"
    if summary.median_delay_s is None:
        return [f"{caught}."]
    return [
        f"{caught}, half of them within {wording.duration(summary.median_delay_s)}, "
        f"and gets a picture of {summary.pictured:,}.",
        f"It shows someone for {wording.percent(summary.found)} of the occupied time, and wrongly for "
        f"{wording.percent(summary.false_alarms)} of the empty time.",
    ]
