"""Measures a board's power with its own capacitor as the meter, and writes a profile of the figures."""

import ast
import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from scipy.optimize import brentq

from specinf_host.errors import UserError
from specinf_host.links.serial import open_port
from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.profile import FORMAT, Profile
from specinf_tools.flashing import metering
from specinf_tools.flashing.install import SELF_TEST_S
from specinf_tools.flashing.terminal import BoardError, Terminal

UNPLUG_S = 30
WORK_S = 3 * 120  # at most, for the kinds beside sleep
REPLUG_S = 600
LEAST_FALL_MV = 5  # a smaller one is lost in the converter's noise
MARGIN_V = 0.2  # above the voltage at which the board goes off
NEEDED_V = 0.3  # above that, to start

# The heap may have no room for a second node beside the one that main.py started.
_FIND_NODE = """\
from specinf_boards.assembly import make_board, make_node
board = globals().get("board") or make_board()
node = board.node or make_node(board)
board.armed = False
node.model
"""


@dataclass(frozen=True)
class Fall:
    """What one kind of work did to the capacitor."""

    before_mv: float
    after_mv: float
    taken_ms: int
    count: int  # of instructions, captures, broadcasts or sleeps

    @property
    def is_clear(self) -> bool:
        return self.count > 0 and self.before_mv - self.after_mv >= LEAST_FALL_MV


def start(terminal: Terminal, profile: Profile, sleep_s: float) -> None:
    """Set the board going. It needs USB no longer."""
    try:
        terminal.run(_FIND_NODE, SELF_TEST_S)
    except BoardError as error:
        raise UserError(
            f"no node with a camera starts on the board ({error}): run specinf-tools flash"
        ) from None
    volts, least_v = terminal.evaluate("board.read_divider()") / 1000, profile.off_volts + MARGIN_V
    if volts < least_v + NEEDED_V:
        raise UserError(f"the capacitor has {volts:.2f} V: charge it to {least_v + NEEDED_V:.1f} V or more")
    terminal.run(inspect.getsource(metering))
    terminal.leave_running(
        f"meter(board, node, {1000 * UNPLUG_S}, {round(1000 * sleep_s)}, {round(1000 * least_v)})"
    )


def collect(find_port: Callable[[], str | None], patience_s: float) -> dict[str, Fall]:
    """Listen, whenever the port is there, until the board tells its results."""
    give_up = time.monotonic() + patience_s
    while time.monotonic() < give_up:
        with suppress(OSError):
            if port := find_port():
                with open_port(port) as line:
                    line.timeout = 1
                    while time.monotonic() < give_up:
                        _, marker, results = (
                            line.readline().decode(errors="replace").partition(metering.MARKER)
                        )
                        if marker and results.rstrip().endswith("}"):
                            return {
                                kind: Fall(*fall) for kind, fall in ast.literal_eval(results.strip()).items()
                            }
        time.sleep(1)
    raise UserError(
        "the board gave no results: if its capacitor ran out, use a larger one or a shorter --sleep"
    )


def figures(falls: dict[str, Fall], profile: Profile, capacitor_f: float) -> dict[str, tuple[float, str]]:
    """Each key of a profile that the falls settle, with its value and its source."""
    if not falls["compute"].is_clear:
        raise UserError("the capacitor hardly fell: unplug USB, cover the panel, or use a smaller capacitor")
    found = {}
    for kind, key in (
        ("compute", "active"),
        ("capture", "capture"),
        ("broadcast", "broadcast"),
        ("sleep", "light_sleep"),
    ):
        if (fall := falls.get(kind)) and fall.is_clear:
            source = f"{capacitor_f:g} F fell from {fall.before_mv:.0f} to {fall.after_mv:.0f} mV"
            source += f" in {fall.taken_ms / 1000:.1f} s"
            if milliwatts := _board_mw(fall, profile, capacitor_f):
                found[f"{key}_mw"] = milliwatts, source
            if kind == "compute":
                found["mips"] = fall.count / fall.taken_ms / 1000, "the model's kernels, by the board's clock"
            elif kind != "sleep":
                found[f"{key}_ms"] = fall.taken_ms / fall.count, f"the mean of {fall.count}"
    if "light_sleep_mw" in found and profile.deep_sleep_mw == profile.light_sleep_mw:
        found["deep_sleep_mw"] = found["light_sleep_mw"]  # this board has only the one sleep
    return found


def profile_text(found: dict[str, tuple[float, str]], profile: Profile) -> str:
    lines = [
        f"format = {FORMAT}",
        f'based_on = "{profile.name}"',
        f'title = "{profile.title}, measured"',
        "",
        "[board]",
    ]
    lines += [
        f'{key} = {{ value = {value:.4g}, basis = "measured", source = "{source}" }}'
        for key, (value, source) in found.items()
    ]
    return "\n".join(lines) + "\n"


def _board_mw(fall: Fall, profile: Profile, capacitor_f: float) -> float | None:
    """The draw with which the profile's converter and leaks give this fall. None if they give it alone."""
    before_v, after_v = fall.before_mv / 1000, fall.after_mv / 1000
    watts = capacitor_f * (before_v**2 - after_v**2) / 2 / (fall.taken_ms / 1000)
    watts -= (profile.quiescent_ua + profile.leak_ua_per_f * capacitor_f) * 1e-6 * (before_v + after_v) / 2
    return (
        brentq(lambda milliwatts: Costs(profile).watts(milliwatts) - watts, 0, 1000 * watts + 1)
        if watts > 0
        else None
    )
