"""specinf-host listen."""

import gc
from typing import Any

import click

from specinf_host.cli import json_option, verbose_option, view_port_option


@click.command("listen")
@click.argument("ports", nargs=-1, required=True, metavar="PORT...")
@click.option("--model", multiple=True, metavar="M", help="A model's folder, if nodes run one of your own.")
@click.option(
    "--hold",
    "hold_s",
    default=30.0,
    show_default=True,
    metavar="S",
    help="A visit ends when its label has been absent for this many seconds.",
)
@click.option(
    "--audio", multiple=True, metavar="[NODE=]mic|FILE|PORT", help="The fast stream, for all or one."
)
@click.option("--windows", metavar="FILE", help="A table of start and end times, in seconds of sound.")
@click.option(
    "--max-loss",
    default=0.03,
    show_default=True,
    metavar="X",
    help="How often a commit may differ from the answer with all layers.",
)
@click.option("--deadline", "deadline_s", type=float, metavar="S", help="Commit within this many seconds.")
@click.option(
    "--only", multiple=True, metavar="LABEL,...", help="Report only visits and windows with these labels."
)
@click.option(
    "--count",
    type=click.IntRange(min=1),
    metavar="N",
    help="Stop after N visits, or N commits of nodes that do not watch.",
)
@click.option("--record", metavar="FILE", help="Keep visits, pictures and events in this file.")
@click.option("--view", is_flag=True, help="Show the visits and the nodes on a local page.")
@view_port_option
@click.option("--mqtt", metavar="URL", help="Publish events to this broker: mqtt://[USER@]HOST[:PORT].")
@verbose_option
@json_option
def command(ports: tuple[str, ...], verbose: bool, as_json: bool, **options: Any) -> None:
    """Print what live nodes see, until Ctrl-C.

    PORT is a serial device, ble://NAME, or mqtt://BROKER for the nodes behind gateways. NAME=PORT gives a
    node a name.
    """
    from specinf_host.listening.listener import Listener
    from specinf_host.outputs.printing import Printer

    # A full collection stalls 1,000 nodes for 0.1 s. By default their arrival alone would set off several.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    listener = Listener(*ports, **options)
    listener.reporters.append(Printer(as_json, listener.clock.unix, verbose))
    listener.run_until_signalled()
