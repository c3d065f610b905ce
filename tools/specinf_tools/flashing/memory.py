"""Estimates whether a model fits a board's heap, ROMFS and disk."""

from typing import NamedTuple

from specinf_host.model import Model
from specinf_node.vision.scanner import MEMORY_BYTES, VIEW_HEIGHT, VIEW_WIDTH
from specinf_tools.compiler.node_module import model_files, model_memory
from specinf_tools.flashing.drivers import Driver

# What a node with BLE takes beside its model, rounded up from the emulated board's figures.
_LINKED_HEAP_BYTES = 68 * 1024  # from ROMFS, with room to work in
_MODULES_HEAP_BYTES = 24 * 1024  # more if it is not linked
_BYTECODE_HEAP_BYTES = 32 * 1024  # more from a disk
_FIRMWARE_FILE_BYTES = 84 * 1024
_VIEW_BYTES = 2 * VIEW_HEIGHT * VIEW_WIDTH
_WATCHING_BYTES = _VIEW_BYTES + MEMORY_BYTES + 6 * 1024  # with the picture, and the tracker's code
_STREAM_RING_BYTES = 128 * 1024

NO_HEAP, NO_ROM, NO_DISK = "has too little heap", "has too little flash", "needs an SD card"


class Needs(NamedTuple):
    """What a model takes beside the firmware."""

    ram_bytes: int
    file_bytes: int  # which the heap holds too, unless they are in ROMFS
    scales_view: bool = False  # whether its frames are scaled down from the camera's

    @classmethod
    def of(cls, model: Model) -> "Needs":
        frame_bytes = 2 * model.height * model.width * model.channels
        ring_bytes = (
            max(2 * model.frames * frame_bytes, _STREAM_RING_BYTES) if model.task.streams else frame_bytes
        )
        ram_bytes = model_memory(model).ram_bytes + frame_bytes + ring_bytes
        file_bytes = sum(map(len, model_files(model).values()))
        return cls(ram_bytes + _WATCHING_BYTES * model.task.watches, file_bytes, not model.task.watches)

    def heap_bytes(self, driver: Driver, romfs: bool = False) -> int:
        """Of the whole node. `romfs` puts it in ROMFS on a board where it is not always."""
        return (
            _LINKED_HEAP_BYTES
            + _MODULES_HEAP_BYTES * (not driver.is_linked)
            + (_BYTECODE_HEAP_BYTES + self.file_bytes) * (not (romfs or driver.rom_bytes))
            + _VIEW_BYTES * (self.scales_view and driver.keeps_view)
            + self.ram_bytes
        )

    def shortfall(self, driver: Driver) -> str | None:
        """Why the model does not fit a board as it comes, if it does not."""
        if 0 < driver.rom_bytes < self.file_bytes + _FIRMWARE_FILE_BYTES:
            return NO_ROM
        one_piece = self.ram_bytes + (0 if driver.rom_bytes else self.file_bytes)
        if self.heap_bytes(driver) > sum(driver.heap_blocks) or one_piece > max(driver.heap_blocks):
            return NO_HEAP
        if (
            not driver.rom_bytes
            and self.file_bytes + _FIRMWARE_FILE_BYTES > 1024 * driver.constants["DISK_KB"]
        ):
            return NO_DISK
        return None


def emulated_heap_bytes(model: Model) -> int:
    """Enough for the emulated board's node, from its disk."""
    return Needs.of(model).heap_bytes(Driver.load("emulator"))
