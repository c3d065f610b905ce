"""Puts a node together from the settings that `bundle` wrote. It imports only what those call for."""

# ruff: noqa: E402
import gc
import time

# Imports leave garbage between what stays. Collecting often packs the heap, for the model's one large piece.
gc.threshold(8192)

# A call with more than a few variables takes its frame from the heap, which is searched from its start. Room
# that is kept there until the node is made spares each such call a search through all that the node holds.
_room = [None] * 512

import specinf_settings as settings
from specinf_driver import Board

from specinf_node.compat import const
from specinf_node.tasks.retained import woke_from_deep_sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_boards.base import BaseBoard, SleepingLink
    from specinf_node.interfaces import NodeModel
    from specinf_node.tasks.loop import Loop
    from specinf_node.tasks.sampling import SamplingNode


_MAINTENANCE_STEP_MS = const(10)
_MAINTENANCE_DROP_MV = const(50)
START_MS = 60_000  # in which the node must be made


def run(board: "BaseBoard") -> None:
    """The watchdog starts only after the tools have had their chance, and stops when Ctrl-C ends the node."""
    if board.in_safe_mode():
        print("specinf: the safe-mode pin is grounded, so the node has not started")
        return
    if not woke_from_deep_sleep(board):
        _wait_for_tools(board)
    try:
        board.set_watchdog(START_MS)
        board.node = make_node(board)
        board.node.run()
    finally:
        board.set_watchdog(0)


def make_board() -> "BaseBoard":
    """Cheap: the camera and the radio stay off until they are used."""
    link: "SleepingLink"
    if settings.BLE_NAME:
        link = Board.ble_link(settings.BLE_NAME, settings.CONNECT_MS)
    else:
        from specinf_boards.links.usb import UsbLink

        link = UsbLink()
    board = Board(link, settings.SHAPE, settings.COSTS is not None)
    board.rotate = settings.ROTATE
    if settings.TRIGGER is not None:
        board.use_trigger(settings.TRIGGER)
    return board


def make_node(board: "BaseBoard") -> "Loop | SamplingNode":
    node = _sampling_node(board, settings.SENSOR) if settings.SENSOR else _camera_node(board)
    gc.threshold(-1)
    _room.clear()
    board.link.session = lambda: node.uplink.channel
    return node


def _wait_for_tools(board: "BaseBoard") -> None:
    """Stay open to Ctrl-C for a while, but spend little of a capacitor, or a node never gets past dawn."""
    least_mv = board.millivolts() - _MAINTENANCE_DROP_MV
    for _ in range(board.MAINTENANCE_MS // _MAINTENANCE_STEP_MS):
        if board.millivolts() < least_mv:
            return
        time.sleep_ms(_MAINTENANCE_STEP_MS)


def _sampling_node(board: "BaseBoard", sensor: str) -> "SamplingNode":
    from specinf_boards.parts.sensors import SENSORS
    from specinf_node.tasks.sampling import SamplingNode

    return SamplingNode(board, SENSORS[sensor](board), settings.KEY)


def _camera_node(board: "BaseBoard") -> "Loop":
    # The model comes last, because every collection after it has to scan it.
    if settings.TASK == "watch":
        from specinf_node.energy.watching import WatchGate
        from specinf_node.tasks.watching import WatchingNode
    elif settings.TASK == "fuse":
        from specinf_node.energy.gate import Gate
        from specinf_node.tasks.streaming import StreamingNode
    else:
        from specinf_node.energy.gate import Gate
        from specinf_node.tasks.classifying import Node
    model: "NodeModel" = __import__("specinf_model")

    key, waits = settings.KEY, board.PLAYS_BACK
    if settings.TASK == "watch":
        watch_gate = WatchGate(model, settings.PERIOD_MS, settings.COSTS, board.has_trigger)
        return WatchingNode(
            board, model, watch_gate, key, None, waits, settings.ROTATE, settings.IGNORE, settings.BTHOME_KEY
        )
    gate = Gate(model, settings.PERIOD_MS, settings.COSTS)
    if settings.TASK == "fuse":
        return StreamingNode(board, model, gate, key, None, waits)
    return Node(board, model, gate, key, None, waits)
