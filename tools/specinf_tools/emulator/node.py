"""An emulated node: the emulated board with a bundle on it. Every emulated node starts in `launch`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from specinf_host.model import Model
from specinf_host.model.frontend import camera_bytes
from specinf_tools.emulator.qemu import HEAP_BYTES, MOST_HEAP_BYTES, Emulator
from specinf_tools.flashing.bundle import ROM_IMAGE, Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.memory import emulated_heap_bytes
from specinf_tools.flashing.ownership import MAIN


def launch(
    setup: Setup, files: Mapping[str, bytes] | None = None, main: bool = True, **options: Any
) -> Emulator:
    """Power a board that has this bundle, with `files` added or put in place of its own.

    Without `main` it starts at the REPL. `options` are the Emulator's; unless they say, the heap is ample.
    """
    disk = bundle_files(setup, files)
    if not main:
        del disk[MAIN]
    if (
        "heap_bytes" not in options
        and setup.model
        and (needed := emulated_heap_bytes(setup.model)) > HEAP_BYTES
    ):
        options["heap_bytes"] = min(2 * needed, MOST_HEAP_BYTES)
    rom = disk.pop(ROM_IMAGE, b"")
    return Emulator(disk, rom=rom, **options)


def start_node(
    model: Model,
    frames: Iterable[np.ndarray],
    period_s: float | None = None,
    capacitor_f: float | None = None,
    millivolts: Iterable[int] = (),
    choices: Mapping[str, Any] | None = None,
    **options: Any,
) -> Emulator:
    """Once a host says hello, the node captures the `frames` in turn: uint8 images, or uint16 RGB565 views.

    With a capacitor, each reading of its voltage is the next of `millivolts`. `choices` are more of a
    Setup's, and `options` are `launch`'s.
    """
    setup = Setup(Driver.load("emulator"), model, period_s=period_s, capacitor_f=capacitor_f, **choices or {})
    desktop = {
        "frames": (frame.tobytes() if model.task.watches else camera_bytes(frame) for frame in frames),
        "millivolts": np.array(list(millivolts), "<u2").tobytes(),
    }
    return launch(setup, desktop=desktop, **options)
