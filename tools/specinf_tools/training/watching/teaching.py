"""Tunes a watching model's network on a site's examples, scores it on the latest of them, and saves it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from specinf_host.model import WATCH, Model
from specinf_host.model.stages import require_network
from specinf_tools.datasets.photographs import Dataset
from specinf_tools.training import camera_card, saving
from specinf_tools.training.camera_fusion import fit_camera
from specinf_tools.training.card import write_card
from specinf_tools.training.loop import Batch, Loop, Objective, Tensor, Track, muon
from specinf_tools.training.losses import shared_node_loss
from specinf_tools.training.markdown import text
from specinf_tools.training.networks import (
    NodeNetwork,
    camera_node,
    fix_statistics,
    host_network,
    save_features,
)
from specinf_tools.training.plan import FEATURES, Plan
from specinf_tools.training.watching.material import Material
from specinf_tools.training.watching.windows import Examples, Sampler
from specinf_tools.training.workspace import Workspace

BATCH = 80
LEARNING_RATE = 0.003
BEFORE_SCORING = 0.75  # of the steps leave the latest examples out
HELD_WINDOWS = 800
CODER_WINDOWS = 400
FUSION_WINDOWS = 100
STAND_IN = "animal"  # whose exit a new class starts from

SUMMARY = """\
A model that watches one site, for {classes}. {origin} It trained for {steps:,} steps, starting from {start}.

{rules}
"""
BURSTS = "It follows the rules for bursts: each capture is decided at once, and a new scene is searched."
STEADY = "It follows the rules for steady footage: evidence adds up over several captures."


def teach(material: Material, plan: Plan, workspace: Workspace, track: Track) -> None:
    """The latest examples are the most like tomorrow's. So they are held out only until they have scored."""
    loop, classes = Loop(workspace.checkpoints, track), material.classes
    node = camera_node(classes, plan.start)
    if plan.start and plan.start.task.watches:
        _take_exits(plan.start, classes, node)
    if plan.start:
        fix_statistics(node)
    steps = math.ceil(plan.epochs * material.size / BATCH)
    first_steps = math.ceil(BEFORE_SCORING * steps)
    # A class with no examples keeps what it knew, since nothing pushes its logit down.
    shown = np.isin(range(len(classes)), list((material.learnt + material.held).labels()))

    def loss(images: Tensor, targets: Tensor) -> Tensor:
        return shared_node_loss(node, images, targets, np.where(shown, 0, -1e4).astype(np.float32))

    def batches(examples: Examples) -> Callable[[int], Batch]:
        sampler = Sampler(examples, loop.rng, plan.mirror, material.turns)

        def batch(_: int) -> Batch:
            images, labels = sampler.draw(BATCH)
            return images, np.eye(len(classes), dtype=np.float32)[labels]

        return batch

    objective = Objective(node, loss, muon(LEARNING_RATE, steps, linear=True))
    loop.fit("Learning", first_steps, batches(material.learnt), objective)
    rng = np.random.default_rng(0)
    learnt, held = (
        Sampler(each, rng, plan.mirror, material.turns) for each in (material.learnt, material.held)
    )
    data = Dataset(classes, *learnt.draw(CODER_WINDOWS), *held.draw(HELD_WINDOWS))
    # Half of the windows are empty, so plain accuracy is fair, and no rare species can sway it.
    model, _ = saving.save_node(node, data, workspace.draft, WATCH, balanced=False)
    if material.bursts:  # one window decides, so every stage counts for as long as the node is in doubt
        model = replace(model, bursts=True, network=replace(require_network(model), default_price=0.0))
    model.save()
    # A site's few examples teach a larger network nothing more, so the host's is blank and has no say.
    saving.save_host(host_network(len(classes), data.shape, widths=[]), data.images[:1], model.folder)
    few = slice(FUSION_WINDOWS)
    fit_camera(model, data.held_images[few], data.held_labels[few], node_alone=True)
    sections = material.score(model)

    loop.fit(
        "Learning the latest too", steps - first_steps, batches(material.learnt + material.held), objective
    )
    saving.save_stages(node, model, data)
    save_features(model.folder / FEATURES, node=node)
    summary = SUMMARY.format(
        classes=", ".join(map(text, classes[1:])),
        origin=material.origin,
        steps=steps,
        start=f"the weights of {text(plan.start.name)}" if plan.start else "random weights",
        rules=BURSTS if model.bursts else STEADY,
    )
    write_card(model.folder, model.name, summary, sections | {"Boards": camera_card.boards(model)})
    workspace.publish()


def _take_exits(start: Model, classes: Sequence[str], node: NodeNetwork) -> None:
    """A class that `start` has keeps its exits. New ones share the stand-in's chance among themselves."""
    known = [name.casefold() for name in start.classes]
    is_new = np.array([name.casefold() not in known for name in classes])
    stand_in = known.index(STAND_IN) if STAND_IN in known else 1
    columns = [
        stand_in if new else known.index(name.casefold()) for name, new in zip(classes, is_new, strict=True)
    ]
    with np.load(start.folder / FEATURES) as saved:
        for index, exit_ in enumerate(node.exits):
            matrix, bias, gain = (saved[f"node_exit{3 * index + part}"] for part in range(3))
            exit_.set_weights(
                [matrix[:, columns], bias[:, columns] - is_new * np.log(max(is_new.sum(), 1)), gain]
            )
