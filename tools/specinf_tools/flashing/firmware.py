"""What a board's stock firmware says of itself, and whether specinf can run on it."""

from dataclasses import dataclass

from specinf_host.errors import UserError
from specinf_tools.compiler.mpy import cross_compile
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.terminal import Terminal

# By the number that a .mpy file and sys.implementation._mpy give them.
ARCHITECTURES = {4: "armv6m", 5: "armv7m", 6: "armv7em", 7: "armv7emsp", 8: "armv7emdp"}
_OURS_IN_ROM = {
    f"specinf_{name}" for name in ("boards", "coder", "driver", "model", "node", "scanner", "sensor")
}

_SURVEY = """\
import gc, machine, os, sys, vfs
def has(module):
    try:
        __import__(module)
        return True
    except ImportError:
        return False
def has_dsp():
    # A Cortex-M3 takes the same .mpy files. An M4 or M7 always has DSP; later cores say in ID_ISAR3.
    part = machine.mem32[0xE000ED00] >> 4 & 0xFFF
    return part in (0xC24, 0xC27) or machine.mem32[0xE000ED6C] >> 4 & 15 == 3
def blocks(path):
    if not os.stat(path)[0] & 0x4000:
        return -(-os.stat(path)[6] // disk[0])
    return sum(blocks(path + '/' + name) for name in os.listdir(path))
def rom_bytes():
    partition = vfs.rom_ioctl(2, 0) if hasattr(vfs, 'rom_ioctl') else 0
    if isinstance(partition, int):
        return 0
    return partition.ioctl(4, 0) * partition.ioctl(5, 0) if hasattr(partition, 'ioctl') else len(partition)
def rom_names():
    try:
        return os.listdir('/rom')
    except OSError:
        return []
mpy = getattr(sys.implementation, '_mpy', 0)
disk = os.statvfs(os.getcwd())
earlier = [name for name in os.listdir() if name.startswith('specinf_') and name != 'specinf_store']
earlier_blocks = sum(map(blocks, earlier))
survey = dict(
    heap_bytes=gc.mem_free() + gc.mem_alloc(),
    machine=getattr(sys.implementation, '_machine', sys.platform),
    version=sys.implementation.version[:3],
    mpy=mpy,
    has_dsp=5 <= mpy >> 10 & 15 <= 8 and has_dsp(),
    modules=[name for name in ('bluetooth', 'cryptolib', 'csi', 'ubluepy') if has(name)],
    folder=os.getcwd(),
    block_bytes=disk[0],
    disk_bytes=disk[0] * (disk[3] + earlier_blocks),
    names=os.listdir(),
    rom_bytes=rom_bytes(),
    rom_names=rom_names(),
)
"""


@dataclass(frozen=True)
class Firmware:
    machine: str
    version: tuple[int, int, int]
    mpy: int
    has_dsp: bool
    modules: list[str]  # of those that only some builds have
    heap_bytes: int
    folder: str  # where main.py runs from; an SD card moves it
    block_bytes: int
    disk_bytes: int  # free, or taken by an earlier bundle
    names: list[str]  # in the folder
    rom_bytes: int  # 0 without a ROMFS partition
    rom_names: list[str]

    @classmethod
    def read(cls, terminal: Terminal) -> "Firmware":
        terminal.run(_SURVEY)
        return cls(**terminal.evaluate("survey"))

    def __str__(self) -> str:
        architecture = ARCHITECTURES.get(self.mpy >> 10 & 15, "not a Cortex-M")
        return f"{self.machine}, MicroPython {'.'.join(map(str, self.version))}, {architecture}"

    def check(self, driver: Driver | None = None, ble: bool = False) -> None:
        """Raise a UserError if a bundle would not run."""
        _, version, features = cross_compile("@micropython.native\ndef f(): pass", "probe.py")[:3]
        if self.mpy & 0x3FF != (features & 3) << 8 | version:
            raise UserError(
                f"the board loads .mpy {self.mpy & 255}.{self.mpy >> 8 & 3}, and mpy-cross writes "
                f"{version}.{features & 3}: install current firmware, or upgrade mpy-cross if that is older"
            )
        if not self.has_dsp:
            raise UserError(f"{self.machine} lacks Arm's DSP instructions: use a Cortex-M4, M7, M33 or M55")
        if driver and not driver.suits(self.machine):
            raise UserError(f"this board is {self.machine}, not {driver.name}: leave --board out")
        if driver and "OpenMvBoard" in driver.source and "csi" not in self.modules:
            raise UserError("the firmware has no csi module: install OpenMV's firmware, 5.0 or later")
        if driver and driver.rom_bytes and not self.rom_bytes:
            raise UserError("the firmware has no ROMFS: install MicroPython 1.28 or later")
        if driver and ble and not self.has_ble(driver):
            raise UserError(
                f"the firmware lacks {' or '.join(driver.ble_modules)}: install the maker's current release"
            )

    def has_ble(self, driver: Driver) -> bool:
        return set(driver.ble_modules) <= set(self.modules)

    @property
    def others_in_rom(self) -> list[str]:
        """What a new ROMFS image would erase, beside an earlier bundle."""
        return [name for name in self.rom_names if name.partition(".")[0] not in _OURS_IN_ROM]
