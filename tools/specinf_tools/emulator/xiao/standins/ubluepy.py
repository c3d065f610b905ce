"""`ubluepy` and the SoftDevice under it, after the port's modules/ubluepy and drivers/bluetooth/ble_drv.c.

The air is on the desktop, which reads the file "commands" and appends to "events". In lockstep it answers
each command, with events that have times, before this clock moves on. Otherwise waits take real time.
"""

import json
import time

import desktop
import utime
from nrf52840 import chip
from world import log, require, wiring, world

_INTERRUPT = 22
_FIRST_EVENT_US = 11_500  # at the latest: Bluetooth's random delay, and the three packets
_ADVERTISING_US, _CONNECTION_US = 100_000, 23_750
_QUEUE, _SENT_IN_AN_EVENT = 10, 4


class _SoftDevice:
    def __init__(self):
        self.handler = None
        self.advertisement = None
        self.is_connected = self.is_leaving = self.believes_advertising = False
        self.queue = []
        self.never_sent = 0  # ble_drv.c still counts these
        self._due_us = None
        self._events = []  # from the air, each with its time
        self._unreported = []  # to the application
        self._place = 0
        self._line = bytearray(256)
        world.parts.append(self)
        time.idling.append(self._let_in)
        chip.checks.append(lambda: ["the radio"] * self.is_busy())

    def is_busy(self):
        return self.is_connected or self.advertisement is not None

    def require_masked(self):
        require(_INTERRUPT not in chip.enabled, "ubluepy's interrupt could allocate while Python does")

    def start(self, advertisement):
        self.advertisement = advertisement
        self._due_us = self._due_us if self.is_connected else world.now_us + _FIRST_EVENT_US - 600
        self._is_on_air = False

    def stop(self):
        self.advertisement = None
        if self._is_on_air:
            self.command("stop_advertising")

    def command(self, *words):
        desktop.append("commands", json.dumps((world.now_us,) * wiring["lockstep"] + words) + "\n")
        while wiring["lockstep"] and not self._read_events():
            utime.sleep_ms(1)

    def next_us(self):
        due_us = self._due_us if self.is_connected or self.advertisement else None
        return min(self._events[0][0], due_us or self._events[0][0]) if self._events else due_us

    def step(self):
        if self._events and self._events[0][0] <= world.now_us:
            self._take(*self._events.pop(0)[1:])
            return
        self._due_us += _CONNECTION_US if self.is_connected else _ADVERTISING_US
        if self.advertisement:
            world.add("advertising_events", 1)
            if not self._is_on_air or wiring["lockstep"]:
                self._is_on_air = True
                self.command("advertise", self.advertisement[0].hex(), "", self.advertisement[1])
        if self.is_connected:
            world.add("sending_us" if self.queue else "listening_us", _CONNECTION_US)
            for _ in range(min(len(self.queue), _SENT_IN_AN_EVENT)):
                world.add("notified_bytes", len(self.queue[0]))
                self.command("notify", 1, self.queue.pop(0).hex())
            if wiring["lockstep"]:
                self.command("poll")

    def _take(self, event, handle=0, data=""):
        if event == "connected" and self.advertisement and self.advertisement[1]:
            self.is_connected, self.advertisement = True, None
            self._due_us = world.now_us + _CONNECTION_US
            self._unreported += [(16, 0, None), (80, 15, bytearray(b"\x01\x00"))]  # and it subscribes
        elif event == "disconnected" and self.is_connected:
            self.never_sent += len(self.queue)
            self.is_connected, self.is_leaving, self.queue = False, False, []
            self._unreported.append((17, 0, None))
        elif event == "written" and self.is_connected:
            require(len(data) <= 40, "the MTU is 23")
            self._unreported.append((80, 12, bytearray(bytes.fromhex(data))))

    def _read_events(self):
        """True at the end of an answer in lockstep."""
        while count := desktop.readinto("events", self._place, self._line):
            line, end, _ = bytes(self._line[:count]).partition(b"\n")
            if not end:
                break
            self._place += len(line) + 1
            event = json.loads(line)
            if not event:
                return True
            self._events.append(event if wiring["lockstep"] else [world.now_us] + event)
        return False

    def _let_in(self, waited_ms):
        if not wiring["lockstep"] and self.is_busy():
            utime.sleep_ms(8 * waited_ms)  # the desktop is slower than a radio
            self._read_events()
        while self._unreported and _INTERRUPT in chip.enabled:
            event = self._unreported.pop(0)
            self.believes_advertising &= event[0] != 16
            self.handler(*event)


_softdevice = _SoftDevice()


def enable_stack():
    with world:
        require(not _softdevice.is_busy(), "ble_drv.c would forget what the radio is doing")
        _softdevice.never_sent = 0
        wiring["softdevice"] = True
        chip.enabled.add(_INTERRUPT)


def sd_ble_gap_disconnect(handle, reason):
    with world:
        require(reason in (0x13, 0x3B), "the SoftDevice takes no other reason")
        if _softdevice.is_connected and not _softdevice.is_leaving:
            _softdevice.is_leaving = True
            log("dropped", len(_softdevice.queue))
            _softdevice.command("disconnect")


def UUID(text):
    return bytes(reversed(bytes.fromhex(text.replace("-", ""))))


class Characteristic:
    PROP_WRITE_WO_RESP, PROP_NOTIFY, ATTR_CCCD = 4, 16, 1

    def __init__(self, uuid, *, props, attrs=0):
        require(attrs == self.ATTR_CCCD or not props & self.PROP_NOTIFY, "nobody could subscribe")
        self.description = uuid.hex(), props

    def write(self, data):
        with world:
            _softdevice.require_masked()
            require(len(data) <= 20, "a characteristic holds 20 bytes")
            require(_softdevice.never_sent + len(_softdevice.queue) <= _QUEUE, "ble_drv.c spins for ever")
            if not _softdevice.is_connected or len(_softdevice.queue) >= _QUEUE:
                raise OSError("Can not notify attribute value")
            _softdevice.queue.append(bytes(data))


class Service:
    def __init__(self, uuid):
        self.uuid, self.characteristics = uuid, []

    def addCharacteristic(self, characteristic):
        self.characteristics.append(characteristic.description)


class Peripheral:
    def addService(self, service):
        with world:
            _softdevice.command("active", True)
            _softdevice.command("prefer_mtu", 23)
            _softdevice.command("register", service.uuid.hex(), service.characteristics)

    def setConnectionHandler(self, handler):
        _softdevice.handler = handler

    def advertise(self, *, data, connectable):
        with world:
            _softdevice.require_masked()
            require(len(data) <= 31, "can't fit data into advertisement packet")
            require(
                not _softdevice.advertisement, "the SoftDevice refuses new parameters while it advertises"
            )
            if connectable and _softdevice.is_connected:
                raise OSError("Can not start advertisement")
            _softdevice.start((bytes(data), connectable))
            _softdevice.believes_advertising = True

    def advertise_stop(self):
        with world:
            if _softdevice.believes_advertising:
                if not _softdevice.advertisement:
                    raise OSError("Can not stop advertisement")
                _softdevice.stop()
            _softdevice.believes_advertising = False

    def disconnect(self):
        """As in the port, it does nothing."""
