"""Other ways to decide when to look. Each is a gate for the same firmware, which pays for the same things."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from specinf_host.observer import Observer
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.mains import Mains
from specinf_host.simulation.watching.run import PRICE, Schedule, Watch, WatchSummary
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.views import Views
from specinf_node.energy.watching import EMPTY, LONGEST_MS, OCCUPIED, UNSURE, WatchGate

FIXED_PERIODS_S = (900, 450, 240, 120, 60, 30, 15, 8, 4, 2, 1)
RESTS_S = (900, 450, 240, 120, 60, 30)  # for which the trigger alone is not heeded once it has found someone
MOST_LOOKS = 100_000  # that a fixed period may take in a trace
LEAST_GAIN = 0.002  # of the occupied time, for a shorter wait to be better
TIMEOUT_MS = 120_000  # of quiet, after which a look checks that someone is still there
RETRY_MS = (500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000)  # while the clairvoyant's looks mislead it


class _Rival(WatchGate):
    """It keeps nothing back for the next arrival. `given` is what it has been told in hindsight."""

    def __init__(
        self, given: Any, model: Any, period_ms: int, costs: dict[str, int], trigger: bool, clock: Mains
    ) -> None:
        super().__init__(model, period_ms, costs, trigger)
        self._arrival = self._stages[0][0]
        self._given = given
        self._clock = clock


class _Fixed(_Rival):
    """Given its period in seconds."""

    def _sleep_ms(self, millivolts: int, scene: int, doubted: bool) -> int:
        return round(1000 * self._given)


class _TriggerAlone(_Rival):
    """A trail camera with a timeout. Given how many seconds to rest once it has found someone."""

    def _sleep_ms(self, millivolts: int, scene: int, doubted: bool) -> int:
        if self.trusting:  # its rest is over
            self.armed, self._trust_ms = True, 0
            return TIMEOUT_MS
        if scene == UNSURE or doubted or not self._looking:
            return super()._sleep_ms(millivolts, scene, doubted)
        if scene == EMPTY:
            return LONGEST_MS
        self._trust_ms = LONGEST_MS
        return round(1000 * self._given)


class _Clairvoyant(_Rival):
    """Given when visits start and end, it looks then until the node believes it, and takes no picture."""

    _misled = 0  # looks in a row

    def picture_bytes(self, millivolts: int) -> int:
        return 0

    def _sleep_ms(self, millivolts: int, scene: int, doubted: bool) -> int:
        now_s, edges_s = self._clock.now_s, self._given
        edge = bisect_right(edges_s, now_s)
        sleep_ms = int(1000 * (edges_s[edge] - now_s)) + 1 if edge < len(edges_s) else LONGEST_MS
        if scene == (OCCUPIED if edge % 2 else EMPTY):
            self._misled = 0
            return sleep_ms
        if not self._looking:
            return min(sleep_ms, self._retry_ms)
        self._misled += 1
        return min(sleep_ms, RETRY_MS[: self._misled][-1])


def _fixed(period_s: float) -> Schedule:
    return Schedule("fixed", partial(_Fixed, period_s), uses_trigger=False)


def _trigger_alone(rest_s: float) -> Schedule:
    return Schedule("trigger", partial(_TriggerAlone, rest_s))


class VisitComparison:
    """Each rival's wait is the one that finds the most occupied time on this very site."""

    def __init__(self, deployment: Deployment, site: Site, views: Views) -> None:
        self.policies = ("price", "fixed", *["trigger"] * site.conditions.trigger, "clairvoyant")
        self._watch = partial(Watch, deployment, site, views)
        self._site = site

    def summary(self, name: str) -> WatchSummary:
        if name in ("fixed", "trigger"):
            return (self.best_fixed if name == "fixed" else self.best_trigger)[1]
        return self.run(name).summary

    def run(self, name: str, observer: Observer | None = None) -> Watch:
        if name == "fixed":
            return self._watch(observer, _fixed(self.best_fixed[0]))
        if name == "trigger":
            return self._watch(observer, _trigger_alone(self.best_trigger[0]))
        if name == "clairvoyant":
            gate = partial(_Clairvoyant, self._site.visible_s.ravel().tolist())
            return self._watch(observer, Schedule(name, gate, uses_trigger=False))
        return self._watch(observer, PRICE)

    @cached_property
    def best_fixed(self) -> tuple[float, WatchSummary]:
        duration_s = self._site.trace.duration_s
        periods_s = [s for s in FIXED_PERIODS_S if duration_s / MOST_LOOKS <= s < duration_s / 2]
        return self._tune(_fixed, periods_s or FIXED_PERIODS_S[:1])

    @cached_property
    def best_trigger(self) -> tuple[float, WatchSummary]:
        return self._tune(_trigger_alone, RESTS_S)

    def _tune(
        self, make: Callable[[float], Schedule], waits_s: Sequence[float]
    ) -> tuple[float, WatchSummary]:
        """From the longest wait, until two more have been no better."""
        usual_visit_s = np.median(np.diff(self._site.visits_s))
        best_s, best, worse = waits_s[0], self._watch(None, make(waits_s[0])).summary, 0
        for wait_s in waits_s[1:]:
            summary = self._watch(None, make(wait_s)).summary
            worse = 0 if summary.found > best.found + LEAST_GAIN or not best.found else worse + 1
            if summary.found > best.found:
                best_s, best = wait_s, summary
            if worse >= 2 and wait_s <= usual_visit_s:  # longer waits catch visits only by luck
                break
        return best_s, best
