"""Other ways to spend a node's energy. Each is a gate for the same firmware, on the same board."""

from dataclasses import dataclass
from typing import Any

from specinf_host.simulation.answers.frontier import Depth
from specinf_host.simulation.answers.run import Policy
from specinf_node.energy.gate import Gate
from specinf_node.vision.network import Network


@dataclass(frozen=True)
class RivalOptions:
    """What a rival may borrow from the price gate."""

    layers: bool = False  # the host may ask for whatever the store can pay for
    batches: bool = False  # it plans its sleeps as the price gate does, and does not wake for every scene
    exit_price: int | None = None  # it stops early where a stage is not worth this constant price


@dataclass(frozen=True)
class DepthRule:
    """Makes a gate that runs the first of `depths` that it can afford.

    Unless it `checks`, the gate does not look at the voltage at all.
    """

    depths: tuple[Depth, ...]
    options: RivalOptions
    checks: bool = True

    def __call__(self, model: Any, period_ms: int, costs: dict[str, int]) -> Gate:
        return _DepthGate(model, period_ms, costs, self)


class _DepthGate(Gate):
    """It knows its costs, and keeps as much to wake again as the price gate does."""

    def __init__(self, model: Any, period_ms: int, costs: dict[str, int], rules: DepthRule) -> None:
        super().__init__(model, period_ms, costs)
        self._depths = [(level, exit, sum(self._stages[level][:exit])) for level, exit in rules.depths]
        self._options = rules.options
        self._checks = rules.checks
        self._exit = 0
        # It must gather enough for its own cheapest answer, which may not be the model's.
        self._baseline += min(cost for _, _, cost in self._depths) - self._cheapest

    def _choose(self, spare: int) -> bool:
        for level, exit, cost in self._depths:
            if self._spend(cost):
                self.level, self._exit = level, exit
                self._left *= self._options.layers
                return True
        return False

    def deepen(self, network: Network) -> bool:
        price = self._options.exit_price
        self._measurable = network.exit == self._exit
        return network.exit < self._exit and (price is None or network.worth_deeper(price))

    def _usable(self, millivolts: int) -> int:
        return super()._usable(millivolts) if self._checks else 1 << 29

    def _plan_sleep(self, millivolts: int) -> None:
        if self._options.batches:
            super()._plan_sleep(millivolts)
        else:
            self.deep = self._reboots
            self._periods = 1


def checkpoint(model: Any, options: RivalOptions) -> Policy:
    """The finest level and the whole network. Its checkpoints are free: a brown-out costs it only a boot."""
    full = len(model.LEVELS) - 1, model.STAGES
    return Policy("checkpoint", DepthRule((full,), options, checks=options.batches), resumes=True)


def greedy(model: Any, options: RivalOptions) -> Policy:
    """The most accurate depth that the store can pay for now."""
    depths = sorted(all_depths(model), key=lambda depth: -model.ACCURACY[depth[0]][depth[1] - 1])
    return Policy("greedy", DepthRule(tuple(depths), options))


def fixed(depth: Depth, options: RivalOptions) -> Policy:
    return Policy("fixed", DepthRule((depth,), options))


def all_depths(model: Any) -> list[Depth]:
    return [(level, exit) for level in range(len(model.LEVELS)) for exit in range(1, model.STAGES + 1)]
