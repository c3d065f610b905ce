"""specinf-tools bench fusion."""

import math
import os
from pathlib import Path

import click

from specinf_host.cli import Number, json_option, print_json
from specinf_host.errors import UserError


@click.command("fusion")
@click.option(
    "--model", default="words", show_default=True, metavar="M", help="A two-stream model, or its folder."
)
@click.option("--data", type=Path, metavar="FILE", help="By default, the model's test.npz in SPECINF_DATA.")
@click.option(
    "--snr",
    type=Number(min=-100),
    metavar="DB",
    help="White noise on the fast stream; inf for none.  [default: 0 on sound]",
)
@click.option(
    "--links",
    type=Path,
    metavar="PATH",
    help="Link traces; by default those in SPECINF_DATA, or a steady link.",
)
@click.option(
    "--link-share",
    type=Number(0.001, 1000),
    default=1 / 3,
    help="Of the full stream's rate.  [default: 1/3]",
)
@click.option(
    "--draws",
    type=click.IntRange(1, 100),
    default=4,
    show_default=True,
    help="Of noise and link, for each window.",
)
@click.option("--plot", type=Path, metavar="FILE", help="Also sweep each method's knob, and draw the curves.")
@json_option
def command(
    model: str,
    data: Path | None,
    snr: float | None,
    links: Path | None,
    link_share: float,
    draws: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Score speculative fusion and its rivals. Nothing is fitted or calibrated on the data."""
    from specinf_host.model import Model
    from specinf_tools.bench.fusion import report
    from specinf_tools.bench.fusion.bench import FusionBench
    from specinf_tools.bench.fusion.offsets import alignment_errors
    from specinf_tools.bench.fusion.trials import read_links
    from specinf_tools.datasets.layout import WindowLayout
    from specinf_tools.datasets.reading import framing_of, read_streams

    loaded = Model.load(model)
    layout = WindowLayout.load(loaded.folder)
    reference = Path(os.environ["SPECINF_DATA"]) if "SPECINF_DATA" in os.environ else None
    data = data or (reference and reference / loaded.name / "test.npz")
    if data is None:
        raise UserError("there is nothing to score: give --data, or set SPECINF_DATA")
    snr_db = (0 if layout.has_audio else math.inf) if snr is None else snr
    links = links or (reference and next(reference.glob("links"), None))
    bench = FusionBench(loaded, read_streams(data, framing_of(loaded)))
    bench.start(snr_db, read_links(links) if links else [], link_share, draws)

    scores = report.FusionReport(bench, bench.tuned(snr_db))
    rows = [scores.row(method) for method in scores.settings]
    rest = alignment_errors(bench, snr_db) | scores.costs
    if as_json:
        for fields in (*rows, rest | {"links": str(links or "steady")}):
            print_json(fields)
    else:
        click.echo(f"{len(bench.streams)} windows, {draws} times each, over {links or 'a steady link'}.")
        click.echo(f"Means, with 95 % intervals:\n\n{report.table(rows)}\n")
        click.echo(report.summary(rest))
        if not bench.has_rivals:
            click.echo("The model has no rivals to compare with: specinf-tools bench rivals trains them.")
    if plot:
        curves = scores.curves()
        report.plot(rows, curves, plot)
        for name, curve in () if as_json else curves.items():
            click.echo(f"\n{name}, along its knob:\n\n{report.table(curve)}")
