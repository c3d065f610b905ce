"""A colour HM01B0 on SparkFun's board, after the three drivers that nrf52/hm01b0.py names.

It shows the desktop's file "scenes": frames of 324 by 244 linear Bayer pixels. The first is the empty
scene, and from each of `visits_ms` the others follow, one for each `scene_ms`.
"""

import desktop
import micropython
from world import log, read, require, wiring, world

WIDTH, HEIGHT = 324, 244
_AS_GIVEN = 62  # the exposure, in lines times gain, at which a light of 1 gives the file's own values
# Himax's settings for one wire, without which the frames are not the ones that are sent here.
_NEEDED = {0x3059: 0x22, 0x3060: 0x30, 0x3010: 1, 0x0390: 0, 0x3011: 0x70, 0x2100: 0, 0x1012: 0}


class Sensor:
    def __init__(self, chip):
        self.is_powered = False
        self._chip = chip
        self._since_us = 0
        self._line = bytearray(WIDTH)
        self._response = bytearray(256)
        self._reset()

    def settle(self):
        pins = wiring["pins"]
        is_powered = pins.get("3V3") == "3V3" or self._chip.drives(pins.get("3V3")) == 1
        if is_powered != self.is_powered:
            if self.is_powered:
                world.add("camera_us", world.now_us - self._since_us)
            self.is_powered = world.camera_is_on = is_powered
            self._since_us = world.now_us
            self._reset()
        if is_powered and pins["3V3"] != "3V3":
            drive = self._chip.get("PIN_CNF%d" % pins["3V3"]) >> 8 & 7
            require(drive in (2, 3), "a pin of standard drive cannot feed the camera")
        require(
            is_powered or "3V3" not in pins or not self._is_clocked(), "the clock feeds a camera that is off"
        )

    def answers(self, scl, sda):
        pins = wiring["pins"]
        is_ready = self.is_powered and world.now_us >= max(self._since_us, self._reset_us) + 1000
        return is_ready and (scl, sda) == (pins.get("SCL"), pins.get("SDA"))

    def write(self, message):
        self._address = message[0] << 8 | message[1]
        if len(message) == 2:
            return
        require(len(message) == 3, "write one register at a time")
        self._written[self._address] = message[2]
        if self._address == 0x0103:
            self._reset()
        elif self._address == 0x0104:  # until now the settings were only held
            self._applied = dict(self._written)
        elif self._address == 0x0100 and message[2]:
            self._stream()

    def read(self, count):
        return b"\x01\xb0"[self._address : self._address + count]

    def next_us(self):
        return self._line_ends_us

    def step(self):
        row = self._row
        if row < HEIGHT:
            if self._applied.get(0x0601) == 0x11:
                self._line[:] = bytes(1 << at % 9 >> 1 for at in range(WIDTH))
            else:
                desktop.readinto("scenes", (self._scene * HEIGHT + row) * WIDTH, self._line)
                _look_up(self._line, self._response, WIDTH)
            self._chip.line_ends(self._line, WIDTH)
        self._row = (row + 1) % self._pair(0x0340)
        self._line_ends_us += self._pair(0x0342)

    def holdup_us(self):
        """How long the SoftDevice keeps the core at this line, once."""
        return wiring["holdups"].pop(str(self._row), 0) if self._line_ends_us else 0

    def _stream(self):
        for register, value in _NEEDED.items():
            require(self._applied.get(register) == value, "register 0x%04x is not 0x%02x" % (register, value))
        for pin in (wiring["pins"].get(name) for name in ("HS", "PC")):
            is_pulled = pin is None or self._chip.get("PIN_CNF%d" % pin) >> 2 & 3 == 1
            require(is_pulled, "line-valid and the pixel clock may float until the first line")
        lines, gain = self._pair(0x0202), 1 << (self._applied[0x0205] >> 4)
        require(2 <= lines <= self._pair(0x0340) - 2, "the exposure does not fit the frame")
        require(self._pair(0x0342) >= 376 and gain <= 8, "the line is too short, or the gain too high")
        log("frame", lines, gain)
        world.add("frames", 1)
        light = read("light") * lines * gain / _AS_GIVEN
        for value in range(256):
            self._response[value] = min(round(value * light) + self._applied[0x1003], 255)
        scenes = (
            1 + (world.now_us // 1000 - start_ms) // wiring["scene_ms"] for start_ms in wiring["visits_ms"]
        )
        self._scene = max([0] + [scene for scene in scenes if scene < wiring["scenes"]])
        if self._is_clocked():
            self._line_ends_us = world.now_us + lines * self._pair(0x0342) + WIDTH

    def _pair(self, register):
        return self._applied[register] << 8 | self._applied[register + 1]

    def _is_clocked(self):
        return self._chip.clocks(wiring["pins"].get("XC"))

    def _reset(self):
        self._written, self._applied = {}, {}
        self._reset_us = world.now_us
        self._line_ends_us = None
        self._row = 0


@micropython.viper
def _look_up(line: ptr8, table: ptr8, count: int):  # noqa: F821
    for at in range(count):
        line[at] = table[line[at]]
