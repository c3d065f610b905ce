"""Plays trials through the firmware's streaming node, its packets, a station and the fusion engine."""

import math
import time
from array import array
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from specinf_host.events import Event
from specinf_host.fusion import Engine, FusionModel, Settings
from specinf_host.fusion.rules import Rule
from specinf_host.messages import Samples
from specinf_host.session.station import Station
from specinf_host.simulation.board import VirtualBoard
from specinf_host.simulation.desktop_model import NodeConstants
from specinf_host.simulation.link import VirtualLink
from specinf_host.simulation.power.mains import Mains
from specinf_node.energy.gate import Gate
from specinf_node.tasks.streaming import StreamingNode
from specinf_tools.bench.fusion.trials import ONE_WAY_S, Trial, TrialResult

RUN_S = 0.04  # the fast stream comes in runs of about this length
PATIENCE_S = 3600  # no outage makes the engine give up, as none makes a rival


class CachedCoder(NodeConstants):
    """The node's model and layer coder. The firmware's coder runs once on a window, for all its trials."""

    def __init__(self, fusion: FusionModel, windows: np.ndarray) -> None:
        super().__init__(fusion.model)
        self.capacity = fusion.codec.capacity
        self.layer_count = fusion.codec.layer_count
        self.window = 0
        self._payloads = cache(lambda window: fusion.codec.encode(windows[window], 0))

    def transform(self, level: int, pixels: bytearray, coefficients: "array[int]") -> None:
        pass

    def encode(
        self, window: int, ring: Any, first: int, level: int, layer: int, out: bytearray, at: int
    ) -> int:
        payloads = self._payloads(self.window)
        if layer >= len(payloads):
            return -1
        out[at : at + len(payloads[layer])] = payloads[layer]
        return at + len(payloads[layer])


class TimedStation(Station):
    """Counts its bytes, and notes the processor's time for each step from `timed_from_s` on."""

    def __init__(self, fusion: FusionModel, engine: Engine, timed_from_s: float) -> None:
        super().__init__("node", fusion.model, engine)
        self.times_s: list[float] = []
        self.sent_bytes = 0
        self._timed_from_s = timed_from_s

    def outgoing(self) -> bytes:
        data = super().outgoing()
        self.sent_bytes += len(data)
        return data

    def receive(self, data: bytes, now: float) -> list[Any]:
        return self._timed(partial(super().receive, data), now)

    def feed(self, samples: Samples, now: float) -> list[Any]:
        return self._timed(partial(super().feed, samples), now)

    def tick(self, now: float) -> list[Any]:
        return self._timed(super().tick, now)

    def _timed(self, call: Callable[[float], list[Any]], now: float) -> list[Any]:
        began_s = time.thread_time()
        told = call(now)
        if now >= self._timed_from_s:
            self.times_s.append(time.thread_time() - began_s)
        return told


class TrialRun:
    """One trial, on a virtual board."""

    def __init__(
        self, fusion: FusionModel, coder: CachedCoder, trial: Trial, rule: Rule | None = None
    ) -> None:
        self._fusion = fusion
        self._trial = trial
        self._window_s = len(trial.samples) / fusion.fast_hz
        self._commit: Event | None = None
        settings = Settings(
            patience_s=PATIENCE_S,
            audit_share=0,
            open_set=False,
            fast_stream=True,
            windows=[(0, self._window_s)],
            offset_s=0,
        )
        engine = Engine(fusion, "node", settings, rule)
        self._station = TimedStation(fusion, engine, self._window_s + ONE_WAY_S)
        self.decision_times_s = self._station.times_s
        self._clock = Mains()
        self._link = VirtualLink(self._clock, self._station, self._hear)
        coder.window = trial.window
        model: Any = coder
        board = VirtualBoard(self._clock, self._link, lambda pixels: True)
        self._node = StreamingNode(board, model, Gate(model, coder.FRAME_MS), coder=model, ring_bytes=0)

    @property
    def host_bytes(self) -> int:
        return self._station.sent_bytes

    def play(self) -> TrialResult:
        self._greet()
        clock, link = self._clock, self._link
        frames, hz, samples = self._fusion.model.frames, self._fusion.fast_hz, self._trial.samples
        captures_s = deque(np.linspace(0, self._window_s, frames + 1)[1:].tolist())
        edges = np.linspace(0, len(samples), math.ceil(self._window_s / RUN_S) + 1).astype(int).tolist()
        runs = deque((b / hz + ONE_WAY_S, Samples(a, hz, samples[a:b])) for a, b in pairwise(edges))
        while not self._commit:
            run_s, capture_s = runs[0][0] if runs else math.inf, captures_s[0] if captures_s else math.inf
            now_s = clock.now_s = min(run_s, capture_s, link.host_due_s, link.down.next_s)
            if now_s == run_s:
                link.answer(self._station.feed(runs.popleft()[1], now_s), now_s)
            elif now_s == link.host_due_s:
                link.serve(now_s)
            elif now_s == capture_s:
                captures_s.popleft()
                self._node.capture()
            while self._node.step(0):
                pass
        label = self._fusion.labels.index(self._commit.label)
        waited_s = max(clock.now_s - self._window_s - ONE_WAY_S, 0)
        decisions = len(self.decision_times_s)
        while link.down.queue:  # the node sends whatever it is asked for before it hears of the commit
            clock.now_s = link.down.next_s
            while self._node.step(0):
                pass
        return TrialResult(label, link.sent_bytes + self.host_bytes, waited_s, decisions)

    def _greet(self) -> None:
        """A connection outlives its windows, so the link has no delay until the handshake is over."""
        link = self._link
        link.answer(self._station.opened(0), 0)
        while self._node.step(0) or link.serve(0):
            pass
        link.up.latency_s = link.down.latency_s = ONE_WAY_S
        link.carry, link.sent_bytes, self._station.sent_bytes = self._trial.sent_s, 0, 0

    def _hear(self, told: list[Any], now_s: float) -> None:
        for event in told:
            if isinstance(event, Event) and event.kind == "commit":
                self._commit = event
