"""Flash for the store, from a MicroPython block device."""

from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

BLOCK_SIZE = const(5)  # a block device's controls
_ERASE = const(6)


class RawFlash:
    """A Storage: the blocks `numbers` of a device, whose writes must be aligned to `unit` bytes."""

    def __init__(self, device: "Any", numbers: "Sequence[int]", unit: int = 4, cycles: int = 10_000) -> None:
        self.blocks = len(numbers)
        self.block_bytes: int = device.ioctl(BLOCK_SIZE, 0)
        self.cycles = cycles
        self._device = device
        self._numbers = numbers
        self._unit = unit

    def read(self, block: int, offset: int, buffer: "bytearray | memoryview") -> None:
        _check(self._device.readblocks(self._numbers[block], buffer, offset))

    def write(self, block: int, offset: int, data: "bytearray | memoryview") -> None:
        """NOR flash only clears bits, so padding with 0xFF leaves its neighbours as they are."""
        before = offset % self._unit
        after = -(offset + len(data)) % self._unit
        padded = b"\xff" * before + bytes(data) + b"\xff" * after
        _check(self._device.writeblocks(self._numbers[block], padded, offset - before))

    def erase(self, block: int) -> None:
        _check(self._device.ioctl(_ERASE, self._numbers[block]))


def _check(outcome: "int | None") -> None:
    if outcome is not True and outcome:
        raise OSError(-outcome)
