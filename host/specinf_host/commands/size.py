"""specinf-host size."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from specinf_host.cli import Number, print_json
from specinf_host.commands.site_options import FILE, POSITIVE, load_study, site_options

if TYPE_CHECKING:
    from specinf_host.replay import Deployment
    from specinf_host.replay.classifying import AnswerStudy
    from specinf_host.replay.watching import VisitStudy

GOAL = Number(0, 1, min_open=True)


@click.command("size")
@click.argument("trace", type=FILE)
@click.option("--caught", type=GOAL, metavar="X", help="Goal: this share of the visits.")
@click.option("--found", type=GOAL, metavar="X", help="Goal: this share of the occupied time.")
@click.option("--answered", type=GOAL, metavar="X", help="Goal, for a classifier: this share of the scenes.")
@click.option("--correct-per-day", type=POSITIVE, metavar="N", help="Or this many right answers a day.")
@click.option(
    "--capacitor", "capacitor_f", type=POSITIVE, default=100, metavar="F", help="The largest to try [100 F]."
)
@click.option("--panel-cm2", type=POSITIVE, default=1000, metavar="A", help="The largest to try [1000 cm2].")
@site_options
def command(trace: Path, **options: Any) -> None:
    """Find the smallest panel and capacitor with which a replay of TRACE meets a goal.

    The default goal is nine tenths of the visits and of the occupied time that fall in the light. If no parts
    meet the goal, the exit status is 1.
    """
    from specinf_host.replay import wording
    from specinf_host.replay.watching import VisitStudy

    classifying = "--answered" if options["answered"] else options["correct_per_day"] and "--correct-per-day"
    study = load_study(trace, options, classifying)
    click.echo(
        "\n".join(wording.setting(study.deployment, study.remarks, sizing=True)), err=options["as_json"]
    )
    if shortfall := wording.sleep_shortfall(study.deployment):
        _give_up(shortfall, options)
    if isinstance(study, VisitStudy):
        _size_for_visits(study, options)
    else:
        _size_for_answers(study, options)


def _size_for_visits(study: "VisitStudy", options: dict[str, Any]) -> None:
    from specinf_host.replay import wording
    from specinf_host.replay.watching import share_words
    from specinf_host.simulation.watching import sizing

    site, goal = study.site, sizing.Shares(options["caught"] or 0, options["found"] or 0)
    if not any(goal):
        goal = sizing.in_light(site, sizing.USUAL_GOAL)
    if not (any(goal) and sizing.in_light(site).reach(goal)):
        most = share_words(sizing.in_light(site))
        _give_up(
            f"No parts meet the goal: the camera sees nothing in the dark, so it can catch {most} at most.",
            options,
        )
    alarms = wording.percent(sizing.most_false_alarms(site))
    click.echo(f"Goal: {share_words(goal)}, with false alarms under {alarms}.", err=options["as_json"])
    periods_s = [options["period_s"]] if options["period_s"] else sizing.suited_periods_s(site)
    fits = study.size(goal, periods_s, lambda step: click.echo(step, err=True))
    if not fits[-1].meets(goal):
        best = max(fits, key=lambda fit: sum(fit.shares))
        tried = f"The best tried, {wording.parts(best.deployment)}, caught {share_words(best.shares)}"
        tried += f", with {wording.percent(best.summary.false_alarms)} of false alarms"
        _give_up(f"No parts meet the goal. {tried}. Lower the goal, or try another board.", options)
    if options["as_json"]:
        print_json(study.fit_fields(fits[-1]) | _size_fields(fits[-1].deployment, True))
    else:
        study.print_fit(fits[-1])


def _size_for_answers(study: "AnswerStudy", options: dict[str, Any]) -> None:
    from specinf_host.inputs.timestamps import DAY_S
    from specinf_host.replay import wording
    from specinf_host.replay.classifying import WORKS
    from specinf_host.simulation.answers.sizing import Goal, PartsSearch, smallest

    largest = study.deployment
    if options["correct_per_day"]:
        study.scenes.need_labels("for --correct-per-day")
    sweep = PartsSearch(largest, study.scenes)
    correct = math.ceil((options["correct_per_day"] or 0) * largest.trace.duration_s / DAY_S)
    goal = Goal(math.ceil((options["answered"] or 0) * largest.scenes), correct)
    if goal == Goal():
        goal = Goal(max(round(WORKS * sweep.most_answered()), 1))
    click.echo(f"Goal: {study.counts(goal.answered, goal.correct)}.", err=options["as_json"])

    with wording.busy("Replaying"):
        fits = sweep.fits(goal)
    kept = smallest(fits, goal)
    if not kept:
        _give_up(study.unmet(fits, sweep.most_answered()), options)
    best, _ = min(kept, key=lambda fit: fit[0].panel_cm2 * fit[0].capacitor_f)
    if options["as_json"]:
        for deployment, summary in kept:
            print_json(summary.fields() | _size_fields(deployment, deployment is best))
    else:
        study.print_fits(kept, best)


def _size_fields(deployment: "Deployment", smallest: bool) -> dict[str, Any]:
    return {"kind": "size"} | deployment.parts() | {"smallest": smallest}


def _give_up(reason: str, options: dict[str, Any]) -> NoReturn:
    print_json({"kind": "unmet", "text": reason}) if options["as_json"] else click.echo(reason)
    sys.exit(1)
