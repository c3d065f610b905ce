"""specinf-tools bench board."""

from dataclasses import asdict
from pathlib import Path

import click

from specinf_host.cli import json_option, print_json


@click.command("board")
@click.option("--model", default="visitors", show_default=True, metavar="M", help="A model that watches.")
@click.option(
    "--footage",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="One visit, which starts with the empty scene.  [default: the demonstration's]",
)
@click.option("--visits", type=click.IntRange(1, 20), default=2, show_default=True, help="Times to play it.")
@click.option(
    "--heap",
    "heap_kb",
    type=click.IntRange(32, 400),
    default=176,
    show_default=True,
    metavar="KB",
    help="Beside what the stand-ins take.",
)
@json_option
def command(model: str, footage: Path | None, visits: int, heap_kb: int, as_json: bool) -> None:
    """Run a XIAO nRF52840's bundle against stand-ins for its registers, and cost it by its profile."""
    from specinf_host.inputs.footage import Footage
    from specinf_host.model import SHIPPED, Model
    from specinf_tools.bench.board_measures import run_board
    from specinf_tools.emulator.frames import read_views

    views = list(read_views(Footage(footage or SHIPPED / "demo" / "lawn")))
    figures = run_board(Model.load(model), views, visits, heap_kb)
    if as_json:
        print_json(asdict(figures))
        return
    click.echo("Modelled: times and counts are the emulated firmware's, and powers are the profile's.")
    for kind, turns in figures.turns.items():
        parts = ", ".join(f"{part} {mj:.2f}" for part, mj in turns.parts_mj.items() if mj >= 0.005)
        click.echo(
            f"{kind}: {turns.mj:.2f} mJ and {turns.awake_ms:.0f} ms, the mean of {turns.count} ({parts})"
        )
    click.echo(f"An answer, with its share of those that store or connect: {figures.mean_answer_mj:.2f} mJ")
    click.echo(
        f"A whole visit: {figures.visit_mj:.1f} mJ, with {figures.visit_bytes:.0f} bytes over connections"
    )
    click.echo(f"Asleep: {figures.asleep_uw:.1f} uW from the capacitor")
    click.echo(
        f"Trigger to speculation: {figures.speculation_ms:.0f} ms; to commit: {figures.commit_ms:.0f} ms"
    )
    click.echo(
        f"A frame: {figures.frame_ms:.0f} ms, with the core awake for {figures.frame_core_share:.0%} of it"
    )
    click.echo(f"Heap: it ran in {heap_kb} KB, of which {figures.live_kb:.0f} KB stay in use")
