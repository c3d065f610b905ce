"""Many watching nodes on pseudo-terminals, each with someone in view, to load a host.

Each runs the firmware's own loop and protocol code on a thread. What its tracker would find is rehearsed, so
that a node costs next to nothing, and is more than a tracker finds: a region in every capture.
"""

import copy
import random
import threading
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from specinf_host.inputs.footage import Footage
from specinf_host.listening.ports import allow_descriptors
from specinf_host.model import Model
from specinf_host.model.crop import crop
from specinf_host.simulation.power.mains import Stopped
from specinf_host.simulation.scenes import CachedModel
from specinf_node.energy.watching import WatchGate
from specinf_node.tasks.watching import WatchingNode
from specinf_node.vision.picture import PictureCoder
from specinf_node.vision.scanner import BOX_UNIT, VIEW_HEIGHT, VIEW_WIDTH
from specinf_node.vision.watcher import SUBJECT_BYTES, Watcher
from specinf_tools.bench.fleet import desk_board

PICTURES = 4
PICTURE_BYTES = 4096
JITTER = 4  # pixels, by which boxes are moved to make more windows than the footage has


@dataclass(frozen=True)
class Rehearsal:
    """Windows of real subjects, each after its box, and coded pictures of them."""

    model: Model
    kernels: CachedModel  # has seen every window
    windows: list[tuple[bytes, bytes]]
    pictures: list[bytes]

    @classmethod
    def of(cls, model: Model, footage: Path, count: int) -> Self:
        kernels = CachedModel(model)
        level, coefficients = kernels.DEFAULT_LEVEL, array("h", bytes(2 * model.height * model.width * 3))
        pixels = bytearray(2 * model.height * model.width)

        def classify(window: bytearray) -> None:
            kernels.transform(level, window, coefficients)
            for stage in range(kernels.STAGES):
                kernels.run_stage(level, stage, coefficients)

        watcher, sightings = Watcher(kernels), []
        for capture in Footage(footage):
            watcher.view[:] = capture.view.tobytes()
            watcher.scan(500)
            while watcher.next_region(pixels):
                classify(pixels)
                watcher.judge(kernels.logits)
            watcher.settle()
            if watcher.count:
                sightings.append((capture.view, bytes(watcher.subjects[SUBJECT_BYTES - 4 : SUBJECT_BYTES])))

        dice, windows = random.Random(0), []
        for view, box in dice.choices(sightings, k=count):
            sides = (VIEW_WIDTH, VIEW_HEIGHT) * 2
            left, top, width, height = (n * side // BOX_UNIT for n, side in zip(box, sides, strict=True))
            across, down, wider = (dice.randint(-JITTER, JITTER) for _ in range(3))
            window = crop(view, (left + across, top + down, width + abs(wider), height)).tobytes()
            classify(bytearray(window))
            for layer in range(kernels.layer_count(level)):
                kernels.layer(level, layer)
            windows.append((box, window))

        coder: Any = kernels
        picturer = PictureCoder(kernels, coder, coefficients, pixels, PICTURE_BYTES)
        lengths = (picturer.code(bytearray(view), level) for view, _ in dice.choices(sightings, k=PICTURES))
        return cls(model, kernels, windows, [bytes(picturer.data[:length]) for length in lengths])


class _Script:
    """Stands for a node's tracker and its picture coder."""

    count, unsure = 1, False

    def __init__(self, rehearsal: Rehearsal, watcher: Watcher, seed: int, picture_every: int) -> None:
        self.captured_at = array("d")  # by window
        self.view, self.box, self.subjects = watcher.view, watcher.box, watcher.subjects
        self.best_moment = False
        self.data = bytearray()
        self._rehearsal = rehearsal
        self._dice = random.Random(seed)
        self._picture_every = picture_every
        self._has_region = False

    def scan(self, elapsed_ms: int, triggered: bool) -> None:
        self.captured_at.append(time.monotonic())
        self._has_region = True

    def next_region(self, pixels: bytearray) -> bool:
        had_region, self._has_region = self._has_region, False
        if had_region:
            self.box[:], pixels[:] = self._dice.choice(self._rehearsal.windows)
        return had_region

    def in_doubt(self, network: object) -> bool:
        return False

    def judge(self, *verdict: object) -> None:
        """The subject stays, whatever is said of it."""

    overrule = judge

    def settle(self) -> bool:
        self.subjects[:SUBJECT_BYTES] = bytes([1, 1, 255]) + self.box
        self.best_moment = not self._dice.randrange(self._picture_every)
        return True

    def code(self, view: bytearray, level: int, most_bytes: int) -> int:
        self.data = bytearray(self._dice.choice(self._rehearsal.pictures))
        return len(self.data)


class _ScriptedNode(WatchingNode):
    def follow(self, script: Any) -> None:
        self.watcher = self._pictures = script


class WatchingFleet:
    """While entered, each node captures once in `period_s`. One capture in `picture_every` gets a picture."""

    def __init__(
        self, rehearsal: Rehearsal, nodes: int, period_s: float = 1, picture_every: int = 60
    ) -> None:
        allow_descriptors(2 * nodes)
        self.model = rehearsal.model
        self.boards = [desk_board(self._capture) for _ in range(nodes)]
        self.ports = [board.link.port for board in self.boards]
        self.captured_at: dict[str, Sequence[float]] = {}  # by port and window
        self._stopping = threading.Event()
        self._threads = []
        for seed, board in enumerate(self.boards):
            kernels: Any = copy.copy(rehearsal.kernels)  # its memory is shared
            kernels.logits = bytearray(kernels.logits)
            node = _ScriptedNode(board, kernels, WatchGate(kernels, round(1000 * period_s)), coder=kernels)
            node.follow(script := _Script(rehearsal, node.watcher, seed, picture_every))
            self.captured_at[board.link.port] = script.captured_at
            phase_s = random.Random(seed).random() * period_s  # real nodes do not take turns
            self._threads.append(threading.Thread(target=self._run, args=[node, phase_s], daemon=True))

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        for thread, board in zip(self._threads, self.boards, strict=True):
            thread.join()
            board.link.close()

    def _run(self, node: WatchingNode, phase_s: float) -> None:
        while not (node.uplink.accepted or self._stopping.is_set()):
            node.step(500)
        self._stopping.wait(phase_s)
        with suppress(Stopped):
            node.run()

    def _capture(self, view: bytearray) -> bool:
        if self._stopping.is_set():
            raise Stopped
        return True
