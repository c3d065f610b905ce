"""Many nodes on pseudo-terminals, to load a host. Each runs the firmware's own protocol code, on CPython."""

import itertools
import os
import pty
import select
import selectors
import threading
import time
import tty
from array import array
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from specinf_host.listening.ports import allow_descriptors
from specinf_host.model import Model
from specinf_host.simulation.board import VirtualBoard
from specinf_host.simulation.power.mains import Mains
from specinf_host.simulation.scenes import SceneModel
from specinf_node.energy.gate import Gate
from specinf_node.tasks.classifying import Node

IDLE_S = 0.05
LISTEN_MS = 100


class WallClock(Mains):
    """Steady power in real time."""

    @property
    def now_s(self) -> float:
        return time.monotonic()

    @now_s.setter
    def now_s(self, until_s: float) -> None:
        time.sleep(max(until_s - time.monotonic(), 0))


class TerminalLink:
    """A pseudo-terminal whose other end is `port`."""

    broadcasts = False

    def __init__(self) -> None:
        self.descriptor, self._far_end = pty.openpty()
        self.port = os.ttyname(self._far_end)
        tty.setraw(self._far_end)
        os.set_blocking(self.descriptor, False)

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._far_end)

    def readinto(self, buffer: bytearray) -> int:
        try:
            return os.readv(self.descriptor, [buffer])
        except BlockingIOError:
            return 0

    def write(self, buffer: bytearray, start: int, stop: int) -> int:
        try:
            return os.write(self.descriptor, buffer[start:stop])
        except BlockingIOError:
            return 0

    def wait(self, timeout_ms: int) -> None:
        readable = select.poll()  # select() fails past the 1,024th descriptor
        readable.register(self.descriptor, select.POLLIN)
        readable.poll(max(timeout_ms, 0))

    def skip(self) -> None:
        """A terminal keeps what comes while nobody reads it."""

    rest = reset = skip

    def broadcast(self, data: bytearray, count: int) -> None:
        raise NotImplementedError

    def connected(self) -> bool:
        return True

    def address(self) -> bytes:
        return bytes(6)


def desk_board(camera: Callable[[bytearray], bool] = lambda pixels: False) -> VirtualBoard[TerminalLink]:
    return VirtualBoard(WallClock(), TerminalLink(), camera, seed=None)


class Rehearsed(SceneModel):
    """A model and coder that have already seen every image, so that a node costs next to nothing."""

    def __init__(self, model: Model, images: np.ndarray) -> None:
        super().__init__(model, images)
        self.model = model
        self.count = len(images)
        for image in range(self.count):
            self.in_view = image
            self.run_stage(self.DEFAULT_LEVEL, self.STAGES - 1, array("h"))
            for layer in range(self.layer_count(self.DEFAULT_LEVEL)):
                self.layer(self.DEFAULT_LEVEL, layer)


class Fleet:
    """While entered, a thread has each node capture once in `period_s`, unless its last window is open.

    With no period, each captures again as soon as the host has had enough.
    """

    def __init__(self, kernels: Rehearsed, nodes: int, period_s: float | None) -> None:
        allow_descriptors(2 * nodes)
        self.model = kernels.model
        self.boards = [desk_board() for _ in range(nodes)]
        self.ports = [board.link.port for board in self.boards]
        self.layers_every = 1  # so many windows, one has its layers on offer
        self.captured_at = {port: array("d") for port in self.ports}  # by port and window
        self.stalling: set[str] = set()  # ports whose nodes will freeze after their next result
        self._kernels = kernels
        self._period_s = period_s
        self._nodes = [self._boot(board) for board in self.boards]
        self._in_view = [0] * nodes
        self._captures = 0
        self._selector = selectors.DefaultSelector()
        self._stopping = False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self._thread.join()
        self._selector.close()
        for board in self.boards:
            board.link.close()

    def _boot(self, board: VirtualBoard[TerminalLink]) -> Node:
        kernels: Any = self._kernels
        return Node(board, kernels, Gate(kernels, 1000), coder=kernels, skip_unchanged=False)

    def _run(self) -> None:
        for index, board in enumerate(self.boards):
            self._selector.register(board.link.descriptor, selectors.EVENT_READ, index)
        # Real nodes do not take turns, so each has a random place in the period.
        phases = np.sort(np.random.default_rng(0).random(len(self.boards))).tolist()
        start_s = time.monotonic()
        for period in itertools.count():
            for index, phase in enumerate(phases):
                self._serve_until(start_s + (period + phase) * (self._period_s or 1))
                if self._stopping:
                    return
                self._capture(index)

    def _serve_until(self, due_s: float) -> None:
        while not self._stopping:
            for key, _ in self._selector.select(min(due_s - time.monotonic(), IDLE_S)):
                self._serve(key.data)
                if self._period_s is None:
                    self._capture(key.data)
            if time.monotonic() >= due_s:
                return

    def _capture(self, index: int) -> None:
        node, board = self._nodes[index], self.boards[index]
        if not node.uplink.accepted or node.backlog.count:
            return
        self._kernels.in_view = self._in_view[index] = self._captures % self._kernels.count
        self._captures += 1
        node.gate.wake(0)
        node.gate.listen_ms = LISTEN_MS if self._captures % self.layers_every == 0 else 0
        self.captured_at[board.link.port].append(time.monotonic())
        node.take_frame()
        self._serve(index)
        if board.link.port in self.stalling:
            self._selector.unregister(board.link.descriptor)

    def _serve(self, index: int) -> None:
        self._kernels.in_view = self._in_view[index]
        while self._nodes[index].step(0):
            pass
