"""The checks that `doctor` makes. Each finding that is not good names its cure."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from serial.tools import list_ports

from specinf_host.errors import UserError
from specinf_host.model import Model
from specinf_tools.flashing.bundle import ROM_IMAGE, START_NODE, Setup, bundle_files
from specinf_tools.flashing.drivers import driver_for
from specinf_tools.flashing.firmware import Firmware
from specinf_tools.flashing.install import CAPTURE, SELF_TEST_S, check_room
from specinf_tools.flashing.memory import Needs
from specinf_tools.flashing.ownership import MAIN, SETTINGS
from specinf_tools.flashing.terminal import BoardError, Terminal, board_ports, take_over
from specinf_tools.flashing.wiring import Finding

ANSWER_S = 5
SCAN_S = 3
UDEV_RULES = Path("/etc/udev/rules.d/70-specinf.rules")

_TRIAL = f"""\
compile(open({MAIN!r}).read(), {MAIN!r}, 'exec')
{START_NODE}
if board.shape[0] and not board.PLAYS_BACK:
    {CAPTURE}
from specinf_settings import BTHOME_KEY
"""


def diagnose(port: str | None, model: Model) -> Iterator[Finding]:
    ports = [port] if port else board_ports()
    if not ports:
        yield Finding(
            "port", "fault", "no board found: plug one in with a data cable, or reset one that is asleep"
        )
    for path in ports:
        yield from _port(path, model)
    yield _ble()


def _port(path: str, model: Model) -> Iterator[Finding]:
    if os.path.exists(path):
        yield _permissions(path)
        yield from _modem_manager(path)
        if not os.access(path, os.R_OK | os.W_OK):
            return
    try:
        with take_over(path, ANSWER_S) as terminal:
            yield Finding("port", "ok", f"MicroPython answers at {path}")
            try:
                yield from _board(terminal, model)
            finally:
                terminal.reboot()
    except UserError as error:
        yield Finding("port", "fault", str(error))


def _permissions(path: str) -> Finding:
    if os.access(path, os.R_OK | os.W_OK):
        return Finding("permissions", "ok", f"you may use {path}")
    group = Path(path).group()
    cure = f"run sudo usermod -aG {'dialout' if group == 'root' else group} $USER, then log in again"
    return Finding("permissions", "fault", f"you may not use {path}: {cure}")


def _modem_manager(path: str) -> Iterator[Finding]:
    vendors = [
        port.vid for port in list_ports.comports() if port.device == os.path.realpath(path) and port.vid
    ]
    if not (vendors and shutil.which("ModemManager") and shutil.which("udevadm")):
        return
    query = ["udevadm", "info", "--query=property", f"--name={path}"]
    if (
        "ID_MM_DEVICE_IGNORE=1"
        not in subprocess.run(query, capture_output=True, text=True, check=False).stdout
    ):
        rule = f'ATTRS{{idVendor}}=="{vendors[0]:04x}", ENV{{ID_MM_DEVICE_IGNORE}}="1", GROUP="dialout"'
        cure = f"add the line {rule} to {UDEV_RULES}, and plug the board in again"
        yield Finding("ModemManager", "note", f"it takes the port for some seconds after each wake: {cure}")


def _board(terminal: Terminal, model: Model) -> Iterator[Finding]:
    firmware = Firmware.read(terminal)
    try:
        firmware.check()
        driver = driver_for(firmware.machine)
        firmware.check(driver)
        files = bundle_files(
            Setup(driver, model, romfs=bool(firmware.rom_names and not firmware.others_in_rom))
        )
    except UserError as error:
        yield Finding("firmware", "fault", str(error))
        return
    yield Finding("firmware", "ok", str(firmware))

    needed = Needs.of(model).heap_bytes(driver, ROM_IMAGE in files)
    memory = f"{firmware.heap_bytes // 1024} KB of heap, and {model.name} needs about {needed // 1024} KB"
    fits = needed <= firmware.heap_bytes
    yield Finding("memory", "ok" if fits else "fault", memory if fits else f"{memory}: train a smaller model")
    try:
        check_room(firmware, files)
        yield Finding("disk", "ok", f"{firmware.disk_bytes // 1024} KB for the bundle in {firmware.folder}")
    except UserError as error:
        yield Finding("disk", "fault", str(error))
    if {MAIN, SETTINGS} <= set(firmware.names):
        yield _node(terminal)
    else:
        yield Finding("node", "note", f"specinf is not on the board: run specinf-tools flash {terminal.port}")
    if firmware.has_ble(driver):
        yield Finding("node's BLE", "ok", f"the firmware has {' and '.join(driver.ble_modules)}")
    elif driver.constants["HAS_BLE"]:
        yield Finding("node's BLE", "note", "the firmware lacks it: install the maker's current release")
    else:
        yield Finding("node's BLE", "note", "the board has none")


def _node(terminal: Terminal) -> Finding:
    """Start the node as its main.py would, where a crash shows."""
    try:
        terminal.clear_heap()
        terminal.run(_TRIAL, SELF_TEST_S)
    except BoardError as error:
        cure = f"run specinf-tools flash {terminal.port}, which checks the wires too"
        return Finding("node", "fault", f"it crashes at each start, with {error}: {cure}")
    if terminal.evaluate("BTHOME_KEY and not (node.store and node.store.has_counter())"):
        cure = f"run specinf-tools flash {terminal.port} --bthome, with the options that you gave before"
        return Finding("node", "fault", f"it sends no BTHome, since its store has no counter: {cure}")
    return Finding("node", "ok", "specinf is on the board, and its node starts and captures")


def _ble() -> Finding:
    """A host with no BLE can still use serial ports, so nothing here is a fault."""
    try:
        from specinf_host.links.ble import nodes_in_reach

        names = asyncio.run(nodes_in_reach(SCAN_S))
    except ModuleNotFoundError:
        return Finding("host's BLE", "note", "it needs bleak: in specinf's folder, run pip install '.[ble]'")
    except UserError as error:
        return Finding("host's BLE", "note", str(error))
    heard = ", ".join(f"ble://{name}" for name in names) or "no node"
    return Finding("host's BLE", "ok", f"the adapter works, and heard {heard} in {SCAN_S} s")
