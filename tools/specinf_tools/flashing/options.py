"""The options that `bundle` and `flash` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from specinf_host.cli import model_option

if TYPE_CHECKING:
    from specinf_tools.flashing.bundle import Setup
    from specinf_tools.flashing.drivers import Driver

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


def read_setup(driver: "Driver", model: str, sensor: str | None, **choices: Any) -> "Setup":
    from specinf_host.model import Model
    from specinf_tools.flashing.bundle import Setup

    return Setup(driver, None if sensor else Model.load(model), sensor, **choices)
