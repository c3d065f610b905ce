"""The Seeed XIAO nRF52840 on stock MicroPython, with SparkFun's HM01B0 camera board.

Pin numbers are from MicroPython's ports/nrf/boards/SEEED_XIAO_NRF52. docs/builds.md has the wiring.
"""

import machine
import nrf
from machine import Pin

from specinf_boards.base import NOR_CYCLES, VIEW_SHAPE, BaseBoard, restart
from specinf_boards.nrf52 import chip
from specinf_boards.nrf52.camera_port import CameraPort
from specinf_boards.nrf52.hm01b0 import Hm01b0
from specinf_boards.parts.spi_flash import BLOCK_BYTES, SpiFlash
from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from specinf_boards.base import SleepingLink
    from specinf_node.interfaces import Storage

_HEADER = (2, 3, 28, 29, 4, 5, 43, 44, 45, 46, 47)  # D0 to D10
_IMU_POWER = const(40)
_FLASH_SELECT, _FLASH_CLOCK, _FLASH_IN, _FLASH_OUT = const(25), const(21), const(20), const(24)
_FLASH_PROTECT, _FLASH_HOLD = const(22), const(23)
_STORE_BLOCKS = const(64)  # the last of the flash
_WATCHDOG_RTC = const(2)  # the SoftDevice has 0, and the port's clock 1


class Board(BaseBoard):
    MACHINE = "XIAO nRF52840"
    HEAP_KB = (176,)
    DISK_KB = 256
    ROM_KB = 256
    LINKED = True
    KEEPS_VIEW = True
    HAS_BLE = True
    BLE_MODULES = ("ubluepy",)
    LARGEST_SIDE = 120
    SENSOR_KERNEL = "bayer_bggr"
    TRIGGER_PINS = {"D1": 3}
    WAKES_ON_TRIGGER = True

    PIN_LABELS = {2: "D0", 47: "D10"}
    SAFE_PIN = 47
    VOLTAGE_PIN = 2
    FULL_SCALE_MV = 6000  # 3 V behind a divider of 2

    def __init__(self, link: "SleepingLink", shape: "tuple[int, int, int]", harvests: bool) -> None:
        super().__init__(link, shape, harvests)
        nrf.dcdc(True)
        chip.wake_on_pending()
        Pin(_IMU_POWER, Pin.OUT, value=0)  # the firmware switches it on at each boot (board.c)
        Pin(_FLASH_PROTECT, Pin.OUT, value=1)
        Pin(_FLASH_HOLD, Pin.OUT, value=1)
        self._flash = SpiFlash(_open_flash_bus, _close_flash_bus, Pin(_FLASH_SELECT, Pin.OUT, value=1))
        self._flash_bytes = self._flash.size()
        d = _HEADER
        # The two clocks have D4 and D5, the only pins that Nordic allows to be fast.
        port = CameraPort(
            power=d[2],
            data=d[3],
            clock=d[4],
            pixel_clock=d[5],
            line_valid=d[6],
            sda=d[7],
            scl=d[8],
            select_out=d[9],
            select_in=d[10],
        )
        port.switch_off()
        self._camera = Hm01b0(port)
        self._view = None if shape == VIEW_SHAPE or not shape[0] else bytearray(2 * 120 * 160)

    @staticmethod
    def ble_link(name: str, connect_ms: int) -> "SleepingLink":
        from specinf_boards.nrf52.link import SoftDeviceLink

        return SoftDeviceLink(name, connect_ms)

    @property
    def aes(self) -> "Any":
        from specinf_boards.nrf52.aes import Aes

        return Aes

    def in_safe_mode(self) -> bool:
        is_grounded = super().in_safe_mode()
        chip.disconnect(self.SAFE_PIN)
        return is_grounded

    def capture(self, pixels: bytearray) -> bool:
        self._camera.capture(self._view or pixels)
        if self._view:
            from specinf_boards.parts.averaging import scale_middle

            scale_middle(self._view, VIEW_SHAPE[0], VIEW_SHAPE[1], pixels, self.shape)
        return True

    def check_camera(self) -> None:
        from specinf_boards.nrf52.camera_check import check

        check(self._camera, {pin: "D%d" % number for number, pin in enumerate(_HEADER)})

    def open_storage(self) -> "Storage | None":
        """The board's own SPI flash, which MicroPython leaves alone."""
        from specinf_node.store.flash import RawFlash

        end = self._flash_bytes // BLOCK_BYTES
        return RawFlash(self._flash, range(end - _STORE_BLOCKS, end), 1, NOR_CYCLES) if end else None

    def read_divider(self) -> int:
        return chip.read_ain0() * self.FULL_SCALE_MV >> 14

    def use_trigger(self, pin: "Any") -> None:
        self._sense = chip.Trigger(pin)
        self.has_trigger = True

    def has_risen(self) -> bool:
        if self.has_trigger and self._sense.has_risen():
            self._risen = True
        return self._risen

    def set_watchdog(self, timeout_ms: int) -> None:
        super().set_watchdog(timeout_ms)
        if not timeout_ms:
            self.link.rest(True)  # the REPL comes next, and the disk needs the SoftDevice's events

    def restart_in(self, timeout_ms: int) -> None:
        """A TIMER would keep the fast clock running. An RTCounter ticks at 8 Hz (rtcounter.c)."""
        counter = machine.RTCounter  # type: ignore[attr-defined]
        if timeout_ms:
            period = timeout_ms // 125 + 2
            self._watchdog = counter(_WATCHDOG_RTC, period=period, mode=counter.ONESHOT, callback=restart)
            self._watchdog.start()
        elif self._watchdog:
            self._watchdog.stop()

    def doze(self, duration_ms: int) -> None:
        if self.has_trigger:
            self._sense.arm(self.armed)
        super().doze(duration_ms)

    def nap(self, most_ms: int) -> None:
        chip.nap(most_ms)

    def power_down(self, duration_ms: int) -> None:
        """The port's deepsleep only resets, and System OFF has no timer to end it."""
        self.doze(duration_ms)
        machine.reset()

    def clock_s(self) -> int:
        return -1

    def load_retained(self, retained: bytearray) -> None:
        """Nothing is kept, since sleeping with the RAM on costs no more."""

    def save_retained(self, retained: bytearray) -> None:
        pass


def _open_flash_bus() -> "machine.SPI":
    return machine.SPI(1, 8_000_000, sck=Pin(_FLASH_CLOCK), mosi=Pin(_FLASH_IN), miso=Pin(_FLASH_OUT))


def _close_flash_bus(bus: "machine.SPI") -> None:
    bus.deinit()
    Pin(_FLASH_CLOCK, Pin.OUT, value=0)  # the flash's inputs must not float
    Pin(_FLASH_IN, Pin.OUT, value=0)
    chip.disconnect(_FLASH_OUT)
