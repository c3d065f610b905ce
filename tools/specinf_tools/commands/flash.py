"""specinf-tools flash."""

import shlex
from typing import Any

import click

from specinf_host.cli import Number
from specinf_tools.flashing.options import setup_options

ANSWER_S = 90  # longer than any board's default sleep


@click.command("flash")
@click.argument("port", required=False)
@click.option("--board", metavar="B", help="A board's name, or a driver's file.  [default: ask the board]")
@click.option(
    "--wait", "wait_s", type=Number(0, 86_400), metavar="S", help="Wait for a sleeping board's port."
)
@setup_options
def command(port: str | None, board: str | None, wait_s: float | None, model: str, **choices: Any) -> None:
    """Put the firmware on a board and test it there.

    PORT is needed only when several boards are plugged in.
    """
    from rich.console import Console
    from rich.progress import Progress

    from specinf_host.errors import UserError
    from specinf_host.model import Model
    from specinf_tools.flashing import install
    from specinf_tools.flashing.drivers import Driver
    from specinf_tools.flashing.firmware import Firmware
    from specinf_tools.flashing.terminal import take_over

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    named = Driver.load(board) if board else None
    loaded = None if choices["sensor"] else Model.load(model)
    patience_s = ANSWER_S if wait_s is None else wait_s
    waiting = f"Waiting up to {patience_s:g} s for the board to wake. Its reset button is quicker."
    with take_over(port, patience_s, wait_s is not None, lambda: console.print(waiting)) as terminal:
        firmware = Firmware.read(terminal)
        console.print(f"{terminal.port}: {firmware}")
        try:
            files = install.fitting_bundle(firmware, named, model=loaded, **choices)
        except UserError:
            terminal.reboot()  # nothing has changed, so whatever ran there runs again
            raise
        if kept := install.clear(terminal):
            console.print(f"The board's main.py is now {kept}.")
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("Copying", total=sum(map(len, files.values())))
            install.copy(terminal, files, lambda size: progress.advance(task, size))
        times_us = install.self_test(terminal, loaded)
        install.start(terminal, files)
    console.print("The self-test passed.")
    if times_us:
        console.print(_times_table(times_us))
    address = shlex.quote(f"ble://{choices['ble_name']}" if choices["ble_name"] else terminal.port)
    if loaded:
        console.print(f"Now run: specinf-host listen {address} --model {shlex.quote(model)}")
    else:
        console.print(f"Now give a camera's listen the option: --audio {address}")


def _times_table(times_us: list[list[int]]) -> Any:
    from rich.table import Column, Table

    headings = ["level", "transform", *(f"stage {stage}" for stage in range(1, len(times_us[0])))]
    table = Table(*(Column(heading, justify="right") for heading in headings), box=None)
    for level, steps in enumerate(times_us):
        table.add_row(str(level), *(f"{taken_us / 1000:.2f} ms" for taken_us in steps))
    return table
