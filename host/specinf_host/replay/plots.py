"""A replay's history as strips of SVG. They stretch to any width, and their text is HTML, which does not."""

from html import escape

import numpy as np

from specinf_host.inputs.timestamps import DAY_S, HOUR_S
from specinf_host.replay import wording
from specinf_host.simulation import spans
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.rig import SupplyHistory

WIDTH = 720  # points across a strip
HEIGHT = 100
VISITS_HEIGHT = 16
NARROWEST_VISIT = 4
MOST_DAYS = 14  # that each get a strip
TICK_STEPS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, HOUR_S, 2 * HOUR_S, 3 * HOUR_S, 6 * HOUR_S)
MOST_TICKS = 4


class Plots:
    """`visits` has the spans of each kind of visit, under its class in the page's style."""

    def __init__(self, deployment: Deployment, history: SupplyHistory, visits: dict[str, np.ndarray]) -> None:
        self._trace, self._profile = deployment.trace, deployment.profile
        self._history = history
        self._visits = visits
        self._offered_j = np.append(0, np.cumsum(history.offered_w * np.diff(history.times_s)))
        lit = history.offered_w > 0
        self.top_w = float(np.quantile(history.offered_w[lit], 0.99)) if lit.any() else 1.0

    def html(self) -> str:
        trace = self._trace
        if trace.duration_s < DAY_S:
            step_s = next(step for step in TICK_STEPS_S if trace.duration_s / step <= MOST_TICKS)
            ticks_s = np.arange(-trace.clock_s % step_s, trace.duration_s, step_s)
            ticks = [(s / trace.duration_s, wording.when(trace, s).split()[-1]) for s in ticks_s]
            return _grid([("", self._strip(0, trace.duration_s, "tall"))], ticks)
        starts_s = np.arange(-trace.clock_s, trace.duration_s - 1, DAY_S)
        whole = ""
        if len(starts_s) > MOST_DAYS:
            ticks = [(share, wording.day(trace, share * trace.duration_s)) for share in (0.1, 0.5, 0.9)]
            whole = (
                _grid([("All", self._strip(0, trace.duration_s, "tall"))], ticks) + "<p>The hardest week:</p>"
            )
            first = self._hardest_week(starts_s)
            starts_s = starts_s[first : first + 7]
        strips = [
            (wording.day(trace, start_s + HOUR_S), self._strip(start_s, start_s + DAY_S))
            for start_s in starts_s
        ]
        return whole + _grid(strips, [(hour / 24, f"{hour:02}:00") for hour in (0, 6, 12, 18)])

    def _hardest_week(self, starts_s: np.ndarray) -> int:
        """The first of the seven days with the longest outages, or else the least harvest."""
        edges_s = np.append(starts_s, starts_s[-1] + DAY_S)
        harvest = np.diff(np.interp(edges_s, self._history.times_s, self._offered_j))
        hardship = np.diff(spans.covered_s(self._history.off_s[1:], edges_s)) - harvest / (harvest.max() or 1)
        return int(np.convolve(hardship, np.ones(7), "valid").argmax())

    def _strip(self, start_s: float, end_s: float, kind: str = "") -> str:
        history = self._history
        edges_s = np.linspace(start_s, end_s, WIDTH + 1)
        xs = np.flatnonzero((edges_s >= 0) & (edges_s <= self._trace.duration_s + 1e-6))
        floor = HEIGHT - VISITS_HEIGHT * bool(self._visits)

        def points(shares: np.ndarray) -> str:
            return " ".join(
                f"{x},{y:.0f}" for x, y in zip(xs, floor - (floor - 2) * shares.clip(0, 1), strict=True)
            )

        def bars(spans_s: np.ndarray, name: str, top: int, bottom: int, narrowest: int) -> str:
            shown = spans_s[(spans_s[:, 1] > start_s) & (spans_s[:, 0] < end_s)].clip(start_s, end_s)
            places = np.unique(np.rint((shown - start_s) / (end_s - start_s) * WIDTH), axis=0)
            path = "".join(f"M{a:.0f} {top}h{max(b - a, narrowest):.0f}V{bottom}H{a:.0f}z" for a, b in places)
            return f'<path class="{name}" d="{path}"/>'

        watts = np.gradient(np.interp(edges_s, history.times_s, self._offered_j), edges_s)[xs]
        volts = np.interp(edges_s, history.times_s, history.volts)[xs]
        ends = f"{xs[-1]},{floor} {xs[0]},{floor}" if len(xs) else ""
        off_y = floor - (floor - 2) * self._profile.off_volts / self._profile.full_volts
        return (
            f'<svg class="{kind}" viewBox="0 0 {WIDTH} {HEIGHT}" '
            'preserveAspectRatio="none" aria-hidden="true">'
            + bars(history.off_s, "off", 0, floor, 1)
            + f'<polygon class="light" points="{points(watts / self.top_w)} {ends}"/>'
            + f'<path class="limit" d="M0 {off_y:.0f}H{WIDTH}"/>'
            + f'<polyline class="volts" points="{points(volts / self._profile.full_volts)}"/>'
            + "".join(
                bars(spans_s, name, floor + 2, HEIGHT, NARROWEST_VISIT)
                for name, spans_s in self._visits.items()
            )
            + "</svg>"
        )


def _grid(strips: list[tuple[str, str]], ticks: list[tuple[float, str]]) -> str:
    marks = "".join(f'<span style="left:{share:.1%}">{escape(text)}</span>' for share, text in ticks)
    axis = f'<span></span><div class="axis">{marks}</div>'
    rows = "\n".join(f"<span>{escape(name)}</span>{svg}" for name, svg in strips)
    return f'<div class="strips">{axis * (len(strips) > 3)}\n{rows}\n{axis}</div>'
