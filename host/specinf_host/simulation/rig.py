"""A virtual board on a deployment's harvest, joined to a real station. Every replay runs on one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from random import Random
from typing import Any

import numpy as np

from specinf_host.events import Report
from specinf_host.fusion import Engine, FusionModel, Settings
from specinf_host.observer import Observer
from specinf_host.session.station import Station
from specinf_host.simulation.board import VirtualBoard
from specinf_host.simulation.link import VirtualLink
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.harvest import Harvest
from specinf_host.simulation.power.mains import Stopped
from specinf_host.simulation.power.metered import MeteredFlash

NODE = "replay"
SEED = 1
KEY = b"a replay's radio"
CHART_POINTS = 1200


@dataclass(frozen=True)
class Summary:
    policy: str
    duration_s: float
    offered_j: float  # before the converter
    ledger_j: dict[str, float]  # where that went
    scenes: int
    answered: int  # committed within a period of their capture
    correct: int
    brownouts: int  # while awake

    def fields(self) -> dict[str, Any]:
        return {"kind": "summary"} | asdict(self)


@dataclass(frozen=True)
class SupplyHistory:
    """What became of the supply in a run."""

    times_s: np.ndarray
    offered_w: np.ndarray  # between those times
    volts: np.ndarray  # at each
    off_s: np.ndarray  # the start and end of each spell without power, the first charge included

    def voltages(self) -> tuple[np.ndarray, np.ndarray]:
        """At few enough times for a chart."""
        times_s = np.linspace(0, self.times_s[-1], CHART_POINTS)
        return times_s, np.interp(times_s, self.times_s, self.volts)


class Rig:
    """Its link is a radio, so the firmware needs KEY. `observer` sees all that the host hears and reports."""

    def __init__(
        self,
        deployment: Deployment,
        fusion: FusionModel,
        observer: Observer,
        camera: Callable[[bytearray], bool],
        trigger: Callable[[float], float] | None = None,
        resumes: bool = False,
        noise_mv: float = 0,
    ) -> None:
        self._observer = observer
        self._deployment = deployment
        unix = deployment.trace.unix
        engine = Engine(fusion, NODE, Settings(open_set=False), unix=unix)
        self.station = Station(NODE, fusion.model, engine, observer, KEY, unix=unix)
        self.station.connection.random = Random(SEED).randbytes
        self.power = power = Harvest(deployment.supply(), resumes, noise_mv)
        carry = deployment.carry if deployment.link else None
        self.link = VirtualLink(
            power, self.station, self.tell, deployment.profile.round_trip_ms / 2000, carry, broadcasts=True
        )
        self.board = VirtualBoard(power, self.link, camera, trigger, MeteredFlash(power).storage(), SEED)

    def tell(self, reports: list[Report], now_s: float) -> None:
        for report in reports:
            self._observer.event(report, now_s)

    def run(self, firmware: Callable[[], None]) -> None:
        """Start the firmware after each boot, until the trace ends."""
        while self.board.boot():
            with suppress(Stopped):
                firmware()
        self.tell(self.station.finish(self.power.now_s), self.power.now_s)

    def summary(self, policy: str, answered: int, correct: int) -> Summary:
        supply = self.power.supply
        scenes, brownouts = self._deployment.scenes, self.power.brownouts
        return Summary(
            policy, supply.end_s, supply.offered_j, supply.ledger_j(), scenes, answered, correct, brownouts
        )

    def history(self) -> SupplyHistory:
        supply = self.power.supply
        off_s = np.array([span for span in self.power.outages_s if span[1] > span[0]]).reshape(-1, 2)
        return SupplyHistory(supply.times_s, supply.offered_w, supply.history_volts, off_s)
