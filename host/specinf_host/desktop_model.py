"""A model as the node holds it, computed with NumPy instead of generated code."""

from array import array
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from specinf_host import frontend
from specinf_host.codec import Codec, DesktopCoder
from specinf_host.errors import UserError
from specinf_host.graph import Graph
from specinf_host.model import CURE, MANIFEST, STAGES, Model, Network
from specinf_host.operators import evaluate
from specinf_host.tflite import read_graph
from specinf_node.interfaces import CoderKernel
from specinf_node.network import CERTAIN

BATCH_PIXELS = 32 * 1024  # few enough that a layer's operands stay in the cache


class NodeConstants:
    """The constants of a NodeModel. The generated module spells out these same attributes."""

    def __init__(self, model: Model) -> None:
        network = model.network
        self.DIGEST = model.digest
        self.HEIGHT, self.WIDTH, self.CHANNELS = model.shape
        self.FRAMES = model.frames
        self.FRAME_MS = round(1000 / model.frame_hz) if model.frame_hz else 0
        self.CLASSES = len(model.classes)
        self.STAGES = STAGES if network else 0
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
        self.logits = bytearray(self.CLASSES)
        self._model = model
        self._stages = [read_stages(model, level) for level in range(len(model.levels)) if model.network]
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


def require_network(model: Model) -> Network:
    if model.network is None:
        raise UserError(f"the model {model.name} only streams its frames: give one that has a network")
    return model.network


def read_stages(model: Model, level: int) -> list[Graph]:
    """Each stage's outputs are its logits and, but for the last, the next stage's input."""
    require_network(model)
    stages = [read_graph(model.stage_path(level, stage)) for stage in range(STAGES)]
    band = model.levels[level].band
    grid = (model.height // frontend.BLOCK * band, model.width // frontend.BLOCK * band, model.channels)
    fed = [[grid], *([tensor.shape for tensor in graph.outputs[1:]] for graph in stages)]
    for stage, graph in enumerate(stages):
        takes = [tensor.shape for tensor in graph.inputs]
        if takes != fed[stage] or graph.outputs[0].size != len(model.classes):
            raise UserError(f"{model.stage_path(level, stage)} does not suit {MANIFEST}: {CURE}")
    return stages


def exit_logits(model: Model, images: np.ndarray, level: int, exits: int = STAGES) -> np.ndarray:
    """The node's int8 logits (image, exit, class) at its first `exits` exits, for uint8 NHWC images."""
    stages = read_stages(model, level)[:exits]
    logits = np.empty((len(images), exits, len(model.classes)), np.int8)
    batch = max(BATCH_PIXELS // (model.height * model.width), 1)
    for start in range(0, len(images), batch):
        coefficients = frontend.transform(images[start : start + batch], model.levels[level])
        features = [frontend.to_grid(coefficients, model.levels[level]).astype(np.int8)]
        for stage, graph in enumerate(stages):
            logits[start : start + batch, stage], *features = evaluate(graph, *features)
    return logits


def _table(rows: Sequence[Sequence[float]], unit: int = 1) -> Sequence[Sequence[int]]:
    return tuple(tuple(round(value * unit) for value in row) for row in rows)
