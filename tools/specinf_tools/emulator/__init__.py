"""An emulated Cortex-M4 that runs real MicroPython. `python -m specinf_tools.emulator` builds it."""

from specinf_tools.emulator.build import firmware_image
from specinf_tools.emulator.qemu import Emulator

__all__ = ["Emulator", "firmware_image"]
