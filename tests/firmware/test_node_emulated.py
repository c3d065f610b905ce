"""The shipped model and the real bundle on the emulated Cortex-M4, heard over its serial port."""

import ast
import os
import random
import select
import time
from collections import defaultdict

import pytest

from specinf_host.codec import Codec
from specinf_host.events import Event
from specinf_host.messages import Booted, Layer, Result
from specinf_host.model import Model, frontend
from specinf_host.model.stages import exit_logits
from specinf_host.observer import Observer
from specinf_host.session.station import Station
from specinf_node.compat import TICKS_MASK
from specinf_tools.flashing.bundle import Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from support.emulator import start_emulator
from support.frames import photograph
from support.protocol_costs import measure
from support.toys import toy_engine
from support.world import KEY, Faults, FaultyPipe

SCENES = 8
PATIENCE_S = 60  # for each commit
CYCLES = 5000

MAKE_NODE = """
import gc, micropython, time
from specinf_boards.assembly import make_board, make_node
node = make_node(make_board())
"""

SOAK = f"""{MAKE_NODE}
node.model.DEFAULT_LEVEL, node.model.DEFAULT_PRICE = 0, 30000  # the cheapest answers, for speed
node.gate.period_ms = 1

def soak():
    heap, allocating = [0] * 10, 0
    for sample in range(10):
        gc.collect()
        heap[sample] = gc.mem_alloc()
        for _ in range({CYCLES // 100}):
            before = gc.mem_alloc()
            stop = node.captures + 10
            while node.captures < stop:
                node.turn()
            allocating += gc.mem_alloc() != before
    return heap, allocating

began = time.ticks_ms()
print(soak() + (began, time.ticks_ms()))
"""


@pytest.fixture(scope="module")
def model():
    return Model.load("cifar10")


@pytest.fixture(scope="module")
def scenes(model):
    return [photograph(model.shape, seed) for seed in range(SCENES)]


def emulated(model, scenes, repeats, main=None, setup=None, millivolts=b"", **options):
    files = bundle_files(Setup(Driver.load("emulator"), model, **setup or {"period_s": 0.05}))
    if main is not None:
        files["main.py"] = main
    frames = b"".join(map(frontend.camera_bytes, scenes)) * repeats
    return start_emulator(files, desktop={"frames": frames, "millivolts": millivolts}, **options)


class Host(Observer):
    """A station on a serial port, behind a link with the given faults."""

    def __init__(self, model, port, faults=None):
        self.faults, self.dice = faults or Faults(), random.Random(0)
        self.commits, self.log = [], []
        self.evidence = defaultdict(list)  # each result and its layers, by boot and window
        self._model = model
        self._port = os.open(port, os.O_RDWR | os.O_NOCTTY)
        self._up, self._down = FaultyPipe(self, latency_ms=0), FaultyPipe(self, latency_ms=0)
        self.restart()

    @property
    def now_ms(self):
        return 1000 * time.monotonic()

    def restart(self):
        engine = toy_engine(self._model, "node")
        committed = {commit.id for commit in self.commits}
        self.station = Station("node", self._model, engine, self, committed=committed)
        self.station.opened(time.monotonic())

    def message(self, node, message, now):
        if isinstance(message, Booted):
            self._boot_id = message.boot_id
        elif isinstance(message, Result):
            self.evidence[self._boot_id, message.window] = [message]
        elif isinstance(message, Layer):
            self.evidence[self._boot_id, message.window].append(message.payload)

    def listen_until(self, condition):
        give_up = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < give_up, self.log
            self._down.put(self.station.outgoing())
            # Noise that spells Ctrl-C does stop a node, by design.
            os.write(self._port, self._down.take().replace(b"\x03", b""))
            if select.select([self._port], [], [], 0.02)[0]:
                self._up.put(os.read(self._port, 4096))
            now = time.monotonic()
            for told in self.station.receive(self._up.take(), now) + self.station.tick(now):
                if isinstance(told, Event) and told.kind == "commit":
                    self.commits.append(told)
                    give_up = now + PATIENCE_S
                elif told.kind == "log":
                    self.log.append(told.text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._port)


def test_5000_cycles_across_a_wrap_of_the_ticks_leave_the_heap_flat(model, scenes):
    first_tick_ms = TICKS_MASK - 4000
    board = emulated(model, scenes, CYCLES // SCENES, SOAK, first_tick_ms=first_tick_ms)
    with board, Host(model, board.port) as host:
        host.listen_until(lambda: host.log)
    heap, allocating, began, ended = ast.literal_eval(host.log[0])
    assert ended < first_tick_ms <= began
    assert [commit.window for commit in host.commits] == list(range(CYCLES))
    assert max(heap[1:]) - min(heap[1:]) <= 64
    assert allocating <= 3  # runs of ten cycles: only a handshake allocates


def test_a_turn_on_harvested_power_runs_under_heap_lock(model, scenes):
    setup = {"period_s": 1, "capacitor_f": 0.1}
    volts = b"".join((3300 + 20 * (reading % 40)).to_bytes(2, "little") for reading in range(1000))
    with emulated(model, scenes, 10, "", setup, volts, skip_sleep=True) as board:
        # Writing to the store allocates, so the absent host's results wait in RAM.
        board.run("import specinf_driver; specinf_driver.Board.open_storage = lambda board: None")
        board.run(MAKE_NODE + "node._wait_for_host = False; node._skip_unchanged = True; node.turn()")
        board.run("def locked():\n micropython.heap_lock()\n for _ in range(12): node.turn()")
        assert "finished" in board.run("locked(); micropython.heap_unlock(); print('finished')")
        assert board.evaluate("(node.backlog.count, node.gate.steady)") == (13, False)


def test_faults_power_cuts_and_host_restarts_give_no_wrong_or_double_commit(model, scenes):
    level, codec = model.network.default_level, Codec.load(model)
    truths = [
        (exit_logits(model, scene[None], level)[0].argmax(axis=1), codec.encode(scene, level))
        for scene in scenes
    ]
    faults = Faults(loss=0.01, corruption=0.02, duplication=0.05, noise=0.05)
    with emulated(model, scenes, 100) as board, Host(model, board.port, faults) as host:
        for round_ in range(1, 7):
            host.listen_until(lambda wanted=12 * round_: len(host.commits) >= wanted)
            (host.restart if round_ % 2 else board.power_cycle)()
    assert len({commit.id for commit in host.commits}) == len(host.commits)
    assert len({boot_id for boot_id, _ in host.evidence}) == 3
    assert any(layers for _, *layers in host.evidence.values())
    for result, *layers in host.evidence.values():
        assert any(
            labels[result.exit - 1] == result.label and coded[: len(layers)] == layers
            for labels, coded in truths
        )


@pytest.mark.parametrize(
    ("key", "most"), [(None, [153, 91, 87, 114, 14.9]), (KEY, [345, 137, 142, 252, 35.1])]
)
def test_the_protocol_costs_no_more_instructions_than_it_did(key, most):
    thousands = [cost.instructions / 1000 for cost in measure(key).values()]
    assert all(0 < count <= 1.05 * limit for count, limit in zip(thousands, most, strict=True)), thousands
