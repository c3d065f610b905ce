"""A supply with two capacitors: a small one that starts the node soon, and a main one that lasts the night.

A voltage detector closes a switch between them while the starter is above `join_volts`. So the starter
charges alone up to there, and then stays there while whatever the node leaves over fills the main capacitor.
From then on they rise and fall as one, until they come back down to that voltage and part.
"""

from math import exp, inf, sqrt

import numpy as np

from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.profile import Profile
from specinf_host.simulation.power.supply import Supply


class StarterSupply(Supply):
    """`stored_j` is of both while they are joined. Every threshold is met by the starter alone."""

    def __init__(
        self, profile: Profile, main_f: float, times_s: np.ndarray, watts: np.ndarray, volts: float = 0
    ) -> None:
        super().__init__(profile.with_detector(), profile.starter_f, times_s, watts, volts)
        self.offered_j += main_f * volts**2 / 2
        self._main_f = main_f
        self._main_rate = Costs(profile).own_leak_rate
        self._main_j, self._main_at_s = main_f * volts**2 / 2, 0.0  # while it is apart
        self._parting_j = (main_f + profile.starter_f) * profile.join_volts**2 / 2
        self._switch(joined=volts > profile.join_volts)

    def ledger_j(self) -> dict[str, float]:
        self._leak_main()
        ledger_j = super().ledger_j()
        return ledger_j | {"stored": ledger_j["stored"] + self._main_j}

    def _run(self, drawn_w: float, stop_s: float, low_j: float, high_j: float) -> None:
        lost_j = self._lost_j
        while self.now_s < stop_s:
            if self._joined:
                super()._run(drawn_w, stop_s, self._parting_j, inf)
                if self.stored_j <= self._parting_j:
                    self._switch(joined=False)
                continue
            spilled_j, lost_j["spilled"] = lost_j["spilled"], 0
            super()._run(drawn_w, min(stop_s, self._ends_s[self._span]), low_j, high_j)
            overflow_j, lost_j["spilled"] = lost_j["spilled"], spilled_j
            if overflow_j > 0:
                self._fill_main(overflow_j)
            elif not low_j < self.stored_j < high_j:
                return

    def _fill_main(self, overflow_j: float) -> None:
        """The switch passes charge, so the difference of the two voltages is lost in it."""
        self._leak_main()
        join_volts, main_f = self.profile.join_volts, self._main_f
        volts = sqrt(2 * self._main_j / main_f)
        rise_volts = min(overflow_j / join_volts / main_f, join_volts - volts)
        self._main_j = main_f * (volts + rise_volts) ** 2 / 2
        self._lost_j["series_resistance"] += main_f * rise_volts * (join_volts - volts - rise_volts / 2)
        if rise_volts == join_volts - volts:
            self._switch(joined=True)
            stored_j = self.stored_j + overflow_j - main_f * rise_volts * join_volts
            self.stored_j = min(stored_j, self.full_j)
            self._lost_j["spilled"] += stored_j - self.stored_j
            if self.now_s == self.times_s[self._span]:
                self.history_volts[self._span] = self.volts

    def _leak_main(self) -> None:
        left_j = self._main_j * exp(self._main_rate * (self._main_at_s - self.now_s))
        self._lost_j["leakage"] += self._main_j - left_j
        self._main_j, self._main_at_s = left_j, self.now_s

    def _switch(self, joined: bool) -> None:
        profile, total_j = self.profile, self.stored_j + self._main_j
        self._joined = joined
        self._connected_f = profile.starter_f + self._main_f * joined
        self.full_j = self._connected_f * (profile.full_volts if joined else profile.join_volts) ** 2 / 2
        self.leak_rate = float(Costs(profile).leak_rate(self._connected_f))
        self.stored_j = total_j * self._connected_f / (profile.starter_f + self._main_f)
        self._main_j, self._main_at_s = total_j - self.stored_j, self.now_s
