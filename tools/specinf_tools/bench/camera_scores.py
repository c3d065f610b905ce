"""What `bench camera` measures: the engine's commits for a node on steady power at its default price."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np

from specinf_host.events import UNKNOWN
from specinf_host.fusion import FusionModel
from specinf_host.fusion.model import Evidence
from specinf_host.fusion.rules import FixedLayers, Rule
from specinf_host.inputs.images import read_images
from specinf_host.model import Model
from specinf_host.model.stages import require_network
from specinf_node.protocol.packets import MAX_LAYERS
from specinf_tools.preview.answers import Answers
from specinf_tools.preview.playback import Playback

MADE_UP = 200  # frames of each kind


@dataclass(frozen=True)
class CameraResult:
    level: int
    accuracy: float | None
    differs: float  # from the answer with all layers
    rollbacks: float  # the share of windows with any
    unknown: float
    bytes: float  # of layers on the wire, until the commit
    p99_ms: float  # of the processor, for each message


class ScoredPlayback(Playback):
    """Images as the node would send them at one level."""

    def __init__(
        self, fusion: FusionModel, images: np.ndarray, level: int, truth: Sequence[str | None] = ()
    ) -> None:
        verdicts = Answers.of(fusion.model, images, level).verdicts(fusion.model)
        super().__init__(fusion, images, level, verdicts)
        self.truth = truth

    def score(
        self, rule: Rule | None = None, open_set: bool = False, sounds: Sequence[np.ndarray] = ()
    ) -> CameraResult:
        events, times_s = self.play(rule, open_set, sounds)
        commits = [event for event in events if event.kind == "commit"]
        labels = np.array([commit.label for commit in commits])
        heard = (self.fusion.networks.hear(sound) for sound in sounds) if len(sounds) else repeat(None)
        complete = [
            self.fusion.labels[
                self.fusion.believe(Evidence(self.level, tuple(payloads), verdict, sound, open_set)).label
            ]
            for payloads, verdict, sound in zip(self.payloads, self.verdicts, heard, strict=False)
        ]
        return CameraResult(
            self.level,
            float(np.mean(labels == self.truth)) if len(self.truth) else None,
            float(np.mean(labels != complete)),
            len({event.id for event in events if event.kind == "rollback"}) / len(commits),
            float(np.mean(labels == UNKNOWN)),
            float(np.mean([commit.bytes for commit in commits])),
            1000 * float(np.quantile(times_s, 0.99)),
        )


class CameraBench:
    def __init__(self, model: Model, data: Path, count: int | None) -> None:
        self.fusion = FusionModel(model)
        self.data = data
        test = read_images([data / "cifar10/test.npz"], model.shape)
        self.images, self.truth = test.pixels[:count], test.labels[:count]
        self.rng = np.random.default_rng(0)

    def cases(self) -> Iterator[tuple[str, CameraResult]]:
        model = self.fusion.model
        usual = require_network(model).default_level
        for level in sorted(range(len(model.levels)), key=lambda level: level == usual):
            scenes = ScoredPlayback(self.fusion, self.images, level, self.truth)
            yield "node alone", scenes.score(FixedLayers(0))
            yield "specinf", scenes.score()
            yield "blocking", scenes.score(FixedLayers(MAX_LAYERS))
        yield "open set", scenes.score(open_set=True)
        for name, images in self._unknown_frames():
            yield f"open set, {name}", ScoredPlayback(self.fusion, images, usual).score(open_set=True)
        for name, sounds in self._sounds() if self.fusion.fast_hz else ():
            yield f"sound: {name}", scenes.score(sounds=sounds)

    def _unknown_frames(self) -> Iterator[tuple[str, np.ndarray]]:
        rng, shape = self.rng, (MADE_UP, *self.fusion.model.shape)
        grain = rng.normal(size=shape)
        yield "actions", np.load(self.data / "actions/test.npz")["slow"][: len(self.images)]
        for name, values in {
            "blank": rng.uniform(0, 255, (MADE_UP, 1, 1, shape[-1])) + 2 * grain,
            "dark": np.resize(self.images, shape) * 0.05 + 2 * grain,
            "noise": 128 + rng.uniform(5, 100, (MADE_UP, 1, 1, 1)) * grain,
        }.items():
            yield name, values.clip(0, 255).astype(np.uint8)

    def _sounds(self) -> Iterator[tuple[str, list[np.ndarray]]]:
        rng, length = self.rng, self.fusion.fast_samples
        recorded = np.load(self.data / "sounds/test.npz")
        clips, names = recorded["x"], recorded["classes"][recorded["y"]]
        own = (np.flatnonzero(names == label) for label in self.truth)
        yield "its class's", [clips[rng.choice(each)] if len(each) else np.zeros(length) for each in own]
        yield "any class's", [clips[index] for index in rng.integers(len(clips), size=len(self.truth))]
        for name, recording in {
            "speech": np.load(self.data / "words/test.npz")["fast"][:, 0],
            "noise": rng.normal(0, 0.1, 100 * length),
        }.items():
            starts = rng.integers(len(recording) - length, size=len(self.truth))
            yield name, [recording[start : start + length] for start in starts]
