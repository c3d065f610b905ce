"""A model as the node holds it, computed with NumPy instead of generated code."""

from array import array
from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from specinf_host.codec import Codec, DesktopCoder
from specinf_host.model import frontend
from specinf_host.model.manifest import STAGES, Model
from specinf_host.model.operators import evaluate
from specinf_host.model.scan import Scanner
from specinf_host.model.stages import read_stages
from specinf_host.model.tasks import VEHICLE
from specinf_node.interfaces import CoderKernel
from specinf_node.vision.network import CERTAIN

if TYPE_CHECKING:
    from specinf_node.vision.scanner import ScanKernel


class NodeConstants:
    """The constants of a NodeModel. The generated module spells out these same attributes."""

    def __init__(self, model: Model) -> None:
        network = model.network
        self.DIGEST = model.digest
        self.HEIGHT, self.WIDTH, self.CHANNELS = model.shape
        self.FRAMES = model.frames
        self.FRAME_MS = round(1000 / model.frame_hz) if model.frame_hz else 0
        self.BURSTS = model.bursts
        self.DEFERS = model.defers
        self.CLASSES = len(model.classes)
        self.PARKED = model.classes.index(VEHICLE) if VEHICLE in model.classes else 0
        self.STAGES = 0 if model.task.streams else STAGES
        self.LEVELS: Sequence[tuple[int, int, int]] = tuple(map(astuple, model.levels))
        self.TRANSFORM_INSTRUCTIONS: Sequence[int] = tuple(model.transform_instructions)
        self.STAGE_INSTRUCTIONS = _table(network.instructions if network else [])
        self.ACCURACY = _table(network.accuracy if network else [], CERTAIN)
        self.DEFAULT_LEVEL = network.default_level if network else len(model.levels) - 1
        self.DEFAULT_PRICE = round(network.default_price * CERTAIN) if network else 0


class DesktopModel(NodeConstants):
    """Implements specinf_node.interfaces.NodeModel."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.CODER: CoderKernel = DesktopCoder(Codec.load(model))
        self.SCANNER: ScanKernel = Scanner()
        self.logits = bytearray(self.CLASSES)
        self._model = model
        self._stages = [read_stages(model, level) for level in range(len(self.STAGE_INSTRUCTIONS))]
        self._features: list[np.ndarray] = []

    def transform(self, level: int, pixels: bytearray, coefficients: "array[int]") -> None:
        image = frontend.camera_image(pixels, self._model.shape)
        self._blocks(coefficients)[:] = frontend.transform(image, self._model.levels[level])

    def run_stage(self, level: int, stage: int, coefficients: "array[int]") -> None:
        if stage == 0:
            grid = frontend.to_grid(self._blocks(coefficients), self._model.levels[level])
            self._features = [grid[None].astype(np.int8)]
        logits, *self._features = evaluate(self._stages[level][stage], *self._features)
        self.logits[:] = logits.tobytes()

    def _blocks(self, coefficients: "array[int]") -> np.ndarray:
        side = frontend.BLOCK
        return np.frombuffer(coefficients, np.int16).reshape(
            self.CHANNELS, -1, self.WIDTH // side, side, side
        )


def _table(rows: Sequence[Sequence[float]], unit: int = 1) -> Sequence[Sequence[int]]:
    return tuple(tuple(round(value * unit) for value in row) for row in rows)
