"""Finds the smallest panels and capacitors with which a replay meets a goal."""

import math
import os
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from specinf_host.simulation.answers import rivals
from specinf_host.simulation.answers.bound import Bound
from specinf_host.simulation.answers.frontier import Point, frontier_of
from specinf_host.simulation.answers.run import replay
from specinf_host.simulation.power.deployment import Deployment, capacitors_up_to, panels_up_to
from specinf_host.simulation.power.estimate import Needs, SupplyEstimate
from specinf_host.simulation.rig import Summary
from specinf_host.simulation.scenes import Scenes
from specinf_host.simulation.workers import Workers

AS_GOOD = 0.99
SPARE_CAPACITORS = 2  # tried beyond the one with which the bound needs the least panel

Trial = tuple[Deployment, Summary]


@dataclass(frozen=True)
class Goal:
    """Counts over the whole trace."""

    answered: int = 0
    correct: int = 0

    def met_by(self, summary: Summary) -> bool:
        return summary.answered >= self.answered and summary.correct >= self.correct


class PartsSearch:
    """Stock sizes up to those of `largest`. The bound rules out most, and only the rest are replayed."""

    def __init__(self, largest: Deployment, scenes: Scenes) -> None:
        self._largest = largest
        self._scenes = scenes
        self.capacitors_f = capacitors_up_to(largest.profile, largest.capacitor_f)
        self.panels_cm2 = panels_up_to(largest)
        self._cheapest = [Point(scenes.cheapest_j(largest.true_costs), 1)]

    def most_answered(self) -> int:
        """A bound on what any of the parts could do."""
        bounds = (self._bound(capacitor_f, self.panels_cm2[-1]) for capacitor_f in self.capacitors_f)
        return math.floor(max(bound.plan(self._cheapest).answered for bound in bounds))

    def fits(self, goal: Goal) -> list[Trial]:
        """For each capacitor worth trying, the smallest panel that meets the goal, or else the largest."""
        searches = self._searches(goal)
        workers = max(min(len(searches), os.cpu_count() or 1), 1)
        with Workers(workers, _adopt, self._largest, self._scenes) as pool:
            return [
                (replace(self._largest, capacitor_f=capacitor_f, panel_cm2=panel_cm2), summary)
                for capacitor_f, panel_cm2, summary in pool.map(partial(_search, goal), searches)
            ]

    def _searches(self, goal: Goal) -> list[tuple[float, list[float]]]:
        """Capacitors, each with the panels that the bound leaves open for it."""
        firsts = [
            bisect_left(self.panels_cm2, True, key=partial(self._might_meet, goal, capacitor_f))
            for capacitor_f in self.capacitors_f
        ]
        last = firsts.index(min(firsts)) + SPARE_CAPACITORS
        panels = [self.panels_cm2[first:] for first in firsts[: last + 1]]
        return [search for search in zip(self.capacitors_f, panels, strict=False) if search[1]]

    def _bound(self, capacitor_f: float, panel_cm2: float) -> Bound:
        return Bound(replace(self._largest, capacitor_f=capacitor_f, panel_cm2=panel_cm2))

    def _might_meet(self, goal: Goal, capacitor_f: float, panel_cm2: float) -> bool:
        bound = self._bound(capacitor_f, panel_cm2)
        if bound.plan(self._cheapest).answered + 1 < max(goal.answered, goal.correct):
            return False
        if not goal.correct:
            return True
        frontier = frontier_of(self._scenes, self._largest.scenes)
        points = frontier.points(self._largest.true_costs, rivals.all_depths(self._scenes.kernels))
        return bound.plan(points).with_luck(frontier.sample) >= goal.correct


def smallest(fits: list[Trial], goal: Goal) -> list[Trial]:
    """Of fits in order of capacitor, those that meet the goal with less panel than any before them."""
    kept: list[Trial] = []
    for deployment, summary in fits:
        if goal.met_by(summary) and (not kept or deployment.panel_cm2 < kept[-1][0].panel_cm2):
            kept.append((deployment, summary))
    return kept


def with_suited_capacitor(deployment: Deployment, scenes: Scenes) -> Deployment:
    """The smallest with which, by a quick estimate, a node would answer as many scenes as with any."""
    costs, period_s = deployment.true_costs, deployment.period_s
    choices = [replace(deployment, capacitor_f=size_f) for size_f in capacitors_up_to(deployment.profile)]
    estimate = SupplyEstimate(choices)
    answer_j = scenes.cheapest_j(costs) + costs.waking_j(period_s)
    sleep_w = costs.sleep_w(period_s)
    powers_w = sleep_w, sleep_w + answer_j / period_s
    start_j = 2 * (costs.boot_j + costs.start_j + answer_j)
    nothing = np.zeros(len(estimate.edges_s) - 1)
    steps = estimate.steps(Needs(start_j, start_j, powers_w, powers_w), nothing, nothing)
    work = np.sum([step.on * (step.power_w - sleep_w) for step in steps], axis=0)
    return choices[np.argmax(work >= AS_GOOD * work.max())]


_adopted: tuple[Deployment, Scenes]  # in a worker, so that its searches share what the scenes remember


def _adopt(largest: Deployment, scenes: Scenes) -> None:
    global _adopted
    _adopted = largest, scenes


def _search(goal: Goal, search: tuple[float, list[float]]) -> tuple[float, float, Summary]:
    largest, scenes = _adopted
    capacitor_f, panels_cm2 = search

    @cache
    def summary(panel_cm2: float) -> Summary:
        return replay(replace(largest, capacitor_f=capacitor_f, panel_cm2=panel_cm2), scenes)

    def meets(panel_cm2: float) -> bool:
        return goal.met_by(summary(panel_cm2))

    # The gate comes close to the bound, so the first panels are much the likeliest.
    panel_cm2 = next(filter(meets, panels_cm2[:2]), None)
    if panel_cm2 is None:
        last = len(panels_cm2) - 1
        panel_cm2 = panels_cm2[
            bisect_left(panels_cm2, True, 2, last, key=meets) if meets(panels_cm2[-1]) else last
        ]
    return capacitor_f, panel_cm2, summary(panel_cm2)
