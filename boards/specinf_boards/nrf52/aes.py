"""The part of `cryptolib.aes` that a node uses, on the chip's own AES, which the SoftDevice owns."""

import ble

from specinf_boards.nrf52.svc import sd_ecb_block_encrypt
from specinf_node.protocol.wire import copy


class Aes:
    def __init__(self, key: "bytes | bytearray", mode: int) -> None:
        self._data = bytearray(key) + bytearray(32)

    def encrypt(self, source: bytearray, target: bytearray) -> None:
        """One block."""
        copy(self._data, 16, source, 0, 16)
        while sd_ecb_block_encrypt(self._data):
            if ble.enabled():
                raise OSError("the SoftDevice did not encrypt")
            ble.enable()  # a soft reset has stopped it (main.c)
        copy(target, 0, self._data, 32, 16)
