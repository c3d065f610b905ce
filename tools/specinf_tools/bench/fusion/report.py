"""What `bench fusion` shows: a row for each method, the curves behind them, and their plot."""

from pathlib import Path
from typing import Any

import numpy as np

from specinf_tools.bench.fusion.bench import FusionBench, Setting
from specinf_tools.bench.fusion.trials import MethodResults
from specinf_tools.bench.fusion.tuning import TOLERANCES
from specinf_tools.training import markdown

MAX_LOSSES = (0.1, 0.06, 0.045, 0.03, 0.02, 0.01)
MOST_FIXED_LAYERS = 8
BUDGETS = (0, 1, 2, 4, 8)  # Eq. 11's y

COSTS = """Bytes are all that either side sent. Of ours, {host_bytes:.0f} a window came from the host.
99 % of decisions took the host {decision_p99_ms:.2f} ms of processor time or less.
"""
ALIGNMENT = """Alignment erred by {alignment_ms:.1f} ms on average.
A search took {search_bytes:.0f} bytes of layers, and {found:.0%} of searches found an offset."""
EQUATION_14 = "\nEq. 14 erred by {eq14_alignment_ms:.1f} ms."
NO_ALIGNMENT = (
    "These streams show too little of their offset to align them, so the host goes by arrival times."
)

Row = dict[str, Any]


class FusionReport:
    """Ours runs first: its time for a decision is then charged to every method's latency."""

    def __init__(self, bench: FusionBench, settings: dict[str, Setting]) -> None:
        self.bench = bench
        self.settings = settings
        self._ours = bench.run("specinf", {})
        self._decision_times_ms = 1000 * np.array(bench.decision_times_s)
        self.costs = {
            "decision_p99_ms": np.quantile(self._decision_times_ms, 0.99),
            "host_bytes": bench.host_bytes / len(bench.trials.all),
        }
        self._blocking = bench.run("blocking", {})

    def row(self, method: str, change: Setting | None = None) -> Row:
        setting = self.settings[method] | (change or {})
        known = {} if change else {"specinf": self._ours, "blocking": self._blocking}
        score = known.get(method) or self.bench.run(method, setting)
        row = {"method": method, "accuracy": score.accuracy, "bytes": score.bytes.mean()}
        row |= {"latency_ms": self._latencies_ms(score).mean()}
        interval = self.bench.trials.interval
        return row | {
            "accuracy_interval": interval(score.correct),
            "bytes_interval": interval(score.bytes),
            "latency_interval": interval(self._latencies_ms(score)),
            "differs": np.mean(score.answers != self._blocking.answers),
            **({"knob": change} if change else {}),
            "setting": {name: value for name, value in setting.items() if name != "tables"},
        }

    def curves(self) -> dict[str, list[Row]]:
        """The methods that have a knob, along it."""
        layers = min(self.bench.fusion.codec.layer_count(0), MOST_FIXED_LAYERS)
        ours = {
            "specinf": [self.row("specinf", {"max_loss": loss}) for loss in MAX_LOSSES],
            "fixed-layers": [self.row("fixed-layers", {"count": count}) for count in range(1, layers + 1)],
        }
        if not self.bench.has_rivals:
            return {"specinf": ours["specinf"]}
        return ours | {
            "paper": [self.row("paper", {"tolerance": x}) for x in TOLERANCES],
            "paper, Eq. 11": [self.row("paper", {"tolerance": 0, "budget": y}) for y in BUDGETS],
        }

    def _latencies_ms(self, score: MethodResults) -> np.ndarray:
        return 1000 * score.waited_s + score.decisions * self._decision_times_ms.mean()


def table(rows: list[Row]) -> str:
    def cell(row: Row, name: str, interval: str, scale: float = 1) -> str:
        mean, low, high = (scale * value for value in (row[name], *row[interval]))
        return "{:.{d}f} ({:.{d}f} to {:.{d}f})".format(mean, low, high, d=int(mean < 100))

    cells = (
        [
            " ".join([f"`{row['method']}`", *map(str, row.get("knob", {}).values())]),
            cell(row, "accuracy", "accuracy_interval", 100),
            cell(row, "bytes", "bytes_interval"),
            cell(row, "latency_ms", "latency_interval"),
            f"{100 * row['differs']:.1f}",
        ]
        for row in rows
    )
    return markdown.table(["Method", "Accuracy, %", "Bytes", "Latency, ms", "Unlike blocking, %"], cells)


def summary(figures: Row) -> str:
    aligned = figures["alignment_ms"] is not None
    text = COSTS + (ALIGNMENT if aligned else NO_ALIGNMENT) + EQUATION_14 * ("eq14_alignment_ms" in figures)
    return text.format(**figures)


def plot(rows: list[Row], curves: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, ScalarFormatter

    figure = Figure((10, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    colours = {row["method"]: f"C{number}" for number, row in enumerate(rows)}
    for axes, cost, title in zip(panels, ("bytes", "latency_ms"), ("bytes", "latency, ms"), strict=True):
        for name, curve in curves.items():
            points = sorted((row[cost], row["accuracy"]) for row in curve)
            style = {"label": name, "linestyle": ":"} if name not in colours else {}
            axes.plot(*zip(*points, strict=True), color=colours[curve[0]["method"]], marker=".", **style)
        for row, marker in zip(rows, "osXD*^v<>P", strict=False):
            name = row["method"]
            axes.plot(row[cost], row["accuracy"], marker, color=colours[name], label=name, clip_on=False)
        axes.set_xscale("symlog", linthresh=10, linscale=0.4)
        axes.set(xlabel=f"mean {title}", xlim=0)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
