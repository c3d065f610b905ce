"""Flash for the store on a board whose disk fills its flash. Once it is open, no filesystem is written to."""

import os

from specinf_node.compat import const
from specinf_node.store.flash import BLOCK_SIZE, RawFlash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "specinf_store"

_INDEX = FOLDER + "/index"
_BLOCK_COUNT = const(4)  # a block device's control
_LEAST_BLOCK = const(2048)  # a smaller one is a sector, whose neighbours share its erasure
_MOST_BLOCK = const(16384)
_SECTOR = const(512)
_MARK_BYTES = const(16)


def inside_files(
    device: "Any", count: int, may_create: bool, unit: int = 4, cycles: int = 10_000
) -> "RawFlash | None":
    """Flash on the device that holds the disk: the blocks of `count` files, each exactly one block long.

    Neither FAT nor littlefs keeps anything of its own in such a file's block, or moves it. So the blocks can
    be written in place, and a cut can harm nothing else. Making the files does write to the filesystem, and
    needs steady power: hence `may_create`.
    """
    block_bytes = device.ioctl(BLOCK_SIZE, 0)
    if not _LEAST_BLOCK <= block_bytes <= _MOST_BLOCK:
        return None
    numbers = _indexed(device)
    if not numbers and may_create:
        try:
            _create(device, count, block_bytes)
        except OSError:  # the disk is full
            _remove()
        numbers = _indexed(device)
    return RawFlash(device, numbers, unit, cycles) if numbers else None


def _indexed(device: "Any") -> "list[int] | None":
    """The index, if each block still starts as its file does. Someone may have replaced the files."""
    start = bytearray(_MARK_BYTES)
    try:
        with open(_INDEX) as index:
            numbers = [int(word) for word in index.read().split()]
        for name, number in enumerate(numbers):
            if not 0 <= number < device.ioctl(_BLOCK_COUNT, 0):
                return None
            device.readblocks(number, start, 0)
            with open("%s/%d" % (FOLDER, name), "rb") as file:
                if file.read(_MARK_BYTES) != start:
                    return None
    except (OSError, ValueError):
        return None
    return numbers


def _create(device: "Any", count: int, block_bytes: int) -> None:
    """Fill each file with a mark of its own, and look for the marks on the device."""
    _remove()
    os.mkdir(FOLDER)
    salt = os.urandom(_MARK_BYTES - 1)
    for name in range(count):
        with open("%s/%d" % (FOLDER, name), "wb") as file:
            for _ in range(block_bytes // _MARK_BYTES):
                file.write(salt + bytes((name,)))
    os.sync()
    found = []
    for number in range(device.ioctl(_BLOCK_COUNT, 0)):
        name = _name_at(device, number, 0, salt)
        # With sectors smaller than a block, a file may share its blocks. Then there is no store.
        if name >= 0 and all(
            _name_at(device, number, at, salt) == name for at in range(0, block_bytes, _SECTOR)
        ):
            found.append((name, number))
    if len(found) == count:
        with open(_INDEX, "w") as index:
            index.write(" ".join(str(number) for _, number in sorted(found)))


def _name_at(device: "Any", number: int, offset: int, salt: bytes) -> int:
    mark = bytearray(_MARK_BYTES)
    device.readblocks(number, mark, offset)
    return mark[-1] if mark[:-1] == salt else -1


def _remove() -> None:
    if FOLDER in os.listdir():
        for name in os.listdir(FOLDER):
            os.remove(FOLDER + "/" + name)
        os.rmdir(FOLDER)
