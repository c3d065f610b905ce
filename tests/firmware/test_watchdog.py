"""main.py's watchdog, on real MicroPython."""

import time

from specinf_host.model import Model
from specinf_tools.flashing.bundle import Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from support.emulator import start_emulator

HANGS = b"""\
from specinf_boards import assembly
assembly.START_MS = 1500
def make_node(board):
    print("hanging")
    while True:
        pass
assembly.make_node = make_node
import real_main
"""


def test_a_hung_node_restarts_until_a_tool_stops_it():
    files = bundle_files(Setup(Driver.load("emulator"), Model.load("cifar10")))
    with start_emulator(files | {"main.py": HANGS, "real_main.py": files["main.py"]}) as board:
        board.read_until(b"hanging")
        board.read_until(b"hanging")
        board.write(b"\x03")
        board.read_until(b"KeyboardInterrupt")
        board.write(b"mark = 'still' + ' here'\r")
        time.sleep(2)
        board.write(b"mark\r")
        board.read_until(b"'still here'", 20)
