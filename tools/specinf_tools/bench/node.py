"""specinf-tools bench node."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from specinf_host.cli import json_option, print_json
from specinf_tools.bench import data_option, print_table

if TYPE_CHECKING:
    from specinf_tools.bench.node_measures import OperatingPoint

VALIDATION_IMAGES = 2900  # the last of train.npz, which the shipped model never learnt from
GOALS = (0.85, 0.87)


@click.command("node")
@click.option("--model", default="cifar10", show_default=True, metavar="M", help="A model of CIFAR-10.")
@data_option("A folder with cifar10/train.npz, cifar10/test.npz and models/mlperf_tiny_resnet8.tflite.")
@click.option(
    "--count", type=click.IntRange(min=1), metavar="N", help="Use only the first N images of the test split."
)
@click.option("--plot", type=Path, default="node.png", show_default=True, help="Where to save the plot.")
@json_option
def command(model: str, data: Path, count: int | None, plot: Path, as_json: bool) -> None:
    """Count the work from the camera's pixels to the result packet, beside ResNet-8's on CMSIS-NN."""
    from rich.console import Console

    from specinf_host.model import Model
    from specinf_tools.bench import node_measures as measures
    from specinf_tools.bench.node_plot import save_plot
    from specinf_tools.compiler.report import layer_table, model_layers
    from specinf_tools.emulator.counting import EmulatedNode, least_heap_bytes

    loaded = Model.load(model)
    test = measures.Split.read(data / "cifar10/test.npz", loaded, slice(count))
    held_back = slice(-VALIDATION_IMAGES, None)
    validation = measures.Split.read(data / "cifar10/train.npz", loaded, held_back)
    with Console(stderr=True).status("Running the test images"), EmulatedNode(loaded) as node:
        resnet = measures.compiled_baseline(data / "models/mlperf_tiny_resnet8.tflite", test)
        bench = measures.NodeBench(node, test)
        points = {"Default price": bench.run_default()}
        validated = bench.points_on(validation)
        for goal in GOALS:
            if point := bench.run_for(goal, validated, len(validation.labels)):
                points[f"Chosen for {goal:.0%}"] = point
        points |= {
            f"Level {point.level}, exit {point.exit}": point for level in bench.exits for point in level
        }
        points |= {"ResNet-8, our compiler": resnet, "ResNet-8, CMSIS-NN": measures.BASELINE}
        from_disk, from_rom = (least_heap_bytes(loaded, test.images[0], romfs) for romfs in (False, True))
        host_accuracy = measures.host_accuracy(loaded, test)
    layers = model_layers(loaded, node.network.default_level)
    save_plot(bench, resnet, plot)

    if as_json:
        for name, point in points.items():
            print_json({"measure": name} | asdict(point))
        print_json({"measure": "Peak heap", "bytes": from_disk})
        print_json({"measure": "Peak heap with ROMFS", "bytes": from_rom})
        print_json({"measure": "The host's network", "accuracy": host_accuracy})
        for layer in layers:
            print_json({"measure": "Profile"} | layer.fields())
        return
    print_table(
        ["", "Level", "Price", "Accuracy", "Instructions", "Fewer", "Cycles", "Fewer"],
        (_cells(name, point, measures.BASELINE) for name, point in points.items()),
    )
    click.echo(
        f"\nThe networks differ: only the last two rows run ResNet-8. On that same network, the compiler "
        f"takes {measures.BASELINE.cycles / resnet.cycles:.1f}x fewer cycles than CMSIS-NN."
    )
    click.echo(f"Peak heap of the firmware: {from_rom // 1024} KB with ROMFS, {from_disk // 1024} KB without")
    click.echo(f"The host's network on a complete frame: {host_accuracy:.2%}")
    click.echo(f"On {len(test.labels):,} test images. Instructions are emulated, and cycles modelled.\n")
    Console().print(layer_table(layers))
    click.echo(f"\nThe plot is in {plot}. For frame bytes, run: specinf-tools bench codec")


def _cells(name: str, point: "OperatingPoint", baseline: "OperatingPoint") -> list[str]:
    choice = ["", ""] if point.price is None else [str(point.level), f"{point.price:.3f}"]
    work = (point.instructions, baseline.instructions), (point.cycles, baseline.cycles)
    figures = (cell for ours, theirs in work for cell in (f"{ours:,}", f"{theirs / ours:.1f}x"))
    return [name, *choice, f"{point.accuracy:.2%}", *figures]
