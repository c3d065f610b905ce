"""The built-in demonstration: a camera on a tiny solar cell watches a lawn through a winter's day."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import soundfile
from rich.table import Table
from rich.text import Text

from specinf_host.events import Event, Report, Visit
from specinf_host.inputs.timestamps import HOUR_S
from specinf_host.model import Model
from specinf_host.observer import Observer
from specinf_host.outputs.printing import describe
from specinf_host.replay import wording
from specinf_host.replay.verdict import SiteVerdict
from specinf_host.simulation import spans
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.scenes import PHOTOGRAPHS, Scenes
from specinf_host.simulation.watching.run import Watch

FOLDER = PHOTOGRAPHS.parent
SUNLIGHT = FOLDER / "sunlight.csv"
VISITS = FOLDER / "visits.csv"
BOARD = "xiao-nrf52840"
PARTS = {"capacitor_f": 0.047, "panel_cm2": 1.0}
BAR_CELLS = 12


def scenes_with_sounds(model: Model) -> Scenes:
    """For a model that classifies. Each sound goes with the photographs of its class, in mid-window."""
    scenes = Scenes.load(None, model)
    hz, count = scenes.fusion.fast_hz, scenes.fusion.fast_samples
    for path in sorted((FOLDER / "sounds").glob("*.wav")) if hz else ():
        values, file_hz = soundfile.read(path)
        spectrum = np.fft.rfft(values, norm="forward")
        values = np.fft.irfft(spectrum, round(len(values) * hz / file_hz), norm="forward")[:count]
        before = (count - len(values)) // 2
        scenes.sounds[path.stem] = np.pad(values, (before, count - len(values) - before))[:, None].astype("f")
    return scenes


class Narrator(Observer):
    """Keeps a run's reports, and then tells the day by the hour, one visit in full, and one rollback."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._windows: dict[str, list[tuple[float, Event]]] = defaultdict(list)
        self._visits: list[tuple[float, Visit]] = []
        self._console = wording.console()

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Event):
            self._windows[event.id].append((now, event))
        elif isinstance(event, Visit):
            self._visits.append((now, event))

    def introduce(self) -> None:
        self._console.print("specinf: a camera that needs no battery\n", style="bold")
        self._console.print(
            f"The real firmware and host go through a January day in Golden, Colorado, on a "
            f"{self._deployment.profile.title}, a motion sensor, "
            f"{wording.parts(self._deployment)}. The sunlight "
            "and the footage are real, the times of the visits are made up, and the energy is modelled.\n"
        )

    def tell(self, watch: Watch, verdict: SiteVerdict, scores: list[list[str]]) -> None:
        self._console.print(self._day(watch))
        windows = list(self._windows.values())
        for arrived_s, arrival in self._visits:
            before = [life for life in windows if 0 <= arrived_s - life[0][0] < 2]
            if (
                arrival.kind == "arrive"
                and before
                and before[0][0][1].box is None
                and before[0][0][1].latency_ms < 100
            ):
                leaving = [(now, told) for now, told in self._visits if told.visit == arrival.visit]
                self._show(
                    "Someone comes. The motion sensor wakes the node and the host "
                    "speculates at once; a frame confirms it:",
                    [before[0][0], before[0][-1], *leaving],
                )
                break
        for life in windows:
            if (
                len(life) == 3
                and not spans.overlaps_s(watch.site.occupied_s, life[0][0] + np.array([[-60, 60]])).any()
            ):
                self._show(
                    "The sensor fires at nothing. The frame shows an empty lawn, and the host rolls back:",
                    life,
                )
                break
        self._console.print()
        verdict.print(advice=False)
        if len(scores) > 2:
            wording.print_table(scores)
        self._console.print(
            "\nNext: add --view, --compare or --report page.html, or give your own trace of light."
        )

    def _day(self, watch: Watch) -> Table:
        trace, history, site = self._deployment.trace, watch.history, watch.site
        edges_s = np.arange(0, trace.duration_s + HOUR_S - 1, HOUR_S)
        sunlight = self._deployment.supply().totals(history.offered_w, edges_s)
        looks = np.histogram(watch.looks_s, edges_s)[0]
        table = Table(box=None, pad_edge=False, header_style="bold")
        for heading in ("hour", "sunlight", "volts", "looks", "visitors"):
            table.add_column(heading, justify="right" if heading in ("volts", "looks") else "left")
        lit = np.flatnonzero((sunlight > 0.01 * sunlight.max()) | (looks > 0))
        for hour in range(lit[0], min(lit[-1] + 2, len(looks))):
            visitors = [
                Text.assemble(
                    f"{wording.when(trace, start_s)} for {wording.duration(end_s - start_s)}, ",
                    (f"seen in {wording.duration(delay_s)}", "green")
                    if delay_s < np.inf
                    else ("missed", "red"),
                )
                for (start_s, end_s), delay_s in zip(site.visits_s, watch.delays_s, strict=True)
                if start_s // HOUR_S == hour
            ]
            table.add_row(
                wording.when(trace, edges_s[hour]),
                Text("█" * round(BAR_CELLS * sunlight[hour] / sunlight.max()) or "·", "yellow"),
                f"{np.interp(edges_s[hour] + HOUR_S / 2, history.times_s, history.volts):.1f}",
                str(looks[hour] or "off"),
                Text("\n").join(visitors),
            )
        return table

    def _show(self, caption: str, reports: Sequence[tuple[float, Report]]) -> None:
        self._console.print(f"\n{caption}")
        for now_s, report in reports:
            line = wording.time_of_day(self._deployment.trace, now_s) + describe(report).removeprefix(
                report.node
            )
            self._console.print(Text.from_ansi(line), soft_wrap=True)
