"""Runs on a board that lives on its capacitor, and notes how far each kind of work makes the voltage fall."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MARKER = "specinf measured"
_FALL_MV = 60  # that is enough for a kind of work
_MOST_WORK_MS = 120_000
_BATCH_MS = 250  # between readings, which cost a little themselves
_REST_MS = 1000  # for the drop across the capacitor's resistance to go


def meter(board: "Any", node: "Any", unplug_ms: int, sleep_ms: int, least_mv: int) -> None:
    """Then print for ever each kind's millivolts before and after, its time and its count."""
    model, coefficients = node.model, node.ring[0]
    view = node.watcher.view if hasattr(node, "watcher") else node.pixels
    level = len(model.LEVELS) - 1

    def compute() -> int:
        model.transform(level, node.pixels, coefficients)
        for stage in range(model.STAGES):
            model.run_stage(level, stage, coefficients)
        return model.TRANSFORM_INSTRUCTIONS[level] + sum(model.STAGE_INSTRUCTIONS[level][: model.STAGES])

    def capture() -> int:
        board.capture(view)
        board.rest_camera(False)
        return 1

    def broadcast() -> int:
        board.link.broadcast(bytearray(b"\x02\x01\x06\x1b\xff\xff\xff" + bytes(24)), 31)
        return 1

    def sleep() -> int:
        board.sleep(sleep_ms // 8)
        return 1

    capture()  # the first one finds the exposure
    board.sleep(unplug_ms)
    results = {}
    kinds = [("compute", compute), ("capture", capture)] + [("broadcast", broadcast)] * board.link.broadcasts
    for name, work in kinds + [("sleep", sleep)]:  # noqa: RUF005
        results[name] = _run(board, work, sleep_ms if work is sleep else _MOST_WORK_MS, least_mv)
        if results[name][1] >= results[name][0] and work is compute:
            break  # something still feeds the capacitor
    while True:
        print(MARKER, results)
        board.sleep(2000)


def _run(
    board: "Any", work: "Callable[[], int]", most_ms: int, least_mv: int
) -> "tuple[float, float, int, int]":
    before_mv = _at_rest(board)
    started = board.ticks_ms()
    taken_ms = count = 0
    while taken_ms < most_ms and board.read_divider() > max(least_mv, before_mv - _FALL_MV):
        batch_ends_ms = taken_ms + _BATCH_MS
        while taken_ms < batch_ends_ms:
            count += work()
            taken_ms = (board.ticks_ms() - started) % (1 << 30)
    return before_mv, _at_rest(board), taken_ms, count


def _at_rest(board: "Any") -> float:
    board.sleep(_REST_MS)
    return sum(board.read_divider() for _ in range(16)) / 16
