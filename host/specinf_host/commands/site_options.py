"""The options that replay and size share: how to read a trace, and what happens at its site."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from specinf_host.cli import Number, json_option
from specinf_host.errors import UserError

if TYPE_CHECKING:
    from specinf_host.replay.classifying import AnswerStudy
    from specinf_host.replay.watching import VisitStudy

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
POSITIVE = Number(0, 1e12, min_open=True)
SHARE = Number(0, 1)
READING = ("column", "unit", "time_unit", "load_ohms")  # those that are arguments of Trace.load
CONDITIONS = ("trigger", "trigger_misses", "false_triggers", "host_away", "noise_mv")
WATCHING = ("visits", "visits_column", "footage", "starter", *CONDITIONS, "caught", "found")

_OPTIONS = (
    click.option("--visits", type=FILE, metavar="TABLE", help="Starts and ends of visits, or their times."),
    click.option("--visits-column", metavar="NAME", help="A column that is nonzero while someone is there."),
    click.option(
        "--footage",
        type=click.Path(path_type=Path),
        metavar="PATH",
        help="A video or photographs of the scene.",
    ),
    click.option(
        "--board",
        default="xiao-nrf52840",
        show_default=True,
        metavar="B",
        help="A board, or a profile's file.",
    ),
    click.option(
        "--period", "period_s", type=POSITIVE, metavar="S", help="Seconds between looks, at the least."
    ),
    click.option("--charged", is_flag=True, help="The capacitor starts full, and not empty."),
    click.option(
        "--starter/--no-starter",
        default=None,
        help="A small capacitor to start on [if it helps; replay --capacitor adds none].",
    ),
    click.option(
        "--trigger/--no-trigger", default=None, help="Whether a motion sensor wakes the node [if one can]."
    ),
    click.option(
        "--trigger-misses", type=SHARE, metavar="X", help="The share of movements that it misses [0.1]."
    ),
    click.option(
        "--false-triggers", type=Number(0, 86_400), metavar="N", help="Its false firings a day [24]."
    ),
    click.option("--host-away", type=SHARE, metavar="X", help="The share of time without a host [0.01]."),
    click.option("--noise-mv", type=Number(0, 200), metavar="MV", help="Noise on the voltage's reading [3]."),
    click.option(
        "--model", metavar="M", help="A shipped model or a folder [visitors; with --images, cifar10]."
    ),
    click.option(
        "--images",
        type=click.Path(path_type=Path),
        metavar="PATH",
        help="Classify these labelled scenes instead.",
    ),
    click.option("--link", type=FILE, metavar="TRACE", help="A link's rates, scaled to the board's mean."),
    click.option("--column", metavar="NAME|N", help="The trace's column of values, counted from 1."),
    click.option("--unit", metavar="U", help="Its unit: W, mW, uW, W/m2, uW/cm2, lux or V."),
    click.option(
        "--time-unit",
        type=click.Choice(["us", "ms", "s", "min", "h", "d"]),
        help="Of times that are numbers.",
    ),
    click.option("--load-ohms", type=POSITIVE, metavar="R", help="The load that volts were measured across."),
    json_option,
)


def site_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_study(
    path: Path | None, options: dict[str, Any], classifying: str | None
) -> "AnswerStudy | VisitStudy":
    """`classifying` names an option, beside --images, that only a node that classifies can honour."""
    from specinf_host.inputs.link_trace import LinkTrace
    from specinf_host.model import Model
    from specinf_host.replay import Arrivals, Conditions, Deployment, Scenes, Site, Trace, Views, demo
    from specinf_host.replay.watching import VisitStudy
    from specinf_host.simulation.watching.sizing import with_suited_period

    classifying = "--images" if options["images"] else classifying
    watching = next(
        (f"--{name.replace('_', '-')}" for name in WATCHING if options.get(name) is not None), None
    )
    if classifying and watching:
        raise UserError(
            f"{watching} is for a node that watches, and {classifying} for one that classifies: give one"
        )
    model = Model.load(options["model"] or ("cifar10" if classifying else "visitors"))
    trace = Trace.load(path or demo.SUNLIGHT, **{name: options[name] for name in READING})
    link = options["link"] and LinkTrace.load(options["link"])
    parts = {name: options[name] for name in ("board", "period_s", "capacitor_f", "panel_cm2")}
    deployment = Deployment.at(trace, link=link, **parts)
    deployment = deployment.charged() if options["charged"] else deployment
    if classifying or not (watching or model.task.watches):
        from specinf_host.replay.classifying import AnswerStudy

        built_in = path is None and options["images"] is None
        return AnswerStudy(
            deployment, demo.scenes_with_sounds(model) if built_in else Scenes.load(options["images"], model)
        )

    can_wake = bool(deployment.profile.trigger_pin)
    if options["trigger"] and not can_wake:
        raise UserError(
            f"no trigger can end the {deployment.profile.name}'s deep sleep: "
            "leave --trigger out, or use a xiao-nrf52840"
        )
    given = {name: options[name] for name in CONDITIONS if options[name] is not None}
    conditions = Conditions(**{"trigger": can_wake} | given)
    table, column, time_unit = options["visits"], options["visits_column"], options["time_unit"]
    if column:
        site = Site(
            trace, Arrivals.from_column(table or path or demo.SUNLIGHT, column, trace, time_unit), conditions
        )
    elif table or path is None:
        site = Site(trace, Arrivals.load(table or demo.VISITS, trace, time_unit), conditions)
    else:
        site = Site.assumed(trace, conditions)
    if options["starter"] and not deployment.profile.starter_f:
        raise UserError(f"the {deployment.profile.name} takes no starter: leave --starter out")
    deployment = deployment if options["period_s"] else with_suited_period(deployment, site)
    return VisitStudy(deployment, site, Views.load(options["footage"], model), options["starter"])
