"""The twelve bytes that survive a deep sleep: eight for the gate, 18 bits for the loop, and a checksum."""

from specinf_node.compat import const
from specinf_node.protocol.wire import checksum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import Board

RETAINED_BYTES = const(12)
LOST = const(-1)

_NUMBER_AT = const(8)


def save(board: "Board", retained: bytearray, number: int) -> None:
    retained[_NUMBER_AT] = number & 255
    retained[_NUMBER_AT + 1] = number >> 8 & 255
    retained[_NUMBER_AT + 2] = number >> 16
    check = checksum(retained, RETAINED_BYTES - 1)
    retained[_NUMBER_AT + 2] |= check & 252
    retained[_NUMBER_AT + 3] = check >> 8 & 255
    board.save_retained(retained)


def load(board: "Board", retained: bytearray) -> int:
    """The loop's number, or LOST after a loss of power, a reset or a crash."""
    board.load_retained(retained)
    check = retained[_NUMBER_AT + 2] & 252 | retained[_NUMBER_AT + 3] << 8
    retained[_NUMBER_AT + 2] &= 3
    if checksum(retained, RETAINED_BYTES - 1) & 0xFFFC != check:
        return LOST
    return retained[_NUMBER_AT] | retained[_NUMBER_AT + 1] << 8 | retained[_NUMBER_AT + 2] << 16


def invalidate(board: "Board") -> None:
    """They hold for one wake only: after a crash they would describe a time long past."""
    board.save_retained(bytearray(b"\xff" * RETAINED_BYTES))


def woke_from_deep_sleep(board: "Board") -> bool:
    """Ask before making the node. False after a loss of power, a reset or a crash."""
    return load(board, bytearray(RETAINED_BYTES)) != LOST
