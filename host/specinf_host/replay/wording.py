"""A replay's quantities, times and tables, as people read them."""

from datetime import datetime, time, timedelta

from rich.console import Console
from rich.status import Status
from rich.table import Table

from specinf_host.events import Report
from specinf_host.inputs.timestamps import DAY_S
from specinf_host.inputs.trace import Trace
from specinf_host.observer import Observer
from specinf_host.outputs.printing import print_event, printable
from specinf_host.simulation.power.deployment import SHORT_TRACE_S, Deployment, least_capacitor_f
from specinf_host.simulation.rig import Summary

GAPS_LISTED = 3
WIDEST = 100  # columns of prose


class EventPrinter(Observer):
    def __init__(self, trace: Trace, as_json: bool) -> None:
        self._trace = trace
        self._as_json = as_json

    def event(self, event: Report, now: float) -> None:
        print_event(event, self._as_json, f"{clock(self._trace, now)}  ")


def console() -> Console:
    """In a file or a pipe, a sentence stays on one line."""
    screen = Console()
    return Console(
        highlight=False, markup=False, width=min(screen.width, WIDEST), soft_wrap=not screen.is_terminal
    )


def busy(text: str) -> Status:
    """A spinner on standard error, if that is a terminal."""
    return Console(stderr=True).status(text)


def with_prefix(value: float, unit: str) -> str:
    scale, prefix = (1, "") if not 0 < value < 0.1 else (1e3, "m") if value >= 1e-3 else (1e6, "µ")
    return f"{float(f'{value * scale:.3g}'):,g} {prefix}{unit}"


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    if 0 < share < 0.0005 or 0.9995 < share < 1 - 1e-9:
        return "under 0.1 %" if share < 0.5 else "over 99.9 %"
    return f"{100 * share:.{int(0 < share < 0.095 or 0.99 < share <= 0.9995)}f} %"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    units = (("days", DAY_S), ("h", 3600), ("min", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))
    return f"{seconds / size:.{3 if seconds >= 100 * size else 2}g} {name}"


def clock(trace: Trace, seconds: float) -> str:
    """The time of day, after the day's number if the trace has several."""
    number = f"day {int(trace.clock_s + seconds) // DAY_S + 1} " * _has_days(trace)
    return number + time_of_day(trace, seconds)


def time_of_day(trace: Trace, seconds: float) -> str:
    rest = round(trace.clock_s + seconds) % DAY_S
    return f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def day(trace: Trace, seconds: float) -> str:
    if trace.first_day is None:
        return f"day {int(trace.clock_s + seconds) // DAY_S + 1}"
    moment = datetime.combine(trace.first_day, time()) + timedelta(seconds=trace.clock_s + seconds)
    return f"{moment:%a} {moment.day} {moment:%b}"


def when(trace: Trace, seconds: float) -> str:
    """A moment, as finely as the trace's length calls for."""
    moment = time_of_day(trace, seconds)[: 8 if trace.duration_s < SHORT_TRACE_S else 5]
    return f"{day(trace, seconds + 0.5)} {moment}" if _has_days(trace) else moment


def _has_days(trace: Trace) -> bool:
    return trace.clock_s + trace.duration_s > DAY_S


def parts(deployment: Deployment) -> str:
    panel = f"a {deployment.panel_cm2:,g} cm² panel and " * deployment.trace.is_light
    return (
        f"{panel}a {with_prefix(deployment.capacitor_f, 'F')} capacitor"
        + " with a starter" * deployment.starter
    )


def setting(deployment: Deployment, remarks: list[str], sizing: bool = False) -> list[str]:
    """What is replayed, and whatever about it could surprise."""
    trace = deployment.trace
    lines = [
        f"{trace.name}: {'light' if trace.is_light else 'power'} recorded over {duration(trace.duration_s)}.",
        f"Board: {deployment.profile.title}, with {'at most ' * sizing}{parts(deployment)}, "
        f"{'charged' if deployment.start_volts else 'empty'} at first. All energy figures are modelled.",
        *remarks,
        *gaps(trace),
    ]
    least_f = least_capacitor_f(deployment.profile)
    if deployment.capacitor_f < least_f:
        lines.append(f"To be sure of booting, this board needs a capacitor of {with_prefix(least_f, 'F')}.")
    return [printable(line) for line in lines]


def gaps(trace: Trace) -> list[str]:
    lines = [
        f"A gap of {duration(end_s - start_s)} at {clock(trace, start_s)} harvests nothing."
        for start_s, end_s in trace.gaps_s[:GAPS_LISTED]
    ]
    if rest := trace.gaps_s[GAPS_LISTED:]:
        lines.append(
            f"So do {len(rest)} more gaps, {duration(sum(end - start for start, end in rest))} in all."
        )
    return lines


def ledger(summary: Summary) -> list[tuple[str, float]]:
    """Each account's share of the offered energy, the largest first."""
    shares = {name: joules / (summary.offered_j or 1) for name, joules in summary.ledger_j.items()}
    return sorted(
        ((name, share) for name, share in shares.items() if share >= 0.0005), key=lambda entry: -entry[1]
    )


def ledger_line(summary: Summary) -> str:
    shares = (
        f"{name.replace('_', ' ')} {share * 100:.0f} %" for name, share in ledger(summary) if share >= 0.005
    )
    return f"Of {with_prefix(summary.offered_j, 'J')} offered (modelled): {', '.join(shares) or 'nothing'}."


def sleep_shortfall(largest: Deployment) -> str | None:
    supply = largest.supply()
    harvest_w = supply.totals(supply.boosted_w, supply.times_s[[0, -1]])[0] / supply.end_s
    sleep_w = largest.true_costs.watts(largest.profile.deep_sleep_mw)
    if harvest_w > sleep_w:
        return None
    panel = f" with a {largest.panel_cm2:g} cm² panel" * largest.trace.is_light
    return (
        f"The harvest cannot even cover sleep: it averages {with_prefix(harvest_w, 'W')}{panel}, and this "
        f"board draws {with_prefix(sleep_w, 'W')} in its deepest sleep. It needs another site or board."
    )


def print_table(rows: list[list[str]]) -> None:
    """The first row has the headings."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for index, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if index else "left")
    for row in rows[1:]:
        table.add_row(*row)
    console().print("", table, "", sep="")
