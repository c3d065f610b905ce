"""Build the emulated board, unless the cache has it."""

import sys

from specinf_host.errors import UserError
from specinf_tools.emulator import firmware_image

try:
    print(firmware_image())
except UserError as error:
    sys.exit(str(error))
