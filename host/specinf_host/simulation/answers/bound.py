"""The most right answers that any gate could give, if it knew the whole trace but not the labels.

It is a linear programme over blocks of scenes, and every simplification in it favours the gate: an idle
node loses the least that it could, the converter switches on with no delay after the first time, and
within a block the capacitor has no limits. Like the firmware, the gate captures at most once a period.

One more row limits the whole trace: the answers get no more than is left after the cheapest way to idle.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from specinf_host.simulation.answers.frontier import Point
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.harvest import wait_for_tools
from specinf_node.protocol.packets import BACKLOG

BLOCKS = 1000
LONGEST_BLOCK_S = 3600
LONGEST_WAKE_S = 0.5
LUCK_SIGMAS = 3  # a real gate may happen on easier scenes than the mean


class SpendingPlan(NamedTuple):
    answered: float
    correct: float  # expected
    spent_j: np.ndarray  # in each block

    def with_luck(self, sample: int | None, sigmas: float = LUCK_SIGMAS) -> float:
        """`sample` is the number of images that the accuracies came from, if that was not all of them."""
        if self.answered <= 0:
            return 0
        accuracy = (self.correct + 1) / (self.answered + 2)
        variance = accuracy * (1 - accuracy) * self.answered * (1 + self.answered / (sample or math.inf))
        return self.correct + sigmas * math.sqrt(variance)


class Bound:
    def __init__(self, deployment: Deployment) -> None:
        costs, period_s = deployment.true_costs, deployment.period_s
        supply = deployment.supply()
        # Until the firmware first starts, no policy has any say.
        supply.charge()
        if not supply.draw(supply.load("boot", supply.profile.active_mw), supply.profile.boot_ms / 1000):
            wait_for_tools(supply)
        floor_j = supply.joules(supply.profile.off_volts)
        self._room_j = supply.full_j - floor_j

        first = deployment.scenes if supply.ended else int(supply.now_s / period_s)
        blocks = min(deployment.scenes - first, max(BLOCKS, round(supply.end_s / LONGEST_BLOCK_S)))
        edges = np.linspace(first, deployment.scenes, blocks + 1).round()
        edges_s = np.clip(edges * period_s, supply.now_s, supply.end_s)
        self._scenes = np.diff(edges)
        self._kept = np.exp(-supply.leak_rate * np.diff(edges_s))

        # The charge below the floor leaks too. That is taken from the harvest, or in the dark from answers.
        floor_w = floor_j * supply.leak_rate
        harvest_w = np.maximum(supply.boosted_w - floor_w, 0)
        dark_leak_j = supply.totals(np.maximum(floor_w - supply.boosted_w, 0), edges_s) / self._scenes
        # A node that does not answer sleeps, or is off and pays a boot for each charge up to switching on.
        boots_w = harvest_w * min(costs.boot_j / (supply.joules(supply.profile.on_volts) - floor_j), 1)
        idle_j = supply.totals(np.minimum(boots_w, costs.watts(supply.profile.deep_sleep_mw)), edges_s)
        running_j = np.cumsum(np.maximum(supply.totals(harvest_w, edges_s) - idle_j, 0))
        running_j += max(supply.stored_j - floor_j, 0)
        self._harvest_j = np.diff(np.maximum(running_j - costs.start_j, 0), prepend=0)

        self._ledger_j = ledger_j = supply.ledger_j()  # of all that no plan can change
        if blocks:
            ledger_j["stored"] = min(supply.stored_j, floor_j)
            ledger_j["converter"] += supply.totals(supply.offered_w - supply.boosted_w, edges_s).sum()
            ledger_j["leakage"] += supply.totals(supply.boosted_w - harvest_w, edges_s).sum()
            ledger_j["sleep"] += np.minimum(idle_j, supply.totals(harvest_w, edges_s)).sum()
            ledger_j["boot"] += min(costs.start_j, running_j[-1])

        asleep_j = costs.watts(supply.profile.light_sleep_mw) * max(period_s - LONGEST_WAKE_S, 0)
        asleep_j += costs.confirming_j(BACKLOG)
        self._waking_j = np.minimum(
            np.maximum(asleep_j + dark_leak_j - idle_j / self._scenes, 0),
            costs.boot_j + costs.start_j - costs.broadcast_j - costs.storing_j,
        )

        # Work takes the place of light sleep while it lasts, so only this share of its cost is extra.
        profile = supply.profile
        awake_w = min(
            map(costs.watts, (profile.active_mw, profile.capture_mw, profile.send_mw, profile.listen_mw))
        )
        up_w = min(costs.watts(profile.light_sleep_mw), awake_w)
        self._extra = 1 - up_w / awake_w
        gathered_j = supply.totals(harvest_w, edges_s)
        reboot_j = self._extra * (costs.boot_j + costs.start_j)
        lost_j = _least_idle_j(up_w * np.diff(edges_s), gathered_j, reboot_j, self._room_j)
        self._total_j = max(supply.stored_j - floor_j, 0) + gathered_j.sum() - lost_j

    def plan(self, points: list[Point]) -> SpendingPlan:
        """The best use of answers of these kinds. The unknowns are their counts, and each block's store."""
        blocks = len(self._scenes)
        if not blocks:
            return SpendingPlan(0, 0, np.zeros(0))
        joules, accuracy = np.transpose(points)
        answer_j = np.add.outer(self._waking_j, joules)
        unit_j = answer_j.min()  # so that the solver's tolerances mean little
        counts = sparse.kron(sparse.eye(blocks), np.ones((1, len(points))))
        spending = counts @ sparse.diags((self._kept[:, None] * answer_j).ravel() / unit_j)
        storing = sparse.eye(blocks) - sparse.diags(self._kept[1:], -1, (blocks, blocks))
        in_all = sparse.coo_matrix(np.tile(self._extra * joules / unit_j, (1, blocks)))
        limits = np.zeros((answer_j.size + blocks, 2))
        limits[:, 1] = np.append(np.full(answer_j.size, np.inf), np.full(blocks, self._room_j / unit_j))
        solution = linprog(
            -np.append(np.tile(accuracy, blocks), np.zeros(blocks)),
            A_ub=sparse.bmat([[spending, storing], [counts, None], [in_all, None]]),
            b_ub=np.hstack([self._harvest_j / unit_j, self._scenes, self._total_j / unit_j]),
            bounds=limits,
        )
        answers = solution.x[: answer_j.size]
        return SpendingPlan(
            answers.sum(), -solution.fun, (answers.reshape(answer_j.shape) * answer_j).sum(axis=1)
        )

    def ledger_j(self, plan: SpendingPlan) -> dict[str, float]:
        """Follow the store through a plan. If that spends what is not there, the sum exceeds the offer."""
        ledger_j = self._ledger_j | {"answers": float(plan.spent_j.sum())}
        stored_j = 0.0
        for kept, harvest_j, spent_j in zip(self._kept, self._harvest_j, plan.spent_j, strict=True):
            ledger_j["leakage"] += (1 - kept) * (stored_j - spent_j)
            stored_j = kept * (stored_j - spent_j) + harvest_j
            ledger_j["spilled"] += max(stored_j - self._room_j, 0)
            stored_j = min(max(stored_j, 0), self._room_j)
        ledger_j["stored"] += stored_j
        return {account: float(joules) for account, joules in ledger_j.items()}


def _least_idle_j(up_j: np.ndarray, gathered_j: np.ndarray, reboot_j: float, room_j: float) -> float:
    """The least that any node loses over some blocks, whatever it answers.

    A block costs `up_j` unless a spell of deep sleep or of no power touches it. Such a spell costs a reboot,
    and whatever its inner blocks gather beyond the store's room. One that never ends loses all they gather.
    """
    running_j = np.cumsum(gathered_j)
    least_j = np.zeros(len(up_j) + 1)  # before each block, for a node that can answer by then
    for last in range(len(up_j)):
        inner_j = running_j[last] - gathered_j[last] - running_j[: last + 1]  # by the spell's first block
        after_spell_j = (least_j[: last + 1] + np.maximum(inner_j - room_j, 0)).min() + reboot_j
        least_j[last + 1] = min(least_j[last] + up_j[last], after_spell_j)
    return float((least_j[:-1] + gathered_j.sum() - running_j).min(initial=least_j[-1]))
