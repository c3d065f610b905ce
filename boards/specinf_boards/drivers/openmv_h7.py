"""The OpenMV Cam H7."""

from specinf_boards.openmv import OpenMvBoard


class Board(OpenMvBoard):
    MACHINE = "OPENMV4 "
    HEAP_KB = (64, 264)
    DISK_KB = 128
    LINKED = True
    HAS_BLE = False
    LARGEST_SIDE = 240
    TRIGGER_PINS = {"P7": "P7", "P8": "P8"}

    SAFE_PIN = "P9"
    VOLTAGE_PIN = "P6"
    RETAINED_ADDRESS = 0x58004054  # the RTC's backup registers 1 to 3
    I2C_PINS = ("P4", "P5")
    JPEG_FROM_BAYER = True
