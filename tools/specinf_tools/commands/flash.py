"""specinf-tools flash."""

import shlex
import sys
from typing import Any

import click

from specinf_host.cli import Number
from specinf_tools.flashing.options import setup_options, tell_bthome_key

ANSWER_S = 90  # longer than any board's default sleep


@click.command("flash")
@click.argument("port", required=False)
@click.option("--board", metavar="B", help="A board's name, or a driver's file.  [default: ask the board]")
@click.option(
    "--wait", "wait_s", type=Number(0, 86_400), metavar="S", help="Wait for a sleeping board's port."
)
@setup_options
def command(port: str | None, board: str | None, wait_s: float | None, model: str, **choices: Any) -> None:
    """Put the firmware on a board, and test it and its wires there.

    PORT is needed only when several boards are plugged in. It exits 1 if a wire is wrong.
    """
    from rich.console import Console
    from rich.progress import Progress

    from specinf_host.errors import UserError
    from specinf_host.model import SHIPPED, Model
    from specinf_tools.flashing import install
    from specinf_tools.flashing.bundle import bundle_files
    from specinf_tools.flashing.drivers import Driver
    from specinf_tools.flashing.firmware import Firmware
    from specinf_tools.flashing.terminal import take_over
    from specinf_tools.flashing.wiring import check_wiring

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    named = Driver.load(board) if board else None
    loaded = None if choices["sensor"] else Model.load(model)
    patience_s = ANSWER_S if wait_s is None else wait_s
    waiting = f"Waiting up to {patience_s:g} s for the board to wake. Its reset button is quicker."
    with take_over(port, patience_s, wait_s is not None, lambda: console.print(waiting)) as terminal:
        firmware = Firmware.read(terminal)
        console.print(f"{terminal.port}: {firmware}")
        try:
            setup = install.fitting_setup(firmware, named, model=loaded, **choices)
        except UserError:
            terminal.reboot()  # nothing has changed, so whatever ran there runs again
            raise
        files = bundle_files(setup)
        for name, kept in install.clear(terminal, files).items():
            console.print(f"The board's {name} is now {kept}.")
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Copying", total=sum(map(len, files.values())))
            install.copy(terminal, files, lambda size: progress.advance(task, size))
        times_us = install.self_test(terminal, loaded)
        install.commission(terminal, setup)
        findings = list(check_wiring(terminal, setup))
        install.start(terminal, files)
    console.print("The self-test passed.")
    if times_us:
        console.print(_times_table(times_us))
    for finding in findings:
        click.echo(finding.line())
    if any(finding.verdict == "fault" for finding in findings):
        console.print("The node is installed. Mend the wiring, and flash again to check it.")
        sys.exit(1)
    tell_bthome_key(setup.bthome_key())
    address = shlex.quote(f"ble://{setup.ble_name}" if setup.ble_name else terminal.port)
    if loaded:
        option = "" if loaded.folder.parent == SHIPPED else f" --model {shlex.quote(model)}"
        console.print(f"Now run: specinf-host listen {address}{option}")
    else:
        console.print(f"Now give a camera's listen the option: --audio {address}")


def _times_table(times_us: list[list[int]]) -> Any:
    from rich.table import Column, Table

    headings = ["level", "transform", *(f"stage {stage}" for stage in range(1, len(times_us[0])))]
    table = Table(*(Column(heading, justify="right") for heading in headings), box=None)
    for level, steps in enumerate(times_us):
        table.add_row(str(level), *(f"{taken_us / 1000:.2f} ms" for taken_us in steps))
    return table
