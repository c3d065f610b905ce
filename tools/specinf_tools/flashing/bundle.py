"""A bundle: every file that one node needs, compiled, and no other."""

import ast
import hmac
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import specinf_node
from specinf_host.errors import UserError
from specinf_host.inputs import footage
from specinf_host.links.keys import ensure_key, write_private
from specinf_host.model import Model
from specinf_host.model.tasks import TASKS
from specinf_host.simulation.power.costs import check_parts, gate_costs
from specinf_host.simulation.power.profile import Profile, shipped_names
from specinf_node.vision.scanner import VIEW_HEIGHT, VIEW_WIDTH
from specinf_tools.compiler.mpy import compile_sources, package_sources
from specinf_tools.compiler.node_module import model_files
from specinf_tools.compiler.sensors import sensor_files
from specinf_tools.datasets import layout
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.linking import is_for_types, link
from specinf_tools.flashing.memory import NO_DISK, NO_HEAP, NO_ROM, Needs
from specinf_tools.flashing.mounting import Zone
from specinf_tools.flashing.ownership import MAIN, MANIFEST, PREFIX, SETTINGS, Cleanup, digest, manifest
from specinf_tools.flashing.romfs import rom_image

ROM_IMAGE = "specinf_node.romfs"  # for the ROMFS partition, and not for the disk
BTHOME_NAME = "specinf"  # of a node that is given none
STEADY_PERIOD_S = 1
PLAYBACK_PERIOD_S = 0.1
START_NODE = (
    "from specinf_boards.assembly import make_board, make_node; "
    "board = make_board(); board.is_tethered = True; node = make_node(board)"
)
# Not every board has a clock that mpremote can set, but a new file in a mounted folder shows the desktop's.
_READ_CLOCK = "import os; open('now', 'w').close(); now = os.stat('now')[8]; os.remove('now')"
_ROOT = "specinf_boards.assembly"
# A linked bundle imports these only when it needs them. The emulator replaces the last.
_APART = ("specinf_boards.nrf52.camera_check", "specinf_node.vision.background", "specinf_boards.nrf52.svc")
_ENTRY_POINTS = ("make_board", "make_node", "run", "check_camera", "commission")  # for main.py and the tools


@dataclass(frozen=True)
class Setup:
    """What a user chooses for a node."""

    driver: Driver
    model: Model | None = None  # a node has a model or a sensor
    sensor: str | None = None
    period_s: float | None = None
    capacitor_f: float | None = None  # None on steady power
    profile: str | None = None  # if not the board's own
    ble_name: str | None = None  # None for USB
    key: bytes | None = None  # in place of the one that is kept for that name
    bthome: bool = False
    trigger: str | None = None  # a pin's label
    rotate: int = 0
    ignore: tuple[Zone, ...] = ()
    romfs: bool = False  # even if the board could do without

    def __post_init__(self) -> None:
        board, constants = self.driver.name, self.driver.constants
        if self.bthome and self.ble_name is None:
            object.__setattr__(self, "ble_name", BTHOME_NAME)
        self._check_watching()
        if self.ble_name is not None and not constants["HAS_BLE"]:
            raise UserError(
                f"the {board} has no BLE: leave --ble and --bthome out, and listen on its serial port"
            )
        if self.model and max(self.model.height, self.model.width) > constants["LARGEST_SIDE"]:
            raise UserError(
                f"the {board}'s frames are too small for {self.model.name}: train a smaller model"
            )
        if self.model and _packs_samples(self.model) and not self.driver.plays_back:
            raise UserError(f"{self.model.name}'s frames hold a sensor's samples: give a model for a camera")
        if self.sensor and {"microphone": "I2S_PINS", "imu": "I2C_PINS"}[self.sensor] not in constants:
            raise UserError(f"the {board} has no bus for that sensor: a pico2-w takes either kind")
        if self.sensor == "microphone" and self.ble_name:
            raise UserError("sound needs 32 kB/s, which is more than BLE carries: leave --ble out")
        if self.sensor and self.capacitor_f is not None:
            raise UserError(
                "a fast-stream node never sleeps, so it needs steady power: leave --capacitor out"
            )
        if self.period_s is not None and (not self.model or self.model.task.streams):
            raise UserError("a node that streams keeps its own rate: leave --period out")
        if self.profile and self.capacitor_f is None:
            raise UserError("a power profile is for harvested power: give --capacitor too")

    def _check_watching(self) -> None:
        choices = {
            "trigger": self.trigger,
            "bthome": self.bthome,
            "rotate": self.rotate,
            "ignore": self.ignore,
        }
        for option, choice in choices.items():
            if choice and not self.watches:
                raise UserError(
                    f"--{option} is for a node that watches: give --model visitors, or leave it out"
                )
        can_wake = self.driver.constants.get("WAKES_ON_TRIGGER", False)
        if self.trigger_pin is not None and self.capacitor_f is not None and not can_wake:
            raise UserError(
                f"no trigger can end the {self.driver.name}'s deep sleep: "
                "leave --trigger or --capacitor out, or use a xiao-nrf52840"
            )

    @property
    def watches(self) -> bool:
        return bool(self.model and self.model.task.watches)

    @property
    def uses_rom(self) -> bool:
        return self.romfs or self.driver.rom_bytes > 0

    @property
    def trigger_pin(self) -> str | int | None:
        if self.trigger is None:
            return None
        pins = self.driver.constants.get("TRIGGER_PINS", {})
        for label, pin in pins.items():
            if self.trigger.upper() in (label.upper(), label.removeprefix("GP")):
                return pin
        free = " or ".join(pins) or "none, since its driver lists no TRIGGER_PINS"
        raise UserError(f"the {self.driver.name} cannot take a trigger on {self.trigger}: give {free}")

    def settings(self) -> dict[str, Any]:
        """The constants of specinf_settings.py."""
        own_profile = self.driver.name if self.driver.name in shipped_names() else "reference"
        profile = Profile.load(self.profile or own_profile)
        harvests = self.capacitor_f is not None
        if harvests and not (self.profile or own_profile == self.driver.name or self.driver.plays_back):
            raise UserError(f"the gate must know what the {self.driver.name} draws: give --profile")
        capacitor_f = profile.capacitor_f if self.capacitor_f is None else self.capacitor_f
        playback_period_s = footage.PERIOD_S if self.watches else PLAYBACK_PERIOD_S
        steady_period_s = playback_period_s if self.driver.plays_back else STEADY_PERIOD_S
        period_s = profile.period_s if harvests else steady_period_s
        if self.period_s is not None:
            period_s = self.period_s
        check_parts(capacitor_f, period_s)
        if self.model and self.model.task.streams:
            period_s = 1 / self.model.frame_hz
        shape = self.model.shape if self.model else (0, 0, 0)
        return {
            "TASK": self.model and self.model.task.name,
            "SHAPE": (VIEW_HEIGHT, VIEW_WIDTH, 3) if self.watches else shape,
            "SENSOR": self.sensor,
            "PERIOD_MS": round(1000 * period_s),
            "COSTS": gate_costs(profile, capacitor_f, period_s) if harvests else None,
            "BLE_NAME": self.ble_name,
            "CONNECT_MS": max(round(profile.connect_ms), 1) if harvests else 0,
            "KEY": self._key(),
            "BTHOME_KEY": self.bthome_key(),
            "TRIGGER": self.trigger_pin,
            "ROTATE": self.rotate,
            "IGNORE": tuple(self.ignore),
        }

    def bthome_key(self) -> bytes | None:
        """Home Assistant gets a key of its own, which opens no picture."""
        return hmac.digest(key, b"BTHome", "sha256")[:16] if self.bthome and (key := self._key()) else None

    def _key(self) -> bytes | None:
        return None if self.ble_name is None else self.key or ensure_key(self.ble_name)

    def needs_card(self) -> bool:
        """Whether the bundle is too large for the board's own disk. One too large for its heap is refused."""
        if not self.model or (self.romfs and not self.driver.rom_bytes):
            return False  # only the board can say how large its partition is
        lack = Needs.of(self.model).shortfall(self.driver)
        if lack in (NO_HEAP, NO_ROM):
            cure = (
                "train a smaller model"
                if self.uses_rom
                else "give --romfs if it has room there, or a smaller model"
            )
            raise UserError(f"the {self.driver.name} {lack} for {self.model.name}: {cure}")
        return lack == NO_DISK

    def unused_modules(self) -> frozenset[str]:
        """Those that the firmware imports only under other settings."""
        needed = {
            "specinf_boards.links.ble": self.ble_name and "BLE_MODULES" not in self.driver.constants,
            "specinf_boards.nrf52.link": self.ble_name,
            "specinf_node.protocol.security": self.ble_name,
            "specinf_node.protocol.broadcast": self.ble_name,
            "specinf_boards.nrf52.aes": self.ble_name,
            "specinf_boards.parts.averaging": not (self.watches and self.driver.keeps_view),
            "specinf_node.protocol.bthome": self.bthome,
            "specinf_node.energy.watching": self.watches,
            "specinf_node.energy.gate": self.model and not self.watches,
            "specinf_boards.links.usb": not self.ble_name,
            "specinf_node.vision.bursts": self.model and self.model.bursts,
            "specinf_boards.parts.sensors": self.sensor,
            "specinf_node.tasks.sampling": self.sensor,
            **{task.node_module: self.model and self.model.task is task for task in TASKS.values()},
        }
        return frozenset(module for module, is_needed in needed.items() if not is_needed)


def bundle_files(setup: Setup, extra: Mapping[str, bytes] | None = None) -> dict[str, bytes]:
    """The files by their paths on the node, in the order in which to copy them: main.py is last."""
    driver = setup.driver
    settings = "".join(f"{name} = {value!r}\n" for name, value in setup.settings().items())
    files = dict(_firmware_files(driver.source, driver.is_linked, setup.unused_modules()))
    if setup.model:
        files |= model_files(setup.model)
    if setup.model and "SENSOR_KERNEL" in driver.constants:
        files |= sensor_files(driver.constants["SENSOR_KERNEL"])
    files |= extra or {}
    if setup.uses_rom:
        files = {ROM_IMAGE: rom_image(files)}
    files |= {SETTINGS: settings.encode(), MAIN: main_source().encode()}
    return {MANIFEST: manifest(files)} | files


def write_bundle(files: dict[str, bytes], folder: Path) -> None:
    """Lay the files out in a folder, in place of an earlier bundle's. No other file is touched."""
    candidates = [*folder.glob(MAIN), *folder.glob(f"{PREFIX}*"), *folder.glob(f"{PREFIX}*/**/*")]
    present = {
        path.relative_to(folder).as_posix(): digest(path.read_bytes())
        for path in candidates
        if path.is_file()
    }
    earlier = (folder / MANIFEST).read_bytes() if MANIFEST in present else b""
    cleanup = Cleanup.plan(present, earlier, files)
    if cleanup.in_the_way:
        raise UserError(
            f"{folder / cleanup.in_the_way[0]} is yours, or edited: move it, or give -o another folder"
        )
    for name in cleanup.ours:
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it is not empty
                (folder / parent).rmdir()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write = write_private if name == SETTINGS else Path.write_bytes  # it may hold a key
        write(folder / name, content)


def copy_command(files: dict[str, bytes], folder: Path, bthome: bool = False) -> list[str]:
    """What makes plain mpremote install the bundle in a folder."""
    steps = [["cp", "-r", f"{folder}/.", ":"]]
    if ROM_IMAGE in files:
        on_disk = [f"{folder}/{name}" for name in files if name != ROM_IMAGE]
        steps = [["romfs", "deploy", f"{folder}/{ROM_IMAGE}"], ["cp", *on_disk, ":"]]
    if bthome:
        steps += [["soft-reset"], ["mount", str(folder)], ["exec", _READ_CLOCK], ["umount"]]
        steps += [["exec", f"{START_NODE}; assert node.store.commission(now)"]]
    return ["mpremote", *(word for step in steps for word in (*step, "+")), "reset"]


def disk_bytes(files: dict[str, bytes], block_bytes: int) -> int:
    """The room that the files and their folders take on a disk with blocks of this size."""
    blocks = sum(
        math.ceil(len(content) / block_bytes) for name, content in files.items() if name != ROM_IMAGE
    )
    return block_bytes * (blocks + 2 * len({Path(name).parent for name in files}))


def main_source() -> str:
    """A wheel has main.py inside the package, and a checkout beside it."""
    package = Path(specinf_node.__file__).parent
    return next(path for path in (package / MAIN, package.parent / MAIN) if path.is_file()).read_text("utf-8")


def _packs_samples(model: Model) -> bool:
    return (model.folder / layout.FILE).is_file() and bool(layout.WindowLayout.load(model.folder).sample_unit)


@cache
def _firmware_files(driver_source: str, is_linked: bool, unused: frozenset[str]) -> dict[str, bytes]:
    paths = package_sources("specinf_node") | package_sources("specinf_boards")
    modules = {path.removesuffix(".py").replace("/", "."): source for path, source in paths.items()}
    modules["specinf_driver"] = driver_source
    sources: dict[str, str] = {}
    unread = {_ROOT}
    while unread:
        sources |= {module: modules[module] for module in sorted(unread)}
        imported = {name for module in unread for name in _imports(ast.parse(modules[module]))}
        unread = imported & modules.keys() - sources.keys() - unused
    if is_linked:
        sources = link(sources, _ROOT, _APART, _ENTRY_POINTS)
    paths = {module.replace(".", "/") + ".py": source for module, source in sources.items()}
    return compile_sources(paths, line_numbers=not is_linked)


def _imports(node: ast.AST) -> Iterator[str]:
    """Whatever a node's code may import as it runs, with some names that turn out not to be modules."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names))
    for child in node.orelse if is_for_types(node) else ast.iter_child_nodes(node):
        yield from _imports(child)
