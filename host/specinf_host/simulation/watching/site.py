"""What happens around a watching node, whatever its parts: visitors, darkness, its trigger and its host."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from specinf_host.inputs.arrivals import Arrivals, merged
from specinf_host.inputs.footage import PERIOD_S
from specinf_host.inputs.timestamps import DAY_S
from specinf_host.inputs.trace import Trace
from specinf_host.simulation import spans
from specinf_host.simulation.watching.views import Views

DARK_BELOW = {"lux": 5, "W/m2": 5 / 120, "W": -math.inf}  # a trace of power says nothing of the light

# A visitor moves as it arrives, and again every so often. In between it keeps still, and fires no trigger.
MOVES_FOR_S = 6
MOVES_EVERY_S = 60
FIRES_EVERY_S = 2
ABSENCE_S = 15 * 60  # of a host
ASSUMED_VISITS_A_DAY = 24  # of light
ASSUMED_VISIT_S = 180
SEED = 1


@dataclass(frozen=True)
class Conditions:
    """What goes wrong. The defaults are assumed."""

    trigger: bool = True
    trigger_misses: float = 0.1  # the share of movements that fire nothing
    false_triggers: float = 24  # a day
    host_away: float = 0.01  # the share of the time
    noise_mv: float = 3  # the standard deviation of a reading of the voltage


@dataclass(frozen=True, eq=False)
class Site:
    trace: Trace
    arrivals: Arrivals
    conditions: Conditions = Conditions()

    @classmethod
    def assumed(cls, trace: Trace, conditions: Conditions) -> "Site":
        """With visits at random times in the light, for a user who has no table of them."""
        dice = np.random.default_rng(SEED)
        lit_s = _lit_s(trace) if _lit_s(trace).size else np.array([[0, trace.duration_s]])
        total_s = spans.total_s(lit_s)
        count = max(round(ASSUMED_VISITS_A_DAY * total_s / DAY_S), 1)
        into_s = (np.arange(count) + dice.uniform(0.2, 0.8, count)) * total_s / count
        starts_s = np.interp(into_s, spans.covered_s(lit_s, lit_s).ravel(), lit_s.ravel())
        lengths_s = min(ASSUMED_VISIT_S, total_s / 8) * dice.lognormal(0, 0.7, count)
        spans_s = np.stack([starts_s, np.minimum(starts_s + lengths_s, trace.duration_s)], 1)
        remark = "The visits are made up, about one in each hour of light: give --visits or --visits-column."
        return cls(trace, Arrivals(spans_s, (remark,)), conditions)

    @property
    def visits_s(self) -> np.ndarray:
        return self.arrivals.spans_s

    @cached_property
    def occupied_s(self) -> np.ndarray:
        return merged(self.visits_s)

    @cached_property
    def dark_s(self) -> np.ndarray:
        return spans.without(np.array([[0, self.trace.duration_s]]), _lit_s(self.trace))

    @cached_property
    def visible_s(self) -> np.ndarray:
        """When a camera could see a visitor."""
        return spans.without(self.occupied_s, self.dark_s)

    @cached_property
    def in_light(self) -> np.ndarray:
        """For each visit, whether a camera could see any of it."""
        return spans.overlaps_s(self.visible_s, self.visits_s) > 0

    @cached_property
    def away_s(self) -> np.ndarray:
        """When the host is out of reach: one absence at a random place in each of some equal turns."""
        share, duration_s = self.conditions.host_away, self.trace.duration_s
        count = round(share * duration_s / ABSENCE_S) or int(share * duration_s >= 60 or share > 0.05)
        if not count:
            return spans.NEVER
        places = np.arange(count) + np.random.default_rng([SEED, 1]).random(count) * (1 - share)
        return merged(np.stack([places, places + share], 1) * duration_s / count)

    def part(self, start_s: float, end_s: float) -> "Site":
        visits_s = self.visits_s[(self.visits_s[:, 1] > start_s) & (self.visits_s[:, 0] < end_s)]
        arrivals = replace(self.arrivals, spans_s=visits_s.clip(start_s, end_s) - start_s)
        return replace(self, trace=self.trace.part(start_s, end_s), arrivals=arrivals)

    def view(self, views: Views, now_s: float) -> bytes:
        edge = bisect_right(self._visible_edges_s, now_s)
        if not edge % 2:
            return views.dark if bisect_right(self._dark_edges_s, now_s) % 2 else views.empty
        visit = bisect_right(self._starts_s, now_s) - 1
        moves, into_s = divmod(now_s - self._starts_s[visit], MOVES_EVERY_S)
        moved_s = moves * MOVES_FOR_S + min(into_s, MOVES_FOR_S)
        return views.visitor(7 * visit + int(moved_s / PERIOD_S))

    def next_firing_s(self, now_s: float) -> float:
        return self._firings_s[bisect_left(self._firings_s, now_s)]

    def host_is_near(self, now_s: float) -> bool:
        return not bisect_right(self._away_edges_s, now_s) % 2

    @cached_property
    def _firings_s(self) -> list[float]:
        dice, conditions = np.random.default_rng([SEED, 2]), self.conditions
        firings_s = [
            dice.random(round(conditions.false_triggers * self.trace.duration_s / DAY_S))
            * self.trace.duration_s
        ]
        for start_s, end_s in self.occupied_s:
            moves_s = np.add.outer(
                np.arange(start_s, end_s, MOVES_EVERY_S), range(0, MOVES_FOR_S, FIRES_EVERY_S)
            )
            moves_s = moves_s[dice.random(len(moves_s)) >= conditions.trigger_misses]
            firings_s.append(moves_s[moves_s < end_s])
        return [*np.sort(np.concatenate(firings_s)).tolist(), math.inf]

    # Lists are searched several times quicker than arrays, one time at a time.

    @cached_property
    def _starts_s(self) -> list[float]:
        return self.occupied_s[:, 0].tolist()

    @cached_property
    def _visible_edges_s(self) -> list[float]:
        return self.visible_s.ravel().tolist()

    @cached_property
    def _dark_edges_s(self) -> list[float]:
        return self.dark_s.ravel().tolist()

    @cached_property
    def _away_edges_s(self) -> list[float]:
        return self.away_s.ravel().tolist()


def _lit_s(trace: Trace) -> np.ndarray:
    """A gap in a trace harvests nothing, and is dark too."""
    return spans.where(trace.times_s, trace.values >= DARK_BELOW[trace.quantity])
