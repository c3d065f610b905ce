"""The nRF52840's peripherals, register by register, after Nordic's Product Specification.

Addresses come from the driver's table, which a test holds to Nordic's SVD file; any other address is a fault,
as one of the SoftDevice's would be. Fields are decoded here afresh.
"""

import gc

import registers
import uctypes
import utime
from sensor import Sensor
from world import log, require, wiring, world

_NAMES = {
    address: name for name, address in registers.__dict__.items() if name.isupper() and address >= 1 << 28
}
_NAMES.pop(1 << 31, None)
for _pin in range(48):
    _NAMES[0x50000700 + 0x300 * (_pin >> 5) + 4 * (_pin & 31)] = "PIN_CNF%d" % _pin

_DISCONNECTED = 2  # a PIN_CNF after reset
_GPIOTE, _SOFTDEVICE_EVENTS, _SPIS2 = 6, 22, 35  # interrupts
_TICK_US = 1007
_LONG_SLEEP_US = 450_000  # longer than any frame
_EACH_ROW = {
    "SPIS2_RXD_PTR": None,
    "SPIS2_EVENTS_END": None,
    "ARM_ICPR1": None,
    "SPIS2_TASKS_RELEASE": ("SPIS2", "RELEASE"),
    "GPIOTE_TASKS_CLR2": ("GPIOTE", "CLR2"),
    "TIMER2_TASKS_CAPTURE0": ("TIMER2", "CAPTURE0"),
}
_TIMERS = {
    timer: [timer + register for register in ("_MODE", "_CC0", "_SHORTS", "_EVENTS_COMPARE0")]
    for timer in ("TIMER2", "TIMER3", "TIMER4")
}


class Chip:
    def __init__(self):
        self.values = {"FICR_DEVICEADDR0": 0x33445566, "FICR_DEVICEADDR1": 0x7FFF1122}
        self.outputs = {40: 1}  # board.c powers the IMU
        self.values.update({"PIN_CNF%d" % pin: _DISCONNECTED | (pin == 40) for pin in range(48)})
        self.enabled = {_GPIOTE, _SOFTDEVICE_EVENTS}  # in the NVIC, as MicroPython leaves it
        self.dcdc = False
        self.checks = []  # of what else must be off in sleep
        self.sensor = Sensor(self)
        self._pending = set()
        self._event = False  # the core's event register
        self._counts = {}  # of the timers that are started
        self._channels = 0
        self._routes = {}  # from an event to the tasks that PPI joins to it
        self._interrupts = set()  # the peripherals whose interrupt is set
        self._semaphore = "cpu"
        self._transfer = None  # when it began, where it goes and how many bytes it has
        self._task_levels = {}
        self._tick_us = _TICK_US
        self._edges = [(1000 * at_ms, level) for at_ms, level in wiring["trigger_edges"]]
        self._trigger = self._latch = 0
        self._detects = False
        world.parts += [self, self.sensor]

    def get(self, name):
        return self.values.get(name, 0)

    def read(self, address):
        name = self._name(address)
        if name == "RTC1_COUNTER":
            return self._rtc() & 0xFFFFFF
        return self._latch if name == "P0_LATCH" else self.get(name)

    def write(self, address, value):
        name = self._name(address)
        if name in _EACH_ROW:
            self._write_quickly(name, value)
            return
        self._routes.clear()
        part, _, register = name.partition("_")
        if register.startswith("TASKS_"):
            require(value == 1, name + " starts only on a 1")
            self._task(part, register[6:])
        elif part == "ARM" and register != "SCR":
            numbers = {number for number in (_GPIOTE, _SOFTDEVICE_EVENTS) if value >> number & 1}
            if register.startswith("ISER"):
                self.enabled |= numbers
            elif register.startswith("ICER"):
                self.enabled -= numbers
            else:
                self._pending -= numbers
            if not register.startswith("ICPR"):
                return
        elif register in ("INTENSET", "INTENCLR"):
            require(value == (2 if part == "SPIS2" else 1 << 31), "only END and PORT are modelled")
            (self._interrupts.add if register == "INTENSET" else self._interrupts.discard)(part)
        elif register in ("CHENSET", "CHENCLR"):
            require(value < 1 << 17, "PPI channels 17 to 31 are the SoftDevice's")
            self._channels = self._channels | value if register == "CHENSET" else self._channels & ~value
        elif register in ("OUTSET", "OUTCLR"):
            self.outputs.update({pin: int(register == "OUTSET") for pin in range(32) if value >> pin & 1})
        elif name == "P0_LATCH":
            self._latch &= ~value
        else:
            self._check_order(part, register)
            self.values[name] = value
            if name == "RTC1_CC0":
                ticks = (value - self._rtc()) % (1 << 24)
                self._tick_us = world.now_us + (ticks if ticks >= 2 else 1 << 24) * 15625 // 512
            elif name.startswith("GPIOTE_CONFIG"):
                self._task_levels[int(name[-1])] = value >> 20 & 1
            elif name == "SPIS2_ENABLE" and not value:
                self._transfer = None
        self.settle()

    def _write_quickly(self, name, value):
        """These move no pin that `settle` looks at, and are most of a simulation's time."""
        if name == "SPIS2_RXD_PTR":
            self._check_order("SPIS2", "RXD_PTR")
        elif name == "ARM_ICPR1" and value == 1 << _SPIS2 - 32:
            self._pending.discard(_SPIS2)
            self._request("SPIS2", "SPIS2_EVENTS_END", _SPIS2)
        elif _EACH_ROW[name]:
            self._task(*_EACH_ROW[name])
        self.values[name] = value

    def _request(self, part, event, number):
        if part in self._interrupts and self.values.get(event) and number not in self._pending:
            require(number not in self.enabled, "stock firmware's handler would get an event of ours")
            self._pending.add(number)
            self._event |= bool(self.get("ARM_SCR") & 16)

    def settle(self):
        """Follow a change through to the pins and the interrupts."""
        sense = self.get("PIN_CNF%d" % wiring["pins"].get("PIR", 3)) >> 16 & 3
        detects = sense == (2 if self._trigger else 3)
        self._latch |= detects << wiring["pins"].get("PIR", 3)
        if detects and not self._detects:
            self.values["GPIOTE_EVENTS_PORT"] = 1
        self._detects = detects
        self._request("GPIOTE", "GPIOTE_EVENTS_PORT", _GPIOTE)
        self._request("SPIS2", "SPIS2_EVENTS_END", _SPIS2)
        self.sensor.settle()

    # Pins

    def configure(self, pin, configuration):
        self.values["PIN_CNF%d" % pin] = configuration
        self.settle()

    def drives(self, pin):
        """The level that the chip itself holds a pin at, or None."""
        for channel in range(3):
            config = self.get("GPIOTE_CONFIG%d" % channel)
            if config & 3 == 3 and config >> 8 & 63 == pin:
                return self._task_levels[channel]
        return self.outputs.get(pin, 0) if pin is not None and self.get("PIN_CNF%d" % pin) & 1 else None

    def level(self, pin):
        """What the pin reads. One that floats keeps the level of its last pull."""
        pins, pull = wiring["pins"], self.get("PIN_CNF%d" % pin) >> 2 & 3
        joined = wiring["joined"] if pin in wiring["joined"] else (pin,)
        if any(self.drives(other) == 0 or other in wiring["grounded"] for other in joined):
            return 0
        if pin in (pins.get("SCL"), pins.get("SDA")):
            return int(self.sensor.is_powered)  # through 2.2 k from the camera's supply
        if pin == pins.get("PIR") and not pull:
            return self._trigger
        if pull:
            self.values["charge%d" % pin] = int(pull == 3)
        return self.get("charge%d" % pin)

    def clocks(self, pin):
        """Whether the pin toggles at 16 MHz."""
        timer = (self.get("TIMER3_" + name) for name in ("MODE", "PRESCALER", "CC0", "SHORTS"))
        config = self.get("GPIOTE_CONFIG0")
        toggles = config & 3 == 3 and config >> 16 & 3 == 3 and config >> 8 & 63 == pin
        is_ticking = "TIMER3" in self._counts and tuple(timer) == (0, 0, 1, 1)
        return toggles and is_ticking and "GPIOTE_TASKS_OUT0" in self._tasks_of("TIMER3_EVENTS_COMPARE0")

    # The sensor's lines

    def line_ends(self, pixels, duration_us):
        """A line has been clocked out, and line-valid falls."""
        pins = wiring["pins"]
        if self._transfer and self.get("SPIS2_PSEL_SCK") == pins.get("PC"):
            require(self.get("SPIS2_CONFIG") == 2, "the sensor needs SPI mode 1, the top bit first")
            began_us, pointer, count = self._transfer
            missed = max(began_us + 1 - (world.now_us - duration_us), 0) * len(pixels) // duration_us
            taken = min(len(pixels) - missed, self.get("SPIS2_RXD_MAXCNT") - count)
            if taken > 0:
                has_data = self.get("SPIS2_PSEL_MOSI") == pins.get("D0")
                uctypes.bytearray_at(pointer + count, taken)[:] = (
                    pixels[missed : missed + taken] if has_data else bytes(taken)
                )
                self._transfer[2] += taken
        config = self.get("GPIOTE_CONFIG1")
        if config & 3 == 1 and config >> 16 & 3 == 2 and config >> 8 & 63 == pins.get("HS"):
            self._fire("GPIOTE_EVENTS_IN1")

    def _select_moves(self, pin, level):
        joined = wiring["joined"]
        if self.get("SPIS2_ENABLE") != 2 or pin not in joined or self.get("SPIS2_PSEL_CSN") not in joined:
            return
        if not level:
            if self._semaphore == "free":
                self._semaphore = "spis"
                self._transfer = [world.now_us, self.get("SPIS2_RXD_PTR"), 0]
        elif self._transfer:
            self.values["SPIS2_RXD_AMOUNT"] = self._transfer[2]
            self._transfer = None
            self._semaphore = "cpu" if self.get("SPIS2_SHORTS") & 4 else "free"
            self._fire("SPIS2_EVENTS_END")
            self._request("SPIS2", "SPIS2_EVENTS_END", _SPIS2)

    # Tasks and events

    def _fire(self, event):
        self.values[event] = 1
        if event not in self._routes:
            self._routes[event] = [task.split("_TASKS_") for task in self._tasks_of(event)]
        for part, task in self._routes[event]:
            self._task(part, task)

    def _tasks_of(self, event):
        tasks = []
        for channel in range(3):
            if self._channels >> channel & 1 and _NAMES.get(self.get("PPI_CH%d_EEP" % channel)) == event:
                ends = (self.get("PPI_CH%d_TEP" % channel), self.get("PPI_FORK%d_TEP" % channel))
                tasks += [_NAMES[end] for end in ends if end]
        return tasks

    def _task(self, part, task):
        if part in _TIMERS:
            self._timer_task(part, task)
        elif part == "GPIOTE":
            config = self.get("GPIOTE_CONFIG2")
            require(task in ("SET2", "CLR2") and config & 3 == 3, "the channel is not in task mode")
            self._task_levels[2] = int(task == "SET2")
            self._select_moves(config >> 8 & 63, self._task_levels[2])
        elif part == "SPIS2":
            require(self.get("SPIS2_ENABLE") == 2, "the SPI slave is not enabled")
            require(task == "ACQUIRE" or self._semaphore == "cpu", "RELEASE without the semaphore")
            self._semaphore = "cpu" if task == "ACQUIRE" else "free"
            self.values["SPIS2_EVENTS_ACQUIRED"] = int(task == "ACQUIRE")
        else:
            self._converter_task(task)

    def _timer_task(self, timer, task):
        if task == "START":
            self._counts.setdefault(timer, 0)
        elif task == "SHUTDOWN":
            self._counts.pop(timer, None)
        elif task == "CAPTURE0":
            self.values[_TIMERS[timer][1]] = self._counts.get(timer, 0)
        elif timer in self._counts:
            mode, compare, shorts, event = _TIMERS[timer]
            require(task == "CLEAR" or self.get(mode) in (1, 2), "COUNT needs a timer in counter mode")
            self._counts[timer] = 0 if task == "CLEAR" else self._counts[timer] + 1
            if task == "COUNT" and self._counts[timer] == self.get(compare):
                self._counts[timer] *= not self.get(shorts) & 1
                self._fire(event)

    def _converter_task(self, task):
        require(self.get("SAADC_ENABLE"), "the converter is not enabled")
        if task == "SAMPLE":
            require(
                self.get("SAADC_EVENTS_STARTED") and self.get("SAADC_RESULT_MAXCNT") == 1,
                "SAMPLE before START",
            )
            config, times = self.get("SAADC_CH0_CONFIG"), 1 << self.get("SAADC_OVERSAMPLE")
            require(times == 1 or config >> 24 & 1, "without BURST each oversample needs a task")
            require(self.get("SAADC_CH0_PSELP") == 1 and not config >> 12 & 1, "not AIN0 against 0.6 V")
            top_mv = 600 * (6 - (config >> 8 & 7))
            pin_mv = top_mv * self.level(2) if wiring["millivolts"] is None else _capacitor_mv() / 2
            full = 256 << 2 * self.get("SAADC_RESOLUTION")
            result = min(round(pin_mv * full / top_mv), full - 1)
            uctypes.bytearray_at(self.get("SAADC_RESULT_PTR"), 2)[:] = result.to_bytes(2, "little")
            world.spin(times * ((3, 5, 10, 15, 20, 40)[config >> 16 & 7] + 2))
        self.values["SAADC_EVENTS_" + {"START": "STARTED", "SAMPLE": "END", "STOP": "STOPPED"}[task]] = 1

    def _check_order(self, part, register):
        if part in _TIMERS and register in ("MODE", "PRESCALER"):
            require(part not in self._counts, "%s's %s changes only while it is stopped" % (part, register))
        elif part == "SPIS2" and register.startswith("PSEL"):
            require(not self.get("SPIS2_ENABLE"), "the SPI slave's pins change only while it is disabled")
        elif part == "SPIS2" and register.startswith("RXD"):
            require(self._semaphore == "cpu", "the SPI slave's buffer changes only under the semaphore")

    def _name(self, address):
        name = _NAMES.get(address)
        if not name:
            require(False, "no register that the application may use is at 0x%x" % address)
        return name

    # Time and sleep

    def next_us(self):
        return min(self._tick_us, self._edges[0][0]) if self._edges else self._tick_us

    def step(self):
        if self._edges and self._edges[0][0] <= world.now_us:
            self._trigger = self._edges.pop(0)[1]
            self.settle()
        else:  # RTC1's handler, in mphalport.c
            self._tick_us = world.now_us + _TICK_US
            self._event = True

    def wait_for_event(self):
        """WFE."""
        started_us = world.now_us
        is_long = not self._event and self._tick_us > started_us + _LONG_SLEEP_US
        if is_long:
            self._check_sleep()
            gc.collect()
            world.totals["live_bytes"] = gc.mem_alloc()
            log("sleep", started_us, world.totals)
            if started_us > 1000 * wiring["until_ms"]:
                log("end")
                raise SystemExit
        world.pass_until(self._tick_us, lambda: self._event)
        self._event = False
        if is_long:
            world.add("asleep_us", world.now_us - started_us)
            if wiring["real_sleeps"]:
                utime.sleep_ms((world.now_us - started_us) // 1000)
        world.pass_until(world.now_us + 3 + self.sensor.holdup_us())

    def _check_sleep(self):
        running = list(self._counts) + [
            name for name in ("SPIS2", "TWI0", "SAADC") if self.get(name + "_ENABLE")
        ]
        running += ["a GPIOTE channel" for channel in range(3) if self.get("GPIOTE_CONFIG%d" % channel) & 3]
        running += ["the camera"] * self.sensor.is_powered + ["the IMU"] * self.outputs[40]
        running += ["the core's linear regulator"] * (not self.dcdc)
        for pin in (2, 3, 29, 4, 5, 43, 44, 45, 46, 47):  # the header, but for the camera's power
            config = self.get("PIN_CNF%d" % pin)
            if config & 0xF != _DISCONNECTED and not (pin == wiring["pins"].get("PIR") and not config & 0xF):
                running.append("pin %d" % pin)
        for check in self.checks:
            running += check()
        require(not running, "left on in sleep: " + ", ".join(running))

    def _rtc(self):
        return world.now_us * 512 // 15625


def _capacitor_mv():
    """It falls by `draws`: the square millivolts that each unit of one of the world's totals takes."""
    fall = sum(draw * world.totals.get(name, 0) for name, draw in wiring["draws"].items())
    return (wiring["millivolts"] ** 2 - fall) ** 0.5


chip = Chip()
