"""The steps of train-fusion, in order."""

import math
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import keras
import numpy as np

from specinf_host.codec import Codec, fit_codec
from specinf_host.frontend import Level
from specinf_host.fusion.fitting import Example, fit_fusion
from specinf_host.fusion.networks import FAST, HEAD, IMPUTER, SLOW, Networks
from specinf_host.model import Model
from specinf_tools.compiler.node_module import with_instructions
from specinf_tools.fusion_training import networks
from specinf_tools.fusion_training.imputers import GAN, PADDING, REGRESSION, Arrivals, Imputers, Score
from specinf_tools.fusion_training.layout import Layout
from specinf_tools.fusion_training.lessons import BATCH, Lessons, Track
from specinf_tools.fusion_training.parts import OwnParts, adopt, export
from specinf_tools.fusion_training.streams import Streams, with_noise
from specinf_tools.fusion_training.synchrony import fit_aligner
from specinf_tools.fusion_training.time_order import TimeOrder
from specinf_tools.fusion_training.views import Views

LEVEL = Level(band=8, chroma_band=8, step=2)
FIRST_LAYER_BYTES = 20
NOISE_DRAWS = 4
MOST_HELD_OUT = 3000
MOST_ARRIVALS = 12_000
CODER_SAMPLE = 500


@dataclass
class Findings:
    """What training learnt that the model's card should say."""

    imputers: dict[str, Score] = field(default_factory=dict)
    imputer: str = PADDING
    notes: list[str] = field(default_factory=list)


class Trainer:
    def __init__(
        self, training: Streams, held_out: Streams, layout: Layout, folder: Path, track: Track
    ) -> None:
        keras.utils.set_random_seed(0)
        self.rng = np.random.default_rng(0)
        self.training = training
        self.held_out = held_out.only(np.arange(len(held_out))[:: len(held_out) // MOST_HELD_OUT + 1])
        self.layout = layout
        self.folder = folder
        self.track = track
        self.views = Views(training, layout, self.rng)
        self.sample = layout.slow_windows(
            training.slow, self.rng.permutation(training.middles_s)[:CODER_SAMPLE]
        )
        self.order = TimeOrder.fit(self.sample[:100])
        self.findings = Findings()
        self.head: keras.Model | None = None

        model = Model(
            folder, training.classes, *layout.shape, [LEVEL], [0], None, layout.frames, layout.frame_hz
        )
        self.model = with_instructions(model)
        self.model.save()
        layout.save(folder)
        self.codec = self._fit_codec()

    def take_parts(self, own: OwnParts) -> None:
        self.head = adopt(own, self.layout, len(self.training.classes), self.folder)

    def train_parts(self, epochs: float) -> None:
        """The coder's order and the slow encoder are fitted in turn, each to the other."""
        lessons = Lessons(self.views, self.track)
        steps = math.ceil(epochs * len(self.training) / BATCH)
        fast = lessons.fast(2 * steps)
        slow = lessons.slow(steps // 4 + 1, self.codec, self.order)
        self.codec = self._fit_codec(lessons.importance(slow, self.codec))
        slow = lessons.slow(steps, self.codec, self.order, slow)
        self.head = networks.head(slow.weights, fast.weights, lessons.log_prior)
        self.head.trainable = False
        for network, name in ((slow.network, SLOW), (fast.network, FAST), (self.head, HEAD)):
            export(network, self.folder / name)

    def fit_imputer(self) -> None:
        """Ship the imputer whose answers agree most often with the complete ones, or none if that is better."""
        parts = Networks(self.model)
        degrade = partial(self.views.in_layers, codec=self.codec)
        arrivals, trials = (
            Arrivals.collect(
                Views(streams, self.layout, self.rng), parts, degrade, self.arrival_count(streams)
            )
            for streams in (self.training, self.held_out)
        )
        imputers = Imputers(arrivals, parts, self.head, self.track)
        fitted = {PADDING: None, REGRESSION: imputers.regression(), GAN: imputers.gan()}
        scores = self.findings.imputers = {
            name: trials.score(imputer, parts) for name, imputer in fitted.items()
        }
        self.findings.imputer = max(scores, key=lambda name: scores[name].agreement)
        if winner := fitted[self.findings.imputer]:
            export(winner, self.folder / IMPUTER)

    def fit_aligner(self) -> None:
        if aligner := fit_aligner(self.training, self.held_out, self.layout, self.codec, self.rng):
            aligner.save(self.folder)
        else:
            self.findings.notes.append(
                "these streams show too little of their offset to align them, so the host will go by arrival times"
            )

    def calibrate(self) -> None:
        held_out, layout = self.held_out, self.layout
        frames = list(layout.slow_windows(held_out.slow, held_out.middles_s))
        samples = layout.fast_windows(held_out.fast, held_out.middles_s)
        examples = []
        for snr_db in layout.noise_levels_db:
            condition = f"{snr_db:g} dB" if snr_db < math.inf else "clean"
            for _ in range(NOISE_DRAWS if snr_db < math.inf else 1):
                noisy = with_noise(samples, snr_db, self.rng)
                rows = zip(frames, held_out.labels, noisy, held_out.clip_numbers, strict=True)
                examples += [Example(*row, condition) for row in rows]
        self.findings.notes += fit_fusion(self.model, examples, layout.fast_hz)

    @staticmethod
    def arrival_count(streams: Streams) -> int:
        return min(6 * len(streams), MOST_ARRIVALS)

    def _fit_codec(self, importance: np.ndarray | float = 1) -> Codec:
        codec = fit_codec(self.sample, [LEVEL], importance, FIRST_LAYER_BYTES)
        codec.save(self.folder)
        return codec
