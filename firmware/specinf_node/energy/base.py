"""What every gate knows: what the capacitor holds, what work costs, and whether some work would finish.

Energy is counted in the capacitor's own unit, the square millivolt, so a reading needs no conversion.
Every number stays below 2^30, where MicroPython would start to allocate.
"""

from specinf_node.compat import const
from specinf_node.energy.integers import MOST_ENERGY, portion, ratio
from specinf_node.vision.network import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel
    from specinf_node.vision.network import Network

RETAINED_BYTES = const(8)  # the first of the board's 12
PRICED_BYTES = const(256)  # `byte_price` is the doubt, out of network.CERTAIN, for this many
MOST_MILLIVOLTS = const(5600)
LEAST_DEEP_MS = const(1000)  # some boards set no alarm for less
LISTEN_MS = const(100)

# The cost factor is what work really costs against the table of costs, in 32nds.
NOMINAL = const(32)
SAFETY_MARGIN = const(10)  # added to it before anything is started

_MISREAD_MILLIVOLTS = const(2)
_CONSULTATION_BYTES = const(640)  # layers are offered if the doubt is worth this many and a connection


class BaseGate:
    """`costs` comes from specinf_host.simulation.power.costs. Without it, or a voltage, power is steady.

    `fixed_cost` names the entry that is paid with each first stage.
    """

    def __init__(
        self, model: "NodeModel", period_ms: int, costs: "dict[str, int] | None", fixed_cost: str
    ) -> None:
        self.period_ms = period_ms
        self.steady = True  # the node listens in place of sleeping
        self.deep = False  # whether the coming sleep is a deep one
        self.must_connect = False  # set by the loop, while what it has to say needs a connection
        self.level = self.price = self.byte_price = self.listen_ms = 0
        self._model = model
        self._use_defaults()
        self._harvesting = bool(costs)
        if not costs:
            return
        self._floor = costs["floor"]
        self._capacity = costs["full"] - self._floor
        self._check = costs["check"]  # waking from light sleep, only to read the voltage
        self._boot = costs["boot"]
        self._boot_ms = costs["boot_ms"]
        self._start = costs["start"]  # what the first capture after a boot adds
        self._million = million = costs["million_instructions"]
        self._connect = costs["connect"]
        self._layer = costs["layer"]
        self._bytes = costs["priced_bytes"]
        connection_bytes = ratio(self._connect, self._bytes, PRICED_BYTES)
        self._consultation_16ths = (_CONSULTATION_BYTES + connection_bytes) * 16 // PRICED_BYTES
        self._written_bytes = costs["written_bytes"]
        self._most_layers = costs["most_layers"] if model.STAGES else MOST_ENERGY

        self._stages = []  # [level][stage]
        for level, transform in enumerate(model.TRANSFORM_INSTRUCTIONS):
            counts = model.STAGE_INSTRUCTIONS[level] if model.STAGES else (0,)
            stages = [portion(million, count // 1000, 1000) for count in counts]
            stages[0] += costs[fixed_cost] + portion(million, transform // 1000, 1000)
            self._stages.append(stages)

        self._cost_factor = NOMINAL
        self._kept = 0  # to wake again
        self._started = False  # whether the camera is warm and the host has been greeted
        self._millivolts = 0  # at the last reading that began or ended a turn
        self._spent = 0  # in this turn, by the table
        self._measurable = False  # whether that is all of it: the network has run, and nothing else has
        self._left = 0  # what this turn may still spend
        self._left_in_time = MOST_ENERGY  # what the network may, if the answer is to come within its period
        self._layers_left = 0

    def load(self, retained: bytearray) -> None:
        """Take up where `save` left off before a deep sleep."""
        raise NotImplementedError

    def save(self, retained: bytearray) -> None:
        """Keep what has been learnt in the first RETAINED_BYTES."""
        raise NotImplementedError

    def deepen(self, network: "Network") -> bool:
        """Whether to run the next stage. If not, layers stay on offer only if the doubt is worth them."""
        if self.steady:
            return network.worth_deeper(self.price)
        self._measurable = True
        if network.worth_deeper(self.price):
            cost = self._stages[network.level][network.exit]
            self._left_in_time -= cost
            if self._left_in_time >= 0 and self._spend(cost):
                return True
        if CERTAIN - network.confidence < self.byte_price * self._consultation_16ths // 16:
            self.listen_ms = self.byte_price = 0
        return False

    def affords_layer(self, millivolts: int) -> bool:
        """Whether there is energy, and time before the next scene, to code and send one more layer."""
        if self.steady:
            return True
        self._layers_left -= 1
        return self.affords_packet(millivolts) and self._layers_left >= 0

    def affords_connection(self, millivolts: int) -> bool:
        return self.steady or self._usable(millivolts) > self._connect

    def affords_packet(self, millivolts: int) -> bool:
        """Over a connection that has been made."""
        self._measurable = False
        return self.steady or self._usable(millivolts) > self._layer

    def affords_write(self, millivolts: int, count: int) -> bool:
        """Whether writing `count` bytes to flash would finish even at twice its cost."""
        if self.steady:
            return True
        self._measurable = self._measurable and count < PRICED_BYTES  # a result's own write is in the table
        return self._usable(millivolts) > portion(self._written_bytes, 2 * count, PRICED_BYTES)

    def _use_defaults(self) -> None:
        self.level = self._model.DEFAULT_LEVEL
        self.price = self._model.DEFAULT_PRICE  # doubt, out of network.CERTAIN, for a million instructions
        self.byte_price = 0
        self.listen_ms = LISTEN_MS  # for each request; 0 if no layers are on offer

    def _spare(self, millivolts: int) -> int:
        """What the store holds above the voltage at which work would brown the node out."""
        millivolts = min(millivolts, MOST_MILLIVOLTS)
        return max(millivolts * millivolts - self._floor, 0)

    def _usable(self, millivolts: int) -> int:
        """What may be started, at the table's costs, with enough kept to wake again."""
        spare = self._spare(millivolts - _MISREAD_MILLIVOLTS)
        return spare // (self._cost_factor + SAFETY_MARGIN) * NOMINAL - self._kept

    def _spend(self, cost: int) -> bool:
        if cost > self._left:
            return False
        self._left -= cost
        self._spent += cost
        return True
