"""A real node and a real station joined by a faulty link, on a clock that moves only when the node waits."""

import random
from dataclasses import dataclass

from specinf_host.events import Event, Notice, Visit
from specinf_host.observer import Observer
from specinf_host.session.connection import Connection
from specinf_host.session.station import Station
from specinf_host.simulation.board import VirtualBoard
from specinf_host.simulation.flash import NorDevice
from specinf_host.simulation.link import Pipe, VirtualLink
from specinf_host.simulation.power.mains import Mains, Stopped
from specinf_node.clock import Clock
from specinf_node.compat import TICKS_MASK
from specinf_node.store.store import Store
from specinf_node.tasks.classifying import Node
from specinf_node.tasks.streaming import StreamingNode
from support.toys import ToyCoder, ToyGate, ToyModel, host_model, toy_engine

KEY = b"sixteen byte key"
LATENCY_MS = 15
LONGEST_STALL_S = 8
BEGAN_UNIX_S = 1_800_000_000
NOISE = (b"AT+GCAP\r", b"AT\r\n", b"~\x00x\xf0~", b"\x06\n", b"\x06" + b"\xa6" * 900, b"\r\n>>> ")


def unix(run_s):
    return BEGAN_UNIX_S + run_s


class BrownOut(Stopped):
    pass


@dataclass
class Faults:
    """The chance of each, for every write; of a brown-out, for every call that the node makes."""

    loss: float = 0
    corruption: float = 0
    duplication: float = 0
    noise: float = 0
    stall: float = 0
    short_write: float = 0
    brown_out: float = 0
    cut_in_flash: float = 0


class FaultyPipe(Pipe):
    def __init__(self, world, latency_ms=LATENCY_MS):
        super().__init__(latency_ms / 1000)
        self.world = world
        self.stalled_until_s = 0
        self.tap = None  # sees each write, and gives what goes on in its place

    def put(self, data, sent_s=None):
        world = self.world
        sent_s = world.now_ms / 1000 if sent_s is None else sent_s
        faults, dice = world.faults, world.dice
        if self.tap:
            data = self.tap(data)
        if not data or dice.random() < faults.loss:
            return
        if dice.random() < faults.corruption:
            at = dice.randrange(len(data))
            damage = dice.choice([bytes([data[at] ^ 1 << dice.randrange(8)]), dice.randbytes(3), b""])
            data = data[:at] + damage + data[at + dice.choice([1, 1, 3, len(data)]) :]
        if dice.random() < faults.duplication:
            data *= 2
        if dice.random() < faults.noise:
            data = dice.choice(NOISE) + data
        if dice.random() < faults.stall:
            self.stalled_until_s = sent_s + dice.choice([0.05, 0.5, LONGEST_STALL_S])
        super().put(data, max(sent_s, self.stalled_until_s - self.latency_s))

    def take(self):
        data = b""
        while self.next_s <= self.world.now_ms / 1000:
            data += self.queue.popleft()[1]
        return data


class FaultyFlash(NorDevice):
    """Power may fail in a write, which ends in a byte of chance, or an erasure, which sets some bits."""

    def __init__(self, world, blocks, block_bytes):
        super().__init__(blocks, block_bytes)
        self.world = world

    def writeblocks(self, block, data, offset):
        assert self.memory[self._span(block, offset, len(data))] == b"\xff" * len(data), "written twice"
        dice = self.world.dice
        if dice.random() < self.world.faults.cut_in_flash:
            count = dice.randrange(len(data))
            super().writeblocks(block, data[:count] + bytes([data[count] | dice.getrandbits(8)]), offset)
            raise BrownOut
        super().writeblocks(block, data, offset)

    def erase(self, block):
        dice = self.world.dice
        if dice.random() < self.world.faults.cut_in_flash:
            for _ in range(dice.choice([0, 1, 100, 5000])):
                self.memory[block * self.block_bytes + dice.randrange(self.block_bytes)] |= dice.getrandbits(
                    8
                )
            raise BrownOut
        super().erase(block)


class FaultyLink(VirtualLink):
    def __init__(self, world, power, broadcasts):
        super().__init__(power, tell=world._hear, broadcasts=broadcasts)
        self.world = world
        self.up, self.down, self.air = FaultyPipe(world), FaultyPipe(world), FaultyPipe(world, 0)

    def broadcast(self, data, count):
        self.world.risk_power()
        assert count <= 31
        super().broadcast(data, count)

    def readinto(self, buffer):
        self.world.risk_power()
        return super().readinto(buffer)

    def write(self, buffer, start, stop):
        world = self.world
        world.risk_power()
        if not world.writable or world.power.now_s < self.up.stalled_until_s:
            return 0
        if world.dice.random() < world.faults.short_write:
            stop = world.dice.randrange(start, stop)
        return super().write(buffer, start, stop)

    def wait(self, timeout_ms):
        self.world.risk_power()
        began_ms = self.world.now_ms
        super().wait(timeout_ms)
        self.world.listened_ms += self.world.now_ms - began_ms


class BareStation:
    """A connection with no engine, which keeps its messages."""

    wake_at = None

    def __init__(self, connection):
        self.connection = connection
        self.outgoing = connection.outgoing
        self.messages = []

    def receive(self, data, now):
        items = list(self.connection.receive(data, now))
        self.messages += [item for item in items if not isinstance(item, Notice)]
        return [item for item in items if isinstance(item, Notice)]


class World(VirtualBoard, Observer):
    """A board that may lose power at any call. Scenes are numbered by capture, unless `scenes` gives them."""

    def __init__(
        self,
        model=None,
        *,
        seed=0,
        faults=None,
        key=None,
        scenes=None,
        gate=None,
        blocks=0,
        block_bytes=4096,
        broadcasts=False,
        trigger=None,
        **node_options,
    ):
        self.model = model or ToyModel()
        self.dice = random.Random(seed)
        self.faults = faults or Faults()
        self.key = key
        self.gate = gate or {}  # ToyGate's decisions
        power = Mains()
        self.flash = FaultyFlash(self, blocks, block_bytes)
        storage = self.flash.storage() if blocks else None
        super().__init__(power, FaultyLink(self, power, broadcasts), self._show, trigger, storage, seed)
        self.up, self.down = self.link.up, self.link.down
        self.first_tick_ms = self.listened_ms = 0
        self.writable = True
        self.scenes = iter(scenes or range(1 << 30))
        self.scene = None  # the last that was captured
        self.node = None
        self.messages, self.events, self.notices, self.visits = [], [], [], []
        self._node_options = node_options
        if "bthome_key" in node_options:
            self.flash_again()

    # The test's side

    @property
    def now_ms(self):
        return round(self.power.now_s * 1000)

    @property
    def station(self):
        return self.link.host

    def flash_again(self, erased=False):
        """What `flash` does to the store."""
        if erased:
            self.flash.memory[:] = b"\xff" * len(self.flash.memory)
        faults, self.faults = self.faults, Faults()
        World.cut_power(self, 10)
        store = Store(self, self.storage, Clock(self), self.model.DIGEST, lambda count: False, False)
        assert store.commission(int(unix(self.power.now_s)))
        World.cut_power(self, 1).faults = faults

    def start_host(self, **options):
        model = options.pop("model", None) or host_model(self.model)
        options = {"key": self.key, "observer": self, "unix": unix} | options
        self.link.host = Station("node", model, self.engine_for(model), **options)
        return self._open()

    def engine_for(self, model):
        return toy_engine(model, "node", unix)

    def start_bare_host(self, model=None):
        self.link.host = BareStation(Connection("node", model, self.key))
        return self._open()

    def _open(self):
        self.station.connection.random = self.dice.randbytes
        if not self.link.broadcasts:
            self.station.connection.opened(self.power.now_s)
            self.link.answer([], self.power.now_s)
        return self

    def kill_host(self):
        self.link.host = None

    def start_node(self):
        gate = ToyGate(self.model, **{"period_ms": self.model.FRAME_MS or 1000} | self.gate)
        kind = Node if self.model.STAGES else StreamingNode
        self.node = kind(self, self.model, gate, self.key, ToyCoder(self.model), **self._node_options)

    def run(self, turns=1):
        for _ in range(turns):
            try:
                if self.node is None:
                    self.start_node()
                self.node.turn()
            except BrownOut:
                self.cut_power()
            except Stopped:
                self.node = None
                self.link.skip()
        return self

    def cut_power(self, dark_s=None):
        self.node = None
        self.power.now_s += dark_s or self.dice.choice([0.001, 0.3, 20])
        self.power.interrupted = True
        self.boot()
        return self

    @property
    def commits(self):
        return [event for event in self.events if event.kind == "commit"]

    def told(self, kind):
        return [notice.text for notice in self.notices if notice.kind == kind]

    def message(self, node, message, now):
        if message:
            self.messages.append(message)

    def _hear(self, told, now_s):
        for item in told:
            {Event: self.events, Notice: self.notices, Visit: self.visits}[type(item)].append(item)

    # The board's side

    def risk_power(self):
        if self.faults.brown_out and self.dice.random() < self.faults.brown_out:
            raise BrownOut

    def _show(self, pixels):
        self.risk_power()
        self.scene = next(self.scenes, None)
        if self.scene is not None:
            pixels[:4] = self.scene.to_bytes(4, "little", signed=True)
        return self.scene is not None

    def millivolts(self):
        self.risk_power()
        return 0 if self.gate.get("steady", True) else 3000

    def ticks_ms(self):
        self.risk_power()
        return self.first_tick_ms + super().ticks_ms() & TICKS_MASK

    def _sleep(self, duration_ms, deep):
        self.risk_power()
        super()._sleep(duration_ms, deep)

    def save_retained(self, retained):
        self.risk_power()
        super().save_retained(retained)
