"""Estimates a watching node's instructions on the desktop, from a tally of the steps that it takes.

The network's kernels have exact counts in the model's manifest. The other steps' figures, which include the
interpreter's share, were fitted by least squares to the emulated node's counts on the validation scenes.
Layers, passes and bytes rise too nearly together for a fit to tell them apart, so theirs come from a profile.
`bench watch --emulate` prints a fit of all of them, and a test holds the estimate to the emulator's count.
"""

from array import array
from collections import Counter
from collections.abc import Sequence

from specinf_host.codec import Codec
from specinf_host.model import Model
from specinf_host.model.scan import Scanner
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_node.vision import scanner

# A name in STEP_INSTRUCTIONS, or a level with one of its kernels: 0 is the transform, and then the stages.
Step = str | tuple[int, int]

STEP_INSTRUCTIONS = {
    "frame": 102_000,
    "differing cell": 116,
    "search for regions": 30_400,
    "region": 9_780,
    "mark": 4_800,
    "window": 78_200,
    "transform": 53_200,
    "layer": 6_000,
    "pass": 260,  # of the coder, over one bit plane of one subband
    "subject": 40_200,
    "request": 22_600,
    "packet": 56_600,
    "byte": 100,
}


class TalliedModel(DesktopModel):
    """A NodeModel that counts its kernels' calls in `steps`. The caller adds those that it alone sees."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.steps: Counter[Step] = Counter()
        self.SCANNER = _TalliedScanner(self)
        self.CODER = _TalliedCoder(self, Codec.load(model))

    def transform(self, level: int, pixels: bytearray, coefficients: "array[int]") -> None:
        self.steps.update([(level, 0), "transform"])
        super().transform(level, pixels, coefficients)

    def run_stage(self, level: int, stage: int, coefficients: "array[int]") -> None:
        self.steps[level, stage + 1] += 1
        super().run_stage(level, stage, coefficients)

    def estimate(self) -> int:
        return sum(count * self.instructions(step) for step, count in self.steps.items())

    def instructions(self, step: Step) -> int:
        if isinstance(step, str):
            return STEP_INSTRUCTIONS[step]
        level, kernel = step
        return [self.TRANSFORM_INSTRUCTIONS[level], *self.STAGE_INSTRUCTIONS[level]][kernel]


class _TalliedScanner(Scanner):
    def __init__(self, model: TalliedModel) -> None:
        self._model = model

    def compare(self, memory: bytearray, view: bytearray) -> None:
        super().compare(memory, view)
        self._model.steps["differing cell"] += scanner.differing_cells(memory)

    def find(self, memory: bytearray, regions: "array[int]", sharpness: int) -> None:
        super().find(memory, regions, sharpness)
        self._model.steps.update({"search for regions": 1, "region": regions[0]})

    def mark(self, memory: bytearray, box: int, action: int) -> None:
        super().mark(memory, box, action)
        self._model.steps["mark"] += 1

    def crop(self, memory: bytearray, view: bytearray, box: int, pixels: bytearray) -> None:
        super().crop(memory, view, box, pixels)
        self._model.steps["window"] += 1


class _TalliedCoder:
    def __init__(self, model: TalliedModel, codec: Codec) -> None:
        self._model, self._coder = model, model.CODER
        schedules = [plan.schedule for plan in codec.plans]
        self._passes = [[len(each.passes.plane[layer]) for layer in each.layers] for each in schedules]
        self.CAPACITY, self.LAYERS = self._coder.CAPACITY, self._coder.LAYERS

    def code(
        self,
        level: int,
        layer: int,
        ring: "Sequence[array[int]]",
        first: int,
        out: bytearray,
        start: int,
        limit: int,
    ) -> int:
        self._model.steps.update({"layer": 1, "pass": self._passes[level][layer]})
        return self._coder.code(level, layer, ring, first, out, start, limit)
