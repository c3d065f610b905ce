"""A model's layer coder, as its coder.json describes it."""

import json
from array import array
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from specinf_host.codec.decoder import Decoder
from specinf_host.codec.odds import CURVE, bits_of, symbols
from specinf_host.codec.schedule import UNSENT, Pass, Schedule, restore
from specinf_host.codec.subbands import AREA, Layout, cut
from specinf_host.errors import UserError
from specinf_host.frontend import Level, to_image, transform
from specinf_host.model import CODER, Model
from specinf_node import coder

FORMAT = 1
BATCH_VALUES = 1 << 20  # worked on at once


@dataclass(frozen=True, eq=False)
class Plan:
    """How one level is coded."""

    level: Level
    schedule: Schedule
    priors: bytes  # of each pass
    expected_bytes: list[float]  # of each layer

    def passes(self) -> list[list[tuple[Pass, int]]]:
        priors = iter(self.priors)
        return [[(step, next(priors)) for step in layer] for layer in self.schedule.layers]


@dataclass(frozen=True, eq=False)
class Codec:
    """Windows are uint8 (frames, H, W, C); a model of single frames also takes (H, W, C)."""

    layout: Layout
    plans: list[Plan]  # by level
    odds: np.ndarray
    capacity: int  # the most bytes that a layer may take

    @classmethod
    def load(cls, model: Model) -> "Codec":
        path = model.folder / CODER
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(f"{path} was saved by a newer specinf: upgrade specinf")
            plans = [
                Plan(
                    Level(*plan["level"]),
                    Schedule(
                        np.array([[int(digit, 16) for digit in line] for line in plan["planes"]], np.int16),
                        frozenset(plan["predicted"]),
                    ),
                    bytes.fromhex(plan["priors"]),
                    plan["expected_bytes"],
                )
                for plan in fields["levels"]
            ]
            layout = Layout(*fields["layout"], mean=np.array(fields["mean"], np.int16))
            return cls(layout, plans, np.array(fields["odds"]), fields["capacity"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}): train the model again") from None

    def save(self, folder: Path) -> None:
        layout = self.layout
        fields = {
            "format": FORMAT,
            "layout": [layout.frames, layout.channels, layout.rows, layout.columns],
            "capacity": self.capacity,
            "levels": [
                {
                    "level": astuple(plan.level),
                    "expected_bytes": plan.expected_bytes,
                    "planes": ["".join(f"{plane:x}" for plane in line) for line in plan.schedule.planes],
                    "predicted": sorted(plan.schedule.predicted),
                    "priors": plan.priors.hex(),
                }
                for plan in self.plans
            ],
            "mean": layout.mean.tolist(),
            "odds": self.odds.tolist(),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CODER).write_text(json.dumps(fields) + "\n", encoding="utf-8")

    @cached_property
    def tables(self) -> tuple[Any, ...]:
        """`NodeModel.CODER`: nested tuples of integers and bytes."""
        layout = self.layout
        levels = tuple(
            tuple(b"".join(self._packed(*entry) for entry in layer) for layer in plan.passes())
            for plan in self.plans
        )
        basis, mean, odds = (
            table.astype("<i2").tobytes() for table in (layout.basis, layout.mean, self.odds)
        )
        return (
            layout.frames,
            layout.rows,
            layout.columns,
            self.capacity,
            basis,
            mean,
            CURVE.tobytes(),
            odds,
            levels,
        )

    def layer_count(self, level: int) -> int:
        return len(self.plans[level].expected_bytes)

    def expected_bytes(self, level: int) -> list[float]:
        """The mean size of each layer on the training frames."""
        return self.plans[level].expected_bytes

    def encode(self, window: np.ndarray, level: int, count: int | None = None) -> list[bytes]:
        """The first `count` layers, or all, from the firmware's own coder. Any past capacity are lost."""
        coefficients = transform(window, self.plans[level].level).astype(np.int16)
        ring = [array("h", frame.tobytes()) for frame in coefficients.reshape(self.layout.frames, -1)]
        model: Any = SimpleNamespace(CODER=self.tables)
        layer_coder = coder.LayerCoder(model)
        out = bytearray(self.capacity)
        payloads = []
        for layer in range(self.layer_count(level))[:count]:
            stop = layer_coder.encode(0, ring, 0, level, layer, out, 0)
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
            shown[chosen] = self._preview(self._values(windows[chosen], level), level, layers).reshape(
                -1, *windows.shape[1:]
            )
        return shown

    def previews(self, windows: np.ndarray, level: int) -> Iterator[np.ndarray]:
        """`preview` after one layer, two, and so on to the last."""
        values = self._values(windows, level)
        for layers in range(1, self.layer_count(level) + 1):
            yield self._preview(values, level, layers).reshape(windows.shape)

    def sizes(self, coefficients: np.ndarray, level: int) -> np.ndarray:
        """Bytes [window, layer] for a batch of windows' coefficients, to within a byte, without coding."""
        plan = self.plans[level]
        costs = bits_of(self.odds)
        passes = symbols(self.layout.split(coefficients), self.layout, plan.schedule)
        bits = np.zeros((len(coefficients), self.layer_count(level)))
        for layer, entries in enumerate(plan.passes()):
            for (_, prior), (rise, symbol, length) in zip(entries, passes, strict=False):
                bits[:, layer] += (costs[prior + rise, symbol] + length).sum(1)
        return bits / 8 + 0.3

    def picture(self, known: np.ndarray, level: int, layers: int) -> np.ndarray:
        """uint8 windows from what their first `layers` make known, (windows, subbands, blocks)."""
        values = restore(known, self._planes(level, layers))
        return to_image(self.layout.join(values) * self.plans[level].level.step).astype(np.uint8)

    def decoding_passes(self, level: int) -> list[list[tuple[Pass, list[list[int]]]]]:
        """Each layer's passes, with the odds for each activity as plain lists, which decode fastest."""
        return self._decoding_passes[level]

    @cached_property
    def _decoding_passes(self) -> list[list[list[tuple[Pass, list[list[int]]]]]]:
        odds, curve = self.odds.tolist(), CURVE.tolist()
        contexts = [[odds[prior + rise] for rise in curve] for prior in range(len(odds) - curve[-1])]
        return [
            [[(step, contexts[prior]) for step, prior in layer] for layer in plan.passes()]
            for plan in self.plans
        ]

    def _packed(self, step: Pass, prior: int) -> bytes:
        mode = step.plane | coder.FIRST_VISIT * step.first_visit | coder.PREDICTED * step.predicted
        return bytes([*divmod(step.subband, self.layout.channels * AREA), mode, prior])

    def _planes(self, level: int, layers: int) -> np.ndarray | int:
        return self.plans[level].schedule.planes[layers - 1, :, None] if layers else UNSENT

    def _values(self, windows: np.ndarray, level: int) -> np.ndarray:
        kept = self.plans[level].level
        return np.concatenate([self.layout.split(transform(batch, kept)) for batch in batches(windows)])

    def _preview(self, values: np.ndarray, level: int, layers: int) -> np.ndarray:
        planes = self._planes(level, layers)
        return np.concatenate([self.picture(cut(batch, planes), level, layers) for batch in batches(values)])


def batches(windows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(windows, min(windows.size // BATCH_VALUES + 1, len(windows)))
