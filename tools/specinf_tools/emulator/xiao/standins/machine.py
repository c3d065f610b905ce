"""`machine` as MicroPython 1.28's nrf port has it (ports/nrf/modules/machine)."""

import sys

import svc
import umachine
from nrf52840 import chip
from p25q16 import Flash
from umachine import reset  # noqa: F401
from world import exactly_timed, require, world

_FLASH_SELECT = 25
_ENODEV = 19
_CPUID = 0xE000ED00
_flash = Flash()
_buses = set()
chip.checks.append(lambda: ["the SPI flash"] * _flash.is_awake + list(_buses))


class _Implementation:
    name, version, _mpy = sys.implementation.name, sys.implementation.version, sys.implementation._mpy
    _machine = "XIAO nRF52840 Sense with NRF52840"


class _Sys:
    implementation = _Implementation

    def __getattr__(self, name):
        return getattr(sys, name)


# Whatever starts on the board imports this module first, so these take the place of the real ones.
sys.modules.update({"sys": _Sys(), "specinf_boards.nrf52.svc": svc})


@exactly_timed
def mem32(address, value):
    if address == _CPUID:
        return umachine.mem32[address]
    return chip.read(address) if value is None else chip.write(address, value)


@exactly_timed
def lightsleep(duration_ms, _):
    """The port ignores the duration."""
    chip.wait_for_event()


def deepsleep(duration_ms=None):
    require(False, "this port's deepsleep resets at once")


class Pin:
    IN, OUT, PULL_DOWN, PULL_UP = 0, 1, 1, 3

    def __init__(self, number, mode=None, pull=None, *, value=None):
        with world:
            require(0 <= number < 48, "not a valid pin identifier")
            self.number = number
            if value is not None:
                chip.outputs[number] = value
            if mode is not None:
                chip.configure(number, 3 * mode | (pull or 0) << 2)
                chip.level(number)

    def value(self):
        with world:
            return chip.level(self.number)

    def __call__(self, level):
        with world:
            chip.outputs[self.number] = level
            if self.number == _FLASH_SELECT and level:
                _flash.deselect()


class I2C:
    def __init__(self, number, *, scl, sda, freq):
        with world:
            require(number == 0 and freq <= 400_000, "TWI1 shares its registers with the flash's bus")
            self._pins = scl.number, sda.number
            self.writeto = exactly_timed(self._write)
            for pin in self._pins:  # as nrfx_twi_init leaves them: open drain, pulled up
                chip.configure(pin, 6 << 8 | 3 << 2)

    def _write(self, address, message):
        self._transfer(address, len(message))
        chip.sensor.write(message)

    def readfrom(self, address, count):
        with world:
            self._transfer(address, count)
            return chip.sensor.read(count)

    def _transfer(self, address, count):
        world.spin(23 * (count + 1) + 10)
        if address != 0x24 or not chip.sensor.answers(*self._pins):
            chip.values["TWI0_ENABLE"] = 5  # the port returns before it disables the bus
            raise OSError(_ENODEV)


class SPI:
    def __init__(self, number, baudrate, *, sck, mosi, miso):
        with world:
            require((number, sck.number, mosi.number, miso.number) == (1, 21, 20, 24), "not the flash's bus")
            _buses.add("SPIM1")

    def write(self, data):
        require(False, "spi.c would have DMA receive as many bytes at a null pointer")

    def write_readinto(self, data, buffer):
        with world:
            self._transfer(len(data))
            _flash.write(data)
            buffer[:] = bytes(len(data))

    def readinto(self, buffer):
        with world:
            self._transfer(len(buffer))
            _flash.readinto(buffer)

    def deinit(self):
        with world:
            _buses.clear()

    def _transfer(self, count):
        require(_buses and chip.drives(_FLASH_SELECT) == 0, "the flash is not selected")
        require(chip.drives(22) == chip.drives(23) == 1, "the flash's WP and HOLD must be high")
        world.spin(count + 5)


class RTCounter:
    """It counts eighths of a second. There is one for each RTC, so a new one replaces the last."""

    ONESHOT = 0
    _due_us = _callback = None

    def __init__(self, number, *, period, mode, callback):
        with world:
            require(number == 2, "the SoftDevice has RTC0, and the port RTC1")
            RTCounter._due_us, RTCounter._callback, self._period = None, callback, period

    def start(self):
        with world:
            RTCounter._due_us = world.now_us + 125_000 * self._period

    def stop(self):
        with world:
            RTCounter._due_us = None

    @staticmethod
    def next_us():
        return RTCounter._due_us

    @staticmethod
    def step():
        RTCounter._callback(None)


world.parts.append(RTCounter)
