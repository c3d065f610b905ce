"""A model's layer coder, as its coder.json describes it."""

import json
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from specinf_host.codec.decoder import Decoder
from specinf_host.codec.encoder import DesktopCoder
from specinf_host.codec.odds import CONTEXT_SIZE, CONTEXTS, RISE, RISES, Symbols, bits_of
from specinf_host.codec.plan import LevelPlan
from specinf_host.codec.schedule import UNSENT, centroids
from specinf_host.codec.subbands import Layout, cut
from specinf_host.errors import UserError
from specinf_host.model import CODER, Model, stored_fields
from specinf_host.model.frontend import BLOCK, to_image, transform

FORMAT = 1
BATCH_VALUES = 1 << 17  # few enough to stay in the cache
LEEWAY = 0.5  # of the interval that is left to a value
ENDING_BYTES = 0.3  # what a layer takes, on average, beyond the information in it

# A subband, whether this is its first visit and whether it is predicted, and the odds for each activity.
DecodingPass = tuple[int, bool, bool, list[list[int]]]


@dataclass(frozen=True, eq=False)
class Codec:
    """Windows are uint8 (frames, H, W, C); a model of single frames also takes (H, W, C)."""

    layout: Layout
    plans: list[LevelPlan]  # by level
    odds: np.ndarray  # [context, symbol]
    capacity: int  # the most bytes that a layer may take

    @classmethod
    def load(cls, model: Model) -> "Codec":
        path = model.folder / CODER
        with stored_fields(path, FORMAT) as fields:
            shape = model.frames, model.channels, model.height // BLOCK, model.width // BLOCK
            plans = [LevelPlan.from_fields(plan) for plan in fields["levels"]]
            if tuple(fields["shape"]) != shape or [plan.level for plan in plans] != model.levels:
                raise UserError(f"{path} was fitted for other frames or levels: train the model again")
            odds = np.reshape(fields["odds"], (CONTEXTS, CONTEXT_SIZE))
            return cls(Layout(*shape, np.array(fields["mean"], np.int16)), plans, odds, fields["capacity"])

    def save(self, folder: Path) -> None:
        layout = self.layout
        fields = {
            "format": FORMAT,
            "shape": [layout.frames, layout.channels, layout.rows, layout.columns],
            "capacity": self.capacity,
            "levels": [plan.fields() for plan in self.plans],
            "mean": layout.mean.tolist(),
            "odds": self.odds.tolist(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CODER).write_text(json.dumps(fields, separators=(",", ":")) + "\n", encoding="utf-8")

    def layer_count(self, level: int) -> int:
        return len(self.plans[level].schedule.planes)

    def expected_bytes(self, level: int) -> list[float]:
        """The mean size of each layer on the training frames."""
        return self.plans[level].expected_bytes

    def encode(self, window: np.ndarray, level: int, count: int | None = None) -> list[bytes]:
        """The first `count` layers, or all, as a node sends them: it stops at one that passes `capacity`."""
        coefficients = transform(window, self.plans[level].level).astype(np.int16)
        ring = [array("h", frame.tobytes()) for frame in coefficients.reshape(self.layout.frames, -1)]
        coder, out = DesktopCoder(self), bytearray(self.capacity)
        payloads = []
        for layer in range(self.layer_count(level))[:count]:
            stop = coder.code(level, layer, ring, 0, out, 0, len(out))
            if stop < 0:
                break
            payloads.append(bytes(out[:stop]))
        return payloads

    def decoder(self, level: int) -> Decoder:
        return Decoder(self, level)

    def preview(self, windows: np.ndarray, level: int, count: int | np.ndarray) -> np.ndarray:
        """What a decoder shows of each window after `count` layers: one number, or one for each window."""
        counts = np.broadcast_to(count, len(windows))
        shown = np.empty_like(windows)
        for layers in np.unique(counts):
            chosen = counts == layers
            pictures = self._preview(self.values(windows[chosen], level), level, layers, restored=False)
            shown[chosen] = pictures.reshape(-1, *windows.shape[1:])
        return shown

    def previews(self, windows: np.ndarray, level: int, restored: bool = False) -> Iterator[np.ndarray]:
        """`preview` after one layer, two, and so on to the last."""
        values = self.values(windows, level)
        for layers in range(1, self.layer_count(level) + 1):
            yield self._preview(values, level, layers, restored).reshape(windows.shape)

    def sizes(self, coefficients: np.ndarray, level: int) -> np.ndarray:
        """Bytes [window, layer] for a batch of windows' coefficients, to about a byte, without coding."""
        plan, costs = self.plans[level], bits_of(self.odds)
        sizes = []
        for batch in batches(coefficients):
            rise, symbol, length, _ = Symbols.of(self.layout.split(batch), self.layout, plan.schedule.passes)
            bits = (costs[plan.priors[:, None] + rise, symbol] + length).sum(2)
            sizes.append(np.stack([bits[:, passes].sum(1) for passes in plan.schedule.layers], axis=1))
        return np.concatenate(sizes) / 8 + ENDING_BYTES

    def values(self, windows: np.ndarray, level: int) -> np.ndarray:
        """What the coder codes, (windows, subbands, blocks)."""
        kept = self.plans[level].level
        return np.concatenate([self.layout.split(transform(batch, kept)) for batch in batches(windows)])

    def planes(self, level: int, layers: int) -> np.ndarray | int:
        """The bit plane down to which the first `layers` make each of `values` known."""
        return self.plans[level].schedule.planes[layers - 1, :, None] if layers else UNSENT

    def spectra(self, known: np.ndarray, level: int, layers: int) -> np.ndarray:
        """The frames' coefficients, in the units of pixels, for `values` cut at `planes`."""
        return self.layout.join(centroids(known, self.planes(level, layers))) * self.plans[level].level.step

    def leeway(self, level: int, layers: int) -> np.ndarray:
        """How far from `spectra` a single frame's coefficients may well lie."""
        planes = np.broadcast_to(self.planes(level, layers), (1, self.layout.subbands, self.layout.blocks))
        return self.layout.join(np.exp2(planes, dtype=np.float32))[0] * (
            LEEWAY * self.plans[level].level.step
        )

    def picture(self, known: np.ndarray, level: int, layers: int, restored: bool) -> np.ndarray:
        """uint8 windows for `values` cut at `planes`."""
        spectra, restorers = self.spectra(known, level, layers), self.plans[level].restorers
        if restored and restorers and layers:
            spectra = restorers[layers - 1].apply(spectra[:, 0], self.leeway(level, layers))[:, None]
        return to_image(spectra).astype(np.uint8)

    @cached_property
    def decoding_passes(self) -> list[list[list[DecodingPass]]]:
        """[level][layer][pass], as plain Python values, which decode fastest."""
        odds = self.odds.tolist()
        contexts = [[odds[prior + rise] for rise in RISE.tolist()] for prior in range(CONTEXTS - RISES + 1)]
        by_level = []
        for plan in self.plans:
            subband, _, first_visit, predicted = (column.tolist() for column in plan.schedule.passes)
            passes = list(
                zip(subband, first_visit, predicted, (contexts[at] for at in plan.priors), strict=True)
            )
            by_level.append([passes[layer] for layer in plan.schedule.layers])
        return by_level

    def _preview(self, values: np.ndarray, level: int, layers: int, restored: bool) -> np.ndarray:
        planes = self.planes(level, layers)
        pictures = [self.picture(cut(batch, planes), level, layers, restored) for batch in batches(values)]
        return np.concatenate(pictures)


def batches(windows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(windows, min(windows.size // BATCH_VALUES + 1, len(windows)))
