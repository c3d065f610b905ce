"""Puts a bundle on a board.

main.py goes first and comes back last, so a board that is cut off halfway starts at its REPL.
"""

import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from specinf_host.errors import UserError
from specinf_host.model import Model
from specinf_host.model.frontend import camera_bytes
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_tools.flashing import golden
from specinf_tools.flashing.bundle import ROM_IMAGE, START_NODE, Setup, bundle_files, disk_bytes
from specinf_tools.flashing.drivers import Driver, driver_for
from specinf_tools.flashing.firmware import Firmware
from specinf_tools.flashing.ownership import MAIN, MANIFEST, PREFIX, SETTINGS, Cleanup
from specinf_tools.flashing.terminal import BoardError, OutOfHeap, Terminal

SELF_TEST_S = 60
_MAIN_ON_ITS_WAY = f"{PREFIX}main.part"

CAPTURE = "board.capture(node.watcher.view if hasattr(node, 'watcher') else node.pixels)"

_DIGESTS = f"""\
import binascii, hashlib, os
def digests(path):
    if os.stat(path)[0] & 0x4000:
        return [pair for name in os.listdir(path) for pair in digests(path + '/' + name)]
    hashed = hashlib.sha256()
    with open(path, 'rb') as file:
        while chunk := file.read(512):
            hashed.update(chunk)
    return [(path, binascii.hexlify(hashed.digest()).decode())]
names = [name for name in os.listdir() if name == {MAIN!r} or name.startswith({PREFIX!r})]
present = dict(pair for name in names if name != 'specinf_store' for pair in digests(name))
earlier = open({MANIFEST!r}, 'rb').read() if {MANIFEST!r} in present else b''
"""

_FILING = """\
import os
def exists(path):
    try:
        return bool(os.stat(path))
    except OSError:
        return False
def set_aside(path):
    kept = path + '.old'
    while exists(kept):
        kept += '.old'
    os.rename(path, kept)
    return kept
def remove(path):
    os.remove(path)
    while (path := path.rpartition('/')[0]) and not os.listdir(path):
        os.rmdir(path)
"""


def fitting_setup(firmware: Firmware, driver: Driver | None, **choices: Any) -> Setup:
    """A Setup of these choices, if this board can run and hold it. It uses ROMFS where that is free."""
    firmware.check()
    setup = Setup(driver or driver_for(firmware.machine), **choices)
    firmware.check(setup.driver, bool(setup.ble_name))
    if setup.uses_rom and not setup.romfs and firmware.others_in_rom:
        raise UserError(f"the board's ROMFS holds {firmware.others_in_rom[0]}: give --romfs to erase it")
    if firmware.rom_bytes and not (setup.uses_rom or firmware.others_in_rom):
        in_rom = replace(setup, romfs=True)
        if len(bundle_files(in_rom)[ROM_IMAGE]) <= firmware.rom_bytes:
            setup = in_rom
    setup.needs_card()  # which refuses a model that is too large for the heap
    check_room(firmware, bundle_files(setup))
    return setup


def check_room(firmware: Firmware, files: dict[str, bytes]) -> None:
    if len(files.get(ROM_IMAGE, b"")) > firmware.rom_bytes:
        raise UserError(
            f"the bundle takes {len(files[ROM_IMAGE]) // 1024} KB of ROMFS, and the board has "
            f"{firmware.rom_bytes // 1024} KB: train a smaller model"
        )
    needed = disk_bytes(files, firmware.block_bytes)
    if needed > firmware.disk_bytes:
        raise UserError(
            f"the bundle takes {needed // 1024} KB and {firmware.folder} has "
            f"{firmware.disk_bytes // 1024} KB: the board needs an SD card, or fewer files of your own"
        )


def clear(terminal: Terminal, files: dict[str, bytes]) -> dict[str, str]:
    """Remove any earlier bundle. The user's files that are in the way are kept, under the names returned."""
    terminal.run(_DIGESTS, SELF_TEST_S)
    cleanup = Cleanup.plan(terminal.evaluate("present"), terminal.evaluate("earlier"), files)
    terminal.run(_FILING)
    kept = {name: terminal.evaluate(f"set_aside({name!r})") for name in cleanup.in_the_way}
    # The list goes last, so that what an interruption leaves is still known.
    for name in sorted(cleanup.ours, key=lambda name: (name != MAIN, name == MANIFEST, name == SETTINGS)):
        terminal.run(f"remove({name!r})")
    return kept


def copy(terminal: Terminal, files: dict[str, bytes], copied: Callable[[int], object]) -> None:
    """Copy all but main.py, telling `copied` the size of each file."""
    terminal.run(_FILING)
    for folder in sorted({str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}):
        terminal.run(f"exists({folder!r}) or os.mkdir({folder!r})")
    for name, content in files.items():
        if name == ROM_IMAGE:
            terminal.write_rom(content)
        elif name != MAIN:
            terminal.write_file(name, content)
        copied(len(content))


def self_test(terminal: Terminal, model: Model | None) -> list[list[int]]:
    """Start the node as main.py will, then prove its kernels and its camera. Gives `run_golden`'s times."""
    terminal.clear_heap()
    try:
        terminal.run(START_NODE, SELF_TEST_S)
        if model is None:
            return []
        terminal.run(inspect.getsource(golden) + "import time")
        results = terminal.evaluate("run_golden(node.model, node.pixels, time.ticks_us)", SELF_TEST_S)
        terminal.run("board.check_camera()", SELF_TEST_S)
        terminal.run(f"board.rewind() if board.PLAYS_BACK else {CAPTURE}", SELF_TEST_S)
    except OutOfHeap:
        raise
    except BoardError as error:
        raise UserError(f"the self-test failed with {error}; docs/boards.md has the wiring") from None
    pixels = bytearray(camera_bytes(np.zeros(model.shape, np.uint8)))
    expected = golden.run_golden(DesktopModel(model), pixels, lambda: 0)
    for level, (steps, expected_steps) in enumerate(zip(results, expected, strict=True)):
        for step, ((digest, _), (expected_digest, _)) in enumerate(zip(steps, expected_steps, strict=True)):
            if digest != expected_digest:
                what = f"stage {step}" if step else "transform"
                raise UserError(
                    f"the self-test failed: level {level}'s {what} is not the desktop's. Flash again"
                )
    return [[taken_us for _, taken_us in steps] for steps in results]


def commission(terminal: Terminal, setup: Setup) -> None:
    """Give the self-test's node the time, so that it repeats no nonce of a life that has been erased."""
    is_done = setup.ble_name and terminal.evaluate(
        f"node.store and node.store.commission({int(time.time())})"
    )
    if setup.bthome and not is_done:
        raise UserError(
            "BTHome's counter could not be started: set this computer's clock, "
            "or free 128 KB of the board's disk for the node's store"
        )


def start(terminal: Terminal, files: dict[str, bytes]) -> None:
    terminal.write_file(_MAIN_ON_ITS_WAY, files[MAIN])
    terminal.run(f"import os; os.rename({_MAIN_ON_ITS_WAY!r}, {MAIN!r}); os.sync()")
    terminal.reboot()
