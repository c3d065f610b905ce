"""Replays a deployment under each policy, with every rival tuned in hindsight on that very trace."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from specinf_host.observer import Observer
from specinf_host.simulation.answers import rivals
from specinf_host.simulation.answers.bound import Bound
from specinf_host.simulation.answers.frontier import Frontier, Point, frontier_of
from specinf_host.simulation.answers.rivals import RivalOptions
from specinf_host.simulation.answers.run import PRICE, AnswerRun, Policy, replay
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.rig import Summary
from specinf_host.simulation.scenes import Scenes

POLICIES = ("price", "checkpoint", "greedy", "fixed", "bound")
EXIT_PRICE_FACTORS = (1, 6)  # times the model's own price


class AnswerComparison:
    def __init__(self, deployment: Deployment, scenes: Scenes) -> None:
        self._deployment = deployment
        self._scenes = scenes
        self._summaries: dict[Policy, Summary] = {}

    def summary(self, name: str) -> Summary:
        return self._bound_summary() if name == "bound" else self._replay(self._tuned(name))

    def run(self, name: str, observer: Observer) -> AnswerRun:
        """The tuned policy's run. `bound` has none."""
        return AnswerRun(self._deployment, self._scenes, observer, self._tuned(name))

    def _tuned(self, name: str) -> Policy:
        if name == "price":
            return PRICE
        if name == "fixed":
            return self._best_fixed()
        rival = {"checkpoint": rivals.checkpoint, "greedy": rivals.greedy}[name]
        make = partial(rival, self._scenes.kernels)
        return make(self._best_options(make, RivalOptions()))

    def _best_options(self, make: Callable[[RivalOptions], Policy], options: RivalOptions) -> RivalOptions:
        """Settle one option at a time, with the others at their best so far."""
        prices = [round(self._scenes.kernels.DEFAULT_PRICE * factor) for factor in EXIT_PRICE_FACTORS]
        choices: dict[str, list[Any]] = {
            "batches": [False, True],
            "exit_price": prices,
            "layers": [False, True],
        }
        for name, values in choices.items():
            tried = [options, *(replace(options, **{name: value}) for value in values)]
            options = max(tried, key=lambda options: self._score(make(options)))
        return options

    def _replay(self, policy: Policy) -> Summary:
        if policy not in self._summaries:
            self._summaries[policy] = replay(self._deployment, self._scenes, policy=policy)
        return self._summaries[policy]

    def _score(self, policy: Policy) -> int:
        return self._replay(policy).correct

    def _best_fixed(self) -> Policy:
        """Try the depths in the order of their own bounds, until none is left that could win.

        Then give early exit to the whole network at the best depth's level, and at the one above it.
        """
        costs, kernels = self._deployment.true_costs, self._scenes.kernels
        bounds = {
            (depth, layers): self._bound.plan(self._frontier.points(costs, [depth], layers))
            for depth in rivals.all_depths(kernels)
            for layers in (False, True)
        }
        (depth, layers), *others = sorted(bounds, key=lambda choice: bounds[choice].correct, reverse=True)
        options = max(
            (RivalOptions(layers, batches) for batches in (False, True)),
            key=lambda options: self._score(rivals.fixed(depth, options)),
        )
        best = rivals.fixed(depth, options)
        for choice in others:
            rival = rivals.fixed(choice[0], replace(options, layers=choice[1]))
            might_win = bounds[choice].with_luck(self._frontier.sample, sigmas=1) > self._score(best)
            if might_win and self._score(rival) > self._score(best):
                best, (depth, layers) = rival, choice
        exiting = [
            rivals.fixed(
                (level, kernels.STAGES),
                RivalOptions(layers, options.batches, round(kernels.DEFAULT_PRICE * factor)),
            )
            for level in range(depth[0], min(depth[0] + 2, len(kernels.LEVELS)))
            for factor in EXIT_PRICE_FACTORS
        ]
        return max([best, *exiting], key=self._score)

    def _bound_summary(self) -> Summary:
        deployment = self._deployment
        points = self._frontier.points(deployment.true_costs, rivals.all_depths(self._scenes.kernels))
        plan = self._bound.plan(points)
        cheapest = Point(self._scenes.cheapest_j(deployment.true_costs), 1)
        answered = math.ceil(self._bound.plan([cheapest]).answered - 1e-6)
        return Summary(
            policy="bound",
            duration_s=deployment.trace.duration_s,
            offered_j=deployment.supply().offered_j,
            ledger_j=self._bound.ledger_j(plan),
            scenes=deployment.scenes,
            answered=answered,
            correct=min(math.ceil(plan.with_luck(self._frontier.sample)), answered),
            brownouts=0,
        )

    @cached_property
    def _frontier(self) -> Frontier:
        return frontier_of(self._scenes, self._deployment.scenes)

    @cached_property
    def _bound(self) -> Bound:
        return Bound(self._deployment)
