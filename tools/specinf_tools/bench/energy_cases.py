"""The deployments on which the gate is scored. Their parts follow from rules, the same for every trace."""

import math
import resource
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.timestamps import DAY_S
from specinf_host.inputs.trace import Trace
from specinf_host.replay import Deployment, Scenes, replay
from specinf_host.simulation.answers.compare import AnswerComparison
from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.deployment import SHORT_TRACE_S, least_capacitor_f
from specinf_host.simulation.power.profile import Profile

_MEMENTOS = {"unit": "V", "time_unit": "ms", "load_ohms": 30_000}
TRACES: dict[str, tuple[str, dict[str, Any]]] = {
    "summer": ("nrel_midc_2023jun_7days.txt", {}),
    "winter": ("nrel_tmy3_723170TYA_jan.csv", {}),
    "office": ("occupancy_office_datatraining.txt", {"column": "Light", "unit": "lux"}),
    "street": ("enhants_nyc_night_trace.txt", {}),
    "jogging": ("shepherd_jogging_solar.csv", {}),
    "rf-cart": ("react_rf-cart.trace", {}),
    "rf-mobile": ("react_rf-mobile.trace", {}),
    "rfid-1": ("mementos_rf_1.txt", _MEMENTOS),
    "rfid-2": ("mementos_rf_2.txt", _MEMENTOS),
}
HARVESTS = (0.5, 2.0)  # the mean, in cheapest answers a scene
COST_ERRORS = (0.8, 1.2)
LONGEST_DAYS = 4
LONG_PERIOD_S = 60.0
SHORT_SCENES = 2000
LONG_STORED_S = 3 * 3600  # of the mean harvest, which the capacitor holds
SHORT_STORED_SCENES = 40
SHORT_PERIODS_S = {"reference": 1.0, "xiao-nrf52840": 1.0}  # the others take longer to start
OTHER_SHORT_PERIOD_S = 10.0
STEPS_A_PERIOD = 10
QUICK_PERIOD_S = 0.1
QUICK_CAPACITOR_F = 0.001
QUICK_TRACES = ("rf-cart", "rf-mobile")

HEADINGS = (
    *("trace", "harvest", "scenes", "price", "checkpoint", "greedy", "fixed", "bound"),
    *("x checkpoint", "x best other", "of bound", "brown-outs"),
)


@dataclass(frozen=True)
class Score:
    trace: str
    harvest: float
    scenes: int
    correct: dict[str, int]  # by policy
    checkpoint_answered: int
    brownouts: float  # for each answer, at the worse of COST_ERRORS
    ledger_error: float

    def cells(self) -> list[str]:
        correct = self.correct
        price = correct["price"]
        starved = 3 * self.checkpoint_answered < self.scenes
        lead = price / max(correct["checkpoint"], 1)
        return [
            *(self.trace, f"{self.harvest:g}", f"{self.scenes:,}"),
            *(f"{count:,}" for count in correct.values()),
            ("over 100" if lead > 100 else f"{lead:.2f}") + " *" * starved,
            f"{price / max(correct['checkpoint'], correct['greedy'], correct['fixed'], 1):.3f}",
            f"{price / max(correct['bound'], 1):.0%}",
            f"{self.brownouts:.2%}",
        ]


def scores(
    data: Path, scenes: Scenes, board: str, names: Sequence[str], harvests: Sequence[float]
) -> Iterator[Score]:
    for name in names or TRACES:
        for harvest in harvests or HARVESTS:
            deployment = _deployment(read_trace(data, name), scenes, board, harvest)
            comparison = AnswerComparison(deployment, scenes)
            summaries = [comparison.summary(p) for p in ("price", "checkpoint", "greedy", "fixed", "bound")]
            misled = [replay(replace(deployment, cost_factor=factor), scenes) for factor in COST_ERRORS]
            yield Score(
                name,
                harvest,
                deployment.scenes,
                {summary.policy: summary.correct for summary in summaries},
                summaries[1].answered,
                max(summary.brownouts / max(summary.answered, 1) for summary in misled),
                max(abs(sum(summary.ledger_j.values()) / summary.offered_j - 1) for summary in summaries),
            )


def quick_scenes(data: Path, scenes: Scenes, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Radio power as it was recorded, with a tiny capacitor and ten scenes a second."""
    for name in names or QUICK_TRACES:
        trace = _averaged(read_trace(data, name), QUICK_PERIOD_S / STEPS_A_PERIOD)
        comparison = AnswerComparison(
            Deployment.at(trace, "reference", QUICK_PERIOD_S, QUICK_CAPACITOR_F), scenes
        )
        for policy in ("price", "bound"):
            summary = comparison.summary(policy)
            counts = {"answered": summary.answered, "correct": summary.correct}
            spilled = round(summary.ledger_j["spilled"] / summary.offered_j, 3)
            yield {"trace": name, "policy": policy, **counts, "spilled": spilled}


def time_a_year(data: Path, scenes: Scenes) -> dict[str, Any]:
    """The summer's week over and over, with parts so ample that every scene is answered in full."""
    week = read_trace(data, "summer")
    deployment = Deployment.at(week.repeated(53).part(0, 365 * DAY_S), period_s=60)
    before_mb, started_s = _peak_mb(), time.process_time()
    summary = replay(deployment, scenes)
    timing = {"cpu_s": round(time.process_time() - started_s), "growth_mb": _peak_mb() - before_mb}
    return {"scenes": summary.scenes, "answered": summary.answered} | timing


def read_trace(data: Path, name: str) -> Trace:
    if name not in TRACES:
        raise UserError(f"no trace is called {name}: give one of {', '.join(TRACES)}")
    file, options = TRACES[name]
    return Trace.load(data / "energy" / file, **options)


def _deployment(trace: Trace, scenes: Scenes, board: str, harvest: float) -> Deployment:
    """A long trace's last days, or a short trace repeated, with parts in proportion to the board's needs."""
    profile = Profile.load(board)
    if trace.duration_s < SHORT_TRACE_S:
        period_s = SHORT_PERIODS_S.get(board, OTHER_SHORT_PERIOD_S)
        stored_scenes = SHORT_STORED_SCENES
        trace = _averaged(trace, period_s / STEPS_A_PERIOD)
        trace = trace.repeated(math.ceil(SHORT_SCENES * period_s / trace.duration_s))
    else:
        period_s = LONG_PERIOD_S
        stored_scenes = round(LONG_STORED_S / period_s)
        trace = trace.part(trace.duration_s - LONGEST_DAYS * DAY_S, math.inf)
    costs = Costs(profile)
    waking_j = min(costs.watts(profile.light_sleep_mw) * period_s, costs.boot_j + costs.start_j)
    scene_j = harvest * (scenes.cheapest_j(costs) + waking_j)
    capacitor_f = 2 * stored_scenes * scene_j / (profile.full_volts**2 - profile.off_volts**2)
    unscaled = Deployment(trace, profile, period_s, max(capacitor_f, least_capacitor_f(profile)), panel_cm2=1)
    return replace(unscaled, panel_cm2=unscaled.scenes * scene_j / unscaled.supply().offered_j)


def _averaged(trace: Trace, step_s: float) -> Trace:
    """Without detail that no node could follow, a trace is quicker to replay."""
    edges_s = np.linspace(0, trace.duration_s, min(round(trace.duration_s / step_s), len(trace.values)) + 1)
    running = np.interp(
        edges_s, trace.times_s, np.append(0, np.cumsum(trace.values * np.diff(trace.times_s)))
    )
    return replace(trace, times_s=edges_s, values=np.diff(running) / np.diff(edges_s))


def _peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
