"""Trains and tunes the rivals of `bench fusion`, with a two-stream model's own parts. It needs TensorFlow."""

import shutil
from collections.abc import Sequence

import numpy as np

from specinf_host.fusion.networks import Networks
from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.model import Model
from specinf_tools.bench.fusion.coded_windows import COARSENESS, FOLDER, CodedWindows
from specinf_tools.bench.fusion.rivals import GENERATOR, RETRAINED
from specinf_tools.bench.fusion.tuning import tune_rivals
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import Streams
from specinf_tools.training.conversion import save_tflite
from specinf_tools.training.fusion.augmentation import Augmenter
from specinf_tools.training.fusion.imputers import Imputers, PartialWindows
from specinf_tools.training.fusion.time_order import TimeOrder
from specinf_tools.training.fusion.training import coder_sample
from specinf_tools.training.loop import Loop


def prepare_rivals(
    model: Model, training: Streams, held_out: Streams, links: Sequence[LinkTrace], loop: Loop
) -> None:
    layout, networks, folder = WindowLayout.load(model.folder), Networks(model), model.folder / FOLDER
    augmenter = Augmenter(training, layout, loop.rng)
    sample, order = coder_sample(training, layout, loop.rng)
    shutil.rmtree(folder, ignore_errors=True)
    CodedWindows.fit_coder(model, order, sample)

    def degrade(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return augmenter.in_time_order(windows, TimeOrder(order.step * int(loop.rng.choice(COARSENESS))))

    imputers = Imputers(PartialWindows.collect(augmenter, networks, degrade), networks, None, loop)
    save_tflite(imputers.gan(), folder / GENERATOR)
    save_tflite(imputers.retrained_head(), folder / RETRAINED)
    tune_rivals(model, held_out, links)
