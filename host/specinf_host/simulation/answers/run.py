"""One replay of a node that classifies, from an empty capacitor to the end of the trace."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from specinf_host.events import Event, Report, event_id
from specinf_host.messages import Samples
from specinf_host.observer import Observer, Observers
from specinf_host.simulation.power.costs import gate_costs
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.metered import Metered
from specinf_host.simulation.rig import KEY, Rig, Summary
from specinf_host.simulation.scenes import Scenes
from specinf_node.energy.gate import Gate
from specinf_node.tasks.classifying import Node

RECENT_CAPTURES = 8  # a result that is older comes too late to count


@dataclass(frozen=True)
class Policy:
    name: str
    gate: Callable[[Any, int, dict[str, int]], Gate]
    resumes: bool = False  # whether work is carried across brown-outs


PRICE = Policy("price", Gate)


def replay(
    deployment: Deployment, scenes: Scenes, observer: Observer | None = None, policy: Policy = PRICE
) -> Summary:
    """The same arguments give the same events, to `observer`, and the same summary."""
    return AnswerRun(deployment, scenes, observer, policy).summary


class AnswerRun(Observer):
    """Runs as it is made, and keeps its `summary` and `history`."""

    def __init__(
        self, deployment: Deployment, scenes: Scenes, observer: Observer | None = None, policy: Policy = PRICE
    ) -> None:
        self._period_s = deployment.period_s
        self._scenes = scenes
        self._captured_s: deque[float] = deque(maxlen=RECENT_CAPTURES)
        self._captures = 0  # since the boot, which is how windows are numbered
        self._open: dict[str, float] = {}  # when each was captured, by id
        self._answered = self._correct = 0
        self._last_scored = -1
        observer = Observers(self, observer) if observer else self
        self._rig = rig = Rig(deployment, scenes.fusion, observer, self._capture, resumes=policy.resumes)
        costs = gate_costs(deployment.profile, deployment.capacitor_f, deployment.period_s)
        kernels: Any = Metered(scenes.kernels, rig.power)

        def firmware() -> None:
            self._captures = 0
            gate = policy.gate(kernels, round(deployment.period_s * 1000), costs)
            Node(rig.board, kernels, gate, KEY, kernels, skip_unchanged=False).run()

        rig.run(firmware)
        self.summary = rig.summary(policy.name, self._answered, self._correct)
        self.history = rig.history()

    def _capture(self, pixels: bytearray) -> bool:
        scenes, rig, now_s = self._scenes, self._rig, self._rig.power.now_s
        image = scenes.kernels.in_view = scenes.image_of(int(now_s / self._period_s))
        self._captured_s.append(now_s)
        self._captures += 1
        if (sound := scenes.sound_of(image)) is not None:
            hz = scenes.fusion.fast_hz
            rig.tell(rig.station.feed(Samples(round(now_s * hz) - len(sound), hz, sound), now_s), now_s)
        return True

    def event(self, event: Report, now: float) -> None:
        if not isinstance(event, Event):
            return
        if event.kind == "speculate":
            back = self._captures - event.window
            of_this_boot = event.id == event_id(self._rig.station.connection.boot_id, event.window)
            if of_this_boot and 0 < back <= len(self._captured_s):
                self._open[event.id] = self._captured_s[-back]
        if event.kind != "commit" or (captured_s := self._open.pop(event.id, None)) is None:
            return
        scene = int(captured_s / self._period_s)
        if now - captured_s <= self._period_s and scene != self._last_scored:
            self._last_scored = scene
            self._answered += 1
            self._correct += event.label == self._scenes.labels[self._scenes.image_of(scene)]
