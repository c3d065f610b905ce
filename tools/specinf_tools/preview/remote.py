"""A watching node on the emulated Cortex-M4, whose board is a virtual one on the desktop.

The node asks the desktop whenever it captures or waits, and time passes only then, as it does for a node on
the desktop. So the two must agree byte for byte, however slow the emulator is. Its count of instructions
runs from a capture to the end of the look at it, or to any later packet, and stops while it asks.
"""

import ast
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

from specinf_host.model import Model
from specinf_host.simulation.board import VirtualBoard
from specinf_node.vision.scanner import VIEW_HEIGHT, VIEW_WIDTH
from specinf_tools.compiler.mpy import compile_sources, package_sources
from specinf_tools.compiler.node_module import model_files
from specinf_tools.emulator import Emulator
from specinf_tools.flashing.memory import emulated_heap_bytes
from specinf_tools.flashing.romfs import rom_image

if TYPE_CHECKING:
    from specinf_tools.preview.watching import NodeOptions

_QUESTION = b"?"

_PROBE = """\
import gc
import sys
from time import ticks_cpu, ticks_diff

import desktop
import specinf_model
from specinf_node.energy.watching import WatchGate
from specinf_node.tasks.watching import WatchingNode


class Board:
    broadcasts = has_trigger = armed = False

    def __init__(self):
        self.link = self
        self.sent, self.received = [], []
        self.now = self.ticks = self.worked = 0
        self.started = ticks_cpu()

    def ask(self, *question):
        self.ticks += ticks_diff(ticks_cpu(), self.started)
        print("?" + repr((question, self.sent)))
        answer, self.now, received = eval(sys.stdin.readline())
        self.sent.clear()
        self.received += received
        if gc.mem_free() < 1 << 16:
            gc.collect()
        self.started = ticks_cpu()
        return answer

    def capture(self, view):
        captured = self.ask("capture") and desktop.readinto("view", 0, view) > 0
        self.ticks, self.started = 0, ticks_cpu()
        return captured

    def count_work(self):
        self.worked = self.ticks + ticks_diff(ticks_cpu(), self.started)

    def random(self, count):
        return self.ask("random", count)

    def wait(self, timeout_ms):
        self.ask("wait", timeout_ms)

    def readinto(self, buffer):
        if not self.received:
            return 0
        data = self.received.pop(0)
        count = min(len(data), len(buffer))
        buffer[:count] = data[:count]
        if count < len(data):
            self.received.insert(0, data[count:])
        return count

    def write(self, buffer, start, stop):
        self.sent.append(bytes(buffer[start:stop]))
        self.count_work()
        return stop - start

    def ticks_ms(self):
        return self.now

    def millivolts(self):
        return 0

    clock_s = millivolts

    def load_retained(self, _=None):
        pass

    save_retained = set_watchdog = open_storage = jpeg = load_retained


class Node(WatchingNode):
    def look(self, captured, triggered):
        WatchingNode.look(self, captured, triggered)
        self.board.count_work()


def run(period_ms, rotate, ignore, consults):
    board, gate = Board(), WatchGate(specinf_model, period_ms)
    node = Node(board, specinf_model, gate, wait_for_host=True, rotate=rotate, ignore=ignore)
    node.consults_host = consults
    while True:
        board.ask("pause", board.worked)
        board.worked = 0
        node.turn()
"""
# When QEMU counts, an instruction lasts 128 ns, and the timer ticks every 40.
_TICKS_AN_INSTRUCTION = 3.2


class RemoteNode:
    def __init__(self, model: Model, board: VirtualBoard[Any], options: "NodeOptions") -> None:
        self._board = board
        sources = package_sources("specinf_node") | {"probe.py": _PROBE}
        self._emulator = Emulator(
            {"main.py": f"import probe\nprobe.run(**{asdict(options)})"},
            rom=rom_image(compile_sources(sources) | model_files(model)),
            heap_bytes=2 * emulated_heap_bytes(model) + (1 << 18),
            exact=True,
        )

    def __enter__(self) -> Self:
        try:
            self._serve()
        except BaseException:
            self._emulator.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._emulator.close()

    def turn(self) -> int:
        """Let the node take one turn, and give its instructions."""
        self._answer(None)
        return round(self._serve() / _TICKS_AN_INSTRUCTION)

    def _serve(self) -> int:
        """Answer the node until it pauses, and give the ticks of its work since the last pause."""
        board, emulator = self._board, self._emulator
        while True:
            line = emulator.read_until(b"\n")
            if not line.startswith(_QUESTION):
                if line.startswith(b"Traceback"):
                    raise RuntimeError(f"the emulated node failed:\n{emulator.read_until(b'>>>').decode()}")
                continue
            question, sent = ast.literal_eval(line.removeprefix(_QUESTION).decode())
            for data in sent:
                board.link.write(bytearray(data), 0, len(data))
            match question:
                case "pause", ticks:
                    return int(ticks)
                case ("capture",):
                    view = bytearray(2 * VIEW_WIDTH * VIEW_HEIGHT)
                    captured = board.capture(view)
                    (emulator.folder / "view").write_bytes(view)
                    self._answer(captured)
                case "random", count:
                    self._answer(board.random(count))
                case "wait", timeout_ms:
                    board.link.wait(timeout_ms)
                    self._answer(None)

    def _answer(self, answer: object) -> None:
        buffer, received = bytearray(256), []
        while count := self._board.link.readinto(buffer):
            received.append(bytes(buffer[:count]))
        self._emulator.write(f"{(answer, self._board.ticks_ms(), received)}\n".encode())
