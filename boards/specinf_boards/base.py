"""What every board shares. A driver is a subclass called Board, in a file of its own."""

import os
import struct
import sys
import time

import machine

from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from specinf_node.interfaces import Link, Storage

    class SleepingLink(Link, Protocol):
        session: "Callable[[], object]"  # gives something new each time that a host proves its key

        def rest(self, deep: bool) -> None:
            """The board is about to sleep."""


VIEW_SHAPE = (120, 160, 3)  # of a watching node's capture, which is the camera's whole field

NOR_CYCLES = const(100_000)  # the erasures that a serial NOR flash is rated for

_STORE_BLOCKS = const(32)
_READINGS = const(16)
_LEAST_MV = const(1000)  # a board that runs while its capacitor is this empty has other power
_TRIGGER_POLL_MS = const(10)
_CLOCK_AT = const(12)  # the retained word after the firmware's three
_CLOCK_MASK = const((1 << 29) - 1)

# Before MicroPython 1.27 a timer's callback waits for the next bytecode, so only a hung kernel escapes it.
_HARD_TIMER = {"hard": True} if sys.implementation.version >= (1, 27) else {}


class BaseBoard:
    """A driver gives `capture` and the constants, which the tools read from its source as literals."""

    MACHINE: str  # how sys.implementation._machine starts
    HEAP_KB: "tuple[int, ...]"  # its blocks
    DISK_KB: int
    HAS_BLE: bool
    LARGEST_SIDE: int  # of a model's frame

    # For the tools alone, and optional.
    ROM_KB: int  # of ROMFS, if the bundle always goes there
    LINKED: bool  # whether the bundle is one module, which saves heap but has no line numbers
    KEEPS_VIEW: bool  # whether it scales a classifier's frame down from a whole view in the heap
    BLE_MODULES: "tuple[str, ...]"  # that the firmware must have, if not bluetooth and cryptolib
    PIN_LABELS: "dict[int, str]"  # for pins that the firmware knows by number
    SENSOR_KERNEL: str  # the kind of `specinf_sensor` that the driver imports
    TRIGGER_PINS: "dict[str, str | int]"  # by their labels
    WAKES_ON_TRIGGER: bool  # from its deepest sleep

    SAFE_PIN: "str | int"
    VOLTAGE_PIN: "str | int"
    FULL_SCALE_MV = 6600  # the capacitor's voltage at the converter's top: 3.3 V behind a divider of 2
    RETAINED_ADDRESS: int  # of four words that survive deep sleep
    I2C_PINS: "tuple[str, str] | tuple[int, int]"  # SCL and SDA
    I2S_PINS: "tuple[int, int, int]"  # SCK, WS and SD

    MAINTENANCE_MS = 3000
    PLAYS_BACK = False  # the camera is a recording: no frame may be missed, and `flash` calls `rewind`

    rotate = 0  # degrees clockwise that make the camera's JPEG upright
    is_tethered = False  # to a tool, so that it has USB's power whatever its capacitor holds
    node: "Any" = None  # that main.py has started, for a tool that interrupts it
    has_trigger = False
    armed = False  # whether the trigger may end the next sleep

    ticks_ms: "Callable[..., Any]" = staticmethod(time.ticks_ms)
    random = staticmethod(os.urandom)

    def __init__(self, link: "SleepingLink", shape: "tuple[int, int, int]", harvests: bool) -> None:
        """`shape` is the height, width and channels of a capture. An unwired pin floats, hence `harvests`."""
        self.link = link
        self.shape = shape
        self.harvests = harvests
        self._converter: "Any" = None
        self._watchdog: "Any" = None
        self._watchdog_ms = 0
        self._risen = False
        self._uptime_s = 0
        self._uptime_at = time.ticks_ms()

    @staticmethod
    def ble_link(name: str, connect_ms: int) -> "SleepingLink":
        from specinf_boards.links.ble import BleLink

        return BleLink(name, connect_ms)

    @property
    def aes(self) -> "Any":
        from cryptolib import aes

        return aes

    def in_safe_mode(self) -> bool:
        pin = machine.Pin(self.SAFE_PIN, machine.Pin.IN, machine.Pin.PULL_UP)
        time.sleep_ms(1)
        return not pin.value()

    def capture(self, pixels: bytearray) -> bool:
        raise NotImplementedError

    def jpeg(self) -> "bytes | memoryview | None":
        return None

    def check_camera(self) -> None:
        """For `flash`: raise an OSError that names the wire, if one is wrong."""

    def rest_camera(self, deep: bool) -> None:
        """Stop the camera's draw until the next capture."""

    def open_storage(self) -> "Storage | None":
        return None

    def storage_on_disk(self, device: object, folder: str, unit: int) -> "Storage | None":
        """Flash for the store, inside files of the disk that fills `device` and is mounted at `folder`."""
        from specinf_node.store.files import inside_files

        before = os.getcwd()
        os.chdir(folder)  # an SD card may be the current disk
        try:
            return inside_files(
                device, _STORE_BLOCKS, self.is_tethered or not self.millivolts(), unit, NOR_CYCLES
            )
        finally:
            os.chdir(before)

    def millivolts(self) -> int:
        millivolts = self.read_divider() if self.harvests else 0
        return millivolts if millivolts >= _LEAST_MV else 0

    def read_divider(self) -> int:
        """The capacitor's millivolts, by what is on the voltage pin."""
        if not self._converter:
            # Making the pin an input switches off the RT1062's bus keeper, which would hold it at a rail.
            self._converter = machine.ADC(plain_input(self.VOLTAGE_PIN))
        total = 0
        for _ in range(_READINGS):
            total += self._converter.read_u16()
        return total // _READINGS * self.FULL_SCALE_MV >> 16

    def use_trigger(self, pin: "str | int") -> None:
        """The pin gets no pull: a sensor of 1 uA cannot drive one."""
        self._trigger = plain_input(pin)
        self._trigger.irq(self._on_rise, machine.Pin.IRQ_RISING)
        self._risen = bool(self._trigger.value())
        self.has_trigger = True

    def triggered(self) -> bool:
        risen = self.has_risen()
        if risen:
            self._risen = False
        return risen

    def has_risen(self) -> bool:
        """As `triggered`, but it does not forget."""
        return self._risen

    def set_watchdog(self, timeout_ms: int) -> None:
        self._watchdog_ms = timeout_ms
        self.restart_in(timeout_ms)

    def restart_in(self, timeout_ms: int) -> None:
        """0 is never. This is a timer, because nothing stops a machine.WDT, not even for `flash`."""
        timer = self._watchdog = self._watchdog or machine.Timer(-1)
        timer.deinit()
        if timeout_ms:
            timer.init(mode=machine.Timer.ONE_SHOT, period=timeout_ms, callback=restart, **_HARD_TIMER)

    def sleep(self, duration_ms: int) -> None:
        self._rest(False)
        self.doze(duration_ms)
        self.restart_in(self._watchdog_ms)

    def deep_sleep(self, duration_ms: int) -> None:
        self._rest(True)
        self.power_down(duration_ms)

    def doze(self, duration_ms: int) -> None:
        """A light sleep, made of naps, which only an armed trigger cuts short."""
        deadline = time.ticks_add(self.ticks_ms(), duration_ms)
        while (left_ms := time.ticks_diff(deadline, self.ticks_ms())) > 0:
            if self.armed and self.has_risen():
                return
            self.nap(left_ms)

    def nap(self, most_ms: int) -> None:
        """Idling is the one light sleep that every port has, and that keeps USB, BLE and the clock alive."""
        time.sleep_ms(min(most_ms, _TRIGGER_POLL_MS) if self.armed and self.has_trigger else most_ms)

    def power_down(self, duration_ms: int) -> None:
        machine.deepsleep(max(duration_ms, 1000))  # the RT1062 sets no alarm for less, and never wakes

    def doze_and_reset(self, duration_ms: int) -> None:
        """The deep sleep of a board that has none with a clock. A retained word carries the time over."""
        self.doze(duration_ms)
        machine.mem32[self.RETAINED_ADDRESS + _CLOCK_AT] = self.clock_s()
        machine.reset()

    def clock_s(self) -> int:
        return (machine.mem32[self.RETAINED_ADDRESS + _CLOCK_AT] & _CLOCK_MASK) + self._count_uptime()

    def load_retained(self, retained: bytearray) -> None:
        for at in range(0, len(retained), 4):
            struct.pack_into("<I", retained, at, machine.mem32[self.RETAINED_ADDRESS + at] & 0xFFFFFFFF)

    def save_retained(self, retained: bytearray) -> None:
        for at in range(0, len(retained), 4):
            machine.mem32[self.RETAINED_ADDRESS + at] = struct.unpack_from("<I", retained, at)[0]

    def _rest(self, deep: bool) -> None:
        self.rest_camera(deep)
        self.link.rest(deep)
        self.restart_in(0)
        self._count_uptime()  # often enough that the ticks do not wrap in between

    def _count_uptime(self) -> int:
        seconds = (time.ticks_diff(time.ticks_ms(), self._uptime_at) + 500) // 1000
        self._uptime_at = time.ticks_add(self._uptime_at, 1000 * seconds)
        self._uptime_s += seconds
        return self._uptime_s

    def _on_rise(self, _: object) -> None:
        self._risen = True


def plain_input(pin: "str | int") -> "machine.Pin":
    return machine.Pin(pin, machine.Pin.IN, None)  # type: ignore[arg-type]


def restart(_: object) -> None:
    machine.reset()
