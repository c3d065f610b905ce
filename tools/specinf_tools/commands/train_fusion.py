"""specinf-tools train-fusion."""

from functools import partial
from pathlib import Path

import click

from specinf_host.cli import Number
from specinf_host.errors import UserError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
POSITIVE = Number(min=0, min_open=True, max=1e6)


@click.command("train-fusion")
@click.argument("data", type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="MODEL", help="The model's folder.")
@click.option(
    "--validation", type=Path, metavar="DATA", help="Held-out data; by default a fifth of the clips."
)
@click.option("--slow", type=FILE, help="Your frozen slow encoder, as Keras or .tflite.")
@click.option("--fast", type=FILE, help="Your frozen fast encoder.")
@click.option("--head", type=FILE, help="Your frozen head.")
@click.option(
    "--epochs", default=100.0, type=POSITIVE, show_default=True, metavar="N", help="To train the parts."
)
@click.option("--window", type=POSITIVE, metavar="S", help="By default, as long as most labelled spans.")
@click.option(
    "--size", default=32, type=click.IntRange(8, 96), show_default=True, help="Of a video's frames."
)
@click.option("--grey", is_flag=True, help="Drop a video's colour.")
@click.option(
    "--crop", type=click.IntRange(0), nargs=4, metavar="X Y W H", help="The part of a video to keep."
)
@click.option(
    "--rivals", is_flag=True, help="Also try a GAN as the imputer, and train bench fusion's rivals."
)
@click.option(
    "--links", type=Path, metavar="PATH", help="Link traces to tune the rivals on. It implies --rivals."
)
@click.option("--credit", metavar="TEXT", help="The data's source and terms, for the model's card.")
def command(
    data: Path,
    output: Path,
    validation: Path | None,
    slow: Path | None,
    fast: Path | None,
    head: Path | None,
    epochs: float,
    window: float | None,
    size: int,
    grey: bool,
    crop: tuple[int, int, int, int] | None,
    rivals: bool,
    links: Path | None,
    credit: str | None,
) -> None:
    """Train a model on two streams: an .npz file, a table of labelled videos, or a folder with either."""
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.progress import track

    from specinf_tools.bench.fusion.bench import FusionBench
    from specinf_tools.bench.fusion.trials import read_links
    from specinf_tools.datasets.reading import read_training
    from specinf_tools.datasets.videos import Framing
    from specinf_tools.training.markdown import CARD
    from specinf_tools.training.quiet import quietly
    from specinf_tools.training.workspace import Workspace, require_free

    if any((slow, fast, head)) != all((slow, fast, head)):
        raise UserError("your own parts belong together: give --slow, --fast and --head, or none of them")
    require_free(output)
    rivals = rivals or bool(links)
    traces = read_links(links) if links else []
    training, held_out, layout = read_training(data, validation, Framing((size, size), grey, crop, window))

    with quietly():
        from specinf_tools.bench.fusion.preparation import prepare_rivals
        from specinf_tools.training.fusion.card import write_fusion_card
        from specinf_tools.training.fusion.parts import OwnParts
        from specinf_tools.training.fusion.training import Trainer
        from specinf_tools.training.loop import Loop

    console = Console(highlight=False, markup=False)
    learnt = f"learnt from {len(training)} windows"
    origin = f"Its three parts were given frozen, and the rest {learnt}." if head else f"It {learnt}."
    console.print(
        f"{len(training)} windows of {layout.window_s:g} s to learn from, and {len(held_out)} held out."
    )
    parts = [path.read_bytes() for path in (slow, fast, head) if path]
    windows = training.slow.values, training.fast.values, training.labels, training.middles_s
    workspace = Workspace(output, epochs, rivals, layout, training.classes, *parts, *windows)
    if workspace.resumes:
        console.print("Carrying on from the last checkpoint.")
    loop = Loop(workspace.checkpoints, partial(track, console=console))
    trainer = Trainer(training, held_out, layout, workspace.draft, loop)
    if slow and fast and head:
        trainer.take_parts(OwnParts(slow, fast, head))
    else:
        trainer.train_parts(epochs)
    imputers = trainer.fit_imputer(try_gan=rivals)
    trainer.fit_aligner()
    with console.status("Calibrating"):
        notes = trainer.calibrate()
    if rivals:
        prepare_rivals(trainer.model, training, trainer.held_out, traces, loop)
    scores = FusionBench(trainer.model, trainer.held_out).card_scores()
    write_fusion_card(trainer.model, origin, len(trainer.held_out), scores, imputers, credit)
    workspace.publish()
    console.print(Markdown((output / CARD).read_text("utf-8")), *notes, f"Saved in {output}.", sep="\n")
