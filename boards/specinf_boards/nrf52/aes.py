"""The part of `cryptolib.aes` that a node uses, on the chip's own AES, which the SoftDevice owns."""

import ble

from specinf_boards.nrf52.svc import sd_ecb_block_encrypt
from specinf_node.compat import micropython, ptr32


@micropython.viper
def _copy_block(target: ptr32, at: int, source: ptr32, start: int) -> int:
    """`at` and `start` count words."""
    for word in range(4):
        target[at + word] = source[start + word]
    return 0


class Aes:
    def __init__(self, key: "bytes | bytearray", mode: int) -> None:
        self._data = bytearray(key) + bytearray(32)

    def encrypt(self, source: bytearray, target: bytearray) -> None:
        """One block."""
        _copy_block(self._data, 4, source, 0)
        while sd_ecb_block_encrypt(self._data):
            if ble.enabled():
                raise OSError("the SoftDevice did not encrypt")
            ble.enable()  # a soft reset has stopped it (main.c)
        _copy_block(target, 0, self._data, 8)
