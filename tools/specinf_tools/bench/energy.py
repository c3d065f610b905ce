"""specinf-tools bench energy."""

from pathlib import Path

import click

from specinf_host.cli import json_option, model_option, print_json
from specinf_tools.bench import data_option

BOARDS = ("reference", "openmv-ae3", "openmv-rt1062")


@click.command("energy")
@model_option
@data_option("A folder with energy/ and cifar10/test.npz.")
@click.option("--board", "boards", multiple=True, default=BOARDS, metavar="B", help="Only this board.")
@click.option("--trace", "traces", multiple=True, metavar="NAME", help="Only this trace.")
@click.option("--count", default=1000, type=click.IntRange(min=1), metavar="N", help="Of test images [1000].")
@click.option("--year", is_flag=True, help="Time a year at one scene a minute instead.")
@json_option
def command(
    model: str,
    data: Path,
    boards: tuple[str, ...],
    traces: tuple[str, ...],
    count: int,
    year: bool,
    as_json: bool,
) -> None:
    """Score the gate beside its rivals and the bound, on real traces. All figures are modelled."""
    from dataclasses import asdict

    from rich import box
    from rich.console import Console
    from rich.table import Table

    from specinf_host.replay import Scenes
    from specinf_tools.bench import energy_cases as cases

    every = Scenes.load(data / "cifar10/test.npz", model)
    scenes = Scenes(every.model, every.images[:count], every.labels[:count])
    if year:
        timing = cases.time_a_year(data, scenes)
        print_json(timing) if as_json else click.echo(", ".join(f"{k} {v:,}" for k, v in timing.items()))
        return
    for board in boards:
        scores = cases.scores(data, scenes, board, traces)
        if as_json:
            for score in scores:
                print_json({"board": board} | asdict(score))
            continue
        table = Table(*cases.HEADINGS, title=board, box=box.MARKDOWN)
        for score in scores:
            table.add_row(*score.cells())
        Console(width=160).print(table)
