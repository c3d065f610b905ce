"""A converter and a capacitor between a trace and a node.

Leakage and the quiescent draw are conductances, so within a span of the trace the stored energy follows
an exponential, and every threshold's crossing has a closed form. Time therefore moves a span at a time.
"""

from dataclasses import dataclass
from math import expm1, inf, log1p, sqrt
from typing import Any

import numpy as np

from specinf_host.simulation.power.costs import Costs, efficiency
from specinf_host.simulation.power.profile import Profile

ACCOUNTS = ("boot", "camera", "compute", "radio", "sleep")
LOSSES = ("converter", "cold_start", "leakage", "series_resistance", "spilled")


@dataclass(frozen=True, slots=True)
class Load:
    account: str
    board_w: float
    store_w: float  # with the output converter's loss
    cutoff_j: float  # the stored energy at which it browns out


class Supply:
    """Starts at time 0 and at `volts`, with its output off."""

    def __init__(
        self, profile: Profile, capacitor_f: float, times_s: np.ndarray, watts: np.ndarray, volts: float = 0
    ) -> None:
        self.profile = profile
        self.capacitor_f = capacitor_f
        self.times_s = times_s
        self.offered_w = watts
        self.boosted_w = watts * efficiency(profile.boost_efficiency, watts)
        self.end_s = float(times_s[-1])
        self.offered_j = float(watts @ np.diff(times_s)) + self.joules(volts)
        self.full_j = self.joules(profile.full_volts)
        self.leak_rate = float(Costs(profile).leak_rate(capacitor_f))

        self.now_s = 0.0
        self.stored_j = self.joules(volts)
        self.history_volts = np.full(len(times_s), float(volts))  # at each of `times_s` that has passed
        self._connected_f = capacitor_f
        self._span = 0
        # A memoryview's items are plain floats, which are several times quicker than NumPy's.
        self._ends_s: Any = np.append(times_s[1:], inf).data
        self._boosted_w: Any = self.boosted_w.data
        self._used_j = dict.fromkeys(ACCOUNTS, 0.0)
        self._lost_j = dict.fromkeys(LOSSES, 0.0)

    def joules(self, volts: float) -> float:
        return self.capacitor_f * volts**2 / 2

    @property
    def volts(self) -> float:
        return sqrt(2 * self.stored_j / self._connected_f)

    @property
    def ended(self) -> bool:
        return self.now_s >= self.end_s

    def totals(self, rates: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
        """The integrals between `edges_s` of something that has a rate in each span."""
        running = np.append(0, np.cumsum(rates * np.diff(self.times_s)))
        return np.diff(np.interp(edges_s, self.times_s, running))

    def load(self, account: str, board_mw: float) -> Load:
        costs = Costs(self.profile)
        return Load(
            account, board_mw / 1000, costs.watts(board_mw), self.joules(costs.cutoff_volts(board_mw))
        )

    def draw(self, load: Load, duration_s: float) -> float:
        """Feed a load until it browns out or the trace ends. Returns the time that was left, if any."""
        start_s = self.now_s
        stop_s = start_s + duration_s
        if self.stored_j <= load.cutoff_j:
            return duration_s
        series_w = load.store_w**2 * self.profile.series_ohms * self._connected_f / (2 * self.stored_j)
        self._run(load.store_w + series_w, stop_s if stop_s < self.end_s else self.end_s, load.cutoff_j, inf)
        fed_s = self.now_s - start_s
        self._used_j[load.account] += load.board_w * fed_s
        self._lost_j["converter"] += (load.store_w - load.board_w) * fed_s
        self._lost_j["series_resistance"] += series_w * fed_s
        return stop_s - self.now_s

    def charge(self) -> None:
        """With the output off, run until it switches on or the trace ends."""
        cold_j, on_j = self.joules(self.profile.cold_volts), self.joules(self.profile.on_volts)
        while not self.ended and self.stored_j < on_j:
            if self.stored_j < cold_j:
                self._run_cold(cold_j)
            else:
                self._run(0, self.end_s, cold_j - 1e-9 * on_j, on_j)

    def mark(self) -> tuple[float, int, dict[str, float], dict[str, float]]:
        return self.now_s, self._span, dict(self._used_j), dict(self._lost_j)

    def repeat_since(self, mark: tuple[float, int, dict[str, float], dict[str, float]]) -> int:
        """Go round a cycle that has left the store as it was, as often as fits in this span of the trace."""
        then_s, span, used_j, lost_j = mark
        if span != self._span or then_s == self.now_s:
            return 0
        cycle_s = self.now_s - then_s
        count = max(int((self._ends_s[span] - self.now_s) / cycle_s) - 1, 0)
        self.now_s += count * cycle_s
        for totals, then in ((self._used_j, used_j), (self._lost_j, lost_j)):
            for account in totals:
                totals[account] += count * (totals[account] - then[account])
        return count

    def ledger_j(self) -> dict[str, float]:
        """Where the energy offered so far has gone."""
        spans_s = np.diff(np.minimum(self.times_s, self.now_s))
        ledger_j = self._used_j | self._lost_j | {"stored": self.stored_j}
        ledger_j["converter"] += (self.offered_w - self.boosted_w) @ spans_s
        return {account: float(joules) for account, joules in ledger_j.items()}

    def _run_cold(self, warm_j: float) -> None:
        """To the end of this span, or until the main converter takes over."""
        start_s, boosted_w = self.now_s, self._boosted_w[self._span]
        lost_w = max(boosted_w - self.offered_w.item(self._span) * self.profile.cold_efficiency, 0)
        self._run(lost_w, self._ends_s[self._span], -inf, warm_j)
        self._lost_j["cold_start"] += lost_w * (self.now_s - start_s)

    def _run(self, drawn_w: float, stop_s: float, low_j: float, high_j: float) -> None:
        """Move on to `stop_s`, or to where the store falls to `low_j` or rises to `high_j`."""
        now_s, stored_j, span, rate = self.now_s, self.stored_j, self._span, self.leak_rate
        top_j = high_j if high_j < self.full_j else self.full_j
        while now_s < stop_s:
            span_end_s = self._ends_s[span]
            next_s = span_end_s if span_end_s < stop_s else stop_s
            net_w = self._boosted_w[span] - drawn_w
            headroom_j = net_w / rate - stored_j  # to where leakage would balance the net power
            after_j = stored_j - headroom_j * expm1(rate * (now_s - next_s))
            spilled_j = 0.0
            if not low_j < after_j < top_j:
                after_j = low_j if after_j <= low_j else top_j
                share = (after_j - stored_j) / headroom_j if headroom_j else 0
                crossing_s = min(now_s - log1p(-share) / rate, next_s) if share < 1 else next_s
                if after_j in (low_j, high_j):
                    stop_s = next_s = crossing_s
                else:
                    spilled_j = (net_w - top_j * rate) * (next_s - crossing_s)
                    self._lost_j["spilled"] += spilled_j
            self._lost_j["leakage"] += net_w * (next_s - now_s) - spilled_j - (after_j - stored_j)
            now_s, stored_j = next_s, after_j
            if now_s == span_end_s:
                span += 1
                self.history_volts[span] = sqrt(2 * stored_j / self._connected_f)
        self.now_s, self.stored_j, self._span = now_s, stored_j, span
