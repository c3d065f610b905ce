"""The Arduino Nicla Vision, with OpenMV's firmware."""

from specinf_boards.openmv import OpenMvBoard


class Board(OpenMvBoard):
    MACHINE = "Arduino Nicla Vision"
    HEAP_KB = (30, 63, 276)
    DISK_KB = 11264
    LINKED = True
    HAS_BLE = True
    LARGEST_SIDE = 240
    TRIGGER_PINS = {"D1": "D1", "D2": "D2"}

    SAFE_PIN = "A1"  # D0 to D3 are behind a level shifter, which a pull-up cannot move
    VOLTAGE_PIN = "A0"
    FULL_SCALE_MV = 7200  # the pin takes 1.8 V at most, so the divider is of 4
    RETAINED_ADDRESS = 0x58004054  # the RTC's backup registers 1 to 3; the bootloader has register 0
    I2C_PINS = ("SCL", "SDA")
    JPEG_FROM_BAYER = True

    open_storage = OpenMvBoard.storage_on_stm32
