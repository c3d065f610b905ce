"""What each thing that a node does takes from its capacitor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from specinf_host.errors import UserError
from specinf_host.simulation.power.profile import Curve, Profile
from specinf_node.energy.base import PRICED_BYTES
from specinf_node.energy.integers import MOST_ENERGY

# The firmware's own work beside the network, counted on the emulated Cortex-M4 with BLE's encryption.
# tests/firmware/test_overheads.py holds what they charge for each kind of turn within 25 % of its count.
START_INSTRUCTIONS = 2_900_000  # building the node and its gate
WAKE_INSTRUCTIONS = 100_000  # a turn in which the gate says no
WINDOW_INSTRUCTIONS = 60_000  # from a transform to a result
SESSION_INSTRUCTIONS = 250_000  # a handshake, beside its packets
PACKET_INSTRUCTIONS = 80_000  # one that is sent or received over a connection
BYTE_INSTRUCTIONS = 800  # encrypting and framing each of its bytes
BROADCAST_INSTRUCTIONS = 130_000
WRITE_INSTRUCTIONS = 140_000  # each write to flash
LAYER_INSTRUCTIONS = 25_000  # coding one
CODED_BYTE_INSTRUCTIONS = 700  # and each of its bytes
SCAN_INSTRUCTIONS = 100_000  # a view that has not changed
FIND_INSTRUCTIONS = 60_000  # finding and following the regions of one that has
CROP_INSTRUCTIONS = 60_000

# On the wire, from the node.
HELLO_BYTES = 51
STORED_RESULT_BYTES = 33
CALL_S = 900  # a node that broadcasts connects at least this often
RESULTS_IN_A_BATCH = 7
CONFIRMED_AT_ONCE = 32
LAYER_BYTES = 16  # around the payload
USUAL_LAYER_BYTES = 50
LONG_LAYER_BYTES = 300

JOIN_TOLERANCE = 1.015  # of the detector, and of the node's own reading

PERIODS_S = (0.05, 86_400)
CAPACITORS_F = (1e-6, 1000)


def efficiency(curve: Curve, watts: Any) -> Any:
    """A converter's efficiency at a power, or at each of an array of them."""
    milliwatts, shares = zip(*curve, strict=True)
    return np.interp(np.log(np.maximum(watts, 1e-12) * 1000), np.log(milliwatts), shares)


@dataclass(frozen=True)
class Costs:
    """Watts and joules at the capacitor, so with the output converter's loss."""

    profile: Profile

    def watts(self, board_mw: float) -> float:
        return board_mw / 1000 / float(efficiency(self.profile.buck_efficiency, board_mw / 1000))

    def cutoff_volts(self, board_mw: float) -> float:
        """The capacitor's own voltage when this draw sags its terminals to the point of switching off."""
        profile = self.profile
        return profile.off_volts + self.watts(board_mw) / profile.off_volts * profile.series_ohms

    def leak_rate(self, capacitor_f: Any) -> Any:
        """The share of a store that is lost in a second, with the converter's quiescent draw."""
        return self.own_leak_rate + self._rate(self.profile.quiescent_ua / capacitor_f)

    @property
    def own_leak_rate(self) -> float:
        """Of a capacitor that is joined to nothing."""
        return max(self._rate(self.profile.leak_ua_per_f), 1e-12)

    def _rate(self, ua_per_f: Any) -> Any:
        """A current is taken for a conductance, at the middle of the working voltages."""
        return 4e-6 * ua_per_f / (self.profile.off_volts + self.profile.full_volts)

    @property
    def floor_volts(self) -> float:
        """Below this some kind of work browns the node out."""
        return self.cutoff_volts(self.profile.peak_mw)

    @property
    def instruction_j(self) -> float:
        return self.watts(self.profile.active_mw) / self.profile.mips / 1e6

    @property
    def byte_j(self) -> float:
        return (
            self.watts(self.profile.send_mw) / self.profile.link_bytes_per_s
            + BYTE_INSTRUCTIONS * self.instruction_j
        )

    @property
    def layer_byte_j(self) -> float:
        return self.byte_j + CODED_BYTE_INSTRUCTIONS * self.instruction_j

    @property
    def layer_j(self) -> float:
        """A layer without its payload."""
        return LAYER_INSTRUCTIONS * self.instruction_j + LAYER_BYTES * self.byte_j + self.round_trip_j

    @property
    def round_trip_j(self) -> float:
        """A packet and its reply, without their bytes."""
        waiting_j = self.watts(self.profile.listen_mw) * self.profile.round_trip_ms / 1000
        return waiting_j + 2 * PACKET_INSTRUCTIONS * self.instruction_j

    @property
    def broadcast_j(self) -> float:
        profile = self.profile
        radio_j = self.watts(profile.broadcast_mw or profile.send_mw) * profile.broadcast_ms / 1000
        return radio_j + BROADCAST_INSTRUCTIONS * self.instruction_j

    @property
    def connect_j(self) -> float:
        """Calling a host, and the handshake."""
        calling_j = self.watts(self.profile.send_mw) * self.profile.connect_ms / 1000
        hello_j = SESSION_INSTRUCTIONS * self.instruction_j + HELLO_BYTES * self.byte_j
        return calling_j + hello_j + 2 * self.round_trip_j

    @property
    def boot_j(self) -> float:
        return self.watts(self.profile.active_mw) * self.profile.boot_ms / 1000

    @property
    def start_j(self) -> float:
        """What the first answer after a boot adds: building the node, warming the camera and connecting."""
        warming_j = self.watts(self.profile.capture_mw) * self.profile.warm_up_ms / 1000
        return START_INSTRUCTIONS * self.instruction_j + warming_j + self.connect_j

    @property
    def capture_j(self) -> float:
        """With the waking."""
        camera_j = self.watts(self.profile.capture_mw) * self.profile.capture_ms / 1000
        return camera_j + (WAKE_INSTRUCTIONS + self.profile.capture_instructions) * self.instruction_j

    @property
    def result_j(self) -> float:
        """Making a result and broadcasting it."""
        return WINDOW_INSTRUCTIONS * self.instruction_j + self.broadcast_j

    @property
    def answer_j(self) -> float:
        """An answer without the transform and the network."""
        return self.capture_j + self.result_j + self.storing_j

    @property
    def answer_s(self) -> float:
        instructions = WAKE_INSTRUCTIONS + WINDOW_INSTRUCTIONS + BROADCAST_INSTRUCTIONS + WRITE_INSTRUCTIONS
        profile = self.profile
        computing_s = (instructions + profile.capture_instructions) / profile.mips / 1e6
        return (profile.capture_ms + profile.broadcast_ms) / 1000 + computing_s

    @property
    def watch_j(self) -> float:
        """A watching node's look at a still scene, and its sign of life."""
        return self.capture_j + SCAN_INSTRUCTIONS * self.instruction_j + self.broadcast_j

    @property
    def region_j(self) -> float:
        """A region without the transform and the network."""
        return (FIND_INSTRUCTIONS + CROP_INSTRUCTIONS) * self.instruction_j + self.result_j

    @property
    def storing_j(self) -> float:
        """Nobody acknowledges a broadcast, so its result is also written to flash."""
        writing_s = 2 * STORED_RESULT_BYTES / self.profile.write_bytes_per_s  # with its share of an erasure
        return WRITE_INSTRUCTIONS * self.instruction_j + writing_s * self.watts(self.profile.active_mw)

    def confirming_j(self, results: int) -> float:
        """It is then sent again, over a connection that so many share."""
        return (
            STORED_RESULT_BYTES * self.byte_j
            + self.round_trip_j / RESULTS_IN_A_BATCH
            + self.connect_j / results
        )

    def reboots(self, gap_s: float) -> bool:
        """Whether deep sleep saves more in a gap between wakes than its boot costs."""
        saved_w = self.watts(self.profile.light_sleep_mw) - self.watts(self.profile.deep_sleep_mw)
        return saved_w * gap_s > self.boot_j + self.start_j

    def sleep_w(self, gap_s: float) -> float:
        return self.watts(self.profile.deep_sleep_mw if self.reboots(gap_s) else self.profile.light_sleep_mw)

    def waking_j(self, gap_s: float) -> float:
        return (self.boot_j + self.start_j) * self.reboots(gap_s)


def check_parts(capacitor_f: float, period_s: float) -> None:
    for what, value, (least, most), unit in (
        ("capacitor", capacitor_f, CAPACITORS_F, "farads (470 uF is 0.00047)"),
        ("period", period_s, PERIODS_S, "seconds"),
    ):
        if not least <= value <= most:
            raise UserError(f"a {what} of {value:g} is out of range: give {least:g} to {most:g} {unit}")


def gate_costs(profile: Profile, capacitor_f: float, period_s: float) -> dict[str, int]:
    """The table that the firmware's Gate takes, with energies in this capacitor's square millivolts."""
    check_parts(capacitor_f, period_s)
    costs = Costs(profile)
    layers_ms = 1000 * (period_s - costs.answer_s) - profile.connect_ms - 2 * profile.round_trip_ms
    layer_ms = profile.round_trip_ms + 1000 * 2 * USUAL_LAYER_BYTES / profile.link_bytes_per_s
    leak_w = costs.leak_rate(capacitor_f) * capacitor_f * (profile.off_volts**2 + profile.full_volts**2) / 4
    joules = {
        "boot": costs.boot_j,
        "start": costs.start_j,
        "answer": costs.answer_j,
        "longest_answer": costs.answer_j + max(period_s - costs.answer_s, 0) * costs.watts(profile.active_mw),
        "million_instructions": 1e6 * costs.instruction_j,
        "priced_bytes": PRICED_BYTES * (costs.layer_byte_j + costs.layer_j / USUAL_LAYER_BYTES),
        "layer": costs.layer_j + LONG_LAYER_BYTES * costs.layer_byte_j,
        "check": WAKE_INSTRUCTIONS * costs.instruction_j,
        "watch": costs.watch_j,
        "region": costs.region_j,
        "confirming": costs.confirming_j(min(CONFIRMED_AT_ONCE, math.ceil(CALL_S / period_s))),
        "connect": costs.connect_j,
        "written_bytes": costs.watts(profile.active_mw) * PRICED_BYTES / profile.write_bytes_per_s,
        "light_minute": (costs.watts(profile.light_sleep_mw) + leak_w) * 60,
        "deep_minute": (costs.watts(profile.deep_sleep_mw) + leak_w) * 60,
        "light_sleep": (costs.watts(profile.light_sleep_mw) + leak_w) * period_s,
        "deep_sleep": (costs.watts(profile.deep_sleep_mw) + leak_w) * period_s,
    }
    starters = capacitor_f / profile.starter_f if profile.takes_starter(capacitor_f) else 1
    table = {name: min(math.ceil(cost / capacitor_f * 2e6), MOST_ENERGY) for name, cost in joules.items()}
    return table | {
        "floor": round((costs.floor_volts * 1000) ** 2),
        "full": round((profile.full_volts * 1000) ** 2),
        "full_millivolts": round(profile.full_volts * 1000),
        "join": round((max(profile.join_volts * JOIN_TOLERANCE, costs.floor_volts) * 1000) ** 2),
        "starter_16ths": math.ceil(16 * starters),
        "most_layers": max(int(layers_ms / layer_ms) - 1, 0),  # that leave the answer within its period
        "boot_ms": round(profile.boot_ms),
    }
