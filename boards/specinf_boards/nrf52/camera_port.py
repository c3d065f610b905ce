"""Powers and clocks an HM01B0, and takes its frames in through the SPI slave, two lines at a time.

The sensor sends one bit for each cycle of its 8 MHz clock, and its pixel clock runs only during a line. The
clock, the SPI mode and the use of the slave follow lab11/permamote (software/libraries/hm01b0.c). That board
selects the slave with an inverted line-valid signal, and loses each line's first two bits. Here a pin of
ours, wired to another, selects it well before a pair of lines, and hardware deselects it at their end:

    TIMER3 ----------------------> toggles the sensor's clock
    line-valid falls --> TIMER4 -+-> at every second count, raises the select, which ends the transfer
                                 '-> TIMER2 counts the pairs

Between two pairs the core has the line's blanking, 76 us, to give the slave its next buffer. If the radio
holds it up, that pair arrives short, and the count says which rows were lost. "PS" is Nordic's nRF52840
Product Specification.
"""

import time

import machine
from machine import lightsleep, mem32
from uctypes import addressof

from specinf_boards.nrf52 import chip
from specinf_boards.nrf52 import registers as r
from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LINE_BYTES = const(324)  # 320 pixels, and a border of 2
ROWS = const(120)  # pairs of lines, after the border's

_BORDER = const(2)
_PAIR_BYTES = const(2 * LINE_BYTES)
_SLOT_BYTES = const(_PAIR_BYTES + 4)  # so that a transfer which is too long shows
_PPI_CLOCK = const(0b001)
_PPI_LINES = const(0b110)
_TIMEOUT_MS = const(400)  # twice a frame at the longest exposure
_I2C_HZ = const(400_000)


class CameraPort:
    def __init__(
        self,
        *,
        power: int,
        scl: int,
        sda: int,
        clock: int,
        pixel_clock: int,
        data: int,
        line_valid: int,
        select_out: int,
        select_in: int,
    ) -> None:
        """`power` is a pin of port 0, which feeds the whole camera board."""
        self.power, self.scl, self.sda, self.clock = power, scl, sda, clock
        self.pixel_clock, self.data, self.line_valid = pixel_clock, data, line_valid
        self.select_out, self.select_in = select_out, select_in
        self.received = 0  # bytes, in the last transfer
        # Each slot starts 2 bytes in, so that the pixels after the border are aligned.
        self._buffer = bytearray(_BORDER + 2 * _SLOT_BYTES + _BORDER)
        self._slots = [memoryview(self._buffer)[2 * _BORDER + at :] for at in (0, _SLOT_BYTES)]

    def supply(self, on: bool) -> None:
        mem32[r.P0_OUTSET if on else r.P0_OUTCLR] = 1 << self.power
        chip.configure(
            self.power, r.P_PIN_CNF_DIR_Output | r.P_PIN_CNF_INPUT_Disconnect | r.P_PIN_CNF_DRIVE_H0H1
        )

    def switch_on(self) -> "machine.I2C":
        """Power comes first, or the clock would feed the sensor through its input."""
        self.supply(True)
        time.sleep_ms(2)
        chip.configure(self.clock, r.P_PIN_CNF_INPUT_Disconnect | r.P_PIN_CNF_DRIVE_H0H1)
        _give_pin(r.GPIOTE_CONFIG0, self.clock, r.GPIOTE_CONFIG_MODE_Task | r.GPIOTE_CONFIG_POLARITY_Toggle)
        mem32[r.PPI_CH0_EEP] = r.TIMER3_EVENTS_COMPARE0
        mem32[r.PPI_CH0_TEP] = r.GPIOTE_TASKS_OUT0
        mem32[r.PPI_CHENSET] = _PPI_CLOCK
        mem32[r.TIMER3_MODE] = r.TIMER_MODE_MODE_Timer
        mem32[r.TIMER3_PRESCALER] = 0  # 16 MHz, and each tick is an edge
        mem32[r.TIMER3_CC0] = 1
        mem32[r.TIMER3_SHORTS] = r.TIMER_SHORTS_COMPARE0_CLEAR_Enabled
        mem32[r.TIMER3_TASKS_CLEAR] = 1
        mem32[r.TIMER3_TASKS_START] = 1
        time.sleep_ms(2)
        return machine.I2C(0, scl=machine.Pin(self.scl), sda=machine.Pin(self.sda), freq=_I2C_HZ)

    def switch_off(self) -> None:
        """Safe at any point of a capture. No pin is left to feed the sensor."""
        chip.tick_in(1)
        mem32[r.PPI_CHENCLR] = _PPI_CLOCK | _PPI_LINES
        # STOP would leave a timer drawing current (Nordic's nRF52840 anomaly 78).
        mem32[r.TIMER2_TASKS_SHUTDOWN] = mem32[r.TIMER3_TASKS_SHUTDOWN] = mem32[r.TIMER4_TASKS_SHUTDOWN] = 1
        mem32[r.SPIS2_INTENCLR] = r.SPIS_INTENSET_END_Set
        mem32[r.SPIS2_ENABLE] = 0
        mem32[r.GPIOTE_CONFIG0] = mem32[r.GPIOTE_CONFIG1] = mem32[r.GPIOTE_CONFIG2] = 0
        mem32[r.TWI0_ENABLE] = 0  # machine.I2C leaves it on after an error (modules/machine/i2c.c)
        chip.disconnect(self.scl, self.sda, self.clock, self.pixel_clock, self.data, self.line_valid)
        chip.disconnect(self.select_out, self.select_in)
        self.supply(False)

    def listen(self) -> None:
        """Be ready for a frame's first line. Call it before the sensor starts (PS, "SPIS" and "PPI")."""
        chip.configure(self.data, r.P_PIN_CNF_INPUT_Connect)
        self._pull_signals(r.P_PIN_CNF_PULL_Pulldown)  # the sensor may not drive them until it streams
        # The select only pulls down, since the same wire is grounded for safe mode.
        chip.configure(self.select_in, r.P_PIN_CNF_PULL_Pullup)
        chip.configure(self.select_out, r.P_PIN_CNF_PULL_Pullup | r.P_PIN_CNF_DRIVE_S0D1)
        _give_pin(r.GPIOTE_CONFIG2, self.select_out, r.GPIOTE_CONFIG_MODE_Task | r.GPIOTE_CONFIG_OUTINIT_High)
        _give_pin(
            r.GPIOTE_CONFIG1, self.line_valid, r.GPIOTE_CONFIG_MODE_Event | r.GPIOTE_CONFIG_POLARITY_HiToLo
        )

        mem32[r.TIMER2_MODE] = mem32[r.TIMER4_MODE] = r.TIMER_MODE_MODE_LowPowerCounter
        mem32[r.TIMER4_CC0] = 2
        mem32[r.TIMER4_SHORTS] = r.TIMER_SHORTS_COMPARE0_CLEAR_Enabled
        mem32[r.TIMER2_TASKS_CLEAR] = mem32[r.TIMER4_TASKS_CLEAR] = 1
        mem32[r.TIMER2_TASKS_START] = mem32[r.TIMER4_TASKS_START] = 1
        mem32[r.PPI_CH1_EEP] = r.GPIOTE_EVENTS_IN1
        mem32[r.PPI_CH1_TEP] = r.TIMER4_TASKS_COUNT
        mem32[r.PPI_CH2_EEP] = r.TIMER4_EVENTS_COMPARE0
        mem32[r.PPI_CH2_TEP] = r.GPIOTE_TASKS_SET2
        mem32[r.PPI_FORK2_TEP] = r.TIMER2_TASKS_COUNT
        mem32[r.PPI_CHENSET] = _PPI_LINES

        mem32[r.SPIS2_PSEL_SCK] = self.pixel_clock
        mem32[r.SPIS2_PSEL_MOSI] = self.data
        mem32[r.SPIS2_PSEL_CSN] = self.select_in
        mem32[r.SPIS2_CONFIG] = r.SPIS_CONFIG_CPHA_Trailing  # mode 1, the top bit first
        mem32[r.SPIS2_SHORTS] = r.SPIS_SHORTS_END_ACQUIRE_Enabled
        mem32[r.SPIS2_EVENTS_END] = 0
        mem32[r.ARM_ICPR1] = 1 << r.SPIM2_SPIS2_SPI2_IRQn - 32
        mem32[r.SPIS2_INTENSET] = r.SPIS_INTENSET_END_Set
        mem32[r.SPIS2_ENABLE] = r.SPIS_ENABLE_ENABLE_Enabled
        chip.run_task(r.SPIS2_TASKS_ACQUIRE, r.SPIS2_EVENTS_ACQUIRED)
        mem32[r.SPIS2_RXD_PTR] = addressof(self._buffer) + _BORDER
        mem32[r.SPIS2_RXD_MAXCNT] = _SLOT_BYTES
        mem32[r.SPIS2_TASKS_RELEASE] = 1
        mem32[r.GPIOTE_TASKS_CLR2] = 1

    def receive(
        self, take: "Callable[..., object]", view: bytearray, tables: bytearray, arrived: bytearray
    ) -> None:
        """Call `take(lines, view, row, tables)` for each whole row, and mark it in `arrived`.

        It ends early if the lines stop coming. Nothing here allocates, so no collection starts.
        """
        # Locals, since they are the quickest thing that bytecode can read.
        memory, slots = mem32, self._slots
        end, pointer, release, select = (
            r.SPIS2_EVENTS_END,
            r.SPIS2_RXD_PTR,
            r.SPIS2_TASKS_RELEASE,
            r.GPIOTE_TASKS_CLR2,
        )
        pending, interrupt = r.ARM_ICPR1, 1 << r.SPIM2_SPIS2_SPI2_IRQn - 32
        capture, count, amount = r.TIMER2_TASKS_CAPTURE0, r.TIMER2_CC0, r.SPIS2_RXD_AMOUNT
        first_slot = addressof(self._buffer) + _BORDER
        slot, row = 0, -1  # of the transfer that is open; the first is the border
        started = time.ticks_ms()
        chip.tick_in(_TIMEOUT_MS + 1)  # so that only the lines wake the core
        while row < ROWS:
            next_slot = first_slot if slot else first_slot + _SLOT_BYTES
            lightsleep()
            if not memory[end]:
                if time.ticks_diff(time.ticks_ms(), started) >= _TIMEOUT_MS:
                    return
                continue
            memory[pointer] = next_slot
            memory[release] = 1
            memory[select] = 1
            memory[end] = 0
            memory[pending] = interrupt
            memory[capture] = 1
            next_row = memory[count] - 1
            received = self.received = memory[amount]
            if row < 0:
                self._pull_signals(0)  # each pull would now draw 0.2 mA
            # The select rises so soon after the last bit that the border's last byte may be dropped.
            elif received == _PAIR_BYTES or received == _PAIR_BYTES - 1:
                take(slots[slot], view, row, tables)
                arrived[row] = 1
            slot ^= 1
            row = next_row

    def pairs_counted(self) -> int:
        mem32[r.TIMER2_TASKS_CAPTURE0] = 1
        return mem32[r.TIMER2_CC0]

    def _pull_signals(self, pull: int) -> None:
        chip.configure(self.pixel_clock, r.P_PIN_CNF_INPUT_Connect | pull)
        chip.configure(self.line_valid, r.P_PIN_CNF_INPUT_Connect | pull)


def _give_pin(channel: int, pin: int, configuration: int) -> None:
    mem32[channel] = pin << r.GPIOTE_CONFIG_PSEL_Pos | configuration
