"""The steps of train-fusion. Each writes its files into the model's folder, where the next finds them."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np

from specinf_host.calibration.fitting import Example, fit_fusion
from specinf_host.codec import Codec, fit_codec
from specinf_host.fusion.networks import FAST, HEAD, HOST, IMPUTER, SLOW, Networks
from specinf_host.model import FUSE, Model
from specinf_host.model.frontend import Level
from specinf_tools.compiler.node_module import with_instructions
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import Streams, noise_name, with_noise
from specinf_tools.training.conversion import save_tflite
from specinf_tools.training.fusion import networks
from specinf_tools.training.fusion.augmentation import Augmenter
from specinf_tools.training.fusion.encoders import BATCH, EncoderTrainer
from specinf_tools.training.fusion.importance import importance
from specinf_tools.training.fusion.imputers import (
    GAN,
    PADDING,
    REGRESSION,
    ImputerAccuracy,
    Imputers,
    PartialWindows,
)
from specinf_tools.training.fusion.parts import OwnParts, adopt
from specinf_tools.training.fusion.synchrony import fit_aligner
from specinf_tools.training.fusion.time_order import TimeOrder
from specinf_tools.training.loop import Loop

LEVEL = Level(band=8, chroma_band=8, step=2)
FIRST_LAYER_BYTES = 20
CODER_SAMPLE = 500
PROBES = 250
NOISE_DRAWS = 4
DROWNED_DB = -20  # the bound must also hold when the sound is there but says nothing
MOST_HELD_OUT = 3000


def coder_sample(
    streams: Streams, layout: WindowLayout, rng: np.random.Generator
) -> tuple[np.ndarray, TimeOrder]:
    """Windows to fit a coder to, and the quantiser at which they would be sent in time order."""
    sample = layout.slow_windows(streams.slow, rng.permutation(streams.middles_s)[:CODER_SAMPLE])
    return sample, TimeOrder.fit(sample[: CODER_SAMPLE // 4])


class Trainer:
    def __init__(
        self, training: Streams, held_out: Streams, layout: WindowLayout, folder: Path, loop: Loop
    ) -> None:
        self.rng = loop.rng
        self.training = training
        self.held_out = held_out.only(np.arange(0, len(held_out), len(held_out) // MOST_HELD_OUT + 1))
        self.layout = layout
        self.folder = folder
        self.loop = loop
        self.augmenter = Augmenter(training, layout, self.rng)
        self.sample, self.order = coder_sample(training, layout, self.rng)
        self.head: keras.Model | None = None

        frame_hz = 1000 / max(1, round(1000 / layout.frame_hz))  # a node captures on whole milliseconds
        model = Model(
            folder, training.classes, *layout.shape, [LEVEL], [0], None, layout.frames, frame_hz, FUSE
        )
        self.model = with_instructions(model)
        self.model.save()
        layout.save(folder)
        self.codec = self._fit_codec()

    def take_parts(self, own: OwnParts) -> None:
        self.head = adopt(own, self.layout, len(self.training.classes), self.folder)
        parts = Networks(self.model)
        self._order_layers(
            lambda windows: np.array([parts.opinions(parts.see(w), 1, None, None)[HOST] for w in windows])
        )

    def train_parts(self, epochs: float) -> None:
        """The order of the layers and the slow encoder are fitted in turn, each to the other."""
        encoders = EncoderTrainer(self.augmenter, self.loop)
        steps = math.ceil(epochs * len(self.training) / BATCH)
        fast = encoders.fast(2 * steps)
        slow = encoders.slow(steps // 4 + 1, self.codec, self.order)
        self._order_layers(lambda windows: slow.network.predict_on_batch(windows) @ slow.weights)
        slow = encoders.slow(steps, self.codec, self.order, slow)
        self.head = networks.head(slow.weights, fast.weights, encoders.log_prior)
        for network, name in ((slow.network, SLOW), (fast.network, FAST), (self.head, HEAD)):
            save_tflite(network, self.folder / name)

    def fit_imputer(self, try_gan: bool) -> dict[str, ImputerAccuracy]:
        """Keep the imputer whose answers most often agree with the complete ones. It is listed first."""
        parts = Networks(self.model)
        imputers = Imputers(self._partial_windows(self.training, parts), parts, self.head, self.loop)
        fitted = {PADDING: None, REGRESSION: imputers.regression()}
        if try_gan:
            fitted[GAN] = imputers.gan()
        trials = self._partial_windows(self.held_out, parts)
        scores = {name: trials.score(imputer, parts) for name, imputer in fitted.items()}
        ranked = sorted(scores, key=lambda name: -scores[name].agreement)
        if winner := fitted[ranked[0]]:
            save_tflite(winner, self.folder / IMPUTER)
        return {name: scores[name] for name in ranked}

    def fit_aligner(self) -> None:
        if aligner := fit_aligner(self.training, self.held_out, self.layout, self.codec, self.loop):
            aligner.save(self.folder)

    def calibrate(self) -> list[str]:
        """Returns what the user should be told."""
        held_out, layout = self.held_out, self.layout
        frames = list(layout.slow_windows(held_out.slow, held_out.middles_s))
        samples = layout.fast_windows(held_out.fast, held_out.middles_s)
        examples = []
        for snr_db in (*[DROWNED_DB] * layout.has_audio, *layout.noise_levels_db):
            for _ in range(NOISE_DRAWS if snr_db < math.inf else 1):
                noisy = with_noise(samples, snr_db, self.rng)
                rows = zip(frames, held_out.labels, noisy, held_out.clip_numbers, strict=True)
                examples += [Example(*row, condition=noise_name(snr_db)) for row in rows]
        return fit_fusion(self.model, examples, layout.fast_hz)

    def _partial_windows(self, streams: Streams, parts: Networks) -> PartialWindows:
        augmenter = Augmenter(streams, self.layout, self.rng)
        return PartialWindows.collect(augmenter, parts, partial(augmenter.in_layers, codec=self.codec))

    def _order_layers(self, logits: Callable[[np.ndarray], np.ndarray]) -> None:
        """Refit the coder to send first what moves the answer most, on windows that have partly come."""
        probes, _ = self.augmenter.in_layers(self.sample[:PROBES], self.codec)
        self.codec = self._fit_codec(importance(logits, probes, self.rng))

    def _fit_codec(self, weights: np.ndarray | float = 1) -> Codec:
        codec = fit_codec(self.sample, [LEVEL], weights, FIRST_LAYER_BYTES)
        codec.save(self.folder)
        return codec
