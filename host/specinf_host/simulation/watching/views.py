"""What a watching node's camera sees in a replay, and a memory of what its scan makes of that."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.fusion import FusionModel
from specinf_host.inputs.footage import VIEW_SIZE, Footage, to_view
from specinf_host.model import SHIPPED, Model
from specinf_host.model.scan import Scanner
from specinf_host.simulation.scenes import CACHED_BELIEFS, CachedModel
from specinf_node.vision import scanner

LAWN = SHIPPED / "demo" / "lawn"
MOST_CAPTURES = 600  # of a user's footage
LEAST_VISITOR_CELLS = 10
VISITOR_SHARPNESS = 7
CACHED_SCANS = 2048


@dataclass(eq=False)
class Views:
    """An empty scene, and captures of it with a visitor. Replays that share one share work."""

    model: Model
    empty: bytes
    full: list[bytes]
    remarks: list[str] = field(default_factory=list)  # what their user should know of them

    def __post_init__(self) -> None:
        self.dark = bytes(len(self.empty))
        self.kernels = CachedModel(self.model)
        self.kernels.SCANNER = CachedScanner()
        self.fusion = FusionModel(self.model, remember=CACHED_BELIEFS)

    @classmethod
    def load(cls, path: Path | str | None = None, model: Model | str = "visitors") -> "Views":
        """A fixed camera's footage, whose median is taken for the empty scene; or else the built-in lawn."""
        model = model if isinstance(model, Model) else Model.load(model)
        if not model.task.watches:
            raise UserError(
                f"{model.name} does not watch for visitors: give --model visitors, or one like it"
            )
        if path is None:
            empty, *full = (capture.view.tobytes() for capture in Footage(LAWN))
            remark = "Built-in footage of a lawn stands for the scene: give --footage to use your own."
            return cls(model, empty, full, [remark])
        views, pictures = [], []
        for capture in islice(Footage(Path(path)), MOST_CAPTURES):
            views.append(capture.view.tobytes())
            pictures.append(np.asarray(capture.picture.resize(VIEW_SIZE, reducing_gap=1)))
        empty = to_view(np.median(pictures, axis=0).astype(np.uint8)).tobytes()
        cells = [_largest_region(empty, view) for view in views]
        full = [view for view, count in zip(views, cells, strict=True) if count >= LEAST_VISITOR_CELLS]
        if not full:
            raise UserError(
                f"nothing comes or goes in {path}: give footage of the scene, empty and with visitors"
            )
        if not min(cells):  # a real capture is sharper than a median
            empty = views[cells.index(0)]
        remark = (
            f"Of {len(views)} captures of {Path(path).name}, the {len(full)} "
            "that differ from its usual scene "
            "stand for visits, whatever they show."
        )
        return cls(model, empty, full, [remark])

    def visitor(self, capture: int) -> bytes:
        """The footage plays forwards and backwards for ever."""
        turn = max(len(self.full) - 1, 1)
        return self.full[min(abs((capture + turn) % (2 * turn) - turn), len(self.full) - 1)]


class CachedScanner(Scanner):
    """A still scene soon leaves the scan's memory unchanged, so most calls repeat earlier ones."""

    def __init__(self) -> None:
        self._after = lru_cache(CACHED_SCANS)(self._call)
        self._view = b""

    def compare(self, memory: bytearray, view: bytearray) -> None:
        if view != self._view:  # comparing is quicker than hashing, and bytes keep their hash
            self._view = bytes(view)
        memory[:] = self._after(Scanner.compare, bytes(memory), self._view)

    def learn(self, memory: bytearray, shift: int) -> None:
        memory[:] = self._after(Scanner.learn, bytes(memory), shift)

    def find(self, memory: bytearray, regions: "array[int]", sharpness: int) -> None:
        regions[:] = _regions(bytes(memory), sharpness)

    def crop(self, memory: bytearray, view: bytearray, box: int, pixels: bytearray) -> None:
        pixels[:] = _window(self._view, box)

    def _call(self, method: Callable[..., None], before: bytes, argument: object) -> bytearray:
        memory = bytearray(before)
        method(self, memory, argument)
        return memory


@lru_cache(CACHED_SCANS)
def _window(view: bytes, box: int) -> bytearray:
    pixels = bytearray()
    Scanner().crop(bytearray(scanner.MEMORY_BYTES), bytearray(view), box, pixels)
    return pixels


@lru_cache(CACHED_SCANS)
def _regions(memory: bytes, sharpness: int) -> "array[int]":
    regions = array("i", bytes(4 + 4 * scanner.REGION_WORDS * scanner.MOST_REGIONS))
    Scanner().find(bytearray(memory), regions, sharpness)
    return regions


def _largest_region(background: bytes, view: bytes) -> int:
    """The cells in the largest part of a view that differs from a background."""
    kernel, memory = Scanner(), bytearray(scanner.MEMORY_BYTES)
    kernel.compare(memory, bytearray(background))
    kernel.mark(memory, scanner.WHOLE_VIEW, scanner.HEAL)
    kernel.compare(memory, bytearray(view))
    regions = _regions(bytes(memory), VISITOR_SHARPNESS)
    return regions[1 + scanner.REGION_CELLS] if regions[0] else 0
