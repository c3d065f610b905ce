"""Plays visits to an emulated XIAO, and turns the stand-ins' counts into energy at the capacitor."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from specinf_boards.links import gatt
from specinf_host.errors import UserError
from specinf_host.events import Event
from specinf_host.fusion import Engine, FusionModel
from specinf_host.model import Model
from specinf_host.session.station import Station
from specinf_host.simulation.power.costs import Costs
from specinf_host.simulation.power.profile import Profile
from specinf_tools.compiler.mpy import compile_sources
from specinf_tools.emulator import Emulator
from specinf_tools.emulator.node import launch
from specinf_tools.emulator.xiao import AMPLE_HEAP_BYTES, BOARD, logged, start_xiao
from specinf_tools.emulator.xiao.air import Air
from specinf_tools.flashing.bundle import Setup
from specinf_tools.flashing.drivers import Driver

SCENE_MS = 2000  # for each capture of the footage, so that a visit lasts for several looks
FIRST_VISIT_MS = 25_000
PAUSE_MS = 50_000  # between visits
PIR_MS = 2500  # for which the trigger stays high
CAPTURE_CORE_SHARE = 0.25  # that the profile's capture_mw allows for

_START = "from specinf_boards.assembly import *; node = make_node(make_board())"
# Enough for a node to start, with a blank SPI flash of 2 MB, and nothing more.
_EMPTY_STAND_INS = {
    "machine.py": """
class Pin:
    IN = OUT = 0
    def __init__(self, *_, **__): pass
    __call__ = __setitem__ = write_readinto = deinit = __init__
    def __getitem__(self, _): return 1
    def readinto(self, _): _[:] = {1: b'\\0', 3: b'\\0\\0\\x15'}.get(len(_), b'\\xff' * len(_))
SPI = lightsleep = Pin
mem32 = Pin()
""",
    "nrf.py": "dcdc = bool",
    "ble.py": "enabled = lambda: True",
    "ubluepy.py": "",
    "specinf_boards/nrf52/svc.py": "sd_ble_gap_disconnect = sd_ecb_block_encrypt = lambda _: 0",
}

ANSWER = "An answer with someone in view"
EMPTY = "A look at the empty scene"
STORING = "A look that also stores a picture"
CONNECTION = "A look that also connects"
_RECORD_US = 20_000  # of the flash's time: more than a change of view takes


@dataclass(frozen=True)
class Turns:
    """The means of one kind of turn, from wake to sleep."""

    count: int
    mj: float
    awake_ms: float
    parts_mj: dict[str, float]


@dataclass(frozen=True)
class Figures:
    turns: dict[str, Turns]
    mean_answer_mj: float  # with the looks that also store or connect
    visit_mj: float
    visit_bytes: float
    asleep_uw: float
    speculation_ms: float
    commit_ms: float
    frame_ms: float
    frame_core_share: float
    live_kb: float


@dataclass(frozen=True)
class BoardRun:
    air: Air
    sleeps: list[list[Any]]  # at the start of each: the microseconds, and the stand-ins' totals
    visits_ms: list[range]


def run_board(model: Model, views: Sequence[np.ndarray], visits: int, heap_kb: int) -> Figures:
    if not model.task.watches or len(views) < 2:
        raise UserError("this needs a model that watches, and footage of two captures or more")
    return _figures(play(model, views, visits, heap_kb), Costs(Profile.load(BOARD)))


def play(model: Model, views: Sequence[np.ndarray], visits: int, heap_kb: int, **choices: Any) -> BoardRun:
    """The node lives on a full capacitor, with a PIR that sees each visit begin."""
    visit_ms = SCENE_MS * (len(views) - 1)
    starts = [FIRST_VISIT_MS + visit * (visit_ms + PAUSE_MS) for visit in range(visits)]
    profile = Profile.load(BOARD)
    setup = Setup(
        Driver.load(BOARD),
        model,
        capacitor_f=profile.capacitor_f,
        trigger="D1",
        ble_name="bench",
        key=os.urandom(16),
        **choices,
    )
    station = Station("bench", model, Engine(FusionModel(model), "bench"), key=setup.key)
    stand_in_bytes = heap_of_stand_ins(setup, views)
    with start_xiao(
        setup,
        views,
        heap_bytes=1024 * heap_kb + stand_in_bytes,
        lockstep=True,
        millivolts=round(1000 * profile.full_volts),
        scene_ms=SCENE_MS,
        visits_ms=starts,
        trigger_edges=[edge for start in starts for edge in ((start, 1), (start + PIR_MS, 0))],
        until_ms=starts[-1] + visit_ms + PAUSE_MS,
    ) as board:
        air = Air(board, station)
        air.run()
        sleeps = logged(board, "sleep")
    for _, totals in sleeps:
        totals["live_bytes"] -= stand_in_bytes
    return BoardRun(air, sleeps, [range(start, start + visit_ms) for start in starts])


def heap_of_stand_ins(setup: Setup, views: Sequence[np.ndarray]) -> int:
    """Their part of the heap: what a node that has just started takes with them, and not with empty ones."""
    with start_xiao(setup, views[:1], main=False) as board:
        return _live_bytes(board) - firmware_bytes(setup)


def firmware_bytes(setup: Setup) -> int:
    """The heap that a XIAO's node keeps in use once it has started."""
    with launch(setup, compile_sources(_EMPTY_STAND_INS), main=False, heap_bytes=AMPLE_HEAP_BYTES) as board:
        return _live_bytes(board)


def _live_bytes(board: Emulator) -> int:
    board.run(f"{_START}\nimport gc; gc.collect()")
    return board.evaluate("gc.mem_alloc()")


def _figures(run: BoardRun, costs: Costs) -> Figures:
    kinds: dict[str, list[Counter[str]]] = defaultdict(list)
    whole, waking, visiting = Counter[str](), Counter[str](), Counter[str]()
    for (before_us, before), (after_us, after) in pairwise(run.sleeps):
        turn = Counter(after) - Counter(before)
        turn["awake_us"] = after_us - before_us - turn["asleep_us"]
        woke_ms = (before_us + turn["asleep_us"]) // 1000
        whole += turn
        if any(visit.start <= woke_ms < visit.stop + PAUSE_MS // 2 for visit in run.visits_ms):
            visiting += turn
        if not turn["frames"]:
            waking += turn  # the RTC's range ran out, the trigger fell, or the gate said no
        elif turn["sending_us"] or turn["listening_us"]:
            kinds[CONNECTION].append(turn)
        elif turn["flash_us"] > _RECORD_US:
            kinds[STORING].append(turn)
        else:
            kinds[ANSWER if any(woke_ms in visit for visit in run.visits_ms) else EMPTY].append(turn)
    return Figures(
        turns={
            kind: _means(kinds[kind], costs) for kind in (ANSWER, EMPTY, STORING, CONNECTION) if kinds[kind]
        },
        mean_answer_mj=_means(kinds[ANSWER] + kinds[STORING] + kinds[CONNECTION], costs).mj,
        visit_mj=sum(_parts_mj(visiting, costs).values()) / len(run.visits_ms),
        visit_bytes=visiting["notified_bytes"] / len(run.visits_ms),
        asleep_uw=1e6 * costs.watts(costs.profile.light_sleep_mw)
        + 1e9 * sum(_parts_mj(waking, costs).values()) / whole["asleep_us"],
        speculation_ms=_worst_delay_ms(run, "speculate"),
        commit_ms=_worst_delay_ms(run, "commit"),
        frame_ms=whole["camera_us"] / 1000 / whole["frames"],
        frame_core_share=whole["camera_instructions"] / costs.profile.mips / whole["camera_us"],
        live_kb=max(totals["live_bytes"] for _, totals in run.sleeps) / 1024,
    )


def _means(turns: list[Counter[str]], costs: Costs) -> Turns:
    parts = [_parts_mj(turn, costs) for turn in turns]
    means = {name: fmean(part[name] for part in parts) for name in parts[0]}
    return Turns(len(turns), sum(means.values()), fmean(turn["awake_us"] for turn in turns) / 1000, means)


def _parts_mj(counts: Counter[str], costs: Costs) -> dict[str, float]:
    profile = costs.profile
    allowed_us = min(counts["camera_instructions"] / profile.mips, CAPTURE_CORE_SHARE * counts["camera_us"])
    core_us = counts["instructions"] / profile.mips - allowed_us
    event_us = 1000 * profile.broadcast_ms / gatt.COPIES
    busy = {
        "camera": (profile.capture_mw, counts["camera_us"]),
        "core": (profile.active_mw, core_us),
        "advertising": (profile.broadcast_mw, counts["advertising_events"] * event_us),
        "sending": (profile.send_mw, counts["sending_us"]),
        "flash": (profile.active_mw, counts["flash_us"]),
    }
    waiting_us = max(
        counts["awake_us"] - sum(taken_us for _, taken_us in busy.values()), counts["listening_us"]
    )
    busy["waiting"] = profile.listen_mw, waiting_us
    return {name: costs.watts(milliwatts) * taken_us / 1000 for name, (milliwatts, taken_us) in busy.items()}


def _worst_delay_ms(run: BoardRun, kind: str) -> float:
    """From a trigger's rise to the host's first event of this kind."""
    times_ms = [
        1000 * now for now, report in run.air.reports if isinstance(report, Event) and report.kind == kind
    ]
    return max(
        min((at for at in times_ms if at >= visit.start), default=np.inf) - visit.start
        for visit in run.visits_ms
    )
