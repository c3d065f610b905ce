"""The link over `ubluepy`, the nrf port's binding of Nordic's SoftDevice. Paths are in that port.

`ubluepy` calls Python straight from the SoftDevice's interrupt, and allocates there without a lock
(modules/ubluepy/ubluepy_peripheral.c). That could ruin the heap, so while the radio is in use the interrupt
is let in only by `_idle`.
"""

import struct
import time

import ble
import ubluepy
from machine import mem32

from specinf_boards.links import gatt
from specinf_boards.links.radio import RadioLink, field, ms_since
from specinf_boards.nrf52 import registers as r
from specinf_boards.nrf52.svc import sd_ble_gap_disconnect
from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONNECTED = const(16)
_DISCONNECTED = const(17)
_WRITTEN = const(80)
_USER_ENDED = const(0x13)  # the reason for a disconnection

_EVENT_MS = const(12)  # in which an advertising event has left: Bluetooth's random 10, and the packets
_DISCONNECT_MS = const(4100)  # the supervision timeout that drivers/bluetooth/ble_drv.c asks for
_INBOX_BYTES = const(512)


class SoftDeviceLink(RadioLink):
    POLL_MS = 12  # half a connection interval: looking more often would only cost energy

    def __init__(self, name: str, connect_ms: int) -> None:
        super().__init__(name, connect_ms)
        self._peripheral: "Any" = None
        self._inbox = b""
        self._has_notified = False
        self._connections = 0

    def address(self) -> bytes:
        """The SoftDevice's own: the factory's random number, with its top two bits set."""
        high, low = mem32[r.FICR_DEVICEADDR1] & 0xFFFF, mem32[r.FICR_DEVICEADDR0] & 0xFFFFFFFF
        return struct.pack(">HI", high | 0xC000, low)

    def _switch_on(self) -> "Any":
        _hold_events()
        if not self._peripheral:
            characteristic = ubluepy.Characteristic
            service = ubluepy.Service(ubluepy.UUID(gatt.SERVICE))
            to_node = characteristic(ubluepy.UUID(gatt.TO_NODE), props=characteristic.PROP_WRITE_WO_RESP)
            self._to_host = characteristic(
                ubluepy.UUID(gatt.TO_HOST), props=characteristic.PROP_NOTIFY, attrs=characteristic.ATTR_CCCD
            )
            service.addCharacteristic(to_node)
            service.addCharacteristic(self._to_host)
            self._peripheral = ubluepy.Peripheral()
            self._peripheral.addService(service)
            self._peripheral.setConnectionHandler(self._on_event)
        return self._peripheral

    def _switch_off(self) -> None:
        """The SoftDevice draws nothing while it is idle, and USB and the disk need its events."""
        if self._peripheral:
            self._stop_advertising()
            started = time.ticks_ms()
            while self._central is not None and ms_since(started) < _DISCONNECT_MS:
                self._disconnect()  # again, for a central that came as the advertising stopped
                self._idle(3 * self.POLL_MS)
        mem32[r.ARM_ISER0] = 1 << r.SWI2_EGU2_IRQn

    def _tend(self) -> None:
        if self._peripheral:
            self._idle(0)
        super()._tend()

    def _idle(self, duration_ms: int) -> None:
        mem32[r.ARM_ISER0] = 1 << r.SWI2_EGU2_IRQn
        time.sleep_ms(duration_ms)
        _hold_events()

    def _advertise_name(self, flags_and_name: bytes) -> None:
        self._advertise(flags_and_name + field(gatt.MANUFACTURER, gatt.CALL))  # there is no scan response

    def _send_copies(self, advertisement: bytes) -> None:
        """The interval is fixed at 100 ms, so each copy is a fresh start."""
        for _ in range(gatt.COPIES):
            self._advertise(advertisement)
            self._idle(_EVENT_MS)
            self._stop_advertising()

    def _advertise(self, advertisement: bytes) -> None:
        if self._has_notified and self._central is None:
            # Notifications that died with the last connection stay counted as unsent, and ble_drv.c spins
            # for ever once that count passes 10. Enabling the stack again does nothing but reset it.
            ble.enable()
            self._has_notified = False
        try:
            self._switch_on().advertise(data=advertisement, connectable=self._central is None)
        except OSError:
            if not self._finds_connection():
                raise

    def _stop_advertising(self) -> None:
        try:
            self._peripheral.advertise_stop()
        except OSError:
            if not self._finds_connection():
                raise

    def _finds_connection(self) -> bool:
        """Whether a central had connected, unknown to us. The SoftDevice then refuses calls to advertise."""
        before = self._connections
        self._idle(2)
        return self._connections != before

    def _take_written(self) -> bytes:
        written, self._inbox = self._inbox, b""
        return written

    def _notify(self, data: memoryview) -> bool:
        self._idle(0)  # the driver spins for ever if it counts too many notifications as unsent
        self._has_notified = True
        try:
            self._to_host.write(data)
        except OSError:  # the queue is full, or the central has just gone
            return False
        return True

    def _disconnect(self) -> None:
        sd_ble_gap_disconnect(self._central, _USER_ENDED)

    def _on_event(self, event: int, handle: int, data: "Any") -> None:
        if event == _CONNECTED:
            self._connections += 1
            self._on_connect(handle)
        elif event == _DISCONNECTED:
            self._inbox = b""
            self._on_disconnect()
        # The only other thing to write is the subscription. `ubluepy` hides handles, but a frame is longer.
        elif event == _WRITTEN and (self._subscribed or len(data) > 2) and len(self._inbox) < _INBOX_BYTES:
            self._inbox += data
            self._on_write()


def _hold_events() -> None:
    mem32[r.ARM_ICER0] = 1 << r.SWI2_EGU2_IRQn
