"""Packets as lines on a byte stream, for both ends: START, the escaped body and checksum, a line feed.

No line holds 0x01-0x05, which belong to MicroPython's REPL, and whatever lies between lines is text.
The checksum is Bluetooth's CRC-24, exclusive-ored with a salt that names the session.
"""

from array import array

from specinf_node.compat import const, micropython, ptr8, ptr32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.protocol.security import Cipher

START = const(0x06)
END = const(0x0A)
CHECKSUM_BYTES = const(3)
MAX_BODY = const(253)
BODY_ROOM = const(MAX_BODY + CHECKSUM_BYTES)
MAX_LINE = const(2 * BODY_ROOM + 2)
INVALID = const(-1)

_ESCAPE = const(0x07)
_ESCAPED = const(0x40)  # flipped in the byte after an escape
_WHITENING = const(0xA0)  # flipped in every byte, so that small numbers need no escape
_CRC_START = const(0xAAAAAA)
_CRC_POLYNOMIAL = const(0xDA6000)


@micropython.viper
def _fill_crc_table(table: ptr32) -> int:
    for byte in range(256):
        crc = byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * _CRC_POLYNOMIAL
        table[byte] = crc
    return 0


_CRC_TABLE = array("i", bytearray(4 * 256))
_fill_crc_table(_CRC_TABLE)


@micropython.viper
def checksum(data: ptr8, count: int) -> int:
    table = ptr32(_CRC_TABLE)
    crc = _CRC_START
    index = 0
    while index < count:  # in viper, quicker than `for`
        crc = crc >> 8 ^ table[(crc ^ data[index]) & 255]
        index += 1
    return crc


@micropython.viper
def frame(body: ptr8, count: int, check: int, line: ptr8) -> int:
    """Make a line of `body[:count]` and its salted checksum, and return the line's length."""
    body[count] = check & 255
    body[count + 1] = check >> 8 & 255
    body[count + 2] = check >> 16
    line[0] = START
    count += CHECKSUM_BYTES
    at = 1
    index = 0
    while index < count:
        byte = body[index] ^ _WHITENING
        if byte <= END and (byte <= _ESCAPE or byte == END):  # most bytes take one comparison
            line[at] = _ESCAPE
            at += 1
            byte ^= _ESCAPED
        line[at] = byte
        at += 1
        index += 1
    line[at] = END
    return at + 1


@micropython.viper
def gather(data: ptr8, stop: int, cursor: ptr32, escaped: ptr8, room: int) -> int:
    """Collect the next line of `data[:stop]`, and return its length once it is whole; else 0.

    `cursor` carries the place in `data` and the length so far, which is INVALID outside a line.
    """
    length = cursor[1]
    for at in range(cursor[0], stop):
        byte = data[at]
        if byte == START:
            length = 0
        elif byte == END and length > 0:
            cursor[0] = at + 1
            cursor[1] = INVALID
            return length
        elif length >= 0 and length < room:
            escaped[length] = byte
            length += 1
        else:
            length = INVALID
    cursor[0] = stop
    cursor[1] = length
    return 0


@micropython.viper
def unframe(escaped: ptr8, length: int, body: ptr8, room: int) -> int:
    """Undo the escapes of what lay between START and END. Returns the body's length, or INVALID."""
    count = 0
    flip = _WHITENING
    for index in range(length):
        byte = escaped[index]
        if byte == _ESCAPE:
            flip = _WHITENING ^ _ESCAPED
        elif count == room:
            return INVALID
        else:
            body[count] = byte ^ flip
            count += 1
            flip = _WHITENING
    if count <= CHECKSUM_BYTES:
        return INVALID
    return count - CHECKSUM_BYTES


@micropython.viper
def salt_of(body: ptr8, count: int) -> int:
    """The salt that an unframed body was sent with. Corruption makes it a number that nobody uses."""
    return int(checksum(body, count)) ^ body[count] ^ body[count + 1] << 8 ^ body[count + 2] << 16


@micropython.viper
def copy(target: ptr8, at: int, source: ptr8, start: int, count: int) -> int:
    """A slice assignment that allocates nothing. Returns where it ends in `target`."""
    while count > 3:
        target[at] = source[start]
        target[at + 1] = source[start + 1]
        target[at + 2] = source[start + 2]
        target[at + 3] = source[start + 3]
        at += 4
        start += 4
        count -= 4
    for index in range(count):
        target[at + index] = source[start + index]
    return at + count


class Channel:
    """Frames the packets of one session, and seals them if it has a cipher."""

    def __init__(self, salt: int, cipher: "Cipher | None" = None) -> None:
        self.salt = salt
        self.cipher = cipher

    def frame(self, body: bytearray, count: int, line: bytearray, clear: int = 0) -> int:
        """Make a line of `body[:count]`, whose first `clear` bytes stay readable. It spoils `body`."""
        if self.cipher:
            count = self.cipher.seal(body, clear, count)
        return frame(body, count, checksum(body, count) ^ self.salt, line)

    def open(self, body: bytearray, count: int, clear: int = 0) -> int:
        """The length of a body that came with this salt, or INVALID if it is forged or replayed."""
        return self.cipher.open(body, clear, count) if self.cipher else count
