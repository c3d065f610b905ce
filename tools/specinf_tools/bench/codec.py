"""specinf-tools bench codec."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from specinf_host.cli import classifier_option, json_option, print_json
from specinf_tools.bench import data_option, print_table

if TYPE_CHECKING:
    from specinf_host.simulation.power.costs import Costs
    from specinf_tools.bench.codec_measures import LayerMeans

FRAMES = 1000


@click.command("codec")
@classifier_option
@data_option("Test data in the model's format, or a folder that holds MODEL/test.npz.", file_okay=True)
@click.option("--count", type=click.IntRange(min=1), default=FRAMES, show_default=True, help="Frames to use.")
@click.option("--board", default="reference", show_default=True, help="Whose power profile gives the joules.")
@click.option("--plots", type=Path, default=".", show_default=True, help="The folder to save the plots in.")
@json_option
def command(model: str, data: Path, count: int, board: str, plots: Path, as_json: bool) -> None:
    """Compare each layer's bytes and joules with those of a JPEG of equal PSNR, without its headers."""
    from rich.console import Console

    from specinf_host.codec import Codec
    from specinf_host.model import Model
    from specinf_host.simulation.power.costs import Costs
    from specinf_host.simulation.power.profile import Profile
    from specinf_tools.bench import codec_figures as figures
    from specinf_tools.bench import codec_measures as measures
    from specinf_tools.bench.node_measures import Split

    loaded, costs = Model.load(model), Costs(Profile.load(board))
    standard = data / loaded.name / "test.npz"
    path = standard if standard.is_file() else data
    plots.mkdir(parents=True, exist_ok=True)
    with Console(stderr=True).status("Coding the test frames"):
        if not loaded.task.streams:
            test = Split.read(path, loaded, slice(count))
            windows = test.images[:, None]
            steps = [figures.StepQuality.measure(loaded, test, step) for step in figures.STEPS]
            scenes = measures.measure_scene_test(loaded, test.images)
            figures.save_sparsity(steps, plots / "sparsity.png")
        else:
            windows, steps, scenes = measures.read_windows(path, loaded, count), [], {}
        jpeg = measures.Jpeg(windows)
        layers = measures.measure_layers(Codec.load(loaded), windows, jpeg)
        figures.save_layers(layers, jpeg, plots / "codec.png")

    means = [
        (step.step, float(step.psnr.mean()), float(step.sparsity.mean()), step.accuracy) for step in steps
    ]
    if as_json:
        for layer in layers:
            print_json({"measure": "Layers"} | asdict(layer) | {"joules": layer.joules(costs)})
        for step, psnr, sparsity, accuracy in means:
            print_json(
                {"measure": "Step", "step": step, "psnr": psnr, "sparsity": sparsity, "accuracy": accuracy}
            )
        for name, shares in scenes.items():
            print_json({"measure": name, "shares": shares})
        return
    print_table(
        ["Level", "Layers", "Bytes", "dB", "JPEG", "Fewer", "Unrestored", "Instructions", "Cycles", "Joules"],
        (_layer_row(layer, costs) for layer in layers),
    )
    click.echo(
        f"Means over {len(windows):,} test windows, of all layers so far. Instructions are emulated.\n"
        "Cycles and joules are modelled. Fewer, Unrestored and Joules are shares saved against\n"
        f"JPEG, taking its coding to be free, on the board {costs.profile.name}.\n"
    )
    if not loaded.task.streams:
        print_table(
            ["Step", "dB", "Zeros", "Exit 1", "Exit 2", "Exit 3"],
            ([str(step), f"{db:.1f}", *map(_percent, [zeros, *exits])] for step, db, zeros, exits in means),
        )
        click.echo()
        print_table(
            ["", *(f"Level {level}" for level in range(len(loaded.levels)))],
            ([name, *map(_percent, shares)] for name, shares in scenes.items()),
        )
    click.echo(f"\nThe plots are in {plots.resolve()}.")


def _layer_row(layer: "LayerMeans", costs: "Costs") -> list[str]:
    def saving(ours: float, jpeg_bytes: float | None) -> str:
        return f"{1 - ours / jpeg_bytes:.0%}" if jpeg_bytes else "-"

    return [
        str(layer.level),
        str(layer.layers),
        f"{layer.bytes:.0f}",
        f"{layer.psnr:.1f}",
        f"{layer.jpeg_bytes:.0f}" if layer.jpeg_bytes else "-",
        saving(layer.bytes, layer.jpeg_bytes),
        saving(layer.bytes, layer.unrestored_jpeg_bytes),
        f"{layer.instructions:,}",
        f"{layer.cycles:,}",
        saving(layer.joules(costs) / costs.byte_j, layer.jpeg_bytes),
    ]


def _percent(share: float) -> str:
    return f"{share:.1%}"
