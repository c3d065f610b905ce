"""Keeps a streaming node aligned with the fast stream: one wide search, then narrow ones to track drift."""

import math

import numpy as np

from specinf_host.codec import CorruptLayer
from specinf_host.events import Notice
from specinf_host.fusion.model import FusionModel
from specinf_host.fusion.schedule import LEAD_S, WindowSchedule
from specinf_host.fusion.streams import FastStream
from specinf_host.fusion.window import Window
from specinf_host.messages import Enough, Layer, More, Request

TRACK_EVERY_S = 30.0
TRACKING_REACH = 0.3  # of the aligner's
AGREEMENT_S = 0.06  # between two searches, before the offset is trusted
WORTH_TELLING_S = 0.01
SLIP_S = 0.3  # arrivals this far out of a search's reach show that a clock has stalled or jumped
PATIENCE_S = 1.0  # for a search's layers and samples, once they should have been captured


class Tracker:
    """Fetches the first layers of a run of windows, its probes, for the aligner to match with the sound."""

    def __init__(self, node: str, fusion: FusionModel, schedule: WindowSchedule, fast: FastStream) -> None:
        self.node = node
        self.fusion = fusion
        self.schedule = schedule
        self.fast = fast
        self.aligner = fusion.aligner if schedule.frames > 1 else None
        self._probes: dict[int, Window] = {}
        self._searches = 0
        self._failures = 0  # in a row
        self._confirmed = False  # whether two searches have ever agreed
        self._tracking = False  # whether the last one did, so that the next can be narrow
        self._last_found_s = self._told_s = math.inf
        self._next_s = -math.inf  # when to begin the next search
        self.wake_s = math.inf  # when to give up on this one

    @property
    def first_search(self) -> bool:
        return bool(self._probes) and not self._searches

    def take(self, layer: Layer) -> None:
        if layer.window in self._probes:
            self._probes[layer.window].add(layer)

    def step(self, now_s: float) -> list[Request | Notice]:
        if self._probes:
            return self._finish(now_s)
        if self._slipped():
            self.schedule.found_offset_s = None
            self._confirmed = self._tracking = False
            self._next_s = now_s
        running = min(self.schedule.slow.heard_s, self.fast.clock.heard_s) > now_s - LEAD_S
        return self._begin(now_s) if running and now_s >= self._next_s else []

    def _slipped(self) -> bool:
        found_s, arrival_s = self.schedule.found_offset_s, self.schedule.arrival_offset_s
        if self.aligner is None or found_s is None or arrival_s is None:
            return False
        return abs(found_s - arrival_s) > self.aligner.reach_s + SLIP_S

    def _begin(self, now_s: float) -> list[Request | Notice]:
        if self.aligner is None:
            self._next_s = math.inf
            return [self._notice("arrival")]
        count = max(round(self.aligner.span_s / self.schedule.span_s), 1)
        level = len(self.fusion.model.levels) - 1
        captures = self.schedule.reserve(count, now_s)
        self._probes = {
            capture: Window(self.fusion, "", capture, level, False, now_s) for capture in captures
        }
        self.wake_s = self.schedule.captured_s(captures[-1]) + self.aligner.reach_s + PATIENCE_S
        return [More(capture, 0, self.aligner.layers) for capture in captures]

    def _finish(self, now_s: float) -> list[Request | Notice]:
        assert self.aligner
        offset_s = self.schedule.offset_s or 0
        reach_s = self.aligner.reach_s * (TRACKING_REACH if self._tracking else 1)
        start_s = min(self._probes) / self.schedule.hz - offset_s
        span_s = len(self._probes) * self.schedule.span_s
        fetched = all(probe.layers >= self.aligner.layers for probe in self._probes.values())
        # Windows wait for the first search, so it makes do with the samples that have come.
        heard = self.fast.clock.position_s >= start_s + span_s + reach_s * bool(self._searches)
        if now_s < self.wake_s and not (fetched and heard):
            return []
        later_s = None
        if fetched and (frames := self._frames()) is not None:
            samples = self.fast.read(start_s - reach_s, round((span_s + 2 * reach_s) * self.fast.hz))
            later_s = self.aligner.search(frames, samples)
        done = [Enough(capture) for capture in self._probes]
        self._probes, self.wake_s = {}, math.inf
        self._searches += 1
        return [*done, *(self._fail(now_s) if later_s is None else self._move(offset_s - later_s, now_s))]

    def _frames(self) -> np.ndarray | None:
        try:
            return np.concatenate(
                [self.fusion.frames(each.level, each.payloads) for each in self._probes.values()]
            )
        except CorruptLayer:
            return None

    def _move(self, found_s: float, now_s: float) -> list[Notice]:
        """Once two searches have agreed, it takes two more to overrule them."""
        known_s, last_s = self.schedule.found_offset_s, self._last_found_s
        self._tracking = known_s is not None and abs(found_s - known_s) < AGREEMENT_S
        if known_s is not None and self._tracking:
            self.schedule.found_offset_s = (known_s + found_s) / 2  # each has an error of its own
            self._confirmed = True
        elif not self._confirmed or abs(found_s - last_s) < AGREEMENT_S:
            self.schedule.found_offset_s = found_s
        self._last_found_s, self._failures = found_s, 0
        self._next_s = now_s + TRACK_EVERY_S * self._tracking
        moved = abs((self.schedule.offset_s or 0) - self._told_s) >= WORTH_TELLING_S
        return [self._notice("search")] if moved or known_s is None else []

    def _fail(self, now_s: float) -> list[Notice]:
        self._tracking = False
        self._next_s = now_s + min(2 ** min(self._failures, 10) - 1, TRACK_EVERY_S)
        self._failures += 1
        return [self._notice("arrival")] if self._searches == 1 else []

    def _notice(self, method: str) -> Notice:
        self._told_s = self.schedule.offset_s or 0
        offset_ms = round(1000 * self._told_s)
        text = f"the node's clock is {offset_ms:+} ms from the fast stream's"
        if method == "arrival":
            text = f"the streams carry no signal to align them by, so going by arrival times: {text}"
        return Notice(self.node, "alignment", text, {"offset_ms": offset_ms, "method": method})
