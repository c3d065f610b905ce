"""specinf-tools bench compiler."""

from pathlib import Path
from typing import Any, NamedTuple

import click

from specinf_host.cli import json_option, print_json
from specinf_tools.bench import data_option, print_table


class Baseline(NamedTuple):
    name: str
    instructions: int
    cycles: int


# CMSIS-NN's kernels on each MLPerf Tiny model's shapes, on the same emulated core under the same cycle model.
# No package carries them, so they are quoted. docs/benchmarks/compiler.md says how they were built.
CMSIS_NN = {
    "resnet8": Baseline("ResNet-8", 28_541_489, 36_300_000),
    "person": Baseline("Person", 23_071_754, 28_900_000),
    "keywords": Baseline("Keywords", 7_301_883, 9_010_000),
    "anomaly": Baseline("Anomaly", 570_361, 708_000),
}


@click.command("compiler")
@data_option("A folder with models/mlperf_tiny_NAME.tflite, for resnet8, person, keywords and anomaly.")
@json_option
def command(data: Path, as_json: bool) -> None:
    """Compile MLPerf Tiny's models, and set their modelled cycles beside CMSIS-NN's."""
    rows = [_measure(data / f"models/mlperf_tiny_{name}.tflite", each) for name, each in CMSIS_NN.items()]
    if as_json:
        for row in rows:
            print_json(row)
        return
    print_table(["Model", "CMSIS-NN", "specinf", "Gain", "From flash", "RAM", "Flash"], map(_cells, rows))
    click.echo(
        "Cycles are modelled, and CMSIS-NN's are quoted. Only 'From flash' has an nRF52840's wait states."
    )


def _measure(path: Path, baseline: Baseline) -> dict[str, Any]:
    from specinf_host.model.tflite import read_graph
    from specinf_tools.compiler.standalone import CompiledGraph

    compiled = CompiledGraph(read_graph(path))
    cost, memory = compiled.cost(count_reads=True), compiled.program.footprint
    return {
        "model": baseline.name,
        "instructions": cost.instructions,
        "cycles": cost.cycles,
        "cycles_from_flash": cost.cycles_from_flash,
        "cmsis_nn_cycles": baseline.cycles,
        "gain": baseline.cycles / cost.cycles,
        "ram_bytes": memory.ram_bytes,
        "flash_bytes": memory.flash_bytes,
    }


def _cells(row: dict[str, Any]) -> list[str]:
    theirs, ours, from_flash = (f"{row[n]:,}" for n in ("cmsis_nn_cycles", "cycles", "cycles_from_flash"))
    memory = (f"{row[name] / 1024:.0f} KB" for name in ("ram_bytes", "flash_bytes"))
    return [row["model"], theirs, ours, f"{row['gain']:.2f}x", from_flash, *memory]
