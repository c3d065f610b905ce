"""The emulated Cortex-M4. Its camera and capacitor are files in the emulator's folder."""

from array import array

import desktop
import machine

from specinf_boards.base import NOR_CYCLES, BaseBoard
from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_boards.base import SleepingLink
    from specinf_node.interfaces import Storage

_STORE_BLOCKS = const(32)
_BLOCK_BYTES = const(4096)
_IOCTL_ERASE = const(6)


class Board(BaseBoard):
    MACHINE = "specinf emulator"
    HEAP_KB = (16384,)  # at most
    DISK_KB = 4096
    HAS_BLE = False
    LARGEST_SIDE = 4096

    RETAINED_ADDRESS = 0x20000000
    MAINTENANCE_MS = 300
    PLAYS_BACK = True

    def __init__(self, link: "SleepingLink", shape: "tuple[int, int, int]", harvests: bool) -> None:
        super().__init__(link, shape, False)
        self._frames = _Tape("frames")
        self._voltages = _Tape("millivolts")
        self._reading = bytearray(2)

    def in_safe_mode(self) -> bool:
        return desktop.readinto("safe-mode", 0, bytearray(1)) > 0

    def capture(self, pixels: bytearray) -> bool:
        return self._frames.readinto(pixels)

    def rewind(self) -> None:
        self._frames.rewind()

    def millivolts(self) -> int:
        """The next 16-bit reading, then the last one for ever. Without the file, power is steady."""
        self._voltages.readinto(self._reading)
        return self._reading[0] | self._reading[1] << 8

    def open_storage(self) -> "Storage":
        from specinf_node.store.flash import RawFlash

        return RawFlash(_Flash(), range(_STORE_BLOCKS), 1, NOR_CYCLES)

    def nap(self, most_ms: int) -> None:
        machine.lightsleep(most_ms)

    def power_down(self, duration_ms: int) -> None:
        self.doze_and_reset(duration_ms)


class _Flash:
    """A block device in the desktop's file "store". It starts erased."""

    def __init__(self) -> None:
        if not desktop.readinto("store", 0, bytearray(1)):
            desktop.append("store", b"")
            for block in range(_STORE_BLOCKS):
                self.ioctl(_IOCTL_ERASE, block)

    def readblocks(self, block: int, buffer: bytearray, offset: int) -> None:
        desktop.readinto("store", block * _BLOCK_BYTES + offset, buffer)

    def writeblocks(self, block: int, buffer: bytes, offset: int) -> None:
        desktop.overwrite("store", block * _BLOCK_BYTES + offset, buffer)

    def ioctl(self, request: int, block: int) -> int:
        if request != _IOCTL_ERASE:
            return _BLOCK_BYTES
        for offset in range(0, _BLOCK_BYTES, 512):
            self.writeblocks(block, b"\xff" * 512, offset)
        return 0


class _Tape:
    """A file of records, read in turn. Its place is kept on the desktop, since the world does not reboot."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._place_name = name + ".place"
        self._place = array("I", (0,))
        if not desktop.readinto(self._place_name, 0, self._place):
            desktop.append(self._place_name, self._place)

    def readinto(self, record: bytearray) -> bool:
        """False at the end, where `record` is the last one again."""
        if desktop.readinto(self._name, self._place[0], record) < len(record):
            desktop.readinto(self._name, max(self._place[0] - len(record), 0), record)
            return False
        self._move_to(self._place[0] + len(record))
        return True

    def rewind(self) -> None:
        self._move_to(0)

    def _move_to(self, place: int) -> None:
        self._place[0] = place
        desktop.overwrite(self._place_name, 0, self._place)
