"""The sites on which the gate of a watching node is scored: real arrivals against real light."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specinf_host.replay import Arrivals, Conditions, Deployment, Site, Views
from specinf_host.replay.watching import VisitStudy
from specinf_host.simulation.watching.sizing import bound, with_suited_period
from specinf_tools.bench.energy_cases import TRACES, read_trace


class VisitCase(NamedTuple):
    """The capacitor and the period are those that `replay` would take."""

    trace: str
    panel_cm2: float
    board: str = "xiao-nrf52840"
    starter: bool | None = None
    charged: bool = False
    rivals: bool = False


CASES = (
    VisitCase("office", 25),
    VisitCase("office", 25, starter=False),
    VisitCase("office", 25, charged=True),
    *(VisitCase("office", panel_cm2, rivals=True) for panel_cm2 in (10, 6.8, 4.7, 3.3)),
    VisitCase("summer", 1),
    VisitCase("summer", 25, "openmv-ae3"),
)
HEADINGS = (
    *("trace", "board", "parts", "when to look", "caught", "median delay"),
    *("found", "findable", "false alarms", "pictures"),
)


def scores(data: Path, model: str, boards: Sequence[str], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """`findable` is the occupied time from the first that a started node could see. None finds more."""
    views = Views.load(None, model)
    for case in CASES:
        if case.board not in boards or case.trace not in (names or TRACES):
            continue
        study = _study(data, case, views)
        for summary in map(study.summary, study.policies if case.rivals else ["price"]):
            findable = bound(study.site, summary.started_s).found
            fields = case._asdict() | summary.fields() | study.deployment.parts()
            yield fields | {"schedule": study.policy_name(summary.policy), "findable": findable}


def _study(data: Path, case: VisitCase, views: Views) -> VisitStudy:
    trace = read_trace(data, case.trace)
    if case.trace == "office":
        arrivals = Arrivals.from_column(data / "energy" / TRACES["office"][0], "Occupancy", trace)
    else:
        arrivals = Arrivals.load(data / "visits/gorongosa_week.csv", trace)
    deployment = Deployment.at(trace, case.board, panel_cm2=case.panel_cm2)
    site = Site(trace, arrivals, Conditions(trigger=bool(deployment.profile.trigger_pin)))
    deployment = with_suited_period(deployment.charged() if case.charged else deployment, site)
    return VisitStudy(deployment, site, views, case.starter).with_suited_parts()


def cells(fields: dict[str, Any]) -> list[str]:
    delay_s = fields["median_delay_s"]
    parts = f"{fields['panel_cm2']:g} cm², {fields['capacitor_f']:g} F, {fields['period_s']:g} s"
    return [
        *(fields["trace"], fields["board"]),
        parts + ", starter" * ("starter_f" in fields) + ", charged" * fields["charged"],
        *(fields["schedule"], f"{fields['caught']} of {fields['visits']}"),
        "" if delay_s is None else f"{delay_s:.2f} s",
        *(f"{fields['found']:.1%}", f"{fields['findable']:.1%}", f"{fields['false_alarms']:.2%}"),
        str(fields["pictured"]),
    ]
