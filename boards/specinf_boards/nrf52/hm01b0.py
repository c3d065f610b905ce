"""The colour Himax HM01B0. It is powered for each frame alone, at an exposure that the last frame chose.

Register values are Himax's, as lab11/permamote (HM01B0_SERIAL_FULL_8bits_msb_5fps.h), OpenMV
(drivers/sensors/hm01b0.c) and sparkfun/red_vision (cameras/hm01b0.py) give them.
"""

import time
from array import array

from specinf_sensor import shrink

from specinf_boards.nrf52.camera_port import ROWS
from specinf_node.compat import const, micropython, ptr16, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from specinf_boards.nrf52.camera_port import CameraPort

ADDRESS = const(0x24)

_MODE = const(0x0100)
_RESET = const(0x0103)
_APPLY = const(0x0104)
_INTEGRATION = const(0x0202)  # in lines; the low byte follows
_ANALOG_GAIN = const(0x0205)

_BLACK = const(8)

# Three bytes for each write: the register, then its value.
_SETTINGS = (
    # The analogue part's tuning.
    b"\x30\x44\x0a\x30\x45\x00\x30\x47\x0a\x30\x50\xc0\x30\x51\x42\x30\x52\x50\x30\x53\x00\x30\x54\x03"
    b"\x30\x55\xf7\x30\x56\xf8\x30\x57\x29\x30\x58\x1f\x30\x64\x00\x30\x65\x04"
    b"\x10\x00\x43\x10\x01\x40\x10\x02\x32\x10\x06\x01"  # black-level correction,
    b"\x10\x03\x08\x10\x07\x08"  # to a level of 8
    b"\x10\x08\x00"  # no correction of bad pixels
    b"\x10\x12\x00"  # the valid signals are not shifted
    b"\x21\x00\x00"  # no automatic exposure
    b"\x03\x50\x7f\x02\x0e\x01\x02\x0f\x00"  # a digital gain of 1
    b"\x30\x10\x01\x03\x83\x01\x03\x87\x01\x03\x90\x00"  # 324 by 244 pixels, not binned
    b"\x03\x40\x01\x03\x41\x04"  # 260 lines to a frame
    b"\x03\x42\x01\x03\x43\x90"  # 400 us to a line: Himax's 376, and more time to change buffers
    b"\x30\x11\x70\x30\x59\x22"  # 8 bits to a pixel, on one wire
    b"\x30\x60\x30"  # the pixel clock gated, the top bit first, and a pixel for every 8 clocks
)

# An exposure is lines times gain. Time costs energy, so beyond 25 ms the gain rises first.
_LEAST_LINES = const(2)
_USUAL_LINES = const(62)
_MOST_LINES = const(250)
_MOST_GAIN_BITS = const(3)
_FIRST_EXPOSURE = const(62)

# The view's mean green, out of 63. It goes with the square root of the light.
_TARGET = const(28)
_DIM, _BRIGHT = const(21), const(37)  # between these the exposure stays, so that the background does
_TOO_DIM, _TOO_BRIGHT = const(12), const(50)  # beyond these the frame is taken again
_SATURATED = const(60)
_MOST_FRAMES = const(4)
_MOST_LOST_ROWS = const(12)
_SAMPLE_STEP = const(37)
_SAMPLES = const((160 * 120 + _SAMPLE_STEP - 1) // _SAMPLE_STEP)
_UNITY = const(64)  # of a colour's gain
_ROW_BYTES = const(320)


class Hm01b0:
    def __init__(self, port: "CameraPort") -> None:
        self.port = port
        self.exposure = _FIRST_EXPOSURE
        self._is_balanced = False
        self._gains = [_UNITY] * 3
        self._tables = bytearray(3 * 256)
        self._sums = array("i", (0, 0, 0))
        self._message = bytearray(3)
        self._fill_tables()

    def capture(self, view: bytearray) -> None:
        for _ in range(_MOST_FRAMES):
            is_whole = self.read_frame(shrink, view)
            if is_whole:
                self._fill_lost_rows(memoryview(view))
                if self._adjust(view):
                    return
        if not is_whole:
            raise OSError("the HM01B0 sends no whole frames: run specinf-tools flash, which checks its wires")

    def read_frame(self, take: "Callable[..., object]", view: bytearray, more_settings: bytes = b"") -> bool:
        """Whether most rows arrived."""
        port = self.port
        self._arrived = bytearray(ROWS)
        gain_bits = 0
        while gain_bits < _MOST_GAIN_BITS and self.exposure >> gain_bits > _USUAL_LINES:
            gain_bits += 1
        lines = self.exposure >> gain_bits
        try:
            self._bus = port.switch_on()
            self._write(_RESET, 1)
            time.sleep_ms(2)
            self._write_all(_SETTINGS)
            self._write(_INTEGRATION, lines >> 8)
            self._write(_INTEGRATION + 1, lines & 255)
            self._write(_ANALOG_GAIN, gain_bits << 4)
            self._write_all(more_settings)
            self._write(_APPLY, 1)
            port.listen()
            self._write(_MODE, 1)  # stream
            port.receive(take, view, self._tables, self._arrived)
            self.pairs_counted = port.pairs_counted()
        finally:
            port.switch_off()
        return self._arrived.count(b"\0") <= _MOST_LOST_ROWS

    def _fill_lost_rows(self, view: memoryview) -> None:
        """The radio held the core up, so a neighbour stands in for each."""
        row = -1
        while (row := self._arrived.find(b"\0", row + 1)) >= 0:
            at, source = row * _ROW_BYTES, abs(row - 1) * _ROW_BYTES
            view[at : at + _ROW_BYTES] = view[source : source + _ROW_BYTES]

    def _adjust(self, view: bytearray) -> bool:
        """Choose the next exposure and white balance. False if this frame is not worth keeping."""
        _add_colours(view, self._sums)
        green = self._sums[1] // _SAMPLES
        before = self.exposure
        if not _DIM <= green <= _BRIGHT:
            wanted = (
                before >> 3 if green >= _SATURATED else before * _TARGET * _TARGET // max(green * green, 25)
            )
            self.exposure = min(max(wanted, _LEAST_LINES), _MOST_LINES << _MOST_GAIN_BITS)
        has_changed = self.exposure != before
        if not _TOO_DIM <= green <= _TOO_BRIGHT:
            self._is_balanced = self._is_balanced and not has_changed  # it may be another kind of light
            return not has_changed
        if self._is_balanced:
            return True
        self._balance()
        return False

    def _balance(self) -> None:
        """Make the view's mean grey. Red and blue have one bit less than green."""
        for channel in (0, 2):
            ratio = 32 * self._sums[1] // max(self._sums[channel], 1)  # in 64ths
            gain = self._gains[channel] * min(ratio, 4 * _UNITY) ** 2 >> 12
            self._gains[channel] = min(max(gain, _UNITY // 2), 3 * _UNITY)
        self._fill_tables()
        self._is_balanced = True

    def _fill_tables(self) -> None:
        """From the sensor's linear values to RGB565's fields. A square root is close to sRGB's curve."""
        for channel, top in enumerate((31, 63, 31)):
            field = 0
            for value in range(256):
                light = 4 * top * top * self._gains[channel] * (value - _BLACK) // (_UNITY * (255 - _BLACK))
                while field < top and (2 * field + 1) ** 2 <= light:
                    field += 1
                self._tables[256 * channel + value] = field

    def _write_all(self, settings: bytes) -> None:
        for at in range(0, len(settings), 3):
            self._write(settings[at] << 8 | settings[at + 1], settings[at + 2])

    def _write(self, register: int, value: int) -> None:
        message = self._message  # in RAM, and one register at a time, as all three drivers write them
        message[0], message[1], message[2] = register >> 8, register & 255, value
        self._bus.writeto(ADDRESS, message)


@micropython.viper
def _add_colours(view: ptr16, sums: ptr32) -> int:
    red = green = blue = 0
    for sample in range(_SAMPLES):
        colour = view[sample * _SAMPLE_STEP]
        red += colour >> 11
        green += colour >> 5 & 63
        blue += colour & 31
    sums[0] = red
    sums[1] = green
    sums[2] = blue
    return green
