"""Seals packets as Bluetooth's link layer does: AES-CCM, under a key made from both ends' nonces.

It needs only the AES block cipher. `aes` is `cryptolib.aes`, or a class that acts like it.
"""

from struct import pack_into

from specinf_node.compat import const, micropython, ptr8
from specinf_node.protocol.wire import INVALID, copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import Aes

TAG_BYTES = const(8)
OVERHEAD = const(TAG_BYTES + 1)  # and the packet counter's low byte

_ECB = const(1)
_BLOCK = const(16)
_NONCE_BYTES = const(13)
_COUNTER_FLAGS = const(0x01)  # lengths take two bytes
_HAS_HEADER = const(0x40)


@micropython.viper
def _xor(target: ptr8, at: int, source: ptr8, start: int, count: int) -> int:
    """At most a block. Returns zero only if the two were equal, and takes the same time either way."""
    if count > _BLOCK:
        count = _BLOCK
    difference = 0
    while count:
        byte = target[at] ^ source[start]
        target[at] = byte
        difference |= byte
        at += 1
        start += 1
        count -= 1
    return difference


class Ccm:
    """RFC 3610, in place, for a header of at most 14 bytes and a message of at most 255."""

    def __init__(self, aes: "type[Aes]", key: "bytes | bytearray", tag_bytes: int = TAG_BYTES) -> None:
        self.nonce = bytearray(_NONCE_BYTES)
        self._tag_bytes = tag_bytes
        self._mac_flags = _COUNTER_FLAGS | (tag_bytes - 2) // 2 << 3
        self._encrypt = aes(key, _ECB).encrypt
        self._mac = bytearray(_BLOCK)
        self._pad = bytearray(_BLOCK)
        self._block = bytearray(_BLOCK)  # flags, the nonce, and a length or a block's number

    def seal(self, data: bytearray, header: int, stop: int) -> None:
        """Encrypt `data[header:stop]`, and put after it a tag that covers the header too."""
        copy(self._block, 1, self.nonce, 0, _NONCE_BYTES)
        self._authenticate(data, header, stop)
        self._crypt(data, header, stop)
        copy(data, stop, self._mac, 0, self._tag_bytes)

    def open(self, data: bytearray, header: int, stop: int) -> bool:
        """Decrypt `data[header:stop]`, and say whether the tag after it is right."""
        copy(self._block, 1, self.nonce, 0, _NONCE_BYTES)
        self._crypt(data, header, stop)
        self._authenticate(data, header, stop)
        return not _xor(self._mac, 0, data, stop, self._tag_bytes)

    def _authenticate(self, data: bytearray, header: int, stop: int) -> None:
        encrypt, block, mac = self._encrypt, self._block, self._mac
        block[0] = self._mac_flags | (_HAS_HEADER if header else 0)
        block[15] = stop - header
        encrypt(block, mac)
        if header:
            mac[1] ^= header
            _xor(mac, 2, data, 0, header)
            encrypt(mac, mac)
        for at in range(header, stop, _BLOCK):
            _xor(mac, 0, data, at, stop - at)
            encrypt(mac, mac)
        block[0] = _COUNTER_FLAGS
        block[15] = 0
        encrypt(block, self._pad)
        _xor(mac, 0, self._pad, 0, TAG_BYTES)

    def _crypt(self, data: bytearray, start: int, stop: int) -> None:
        encrypt, block, pad = self._encrypt, self._block, self._pad
        block[0] = _COUNTER_FLAGS
        block[15] = 0
        for at in range(start, stop, _BLOCK):
            block[15] += 1
            encrypt(block, pad)
            _xor(data, at, pad, 0, stop - at)


def encrypted(aes: "type[Aes]", key: bytes, block: bytes) -> bytearray:
    result = bytearray(block)
    aes(key, _ECB).encrypt(result, result)
    return result


def session_key(aes: "type[Aes]", key: bytes, node_nonce: bytes, host_nonce: bytes) -> bytearray:
    return encrypted(aes, key, node_nonce + host_nonce)


class Cipher:
    """One end of a session. Each direction counts its packets, and no count is accepted twice."""

    def __init__(self, aes: "type[Aes]", key: "bytes | bytearray", at_node: bool) -> None:
        self._ccm = Ccm(aes, key)
        self._at_node = at_node
        self._sent = self._expected = 0

    def seal(self, body: bytearray, clear: int, count: int) -> int:
        pack_into("<BQ", self._ccm.nonce, 0, self._at_node, self._sent)
        self._ccm.seal(body, clear, count)
        body[count + TAG_BYTES] = self._sent & 255
        self._sent += 1
        return count + OVERHEAD

    def open(self, body: bytearray, clear: int, count: int) -> int:
        stop = count - OVERHEAD
        if stop < max(clear, 1):
            return INVALID
        # A replayed packet is taken for a later one with the same low byte, so its tag is wrong.
        number = self._expected + (body[count - 1] - self._expected & 255)
        pack_into("<BQ", self._ccm.nonce, 0, not self._at_node, number)
        if not self._ccm.open(body, clear, stop):
            return INVALID
        self._expected = number + 1
        return stop
