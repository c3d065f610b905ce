"""Harvested power: whatever a board does takes the time and the energy that its profile says."""

from dataclasses import replace
from random import Random

from specinf_host.simulation.power import costs
from specinf_host.simulation.power.mains import Mains, Stopped
from specinf_host.simulation.power.supply import Load, Supply

MAINTENANCE_S = 3
MAINTENANCE_DROP_V = 0.05


def wait_for_tools(supply: Supply) -> None:
    """As a board does after a cold boot: for a while, or until the capacitor has dropped a little."""
    load = supply.load("boot", supply.profile.listen_mw)
    least_j = max(supply.joules(supply.volts - MAINTENANCE_DROP_V), load.cutoff_j)
    supply.draw(replace(load, cutoff_j=least_j), MAINTENANCE_S)


class Harvest(Mains):
    """With `resumes`, work that browns out goes on after the next boot, as if from a checkpoint.

    `noise_mv` is the standard deviation of a reading of the voltage.
    """

    def __init__(self, supply: Supply, resumes: bool = False, noise_mv: float = 0) -> None:
        super().__init__()
        self.supply = supply
        self.brownouts = 0  # while awake
        self.outages_s: list[tuple[float, float]] = []  # the start and end of each spell without power
        self._profile = profile = supply.profile
        self._resumes = resumes
        self._noise_mv = noise_mv
        self._dice = Random(0)
        self._powered = self._warm = self._woken = False
        self._boot = supply.load("boot", profile.active_mw)
        self._camera = supply.load("camera", profile.capture_mw)
        self._compute = supply.load("compute", profile.active_mw)
        self._send = supply.load("radio", profile.send_mw)
        self._broadcast = supply.load("radio", profile.broadcast_mw or profile.send_mw)
        self._listen = supply.load("radio", profile.listen_mw)
        self._light_sleep = supply.load("sleep", profile.light_sleep_mw)
        self._deep_sleep = supply.load("sleep", profile.deep_sleep_mw)
        self._instruction_s = 1e-6 / profile.mips

    def boot(self) -> bool:
        self._warm = self._woken = False
        was_powered = self._powered
        self._restart()
        if not was_powered:
            wait_for_tools(self.supply)
        self.now_s = self.supply.now_s
        return not self.supply.ended

    def millivolts(self) -> int:
        if not self._woken:
            self._woken = True
            self.compute(costs.WAKE_INSTRUCTIONS)
        noise_mv = self._dice.gauss(0, self._noise_mv) if self._noise_mv else 0
        return int(self.supply.volts * 1000 + noise_mv + 0.5)

    def capture(self) -> None:
        warming = not self._warm
        self._work(self._camera, (self._profile.capture_ms + self._profile.warm_up_ms * warming) / 1000)
        self._work(self._compute, self._profile.capture_instructions * self._instruction_s)
        if warming:
            self.compute(costs.START_INSTRUCTIONS)
        self._warm = True

    def compute(self, instructions: int) -> None:
        self._work(self._compute, instructions * self._instruction_s)

    def connect(self, answered: bool) -> None:
        self._work(self._send, self._profile.connect_ms / 1000)
        self.compute(costs.SESSION_INSTRUCTIONS * answered)

    def broadcast(self) -> None:
        self.compute(costs.BROADCAST_INSTRUCTIONS)
        self._work(self._broadcast, self._profile.broadcast_ms / 1000)

    def send(self, count: int) -> None:
        self.compute(costs.PACKET_INSTRUCTIONS + count * costs.BYTE_INSTRUCTIONS)
        self._work(self._send, count / self._profile.link_bytes_per_s)

    def receive(self) -> None:
        self.compute(costs.PACKET_INSTRUCTIONS)

    def write(self, count: int) -> None:
        self.compute(costs.WRITE_INSTRUCTIONS)
        self._work(self._compute, count / self._profile.write_bytes_per_s)

    def listen(self, duration_s: float) -> None:
        self._work(self._listen, duration_s)

    def sleep(self, duration_s: float, deep: bool) -> None:
        self._woken = False
        left_s = self.supply.draw(self._deep_sleep if deep else self._light_sleep, duration_s)
        self.now_s = self.supply.now_s
        if left_s:
            self._powered = False
            raise Stopped

    def _work(self, load: Load, duration_s: float) -> None:
        supply = self.supply
        while duration_s := supply.draw(load, duration_s):
            self._powered = False
            self.brownouts += not supply.ended
            if supply.ended or not self._resumes:
                self.now_s = supply.now_s
                raise Stopped
            self._restart()
            duration_s += self._profile.connect_ms / 1000 * (load is self._send)
        self.now_s = supply.now_s

    def _restart(self) -> None:
        """Charge and boot, as often as it takes to get through a boot."""
        supply = self.supply
        stopped_s, interrupted = supply.now_s, False
        while not supply.ended:
            was_powered = self._powered
            if not was_powered:
                interrupted = True
                supply.charge()
            mark = supply.mark()
            self._powered = not supply.draw(self._boot, self._profile.boot_ms / 1000)
            if self._powered or supply.ended:
                break
            self.brownouts += 1
            if not was_powered:
                supply.charge()
                self.brownouts += supply.repeat_since(mark)
        if interrupted:
            self.interrupted = True
            self.outages_s.append((stopped_s, supply.now_s))
