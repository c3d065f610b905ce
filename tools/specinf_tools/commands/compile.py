"""specinf-tools compile."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from specinf_host.cli import json_option, print_json
from specinf_host.errors import UserError

if TYPE_CHECKING:
    from specinf_tools.compiler.report import CompileReport


@click.command("compile")
@click.argument("source", metavar="MODEL")
@click.option("--check", is_flag=True, help="Run the kernels emulated, and compare each layer with LiteRT.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save the module and its weights, for MicroPython to import.",
)
@click.option("--recount", is_flag=True, help="Write the instruction counts into the model's model.json.")
@json_option
def command(source: str, check: bool, output: Path | None, recount: bool, as_json: bool) -> None:
    """Generate Cortex-M kernels for MODEL: a shipped model, a model's folder or a quantised .tflite."""
    from specinf_host.model import Model
    from specinf_tools.compiler.node_module import with_instructions
    from specinf_tools.compiler.report import graph_report, model_report
    from specinf_tools.flashing.drivers import shipped_drivers
    from specinf_tools.flashing.memory import Needs

    if Path(source).is_file() or source.lower().endswith(".tflite"):
        if recount:
            raise UserError("a .tflite file has no model.json: leave --recount out")
        report = graph_report(Path(source), check)
        needs = Needs(report.memory.ram_bytes, sum(map(len, report.files.values())))
    else:
        model = Model.load(source)
        if recount:
            model = with_instructions(model)
            model.save()
        report, needs = model_report(model, check), Needs.of(model)

    if output:
        output.mkdir(parents=True, exist_ok=True)
        for name, content in report.files.items():
            (output / name).write_bytes(content)

    lacks = {driver.name: needs.shortfall(driver) for driver in shipped_drivers()}
    if as_json:
        print_json(report.fields() | {"does_not_fit": {board: lack for board, lack in lacks.items() if lack}})
    else:
        _print(report, lacks)
    if report.agreement and report.agreement.mismatches:
        raise SystemExit(1)


def _print(report: "CompileReport", lacks: dict[str, str | None]) -> None:
    from rich.console import Console

    from specinf_tools.compiler.report import layer_table

    Console().print(layer_table(report.layers))
    for side, ends in (("inputs", report.inputs), ("outputs", report.outputs)):
        for place, end in enumerate(ends):
            scaling = "" if end.type == "float32" else f", scale {end.scale:.4g}, zero point {end.zero_point}"
            click.echo(
                f"{side}[{place}] is {end.name!r}: {'x'.join(map(str, end.shape))} {end.type}{scaling}"
            )
    a_mac = (
        f", {report.cost.instructions / report.macs:.2f} for each of {report.macs:,} MACs"
        if report.macs
        else ""
    )
    click.echo(f"{report.cost.instructions:,} instructions{a_mac}; {report.cost.cycles:,} modelled cycles")
    if report.cycles_from_flash:
        click.echo(f"{report.cycles_from_flash:,} modelled cycles with the weights in an nRF52840's flash")
    click.echo(
        f"{report.memory.ram_bytes:,} bytes of RAM and {report.memory.flash_bytes:,} of flash; "
        f"without ROMFS, {report.memory.heap_bytes:,} of heap"
    )
    if fitting := [board for board, lack in lacks.items() if not lack]:
        click.echo(f"It fits: {', '.join(fitting)}")
    for board, lack in lacks.items():
        if lack:
            click.echo(f"The {board} {lack} for it.")
    if agreement := report.agreement:
        click.echo(
            f"{agreement.mismatches:,} of {agreement.compared:,} layer outputs are over 1 LSB from LiteRT's"
        )
