"""What every board shares. A driver is a subclass called Board, in a file of its own."""

import os
import struct
import time

import machine

from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from specinf_node.interfaces import Link

    class SleepingLink(Link, Protocol):
        session: "Callable[[], object]"  # gives something new each time that a host proves its key

        def rest(self, deep: bool) -> None:
            """The board is about to sleep."""


_READINGS = const(16)
_LEAST_MV = const(1000)  # a board that runs while its capacitor is this empty has other power


class BaseBoard:
    """A driver gives `capture` and the constants, which the tools read from its source as literals."""

    MACHINE: str  # how sys.implementation._machine starts
    HEAP_KB: "tuple[int, ...]"  # its blocks
    DISK_KB: int
    HAS_BLE: bool
    LARGEST_SIDE: int  # of a model's frame

    SAFE_PIN: "str | int"
    VOLTAGE_PIN: "str | int"
    FULL_SCALE_MV = 6600  # the capacitor's voltage at the converter's top: 3.3 V behind a divider of 2
    RETAINED_ADDRESS: int  # of three words that survive deep sleep
    I2C_PINS: "tuple[str, str] | tuple[int, int]"  # SCL and SDA
    I2S_PINS: "tuple[int, int, int]"  # SCK, WS and SD

    MAINTENANCE_MS = 3000
    PLAYS_BACK = False  # whether the camera is a recording, of which no frame should be missed

    ticks_ms: "Callable[..., Any]" = staticmethod(time.ticks_ms)
    random = staticmethod(os.urandom)

    def __init__(self, link: "SleepingLink", shape: "tuple[int, int, int]", harvests: bool) -> None:
        """`shape` is the model's height, width and channels. An unwired pin floats, hence `harvests`."""
        self.link = link
        self.shape = shape
        self._converter = machine.ADC(machine.Pin(self.VOLTAGE_PIN)) if harvests else None

    def in_safe_mode(self) -> bool:
        pin = machine.Pin(self.SAFE_PIN, machine.Pin.IN, machine.Pin.PULL_UP)
        time.sleep_ms(1)
        return not pin.value()

    def capture(self, pixels: bytearray) -> bool:
        raise NotImplementedError

    def rest_camera(self, deep: bool) -> None:
        """Stop the camera's draw until the next capture."""

    def millivolts(self) -> int:
        if not self._converter:
            return 0
        total = 0
        for _ in range(_READINGS):
            total += self._converter.read_u16()
        millivolts = total // _READINGS * self.FULL_SCALE_MV >> 16
        return millivolts if millivolts >= _LEAST_MV else 0

    def sleep(self, duration_ms: int) -> None:
        self.rest_camera(False)
        self.link.rest(False)
        self.doze(duration_ms)

    def deep_sleep(self, duration_ms: int) -> None:
        self.rest_camera(True)
        self.link.rest(True)
        self.power_down(duration_ms)

    def doze(self, duration_ms: int) -> None:
        """Idling is the one light sleep that every port has, and that keeps USB, BLE and the clock alive."""
        time.sleep_ms(duration_ms)

    def power_down(self, duration_ms: int) -> None:
        machine.deepsleep(max(duration_ms, 1000))  # the RT1062 sets no alarm for less, and never wakes

    def load_retained(self, retained: bytearray) -> None:
        for at in range(0, len(retained), 4):
            struct.pack_into("<I", retained, at, machine.mem32[self.RETAINED_ADDRESS + at] & 0xFFFFFFFF)

    def save_retained(self, retained: bytearray) -> None:
        for at in range(0, len(retained), 4):
            machine.mem32[self.RETAINED_ADDRESS + at] = struct.unpack_from("<I", retained, at)[0]
