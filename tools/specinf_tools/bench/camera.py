"""specinf-tools bench camera."""

from dataclasses import asdict
from pathlib import Path

import click

from specinf_host.cli import classifier_option, json_option, print_json
from specinf_tools.bench import data_option, print_table


@click.command("camera")
@classifier_option
@data_option("A folder with test.npz in each of cifar10, actions, sounds and words.")
@click.option("--count", type=click.IntRange(min=1), metavar="N", help="Use only the first N test images.")
@json_option
def command(model: str, data: Path, count: int | None, as_json: bool) -> None:
    """Score the fusion engine on a camera's frames: alone, with sound, and on frames of no known class."""
    from rich.console import Console

    from specinf_host.model import Model
    from specinf_tools.bench.camera_scores import CameraBench

    shares = "accuracy", "differs", "rollbacks", "unknown"
    rows = []
    with Console(stderr=True).status("Fusing the test images"):
        for case, score in CameraBench(Model.load(model), data, count).cases():
            fields = asdict(score)
            if as_json:
                print_json({"case": case} | fields)
            percents = ("" if fields[name] is None else f"{fields[name]:.1%}" for name in shares)
            rows.append([case, str(score.level), *percents, f"{score.bytes:.0f}", f"{score.p99_ms:.1f}"])
    if not as_json:
        print_table(["case", "level", *shares, "bytes", "p99 ms"], rows)
