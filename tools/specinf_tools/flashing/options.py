"""The options that `bundle` and `flash` share."""

from collections.abc import Callable

import click

from specinf_host.cli import model_option

_OPTIONS = [
    model_option,
    click.option("--ble", "ble_name", metavar="NAME", help="Talk over BLE, as ble://NAME, in place of USB."),
    click.option(
        "--capacitor", "capacitor_f", type=float, metavar="F", help="Live on a capacitor of F farads."
    ),
    click.option("--period", "period_s", type=float, metavar="S", help="Seconds between captures."),
    click.option("--profile", metavar="FILE", help="A power profile, in place of the board's own."),
    click.option(
        "--sensor", type=click.Choice(["microphone", "imu"]), help="Be a fast-stream node, with no camera."
    ),
]


def setup_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
