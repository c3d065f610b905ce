"""What the camera sees in a replay, and a memory of what the node's kernels make of it."""

import zlib
from array import array
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.fusion import FusionModel
from specinf_host.inputs.images import framed, read_images
from specinf_host.model import SHIPPED, Model
from specinf_host.model.frontend import camera_bytes
from specinf_host.model.stages import read_stages
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_host.simulation.power.costs import Costs
from specinf_node.vision.coder import LayerCoder

PHOTOGRAPHS = SHIPPED / "demo" / "photographs"
SEED = 1
CACHED_BELIEFS = 200_000


@dataclass(eq=False)
class Scenes:
    """Images in a seeded shuffle, dealt again whenever they run out. Replays that share one share work."""

    model: Model
    images: np.ndarray
    labels: list[str | None]  # None where the truth is not known
    sounds: dict[str, np.ndarray] = field(default_factory=dict)  # by label, at the fusion model's rate
    remarks: list[str] = field(default_factory=list)  # what their user should know of them

    def __post_init__(self) -> None:
        self.kernels = SceneModel(self.model, self.images)
        self.fusion = FusionModel(self.model, remember=CACHED_BELIEFS)
        self._deal = lru_cache(2)(self._shuffled)

    @classmethod
    def load(cls, path: Path | str | None = None, model: Model | str = "cifar10") -> "Scenes":
        """With no path, the built-in photographs, each framed in three ways."""
        model = model if isinstance(model, Model) else Model.load(model)
        images = read_images([Path(path or PHOTOGRAPHS)], model.shape)
        labels = images.labels_among(model.classes)
        if path is None and None in labels:
            raise UserError(f"the built-in photographs are not of {model.name}'s classes: give --images")
        pixels, remarks = images.pixels, []
        if path is None:
            remarks.append(
                f"The scenes are {len(labels)} built-in photographs: for a true accuracy, give --images."
            )
            pixels, labels = _reframed(pixels), 3 * labels
        if images.skipped:
            remarks.append(f"{len(images.skipped)} files in {path} are no readable image, and are left out.")
        if None in labels:
            remarks.append(
                f"{labels.count(None):,} images have none of the model's labels, so are never correct."
            )
        return cls(model, pixels, labels, remarks=remarks)

    def __reduce__(self) -> tuple[type, tuple]:
        return Scenes, (self.model, self.images, self.labels, self.sounds)

    @property
    def labelled(self) -> bool:
        return any(self.labels)

    def need_labels(self, purpose: str) -> None:
        if not self.labelled:
            raise UserError(
                f"labels are needed {purpose}: put --images in a folder for each of the model's classes"
            )

    def cheapest_j(self, costs: Costs) -> float:
        """An answer at the lowest level and the first exit."""
        instructions = self.kernels.TRANSFORM_INSTRUCTIONS[0] + self.kernels.STAGE_INSTRUCTIONS[0][0]
        return costs.answer_j + instructions * costs.instruction_j

    def image_of(self, scene: int) -> int:
        deal, place = divmod(scene, len(self.images))
        return self._deal(deal)[place]

    def sound_of(self, image: int) -> np.ndarray | None:
        return self.sounds.get(self.labels[image] or "")

    def _shuffled(self, deal: int) -> list[int]:
        return np.random.default_rng([SEED, deal]).permutation(len(self.images)).tolist()


def _reframed(images: np.ndarray) -> np.ndarray:
    """The images as they are, mirrored, and from closer, where they are harder to tell."""
    rim = images.shape[1] // 6
    closer = [framed(Image.fromarray(image[rim:-rim, rim:-rim].squeeze()), image.shape) for image in images]
    return np.concatenate([images, images[:, :, ::-1], closer])


class CachedModel(DesktopModel):
    """The node's model and its layer coder, which work out each result once for a window's pixels."""

    def __init__(self, model: Model) -> None:
        read_stages(model, 0)  # refuses a model that does not classify
        super().__init__(model)
        self.in_view: Any = b""  # names the window of the latest transform
        self._coder = LayerCoder(self)
        self.capacity = self._coder.capacity
        self.layer_count = self._coder.layer_count
        self._logits: dict[tuple[Any, int, int], bytes] = {}
        self._layers: dict[tuple[Any, int, int], bytes | None] = {}
        self._spectra: dict[tuple[Any, int], bytes] = {}  # compressed, since they are mostly zeros
        self._coefficients = array("h", bytes(2 * self.HEIGHT * self.WIDTH * self.CHANNELS))
        self._last_run = (None, -1, -1)  # the window, level and stage whose features the desktop model holds

    def transform(self, level: int, pixels: bytearray, coefficients: "array[int]") -> None:
        self._show(pixels)
        coefficients[:] = self._spectrum(level)

    def run_stage(self, level: int, stage: int, coefficients: "array[int]") -> None:
        key = self.in_view, level, stage
        if key not in self._logits:
            first = stage if self._last_run == (self.in_view, level, stage - 1) else 0
            for earlier in range(first, stage + 1):
                super().run_stage(level, earlier, self._spectrum(level))
            self._logits[key] = bytes(self.logits)
            self._last_run = key
        self.logits[:] = self._logits[key]

    def layer(self, level: int, layer: int) -> bytes | None:
        """None if it is too long for the node's buffer."""
        key = self.in_view, level, layer
        if key not in self._layers:
            out = bytearray(self.capacity)
            stop = self._coder.encode(self.in_view, [self._spectrum(level)], 0, level, layer, out, 0)
            self._layers[key] = bytes(out[:stop]) if stop >= 0 else None
        return self._layers[key]

    def encode(
        self,
        window: int,
        ring: object,
        first: int,
        level: int,
        layer: int,
        out: bytearray,
        start: int,
        limit: int = 1 << 20,
    ) -> int:
        payload = self.layer(level, layer)
        if payload is None or start + len(payload) > min(limit, len(out)):
            return -1
        out[start : start + len(payload)] = payload
        return start + len(payload)

    def _show(self, pixels: bytearray) -> None:
        self.in_view = bytes(pixels)

    def _pixels(self) -> bytes:
        return bytes(self.in_view)

    def _spectrum(self, level: int) -> "array[int]":
        key = self.in_view, level
        if key not in self._spectra:
            super().transform(level, bytearray(self._pixels()), self._coefficients)
            self._spectra[key] = zlib.compress(self._coefficients, 1)
        return array("h", zlib.decompress(self._spectra[key]))


class SceneModel(CachedModel):
    """Sees the image whose index is `in_view`, whatever pixels it is given."""

    def __init__(self, model: Model, images: np.ndarray) -> None:
        super().__init__(model)
        self.in_view = 0
        self._images = images

    def _show(self, pixels: bytearray) -> None:
        pass

    def _pixels(self) -> bytes:
        return camera_bytes(self._images[self.in_view])
