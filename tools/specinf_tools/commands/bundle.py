"""specinf-tools bundle."""

import shlex
from pathlib import Path
from typing import Any

import click

from specinf_tools.flashing.options import setup_options, tell_bthome_key


@click.command("bundle")
@click.option(
    "--board",
    default="xiao-nrf52840",
    show_default=True,
    metavar="B",
    help="A board's name, or a driver's file.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="[default: firmware/build in a checkout, or else bundle]",
)
@setup_options
def command(board: str, output: Path | None, model: str, **choices: Any) -> None:
    """Lay out a node's files, so that mpremote can copy them to the board."""
    from specinf_host.model import Model
    from specinf_tools.flashing.bundle import Setup, bundle_files, copy_command, write_bundle
    from specinf_tools.flashing.drivers import Driver

    setup = Setup(Driver.load(board), None if choices["sensor"] else Model.load(model), **choices)
    files = bundle_files(setup)
    needs_card = setup.needs_card()
    folder = output or Path("firmware/build" if Path("firmware/specinf_node").is_dir() else "bundle")
    write_bundle(files, folder)
    click.echo(f"{folder}: {len(files)} files, {sum(map(len, files.values())) // 1024} KB")
    if needs_card:
        click.echo(f"The {setup.driver.name} needs an SD card to hold them.")
    tell_bthome_key(setup.bthome_key())
    click.echo(f"Copy them with: {shlex.join(copy_command(files, folder, setup.bthome))}")
