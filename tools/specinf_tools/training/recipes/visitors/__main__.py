"""Trains `visitors` from the public photographs in PHOTOGRAPHS and the reference data in DATA.

docs/visitors.md says how to fetch them. An interrupted run carries on when it is given the same command.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import click
import keras
import numpy as np
from rich.progress import track

from specinf_host.codec import Codec
from specinf_host.model import Model
from specinf_host.model.tasks import WATCH
from specinf_tools.datasets.photographs import Dataset
from specinf_tools.training import camera_card
from specinf_tools.training.camera_fusion import fit_camera
from specinf_tools.training.card import write_card
from specinf_tools.training.loop import Loop
from specinf_tools.training.networks import camera_node, fix_statistics, save_features
from specinf_tools.training.plan import FEATURES
from specinf_tools.training.recipes.visitors import imagenet
from specinf_tools.training.recipes.visitors.photographs import CLASSES, NOTHING, Photographs
from specinf_tools.training.recipes.visitors.scenes import KINDS, SceneMaker
from specinf_tools.training.recipes.visitors.training import (
    Amounts,
    VisitorsTrainer,
    expect_regions,
    like_regions,
)
from specinf_tools.training.saving import save_host, save_node
from specinf_tools.training.workspace import Workspace, require_free

START = "cifar10"
RANGE_WINDOWS = 20_000
TOLERANCE = 0.01  # of balanced accuracy, which the default level and price may give up
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

SUMMARY = """\
Tells whether a region of a fixed camera's view shows a `person`, an `animal`, a `vehicle` or `nothing`.
[Its figures on real footage](../../../docs/watching.md) are the ones to quote. Those below are for single
windows made from held-out photographs, many of them cut, blurred or dim on purpose, and model-labelled.
"""
TRAINING = """\
The node's network starts from that of `cifar10`, and the host's from a ResNet-18 that was trained on ImageNet
(Wightman and others, 2021; Apache-2.0). They learnt from {windows:,} windows and the hardest of
{spare_backgrounds:,} further backgrounds: the host's for {host_steps:,} steps, then the node's for
{node_steps:,}. [The recipe](../../../docs/visitors.md) gives the command and the model's limits.
"""
DATA = """\
| Images | Credit | Terms | Labels |
| --- | --- | --- | --- |
| MiniPlaces | Zhou and others, MIT | Those of Places2: non-commercial research and education | \
Model-labelled |
| MIRFLICKR | Huiskes and Lew, 2008, and Flickr's photographers | Creative Commons, of mixed kinds | \
Model-labelled, checked against the set's own lists |
| Capston2, version 11 | siwookim, on Roboflow Universe | Declares CC BY 4.0 | Its own |
| Tiny ImageNet | Stanford's CS231n, from ImageNet (Deng and others, 2009) | ImageNet's: non-commercial \
research and education | Its own |
| Deer | The repository vhshen/cameratrap, which does not name their photographers | No licence stated | \
Model-labelled, by MegaDetector |
| CIFAR-10 and CIFAR-100 | Krizhevsky, Nair and Hinton, 2009 | No licence stated | Their own |

The other model-labelled boxes are from DETR-ResNet-50 (Carion and others, 2020). The copies of MiniPlaces,
MIRFLICKR and Tiny ImageNet carry no terms: those above are second-hand, and each Flickr photograph has its
own licence, which may forbid commercial use. Read the sets' own terms before you sell a product with these
weights.
"""


@click.command(help=__doc__)
@click.argument("photographs", type=FOLDER)
@click.argument("data", type=FOLDER)
@click.option("-o", "--output", required=True, type=Path, metavar="MODEL", help="A new folder for the model.")
@click.option("--boxes", type=FOLDER, help="The model-labelled boxes.  [default: DATA/boxes]")
@click.option(
    "--effort",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Scale the number of windows and steps: 0.02 tries the recipe out.",
)
def main(photographs: Path, data: Path, output: Path, boxes: Path | None, effort: float) -> None:
    require_free(output)
    amounts, start = Amounts().scaled(effort), Model.load(START)
    boxes = boxes or data / "boxes"
    workspace = Workspace(output, amounts, start.digest, photographs.resolve(), boxes.resolve())

    def kept(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        path = workspace.checkpoints / f"checkpoint-{name}.npy"
        if not path.exists():
            np.save(draft := path.with_name("draft.npy"), compute())
            draft.replace(path)
        return np.load(path)

    @cache
    def read() -> Photographs:
        click.echo("Reading the photographs and making windows of them.")
        return Photographs.read(photographs, boxes, data / "cifar10")

    empty = [kind for kind in KINDS if kind.label == NOTHING]
    learnt = kept("learnt", lambda: SceneMaker(read(), held=False).examples(amounts.windows, 0))
    spare = kept(
        "spare", lambda: SceneMaker(read(), held=False).examples(amounts.spare_backgrounds, 1, empty)
    )
    held = kept("held", lambda: SceneMaker(read(), held=True).examples(amounts.held_windows, 2))
    read.cache_clear()
    few, held = learnt[:RANGE_WINDOWS], held[like_regions(held["label"])]
    dataset = Dataset(CLASSES, few["window"], few["label"], held["window"], held["label"])

    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    trainer = VisitorsTrainer(Loop(workspace.checkpoints, track), kept)
    trained = camera_node(CLASSES, start), imagenet.resnet(len(CLASSES))
    imagenet.take_weights(trained[1], imagenet.download())
    fix_statistics(*trained)
    trainer.train(*trained, learnt["window"], learnt["label"], spare["window"], amounts)

    click.echo("Quantising, compiling and calibrating.")
    keras.mixed_precision.set_global_policy("float32")
    node, host = camera_node(CLASSES), imagenet.in_float32(trained[1])
    node.set_weights(trained[0].get_weights())
    expect_regions(node, host)
    # With the shipped coder, the layers in older records and from older nodes still decode.
    codec = Codec.load(Model.load("visitors"))
    model, answers = save_node(node, dataset, workspace.draft, WATCH, TOLERANCE, codec=codec)
    model = replace(model, defers=True)
    model.save()
    save_features(model.folder / FEATURES, node=node)
    save_host(host, dataset.images, model.folder)
    for note in fit_camera(model, dataset.held_images, dataset.held_labels):
        click.echo(note)
    sections = camera_card.sections(model, dataset, answers)
    sections |= {"Training": TRAINING.format_map(vars(amounts)), "Data": DATA}
    write_card(model.folder, model.name, SUMMARY, sections)
    workspace.publish()


if __name__ == "__main__":
    main()
