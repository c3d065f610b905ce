"""specinf-tools emulate."""

import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from specinf_host.cli import model_option


@click.command("emulate")
@click.option(
    "--images",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="A folder, an image, a video or an .npz file.  [default: the demonstration's photographs]",
)
@model_option
@click.option(
    "--period", "period_s", type=float, metavar="S", help="Seconds between captures.  [default: 0.1]"
)
def command(images: Path | None, model: str, period_s: float | None) -> None:
    """Start an emulated node on steady power, print its serial port, and run until stopped.

    Once a host says hello, the node captures each image once, in sorted order.
    """
    from specinf_host.errors import UserError
    from specinf_host.model import Model
    from specinf_tools.emulator.frames import read_frames
    from specinf_tools.emulator.node import start_node

    loaded = Model.load(model)
    frames = read_frames(images, loaded)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with start_node(loaded, frames, period_s) as board, suppress(KeyboardInterrupt):
        print(board.port, flush=True)
        listen = f"specinf-host listen {board.port} --model {shlex.quote(model)}"
        click.echo(f"{len(frames)} frames wait for a host. In another terminal, run: {listen}", err=True)
        board.wait()
        raise UserError("the emulated board has stopped, as it does on a hard fault: start it again")
