"""Calibrates a camera's model, whose node classifies, from held-out images."""

from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from specinf_host.desktop_model import DesktopModel
from specinf_host.frontend import camera_bytes
from specinf_host.fusion.fitting import Example, fit_fusion
from specinf_host.fusion.networks import Verdict
from specinf_host.model import STAGES, Model
from specinf_node.network import CERTAIN, Network

# Energy decides where the node stops, so the bound is kept for each way that it may go.
HABITS = [*(f"exit {number}" for number in range(1, STAGES + 1)), "default price"]


def fit_camera(
    model: Model,
    images: np.ndarray,
    labels: np.ndarray,
    sounds: Sequence[np.ndarray] | None = None,
    sound_hz: float = 0,
) -> list[str]:
    """Write fusion.json from uint8 images (N, H, W, C), and return what the user should be told.

    A model with a sound encoder also needs a sound to go with each image.
    """
    return fit_fusion(model, list(_examples(model, images, labels, sounds)), sound_hz)


def _examples(
    model: Model, images: np.ndarray, labels: np.ndarray, sounds: Sequence[np.ndarray] | None
) -> Iterator[Example]:
    network = Network(DesktopModel(model))
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        frames = image[None]
        by_level = [_verdicts(network, image, level) for level in range(len(model.levels))]
        for habit, verdicts in zip(HABITS, zip(*by_level, strict=True), strict=True):
            for sound in [None] if sounds is None else [None, sounds[index]]:
                yield Example(frames, int(label), sound, index, habit, verdicts)


def _verdicts(network: Network, image: np.ndarray, level: int) -> list[Verdict]:
    """The node's answer under each of its habits."""
    coefficients = array("h", bytes(2 * image.size))
    network.model.transform(level, bytearray(camera_bytes(image)), coefficients)
    network.start(level, coefficients)
    verdicts, stops = [], []
    while True:
        verdicts.append(Verdict(network.label, network.confidence / CERTAIN))
        stops.append(not network.worth_deeper(network.model.DEFAULT_PRICE))
        if network.exit == STAGES:
            return [*verdicts, verdicts[stops.index(True)]]
        network.deepen(coefficients)
