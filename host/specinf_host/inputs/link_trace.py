"""A recording of how fast a link carried bytes."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.tables import read_table
from specinf_host.inputs.timestamps import TIME_NAMES, read_offsets_s

MAHIMAHI_PACKET_BYTES = 1500
BYTES_PER_MEGABIT = 125_000


@dataclass(frozen=True)
class LinkTrace:
    """The bytes carried by each of a series of times, both from 0. It repeats for ever."""

    times_s: list[float]
    carried: list[float]

    @classmethod
    def load(cls, path: Path | str) -> "LinkTrace":
        """Read rows of seconds and Mbit/s, or Mahimahi's single column of milliseconds."""
        table = read_table(path)
        if len(table.names) == 1:
            times_ms, packets = np.unique(table.numbers(0), return_counts=True)
            times_s = np.append(times_ms[0] - 1, times_ms) / 1000
            amounts = packets * MAHIMAHI_PACKET_BYTES
        else:
            when = table.find(*TIME_NAMES, "seconds", "sec") or 0
            rate = table.find("rate", "throughput", "mbps", "mbit") or int(when == 0)
            times_s, rates = read_offsets_s(table, when), table.numbers(rate)
            if (rates < 0).any():
                raise table.error(int(rates.argmin()), rate, "is negative: give rates in Mbit/s")
            order = np.argsort(times_s, kind="stable")
            times_s = times_s[order]
            amounts = np.diff(times_s) * rates[order][:-1] * BYTES_PER_MEGABIT
        if not amounts.sum() > 0:
            raise UserError(f"{path} carries no bytes: give two or more rows of seconds and Mbit/s")
        return cls((times_s - times_s[0]).tolist(), [0.0, *np.cumsum(amounts).tolist()])

    @property
    def duration_s(self) -> float:
        return self.times_s[-1]

    @property
    def mean_bytes_per_s(self) -> float:
        return self.carried[-1] / self.duration_s

    def scaled(self, mean_bytes_per_s: float) -> "LinkTrace":
        factor = mean_bytes_per_s / self.mean_bytes_per_s
        return LinkTrace(self.times_s, [count * factor for count in self.carried])

    def finish_s(self, start_s: float, count: float) -> float:
        """When the last of `count` bytes has passed, if the first is offered at `start_s`."""
        times_s, carried = self.times_s, self.carried
        laps, into_s = divmod(start_s, self.duration_s)
        before = _interpolate(into_s, times_s, carried, bisect_right(times_s, into_s))
        more_laps, goal = divmod(before + count, carried[-1])
        end_s = _interpolate(goal, carried, times_s, bisect_left(carried, goal)) if goal else 0
        return max(start_s, (laps + more_laps) * self.duration_s + end_s)


def _interpolate(x: float, xs: list[float], ys: list[float], above: int) -> float:
    below = above - 1
    return ys[below] + (ys[above] - ys[below]) * (x - xs[below]) / (xs[above] - xs[below])
