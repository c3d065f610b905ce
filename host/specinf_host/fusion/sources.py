"""Where windows come from: a node's results and triggers, or the host's schedule over a stream of frames."""

import math
from collections import Counter
from dataclasses import replace

from specinf_host.fusion.networks import Verdict
from specinf_host.fusion.schedule import FAST_PATIENCE_S, WindowSchedule
from specinf_host.fusion.speculation import Speculator
from specinf_host.fusion.streams import FastStream
from specinf_host.fusion.tracking import Tracker
from specinf_host.fusion.window import State, Window
from specinf_host.messages import Gone, Layer, Message, Progress, Result, Samples, Triggered

PEEK_S = 0.08  # a round trip, and a run of samples
USUAL_VISITOR = "person"  # what a trigger is taken for, until a node's own triggers say otherwise


class WindowSource:
    def __init__(self, speculator: Speculator, fast: FastStream) -> None:
        self._speculator = speculator
        self._fast = fast

    def take(self, message: Message | None) -> None:
        raise NotImplementedError

    def restart(self) -> None:
        """The node has booted. Its open windows are about to be abandoned."""

    def step(self) -> None:
        """Do what has fallen due."""

    @property
    def wake_s(self) -> float:
        return math.inf

    def _hear(self, window: Window, middle_s: float | None) -> None:
        if middle_s is not None:
            samples, share = self._fast.around(middle_s)
            window.sound = self._speculator.fusion.networks.hear(samples, share) if share else None


class ResultSource(WindowSource):
    """The node opens each window: with its own answer, or a moment sooner with its trigger."""

    def __init__(self, speculator: Speculator, fast: FastStream) -> None:
        super().__init__(speculator, fast)
        classes = speculator.fusion.model.classes
        usual = classes.index(USUAL_VISITOR) if USUAL_VISITOR in classes else 1
        self._after_triggers = Counter({usual: 1, 0: 1})  # the node's answers, from even odds at first

    def take(self, message: Message | None) -> None:
        if isinstance(message, Result):
            self._take_result(message)
        elif isinstance(message, Triggered) and message.window not in self._speculator.windows:
            self._take_trigger(message)

    def _take_trigger(self, trigger: Triggered) -> None:
        window = self._open(trigger.window, trigger.age_s)
        window.volts, window.wire_bytes = trigger.volts, trigger.wire_bytes
        label, count = next(answer for answer in self._after_triggers.most_common() if answer[0])
        self._speculator.guess(window, label, count / self._after_triggers.total())

    def _take_result(self, result: Result) -> None:
        window = self._speculator.windows.get(result.window)
        if window is None:
            window = self._open(result.window, result.age_s, result.boot)
        elif window.verdict:
            return
        else:
            self._after_triggers[result.label] += 1
            window.waiting_s = self._speculator.now_s
        window.verdict = Verdict(result.label, result.confidence)
        window.level, window.exit, window.box = result.level, result.exit, result.box
        window.volts, window.node_price = result.volts, result.price
        window.askable, window.estimated = result.layers_kept, result.estimated
        window.wire_bytes += result.wire_bytes
        self._hear(window, self._fast.middle_before(window.started_s, FAST_PATIENCE_S))
        self._speculator.advance(window)

    def _open(self, capture: int, age_s: float, boot_id: str = "") -> Window:
        window = self._speculator.open(capture, 0, boot_id)
        window.started_s = self._speculator.now_s - age_s
        window.live("fall due")
        return window


class ScheduleSource(WindowSource):
    """The node only streams. The host opens windows ahead of time, and each falls due with its sound."""

    def __init__(self, speculator: Speculator, fast: FastStream) -> None:
        super().__init__(speculator, fast)
        fusion, settings = speculator.fusion, speculator.settings
        self._schedule = WindowSchedule(
            fusion.model, settings, fast if settings.fast_stream and fusion.fast_hz else None
        )
        self.tracker: Tracker | None = None
        self._progress = Progress(0, None, 0.0)
        self._ended = False

    def take(self, message: Message | None) -> None:
        match message:
            case Layer() if self.tracker:
                self.tracker.take(message)
            case Samples():
                self._take_samples()
            case Progress():
                self._progress = message
                self._schedule.note(message.captures, self._speculator.now_s)
            case Gone():
                self._ended, self.tracker = True, None

    def restart(self) -> None:
        speculator = self._speculator
        self._schedule.restart(window for window in speculator.windows.values() if window.label < 0)
        if self._schedule.fast and speculator.settings.offset_s is None and not self._ended:
            self.tracker = Tracker(speculator.node, speculator.fusion, self._schedule, self._fast)

    def step(self) -> None:
        if not self._ended:
            self._open_scheduled()
        for window in self._expected():
            if self._schedule.due_s(window) <= self._speculator.now_s:
                self._fall_due(window)

    @property
    def wake_s(self) -> float:
        due_s = min(map(self._schedule.due_s, self._expected()), default=math.inf)
        return min(due_s, self.tracker.wake_s) if self.tracker else due_s

    def _expected(self) -> list[Window]:
        return [window for window in self._speculator.windows.values() if window.state is State.EXPECTED]

    def _open_scheduled(self) -> None:
        speculator, schedule = self._speculator, self._schedule
        if self.tracker:
            speculator.output += self.tracker.step(speculator.now_s)
            # Frames fetched before the offset is known might be those of another word.
            if self.tracker.first_search and speculator.settings.deadline_s is None:
                return
        for capture, middle_s in schedule.due():
            window = speculator.open(capture, len(speculator.fusion.model.levels) - 1)
            window.middle_s = middle_s
            window.askable = capture >= 0
            window.started_s = schedule.heard_s(window) if schedule.heard(window) else math.inf
            speculator.ask(window, max(speculator.rule.ahead(window), 0 if schedule.fast else 1))

    def _take_samples(self) -> None:
        schedule = self._schedule
        for window in list(self._speculator.windows.values()):
            if window.sound_late and schedule.heard(window):
                self._hear(window, schedule.middle_s(window))
                window.sound_late = False
                self._speculator.advance(window)
            elif not (window.sound or schedule.heard(window)) and schedule.heard(window, PEEK_S):
                self._peek(window)

    def _peek(self, window: Window) -> None:
        """Judge a window by most of its sound, so that layers leave the node with its last frame."""
        if window.state is State.EXPECTED:
            self._hear(window, self._schedule.middle_s(window))
            window.sound = window.sound and replace(window.sound, share=1)
            window.node_price = self._progress.price
            self._speculator.ask(window, self._speculator.rule.ahead(window))

    def _fall_due(self, window: Window) -> None:
        now_s = self._speculator.now_s
        window.started_s = min(window.started_s, now_s)
        window.waiting_s = now_s
        window.volts, window.node_price = self._progress.volts, self._progress.price
        window.sound_late = not self._schedule.heard(window)
        self._hear(window, self._schedule.middle_s(window))
        window.live("fall due")
        self._speculator.advance(window)
