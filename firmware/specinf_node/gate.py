"""Decides what the node does with its energy, from the capacitor's voltage and its own past alone.

Each scene gets a budget: the harvest, plus a share of what the store holds beyond the coming night's
need. The budget sets a price, and a step is taken only if the doubt that it can remove is worth that.

Energy is counted in the capacitor's own unit, the square millivolt, so a reading needs no conversion.
Every number stays below 2^30, where MicroPython would start to allocate.
"""

from specinf_node.compat import const
from specinf_node.forecast import Forecast
from specinf_node.network import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel
    from specinf_node.network import Network

RETAINED_BYTES = const(8)  # the first of the board's 12
PRICED_BYTES = const(256)  # `byte_price` is the doubt, out of network.CERTAIN, for this many

_LISTEN_MS = const(100)
_MOST_MILLIVOLTS = const(5600)
_MOST_ENERGY = const(1 << 25)
_MOST_PERIODS = const(255)  # of one sleep
_LONGEST_SLEEP_MS = const(4 * 3600 * 1000)
_LONGEST_NAP_MS = const(15 * 60 * 1000)  # while there is enough to wake and look at the voltage
_LEAST_DEEP_MS = const(1000)  # some boards set no alarm for less
_TRUE = const(32)  # the value of `_dearness` when things cost what the table says
_MARGIN = const(10)  # added to `_dearness` before anything is started
_BURST_BOOTS = const(16)  # a deep sleep gathers this many times what its boot costs

_RICH_PRICE = const(2048)
_MEMORY = const(32)
_MINMEM = const(2)
_BRIM = const(4)
_KNEE = const(5)
_FILL = const(4)
_LEVEL_EXIT = const(1)
_BYTE_WEIGHT = const(48)


def _portion(energy: int, numerator: int, denominator: int) -> int:
    """`energy * numerator / denominator` without overflow, for a product of the last two below 2^30."""
    whole = energy // denominator
    if numerator and whole >= _MOST_ENERGY // numerator:
        return _MOST_ENERGY
    return whole * numerator + energy % denominator * numerator // denominator


def _ratio(part: int, whole: int, scale: int) -> int:
    """`part * scale / whole` for a scale up to 2^12, and at most 2^16."""
    while part >> 17:
        part >>= 1
        whole >>= 1
    return min(part * scale // max(whole, 1), 65535)


class Gate:
    """Each turn of the loop calls `wake`; if that agrees, `deepen` and `affords_layer`; then `rest`.

    `costs` comes from specinf_host.power.costs. Without it, or without a voltage, power is steady.
    """

    def __init__(self, model: "NodeModel", period_ms: int, costs: "dict[str, int] | None" = None) -> None:
        self.period_ms = period_ms
        self.level = model.DEFAULT_LEVEL
        self.price = model.DEFAULT_PRICE
        self.byte_price = 0
        self.listen_ms = _LISTEN_MS  # for each request; 0 if no layers are on offer
        self.steady = True  # the node listens in place of sleeping
        self.deep = False  # whether the sleep that `rest` gave is a deep one
        self._model = model
        self._harvesting = bool(costs)
        if costs:
            self._tabulate(costs)

    def _tabulate(self, costs: "dict[str, int]") -> None:
        model = self._model
        million = self._million = costs["million_instructions"]
        self._stages = [
            [
                _portion(million, count // 1000, 1000)
                for count in (model.STAGE_INSTRUCTIONS[level] if model.STAGES else (0,))
            ]
            for level in range(len(model.LEVELS))
        ]
        for level, stages in enumerate(self._stages):
            transform = _portion(million, model.TRANSFORM_INSTRUCTIONS[level] // 1000, 1000)
            stages[0] += costs["answer"] + transform
        self._level_prices = [self._level_price(level) for level in range(len(model.LEVELS))]
        self._cheapest = self._stages[0][0]
        self._knee = max((sum(self._stages[-1]) - self._cheapest) * _KNEE // 16, 1)
        self._floor = costs["floor"]
        self._room = max(costs["full"] - self._floor, 1)
        self._boot = costs["boot"]
        self._boot_ms = costs["boot_ms"]
        self._start = costs["start"]
        self._layer = costs["priced_bytes"]
        self._light = costs["light_sleep"]
        self._deep = costs["deep_sleep"]
        self._lean = self._cheapest + min(self._light, self._deep + self._boot + self._start)
        self._kept = costs["look"]
        if self._light > self._deep + self._boot + self._start:
            self._kept += min(self._boot + self._deep, self._room >> 3)
        self._forecast = Forecast(self.period_ms, min(max(self._room // self._lean // _MEMORY, _MINMEM), 128))
        self._dearness = _TRUE
        self._started = False  # whether the camera is warm and the host has been greeted
        self._millivolts = 0  # at the last `wake` or `rest`
        self._periods = 0  # of the last sleep
        self._planned = 0  # what the table says that this turn has cost so far
        self._left = 0  # what it may still spend

    def _level_price(self, level: int) -> int:
        """The price up to which this level is worth more than the one below."""
        model = self._model
        if not (level and model.STAGES):
            return 1 << 16
        gain = model.ACCURACY[level][-1] - model.ACCURACY[level - 1][-1]
        extra = 0
        for stage in range(_LEVEL_EXIT + 1):
            extra += model.STAGE_INSTRUCTIONS[level][stage] - model.STAGE_INSTRUCTIONS[level - 1][stage]
        return max(gain, 0) * 1000 // max(extra // 1000, 1)

    def load(self, retained: bytearray) -> None:
        """Take up where `save` left off before a deep sleep."""
        if not self._harvesting:
            return
        self.deep = True
        self._millivolts = min(retained[0] | retained[1] << 8, _MOST_MILLIVOLTS)
        self._periods = retained[2]
        self._dearness = retained[3]
        self._forecast.unpack(
            retained[4] | retained[5] << 8 | retained[6] << 16 | (retained[7] & 63) << 24, self._lean
        )

    def save(self, retained: bytearray) -> None:
        """Keep what has been learnt in the first RETAINED_BYTES."""
        if not self._harvesting:
            return
        retained[0] = self._millivolts & 255
        retained[1] = self._millivolts >> 8
        retained[2] = self._periods
        retained[3] = self._dearness
        packed = self._forecast.packed()
        for index in range(4):
            retained[4 + index] = packed >> 8 * index & 255

    def wake(self, millivolts: int) -> bool:
        """Whether to answer this scene. If so, the level, the prices and `listen_ms` are set for it."""
        model = self._model
        self.steady = not (self._harvesting and millivolts)
        if self.steady:
            self.level = model.DEFAULT_LEVEL
            self.price = model.DEFAULT_PRICE
            self.byte_price = 0
            self.listen_ms = _LISTEN_MS
            return True
        if millivolts > _MOST_MILLIVOLTS:
            millivolts = _MOST_MILLIVOLTS
        stored = millivolts * millivolts
        if self._periods:
            slept = _portion(self._deep if self.deep else self._light, self._periods, 1)
            spent = self._corrected(slept + (self._boot if self.deep else 0), 0)
            self._forecast.observe(
                stored - self._millivolts * self._millivolts + spent, self._periods, self._lean
            )
        self._millivolts = millivolts
        start = 0 if self._started else self._start
        self._left = self._usable(millivolts) - start
        self._planned = start
        if self._left < self._cheapest or not self._choose(stored - self._floor):
            self._planned = 0
            return False
        self.listen_ms = _LISTEN_MS if self._left > self._layer else 0
        self._started = True
        return True

    def _choose(self, spare: int) -> bool:
        """Set the prices and the level, and take the first stage's cost from what is left."""
        self._set_prices(spare)
        level = len(self._stages) - 1
        while level and (self.price > self._level_prices[level] or self._stages[level][0] > self._left):
            level -= 1
        self.level = level
        self._left -= self._stages[level][0]
        self._planned += self._stages[level][0]
        return True

    def deepen(self, network: "Network") -> bool:
        """Whether to run the network's next stage."""
        if not network.worth_deeper(self.price):
            return False
        if self.steady:
            return True
        cost = self._stages[network.level][network.exit]
        if cost > self._left:
            return False
        self._left -= cost
        self._planned += cost
        return True

    def affords_layer(self, millivolts: int) -> bool:
        """Whether to code and send one more layer that the host has asked for."""
        if self.steady:
            return True
        self._planned = 0  # a layer's cost is too uneven to learn from
        return self._usable(min(millivolts, _MOST_MILLIVOLTS)) > self._layer

    def rest(self, millivolts: int, awake_ms: int, sent_bytes: int) -> int:
        """How long to sleep, given the time and the bytes spent since `wake`. It sets `deep`."""
        period_ms = self.period_ms
        if self.steady:
            self.deep = False
            return period_ms - awake_ms % period_ms
        if millivolts > _MOST_MILLIVOLTS:
            millivolts = _MOST_MILLIVOLTS
        self._learn(millivolts, awake_ms)
        self._millivolts = millivolts
        self._plan_sleep(millivolts)
        sleep_ms = self._periods * period_ms - awake_ms % period_ms
        if self.deep and sleep_ms < _LEAST_DEEP_MS + self._boot_ms:
            self.deep = False
        return sleep_ms - self._boot_ms if self.deep else sleep_ms

    def _corrected(self, cost: int, margin: int) -> int:
        return _portion(cost, self._dearness + margin, _TRUE)

    def _usable(self, millivolts: int) -> int:
        """What may be started, at the table's costs: enough is kept to wake again, and for a misreading."""
        spare = millivolts * (millivolts - 4) - self._floor
        return _portion(max(spare, 0), _TRUE, self._dearness + _MARGIN) - self._kept

    def _set_prices(self, spare: int) -> None:
        forecast = self._forecast
        lean = self._corrected(self._lean, 0)
        night = forecast.night
        brim = self._room - (self._room >> _BRIM)
        if forecast.income > lean:
            need = brim if lean > brim // night else lean * night
            budget = forecast.income + (spare - need) * _FILL // night
        else:
            budget = forecast.income + spare // night
        if spare > brim:
            budget += (spare - brim) >> 1
        # The price falls with the square of the budget's surplus, from that of a whole answer.
        thrift = _ratio(self._knee, self._knee + max(budget - lean, 0), 256)
        worth = _RICH_PRICE * thrift * thrift >> 16
        self.price = min(
            _ratio(self._million, self._knee, worth), _ratio(self._million, lean, CERTAIN * 3 // 4)
        )
        self.byte_price = _ratio(self._layer, self._million, min(self.price * _BYTE_WEIGHT >> 4, CERTAIN))

    def _learn(self, millivolts: int, awake_ms: int) -> None:
        """Correct the table by this turn's drop, if that was many steps of the voltmeter."""
        planned = self._planned
        before = self._millivolts * self._millivolts
        if planned > 8 * millivolts and before < self._floor + self._room - planned:
            harvested = _portion(max(self._forecast.income, 0), _ratio(awake_ms, self.period_ms, 256), 256)
            seen = _ratio(max(before - millivolts * millivolts + harvested, 0), planned, _TRUE)
            step = min(max(seen, _TRUE // 2), 4 * _TRUE) - self._dearness
            self._dearness += (step + 3) >> 2 if step > 0 else -(-step >> 2)

    def _plan_sleep(self, millivolts: int) -> None:
        """Sleep until the next answer can be paid for, and deeply if that saves more than a boot costs."""
        income = self._forecast.income
        reboot = self._boot + self._start
        short = self._cheapest - self._usable(millivolts)
        self.deep = self._light > self._deep + reboot
        self._periods = 1
        if self.deep:
            short += reboot + self._deep
        elif short + self._light <= max(income, 0):
            return
        else:
            short += min(_portion(reboot, _BURST_BOOTS, 1), self._room >> 1)
        if short <= 0:
            return
        nap = min(max(_LONGEST_NAP_MS // self.period_ms, 1), _MOST_PERIODS)
        periods = min(short // max(income - self._deep, 1) + 1, nap)
        if not self.deep and self._light - self._deep <= reboot // periods:
            return
        self.deep = True
        self._periods = periods
        spare = millivolts * millivolts - self._floor
        if income <= self._deep and 0 < spare - _portion(self._deep, periods, 1) < self._corrected(
            self._boot, _MARGIN
        ):
            # Waking would brown out. Asleep, the node either runs down harmlessly or is recharged.
            longest = min(max(_LONGEST_SLEEP_MS // self.period_ms, 1), _MOST_PERIODS)
            self._periods = min(spare // self._deep * 3 // 2 + 1, longest)
