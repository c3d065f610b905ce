"""A quick estimate of how many sets of parts would fare at once, to choose the few that are worth a replay.

It follows each capacitor in steps of up to an hour, with the node's work spread evenly over a step. A node
that is on always pays its least power. Whatever its store gathers beyond a reserve goes on more work, up to
its most power. A node that runs down waits until the converter has switched on and it can afford to start.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.deployment import Deployment

MOST_STEPS = 9000
LEAST_STEPS = 300
USUAL_STEP_S = 300
_TINY = 1e-15


@dataclass(frozen=True)
class Needs:
    """Of a node. Each is a number, or an array with one for each set of parts."""

    start_j: np.ndarray | float  # from switching on to its first useful work
    reserve_j: np.ndarray | float  # above the floor
    idle_w: tuple[np.ndarray | float, np.ndarray | float]  # its least and most power, with nobody there
    busy_w: tuple[np.ndarray | float, np.ndarray | float]


class Step(NamedTuple):
    on: np.ndarray  # the share of the step
    power_w: np.ndarray  # while on
    volts: np.ndarray  # at its end


class SupplyEstimate:
    """The `choices` differ only in their parts."""

    def __init__(self, choices: Sequence[Deployment]) -> None:
        self._deployment = deployment = choices[0]
        profile, duration_s = deployment.profile, deployment.trace.duration_s
        steps = int(np.clip(duration_s / USUAL_STEP_S, LEAST_STEPS, MOST_STEPS))
        self.edges_s = np.linspace(0, duration_s, steps + 1)
        panels_cm2, capacitors_f, starters = np.transpose(
            [(choice.panel_cm2, choice.capacitor_f, choice.starter) for choice in choices]
        )
        self._first_f = np.where(starters, profile.starter_f, capacitors_f)  # which starts the node
        self._main_f = starters * capacitors_f  # which joins it later, if it is a starter
        self._join_volts = np.where(starters, profile.join_volts, profile.full_volts)
        areas_cm2, self._panel_of = np.unique(panels_cm2, return_inverse=True)
        supplies = (replace(deployment, panel_cm2=area_cm2).supply() for area_cm2 in areas_cm2)
        joules = [[s.totals(watts, self.edges_s) for watts in (s.offered_w, s.boosted_w)] for s in supplies]
        self._harvests_w = (
            np.transpose(joules, (2, 1, 0)) / self.edges_s[1]
        )  # [step, offered or boosted, panel]

    def steps(self, needs: Needs, busy: np.ndarray, events_j: np.ndarray) -> Iterator[Step]:
        """For each step, `busy` is the share with someone there, and `events_j` what else it must pay for."""
        costs, step_s = self._deployment.true_costs, self.edges_s[1]
        profile, first_f, main_f, join_volts = costs.profile, self._first_f, self._main_f, self._join_volts

        def joules(volts: float) -> np.ndarray:
            """That the node can reach, so not what a main capacitor holds below the joining voltage."""
            return (first_f * volts**2 + main_f * np.maximum(volts**2 - join_volts**2, 0)) / 2

        cold_j, floor_j, on_j, full_j, stored_j = map(
            joules,
            (
                profile.cold_volts,
                profile.off_volts,
                profile.on_volts,
                profile.full_volts,
                self._deployment.start_volts,
            ),
        )
        join_j = first_f * join_volts**2 / 2
        ready_j = np.maximum(on_j, joules(costs.floor_volts) + needs.start_j)
        can_start = ready_j <= full_j
        started_j = ready_j - needs.start_j
        first_rate = np.where(
            main_f, Costs(profile.with_detector()).leak_rate(first_f), costs.leak_rate(first_f)
        ).clip(max=1 / step_s)
        main_rate = costs.own_leak_rate
        filling_j = main_f * join_volts**2  # what it takes to bring an empty main capacitor up to join
        owed_j = filling_j * np.maximum(1 - self._deployment.start_volts / join_volts, 0)
        squared_volts = np.full(len(first_f), self._deployment.start_volts**2)
        is_on = np.zeros(len(first_f), bool)
        for harvests_w, share, event_j in zip(self._harvests_w, busy, events_j, strict=True):
            offered_w, boosted_w = harvests_w[:, self._panel_of]
            least_w, most_w = (
                idle_w + share * (busy_w - idle_w) + event_j / step_s
                for idle_w, busy_w in zip(needs.idle_w, needs.busy_w, strict=True)
            )
            joined = stored_j > join_j
            owed_j += ~joined * (filling_j - owed_j) * main_rate / 2 * step_s
            leak_w = (first_rate * first_f + joined * main_rate * main_f) * squared_volts / 2

            # While it is off, the store charges through the cold-start circuit and then the converter.
            cold_w = offered_w * profile.cold_efficiency - leak_w
            cold_s = np.maximum(cold_j - stored_j, 0) / np.maximum(cold_w, _TINY)
            warm_j = np.maximum(stored_j, cold_j)
            warm_w = boosted_w - np.maximum(leak_w, first_rate * cold_j)
            wait_s = np.where(is_on, 0, cold_s + np.maximum(ready_j - warm_j, 0) / np.maximum(warm_w, _TINY))
            run_s = np.maximum(step_s - wait_s, 0) * can_start
            charged_j = np.where(
                cold_s < step_s, warm_j + warm_w * (step_s - cold_s), stored_j + cold_w * step_s
            )

            stored_j = np.where(is_on, stored_j, np.maximum(stored_j - needs.start_j, started_j))
            net_w = boosted_w - np.maximum(leak_w, first_rate * floor_j) - least_w
            life_s = np.minimum((stored_j - floor_j) / np.maximum(-net_w, _TINY), run_s)
            stored_j += net_w * run_s
            paid_j = np.clip(stored_j - join_j, 0, owed_j)
            stored_j, owed_j = stored_j - paid_j, owed_j - paid_j
            extra_j = np.clip(stored_j - floor_j - needs.reserve_j, 0, (most_w - least_w) * run_s)
            # One that runs down on too weak a harvest goes on in fits and starts.
            duty = np.clip((net_w + least_w) / least_w, 0, 1) * (started_j - floor_j) / (ready_j - floor_j)
            is_on = (run_s > 0) & (stored_j > floor_j)
            stored_j = np.clip(
                np.where(run_s > 0, np.maximum(stored_j - extra_j, floor_j), charged_j), 0, full_j
            )
            above_j = np.maximum(stored_j - join_j, 0)
            squared_volts = 2 * ((stored_j - above_j) / first_f + above_j / (first_f + main_f))
            on = (life_s + duty * (run_s - life_s)) / step_s
            yield Step(on, least_w + extra_j / np.maximum(run_s, _TINY), np.sqrt(squared_volts))
