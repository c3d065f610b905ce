"""specinf-host replay."""

from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import click

from specinf_host.cli import print_json, view_port_option
from specinf_host.commands.site_options import FILE, POSITIVE, load_study, site_options
from specinf_host.errors import UserError

CLASSIFYING_POLICIES = ("checkpoint", "greedy", "bound")
POLICIES = ("price", "fixed", "trigger", "clairvoyant", *CLASSIFYING_POLICIES)


@click.command("replay")
@click.argument("trace", type=FILE, required=False)
@click.option("--panel-cm2", type=POSITIVE, metavar="A", help="The panel's area, for a trace of light.")
@click.option(
    "--capacitor", "capacitor_f", type=POSITIVE, metavar="F", help="Farads [one that suits the site]."
)
@site_options
@click.option(
    "--policy", type=click.Choice(POLICIES), default="price", metavar="P", help="Run a rival of the gate."
)
@click.option("--compare", is_flag=True, help="Sum up the gate and all its rivals.")
@click.option("--summary", "summary_only", is_flag=True, help="Leave the events out.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a page about the run.")
@click.option("--view", is_flag=True, help="Show the run on a local page.")
@view_port_option
def command(
    trace: Path | None, policy: str, summary_only: bool, report: Path | None, as_json: bool, **options: Any
) -> None:
    """Say whether a node would work on a TRACE of light or power. With none, give a demonstration.

    The real firmware and host run against a model of the power supply, whose capacitor starts empty.
    """
    from specinf_host.observer import Observer, Observers
    from specinf_host.replay import demo, wording
    from specinf_host.replay.report import write_report
    from specinf_host.simulation.rig import NODE

    is_demonstration = trace is None and options["board"] == demo.BOARD
    if is_demonstration:
        options |= {name: options[name] or value for name, value in demo.PARTS.items()}
    study: Any = load_study(trace, options, f"--policy {policy}" if policy in CLASSIFYING_POLICIES else None)
    _check(study, policy, report, options["compare"])
    study = study.with_suited_parts(keep_capacitor=options["capacitor_f"] is not None)
    deployment = study.deployment

    observers: list[Observer] = []
    own_site = any(options[name] for name in ("images", "footage", "visits"))
    narrator = None
    if is_demonstration and study.watches and not (own_site or as_json or summary_only or policy != "price"):
        observers.append(narrator := demo.Narrator(deployment))
        narrator.introduce()
    prints_events = not summary_only and bool(as_json or trace or own_site)
    if prints_events:
        observers.append(wording.EventPrinter(deployment.trace, as_json))
    if as_json:
        click.echo("\n".join(wording.setting(deployment, study.remarks)), err=True)

    with ExitStack() as stack:
        page = None
        if options["view"] or options["view_port"]:
            observers.append(page := _serve_page(stack, study, options["view_port"]))
        with nullcontext() if prints_events else wording.busy("Replaying"):
            run: Any = None if policy == "bound" else study.run(policy, Observers(*observers))
        if page and run:
            page.supply(NODE, *run.history.voltages())
        with wording.busy("Tuning the rivals"):
            others = [name for name in study.policies if options["compare"] and name != policy]
            summaries = [run.summary if run else study.summary(policy), *map(study.summary, others)]
        verdict: Any = run and (report or not as_json) and study.verdict(run)
        if as_json:
            for summary in summaries:
                print_json(summary.fields() | deployment.parts())
        elif narrator:
            narrator.tell(run, verdict, study.score_rows(summaries))
        else:
            _print(study, verdict, summaries, after_events=prints_events)
        if report:
            write_report(report, deployment, run, verdict, study.remarks, study.score_rows(summaries))


def _check(study: Any, policy: str, report: Path | None, compare: bool) -> None:
    """Before the run, which may be long."""
    from specinf_host.replay.report import check_report

    if policy not in study.policies:
        kind = "has a trigger" if study.watches else "watches"
        raise UserError(
            f"--policy {policy} is for a node that {kind}: give one of {', '.join(study.policies)}"
        )
    if not study.watches and (compare or policy != "price"):
        study.scenes.need_labels("to compare policies")
    if report and policy == "bound":
        raise UserError("the bound is no run, so it has no report: use --compare to put it in one")
    if report:
        check_report(report)


def _serve_page(stack: ExitStack, study: Any, port: int | None) -> Any:
    from specinf_host.outputs.view import Page, serving
    from specinf_host.simulation.rig import NODE

    trace = study.deployment.trace
    page = Page("replay", trace.unix, midnight=trace.unix(-trace.clock_s))
    page.model(NODE, study.model, 0)
    return stack.enter_context(serving(page, port))


def _print(study: Any, verdict: Any, summaries: list[Any], after_events: bool) -> None:
    from specinf_host.replay import wording
    from specinf_host.replay.verdict import print_parts

    console = wording.console()
    if after_events:
        console.print()
    if verdict:
        verdict.print()
    if len(summaries) > 1 or not study.watches:
        wording.print_table(study.score_rows(summaries))
    else:
        console.print()
    if verdict:
        print_parts(verdict.parts)
    assumed = [*wording.setting(study.deployment, study.remarks), wording.ledger_line(summaries[0])]
    console.print("\n" + "\n".join(assumed), style="dim")
