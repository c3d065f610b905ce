"""Starts the node, and keeps the board within a tool's reach whatever goes wrong.

Nothing here writes a file, since a loss of power in a write can ruin the disk.
"""

import sys
import time

import machine

CRASH_PAUSE_MS = 5000
CRASH_SLEEP_MS = 60000

board = None
try:
    from specinf_boards.assembly import make_board, run

    board = make_board()
    run(board)
except Exception as error:
    sys.print_exception(error)
    try:
        if board and board.millivolts():
            board.deep_sleep(CRASH_SLEEP_MS)
    except Exception as second_error:
        sys.print_exception(second_error)
    time.sleep_ms(CRASH_PAUSE_MS)
    machine.reset()
