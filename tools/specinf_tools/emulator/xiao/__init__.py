"""A XIAO nRF52840's bundle on the emulated core, with stand-ins for its chip, camera, flash and radio.

The stand-ins run on the board, and keep a clock of their own that follows the firmware's instructions.
"""

import functools
import inspect
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from specinf_boards.nrf52 import registers
from specinf_host.simulation.flash import NorDevice
from specinf_host.simulation.power.profile import Profile
from specinf_node.clock import Clock
from specinf_node.protocol.packets import DIGEST_BYTES
from specinf_node.store.store import Store
from specinf_tools.compiler.mpy import compile_sources
from specinf_tools.emulator.node import launch
from specinf_tools.emulator.qemu import Emulator
from specinf_tools.flashing.bundle import Setup

BOARD = "xiao-nrf52840"
# The chip's pin for each of the camera's and the PIR's, as docs/builds.md wires them.
PINS = {"PIR": 3, "3V3": 28, "D0": 29, "XC": 4, "PC": 5, "HS": 43, "SDA": 44, "SCL": 45}
AMPLE_HEAP_BYTES = 512 * 1024  # the stand-ins share it
STORE_BLOCKS = 64


def start_xiao(
    setup: Setup | None,
    views: Iterable[np.ndarray],
    *,
    light: float = 1,
    main: bool = True,
    heap_bytes: int = AMPLE_HEAP_BYTES,
    **changes: Any,
) -> Emulator:
    """Its camera sees the first uint16 RGB565 view, and the rest in each visit. `changes` alter wiring.

    Without a `setup` the board is as it comes, and the stand-ins are on its disk.
    """
    scenes = [mosaic(view).tobytes() for view in views]
    wiring = {
        "pins": PINS,
        "joined": (46, 47),
        "grounded": (),
        "millivolts": 4500,  # None if the divider is not wired
        "trigger_edges": (),  # milliseconds and levels
        "holdups": {},  # by line: the microseconds for which the radio holds the core there
        "lockstep": False,
        "real_sleeps": False,  # whether a long sleep takes the desktop's time too
        "softdevice": True,
        "mips": round(Profile.load(BOARD).mips),
        "visits_ms": (),
        "scene_ms": 500,
        "draws": {},
        "until_ms": 1 << 40,  # the first sleep after this ends the node
        "scenes": len(scenes),
    }
    desktop: Mapping[str, bytes | Sequence[bytes]] = {
        "wiring": json.dumps(wiring | changes).encode(),
        "light": json.dumps(light).encode(),
        "scenes": scenes,
        "flash": _store(setup),
        "log": b"",
        "commands": b"",
    }
    if not setup:
        return Emulator(_stand_ins(), desktop=desktop, heap_bytes=heap_bytes, exact=True)
    return launch(setup, _stand_ins(), main, desktop=desktop, heap_bytes=heap_bytes, exact=True)


def logged(board: Emulator, kind: str) -> list[list[Any]]:
    """What the stand-ins have seen of one kind: fault, frame, sleep, dropped or end."""
    lines = (board.folder / "log").read_text().split("\n")[:-1]
    return [values for entry_kind, *values in map(json.loads, lines) if entry_kind == kind]


def mosaic(view: np.ndarray) -> np.ndarray:
    """The linear BGGR pixels (244, 324), with their border, of a scene that looks like this view."""
    red, green, blue = (view >> 11) / 31, (view >> 5 & 63) / 63, (view & 31) / 31
    cells = np.stack([np.stack([blue, green], -1), np.stack([green, red], -1)], 1).reshape(240, 320)
    return np.pad(np.round(247 * cells**2), 2, "reflect").astype(np.uint8)


def _store(setup: Setup | None) -> bytes:
    """The SPI flash, as `flash` leaves it."""
    device = NorDevice(STORE_BLOCKS)
    if setup and setup.bthome:
        board: Any = SimpleNamespace(random=os.urandom, ticks_ms=lambda: 0, clock_s=lambda: -1)
        store = Store(board, device.storage(), Clock(board), bytes(DIGEST_BYTES), lambda count: True, False)
        store.commission(int(time.time()))
    return bytes(device.memory)


@functools.cache
def _stand_ins() -> dict[str, bytes]:
    """They shadow the emulated board's own modules, and the bundle's call to the SoftDevice."""
    sources = {
        path.name: path.read_text("utf-8") for path in Path(__file__).with_name("standins").glob("*.py")
    }
    sources["registers.py"] = inspect.getsource(registers)
    return compile_sources(sources)
