"""The two kinds of `train`. Each reads and checks its data before TensorFlow takes its seconds to load."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from specinf_host.outputs.records import Record, is_record
from specinf_tools.datasets.photographs import read_dataset
from specinf_tools.datasets.sites import read_site
from specinf_tools.training.plan import Plan, starting_model
from specinf_tools.training.quiet import quietly
from specinf_tools.training.watching import photographs, records
from specinf_tools.training.workspace import UNFINISHED, Workspace

# Of the default epochs. A new class starts by sharing `animal`'s chance, so at first neither is believed.
TOO_BRIEF = 0.25


class Progress(NamedTuple):
    tell: Callable[[str], None]
    track: Callable[..., Iterable[int]]  # as rich.progress.track

    def begin(self, workspace: Workspace) -> Workspace:
        if workspace.resumes:
            self.tell(f"Carrying on from the checkpoint in {workspace.output / UNFINISHED}.")
        return workspace


def train_classifier(
    data: Path,
    output: Path,
    progress: Progress,
    epochs: float | None,
    start: str | None,
    mirror: bool,
    validation: Path | None,
    size: int,
) -> None:
    dataset = read_dataset(data, validation, size, progress.tell)
    plan = Plan.of(dataset, epochs, start, mirror)
    progress.tell(
        f"{len(dataset.classes)} classes: {len(dataset.images):,} images to learn from "
        f"and {len(dataset.held_images):,} held out."
    )
    workspace = progress.begin(plan.workspace(output, dataset))
    with quietly():
        from specinf_tools.training.camera import train

    train(dataset, plan, workspace, progress.track, progress.tell)


def train_watcher(
    data: Path,
    output: Path,
    progress: Progress,
    epochs: float | None = None,
    start: str | None = None,
    mirror: bool = True,
    bursts: bool | None = None,
) -> None:
    if data.is_file() and is_record(data):
        with Record(data) as record:
            material = records.material_of(record, bursts, progress.tell)
    else:
        site = read_site(data, progress.tell)
        progress.tell(f"Finding the subjects in {len(site):,} photographs.")
        material = photographs.material_of(site, bursts)
    if epochs and epochs < TOO_BRIEF * material.epochs:
        progress.tell(
            f"--epochs {epochs:g} is far below the default for this data, {material.epochs:.0f}. "
            "A model that is taught so briefly may report nothing at all."
        )
    plan = Plan(epochs or material.epochs, starting_model(start or material.start), mirror)
    settings = plan.epochs, plan.start and plan.start.digest, mirror
    workspace = progress.begin(Workspace(output, *settings, *material.fingerprint()))
    with quietly():
        from specinf_tools.training.watching.teaching import teach

    teach(material, plan, workspace, progress.track)
