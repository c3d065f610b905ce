"""One replay of a node that watches, from an empty capacitor to the end of the trace, and its score."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from specinf_host.events import Photo, Report, Visit
from specinf_host.inputs.arrivals import merged
from specinf_host.messages import InView, Message
from specinf_host.observer import Observer, Observers
from specinf_host.simulation import spans
from specinf_host.simulation.power.costs import gate_costs
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.mains import Mains
from specinf_host.simulation.power.metered import Metered
from specinf_host.simulation.rig import KEY, Rig, Summary
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.views import Views
from specinf_node.energy.watching import WatchGate
from specinf_node.tasks.watching import WatchingNode

DATING_ERROR_S = 0.5  # of a capture, by the host


@dataclass(frozen=True)
class WatchSummary(Summary):
    """A scene is a period: `answered` if the node was on, and `correct` if the host then showed the truth."""

    visits: int
    caught: int
    median_delay_s: float | None  # of those caught
    found: float  # the share of occupied time in which the host shows a subject
    false_alarms: float  # the share of empty time in which it does
    pictured: int  # of those caught
    dark_visits: int  # that no camera could have seen
    looks: int
    off_s: float
    started_s: float  # when the first charge had booted it, which no policy can change


@dataclass(frozen=True)
class Schedule:
    """A way to decide when to look. `gate` takes a model, a period in ms, the costs, whether there is a
    trigger, and a true clock.
    """

    name: str
    gate: Callable[[Any, int, dict[str, int], bool, Mains], WatchGate]
    uses_trigger: bool = True


PRICE = Schedule(
    "price", lambda model, period_ms, costs, trigger, _: WatchGate(model, period_ms, costs, trigger)
)


class Watch(Observer):
    """Runs as it is made, and keeps its `summary` and `history`.

    A visit is caught if the host learns of a capture during it with a subject in view, however late.
    The host shows a subject from a visit's `arrive` to its `leave`, but not while the node is off.
    """

    def __init__(
        self,
        deployment: Deployment,
        site: Site,
        views: Views,
        observer: Observer | None = None,
        policy: Schedule = PRICE,
    ) -> None:
        self.site, self._views = site, views
        self.looks_s: list[float] = []
        self._sightings_s: list[tuple[float, float]] = []  # when each was captured, and heard of
        self._pictures_s: list[float] = []
        self._arrived_s: dict[str, float] = {}  # of the open visits
        self._shown_s: list[tuple[float, float]] = []
        has_trigger = site.conditions.trigger and policy.uses_trigger
        self._rig = rig = Rig(
            deployment,
            views.fusion,
            Observers(self, observer) if observer else self,
            self._capture,
            site.next_firing_s if has_trigger else None,
            noise_mv=site.conditions.noise_mv,
        )
        rig.link.in_reach = site.host_is_near
        costs = gate_costs(deployment.profile, deployment.capacitor_f, deployment.period_s)
        kernels: Any = Metered(views.kernels, rig.power)

        def firmware() -> None:
            gate = policy.gate(kernels, round(deployment.period_s * 1000), costs, has_trigger, rig.power)
            WatchingNode(rig.board, kernels, gate, KEY, kernels).run()

        rig.run(firmware)
        self.history = rig.history()
        self.shown_s = spans.without(merged(np.reshape(self._shown_s, (-1, 2))), self.history.off_s)
        self.delays_s = self._delays_s()  # for each visit; infinite if it was missed
        self.summary = self._summary(policy.name, deployment.period_s)

    def message(self, node: str, message: Message | None, now: float) -> None:
        if isinstance(message, InView) and message.subjects:
            self._sightings_s.append((now - message.age_s, now))

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Visit) and event.kind == "arrive":
            self._arrived_s[event.visit] = now
        elif isinstance(event, Visit):
            self._shown_s.append((self._arrived_s.pop(event.visit), now))

    def photo(self, photo: Photo, now: float) -> None:
        self._pictures_s.append(datetime.fromisoformat(photo.time).timestamp() - self.site.trace.unix(0))

    def _capture(self, pixels: bytearray) -> bool:
        now_s = self._rig.power.now_s
        pixels[:] = self.site.view(self._views, now_s)
        self.looks_s.append(now_s)
        return True

    def _during_visits(self, captured_s: np.ndarray) -> np.ndarray:
        """For each visit, the first and the stop among these times, which are in order."""
        return captured_s.searchsorted(self.site.visits_s + DATING_ERROR_S * np.array([-1, 1]))

    def _delays_s(self) -> np.ndarray:
        captured_s, heard_s = np.reshape(sorted(self._sightings_s), (-1, 2)).T
        first_heard_s = [
            heard_s[first:stop].min(initial=np.inf) for first, stop in self._during_visits(captured_s)
        ]
        delays_s = np.maximum(first_heard_s - self.site.visits_s[:, 0], 0)
        return np.where(self.site.in_light, delays_s, np.inf)

    def _summary(self, policy: str, period_s: float) -> WatchSummary:
        site, duration_s = self.site, self.site.trace.duration_s
        occupied_s, off_s = spans.total_s(site.occupied_s), spans.total_s(self.history.off_s)
        found_s = float(spans.overlaps_s(self.shown_s, site.occupied_s).sum())
        alarms_s = max(spans.total_s(self.shown_s) - found_s, 0)
        missed_s = spans.total_s(
            spans.without(spans.without(site.occupied_s, self.shown_s), self.history.off_s)
        )
        on_s = duration_s - off_s
        caught = np.isfinite(self.delays_s)
        pictured = np.diff(self._during_visits(np.sort(self._pictures_s)))[:, 0] > 0
        summary = self._rig.summary(
            policy, int(on_s / period_s), int(max(on_s - missed_s - alarms_s, 0) / period_s)
        )
        return WatchSummary(
            **vars(summary),
            visits=len(caught),
            caught=int(caught.sum()),
            median_delay_s=round(float(np.median(self.delays_s[caught])), 3) if caught.any() else None,
            found=found_s / (occupied_s or 1),
            false_alarms=alarms_s / (duration_s - occupied_s or 1),
            pictured=int((caught & pictured).sum()),
            dark_visits=int((~site.in_light).sum()),
            looks=len(self.looks_s),
            off_s=off_s,
            started_s=float(self.history.off_s[0, 1]),
        )
