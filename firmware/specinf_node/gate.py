"""Decides what the node does with its energy, from the capacitor's voltage and its own past alone.

Energy is counted in the capacitor's own unit, the square millivolt, so a reading needs no conversion.
"""

from specinf_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel
    from specinf_node.network import Network

RETAINED_BYTES = const(8)  # the first of the board's 12
PRICED_BYTES = const(256)  # `byte_price` is the doubt, out of network.CERTAIN, for this many

_LISTEN_MS = const(100)


class Gate:
    """Each turn of the loop calls `wake`; if that agrees, `deepen` and `affords_layer`; then `rest`."""

    def __init__(self, model: "NodeModel", period_ms: int, costs: "dict[str, int] | None" = None) -> None:
        self.period_ms = period_ms
        self.level = model.DEFAULT_LEVEL
        self.price = model.DEFAULT_PRICE
        self.byte_price = 0
        self.listen_ms = _LISTEN_MS  # for each request; 0 if no layers are on offer
        self.steady = True  # the node listens in place of sleeping
        self.deep = False  # whether the sleep that `rest` gave is a deep one
        self._model = model
        self._costs = costs

    def load(self, retained: bytearray) -> None:
        """Take up where `save` left off before a deep sleep."""

    def save(self, retained: bytearray) -> None:
        """Keep what has been learnt in the first RETAINED_BYTES."""

    def wake(self, millivolts: int) -> bool:
        """Whether to answer this scene. If so, the level, the prices and `listen_ms` are set for it."""
        costs = self._costs
        self.steady = not (costs and millivolts)
        if not costs or not millivolts:
            return True
        spare = millivolts * millivolts - costs["floor"] - 2 * (costs["answer"] + costs["start"])
        fill = min(max(spare, 0) * 16 // (costs["full"] - costs["floor"]), 15)
        self.level = fill * len(self._model.LEVELS) // 16
        self.price = 2048 >> fill // 2
        self.byte_price = self.price
        self.listen_ms = _LISTEN_MS if fill > 7 else 0
        return spare > 2 * costs["million_instructions"]

    def deepen(self, network: "Network") -> bool:
        """Whether to run the network's next stage."""
        return network.worth_deeper(self.price)

    def affords_layer(self, millivolts: int) -> bool:
        """Whether to code and send one more layer that the host has asked for."""
        return self.steady or self.listen_ms > 0

    def rest(self, millivolts: int, awake_ms: int, sent_bytes: int) -> int:
        """How long to sleep, given the time and the bytes spent since `wake`. It sets `deep`."""
        return self.period_ms - awake_ms % self.period_ms
