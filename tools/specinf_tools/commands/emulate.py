"""specinf-tools emulate."""

import shlex
import signal
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import click

from specinf_host.cli import model_or_classifier_option
from specinf_tools.flashing.mounting import mounting_options


@click.command("emulate")
@click.option(
    "--footage",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="What a model that watches sees: a video, or a folder of captures.  [default: a sample]",
)
@click.option(
    "--images",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="What other models see: a folder, an image, a video or an .npz file.  [default: sample photos]",
)
@model_or_classifier_option
@click.option(
    "--period",
    "period_s",
    type=float,
    metavar="S",
    help="Seconds between captures.  [default: 0.5 for footage, or else 0.1]",
)
@mounting_options
def command(
    footage: Path | None, images: Path | None, model: str | None, period_s: float | None, **mounting: Any
) -> None:
    """Start an emulated node on steady power, print its serial port, and run until stopped.

    Once a host says hello, the node captures the footage or the images once, in order.
    """
    import numpy as np

    from specinf_host.errors import UserError
    from specinf_host.inputs.footage import PERIOD_S, VIEW_SIZE, Footage
    from specinf_host.model import SHIPPED, Model
    from specinf_tools.emulator.frames import read_frames, read_views
    from specinf_tools.emulator.node import start_node

    model = model or ("cifar10" if images else "visitors")
    loaded = Model.load(model)
    frames: Any
    if footage and images:
        raise UserError("a node has one camera: give --footage or --images")
    if loaded.task.watches:
        period_s = PERIOD_S if period_s is None else period_s
        views = read_views(Footage(footage or images or SHIPPED / "demo" / "lawn", period_s))
        frames = chain(
            views, [np.zeros(VIEW_SIZE[::-1], np.uint16)]
        )  # or the last subjects would never leave
    elif footage:
        raise UserError(f"{loaded.name} does not watch a scene: give --model visitors, or --images")
    else:
        frames = read_frames(images, loaded)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with start_node(loaded, frames, period_s, choices=mounting) as board, suppress(KeyboardInterrupt):
        print(board.port, flush=True)
        listen = f"specinf-host listen {board.port}"
        if loaded.folder.parent != SHIPPED:
            listen += f" --model {shlex.quote(model)}"
        click.echo(f"The node waits for a host. In another terminal, run: {listen}", err=True)
        if loaded.task.watches:
            click.echo("It plays the footage once, and then its view goes dark.", err=True)
        board.wait()
        raise UserError("the emulated board has stopped, as it does on a hard fault: start it again")
