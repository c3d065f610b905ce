"""The gate of a node that classifies: what each scene may spend, from the capacitor's voltage alone.

Each scene gets a budget, and the budget sets a price: how much the confidence must be expected to rise for
each million instructions. The node takes a finer level, runs the next stage or offers the host its layers
only if that is worth the price. It starts nothing that it could not finish, and when it is short of energy it
sleeps until it expects to have enough.
"""

from specinf_node.compat import const
from specinf_node.energy.base import (
    LEAST_DEEP_MS,
    LISTEN_MS,
    MOST_MILLIVOLTS,
    NOMINAL,
    SAFETY_MARGIN,
    BaseGate,
)
from specinf_node.energy.budget import FULL_COVERAGE, Budget
from specinf_node.energy.integers import MOST_ENERGY, portion, ratio
from specinf_node.vision.network import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel

# docs/benchmarks/energy.md says on which traces these were tuned.
_COVERAGE_DISCOUNT_16THS = const(13)  # off the scarcity price, when the store covers the coming shortage
_SURPLUS_SCALE_16THS = const(5)  # of the whole network's cost: a surplus of this size quarters the price
_SURPLUS_DOUBT = const(1400)  # that so much energy must remove when there is barely a surplus

_CONFIRMING_PACKETS = const(6)  # that carry the stored answers to the host
_MOST_PERIODS = const(255)  # of one sleep
_LONGEST_WAIT_MS = const(15 * 60 * 1000)
_LONGEST_SLEEP_MS = const(4 * 3600 * 1000)
_BATCH_BOOTS = const(16)  # a batch of answers gathers this many times what its boot costs


def _level_price(model: "NodeModel", level: int) -> int:
    """The price up to which a level is worth more than the one below it, at one exit or another."""
    price = 0
    extra = model.TRANSFORM_INSTRUCTIONS[level] - model.TRANSFORM_INSTRUCTIONS[level - 1]
    for stage in range(model.STAGES):
        extra += model.STAGE_INSTRUCTIONS[level][stage] - model.STAGE_INSTRUCTIONS[level - 1][stage]
        gain = model.ACCURACY[level][stage] - model.ACCURACY[level - 1][stage]
        price = max(price, gain * 1000 // max(extra // 1000, 1))
    return price


class Gate(BaseGate):
    """Each turn of the loop calls `wake`; if that agrees, `deepen` and `affords_layer`; then `rest`."""

    def __init__(self, model: "NodeModel", period_ms: int, costs: "dict[str, int] | None" = None) -> None:
        super().__init__(model, period_ms, costs, "answer")
        self.connected = False  # in this turn; a loop that broadcasts sets it before `rest`
        if not costs:
            return
        self._reconnects = False  # whether a connection in this turn is one that `_spent` leaves out
        self._periods = 0  # of the last sleep
        self._longest_answer = costs["longest_answer"]  # that fits in a period
        self._light = costs["light_sleep"]  # for a period, with leakage
        self._deep = costs["deep_sleep"]
        self._level_prices = [level and _level_price(model, level) for level in range(len(self._stages))]
        self._cheapest = self._stages[0][0]
        self._surplus_scale = max((sum(self._stages[-1]) - self._cheapest) // 16 * _SURPLUS_SCALE_16THS, 1)

        rebooting = self._deep + self._boot + self._start
        self._reboots = rebooting < self._light  # between one scene and the next
        staying_up = self._light + costs["confirming"]  # with a share of the connections that confirm answers
        self._baseline = min(self._cheapest + min(rebooting, staying_up), MOST_ENERGY)
        # Energy that will run out is worth the cheapest answers that it could give.
        self._scarcity_price = ratio(
            self._million, self._baseline, model.ACCURACY[0][0] if model.STAGES else CERTAIN
        )
        # Enough to boot again or, in light sleep, to outlast a lull that would otherwise cost a boot.
        to_wake_again = self._boot + self._deep if self._reboots else max(2 * self._light, rebooting >> 1)
        self._kept = self._check + min(to_wake_again, self._capacity >> 3)
        self._budget = Budget(period_ms, self._capacity, self._baseline)

    def load(self, retained: bytearray) -> None:
        if not self._harvesting:
            return
        self.deep = True
        self._millivolts = min(retained[0] | retained[1] << 8, MOST_MILLIVOLTS)
        self._periods = retained[2]
        self._cost_factor = retained[3]
        self._budget.unpack(retained[4] | retained[5] << 8 | retained[6] << 16 | (retained[7] & 63) << 24)

    def save(self, retained: bytearray) -> None:
        if not self._harvesting:
            return
        retained[0] = self._millivolts & 255
        retained[1] = self._millivolts >> 8
        retained[2] = self._periods
        retained[3] = self._cost_factor
        packed = self._budget.packed()
        for index in range(4):
            retained[4 + index] = packed >> 8 * index & 255

    def wake(self, millivolts: int) -> bool:
        """Whether to answer this scene. If so, the level, the prices and `listen_ms` are set for it."""
        self.steady = not (self._harvesting and millivolts)
        if self.steady:
            self._use_defaults()
            return True
        millivolts = min(millivolts, MOST_MILLIVOLTS)
        spare = self._spare(millivolts)
        if self._periods:
            # The harvest is the rise in the store, plus what the sleep and any boot took from it.
            asleep = portion(self._deep if self.deep else self._light, self._periods, 1)
            used = portion(asleep + (self._boot if self.deep else 0), self._cost_factor, NOMINAL)
            gain = millivolts * millivolts - self._millivolts * self._millivolts + used
            self._budget.observe(gain, self._periods, spare)
        self._millivolts = millivolts
        self._spent = 0 if self._started else self._start
        self._measurable = False
        self._reconnects = self._started
        self._left = self._usable(millivolts) - self._spent - self._owed()
        if self._left < self._cheapest or not self._choose(spare):
            if spare > self._capacity - (self._capacity >> 4) and self._cost_factor > NOMINAL:
                self._cost_factor -= 1  # a factor that even a full store cannot meet could never be corrected
            return False
        self._started = True
        self._left_in_time = self._longest_answer - self._stages[self.level][0]
        self._layers_left = self._most_layers
        self.listen_ms = LISTEN_MS if self._most_layers and self._left > self._connect + self._layer else 0
        return True

    def rest(self, millivolts: int, awake_ms: int) -> int:
        """How long to sleep, given the time spent since `wake`. It sets `deep`."""
        period_ms = self.period_ms
        if self.steady:
            self.deep = False
            return period_ms - awake_ms % period_ms
        millivolts = min(millivolts, MOST_MILLIVOLTS)
        if self._measurable and not (self.connected and self._reconnects):
            self._learn_cost_factor(millivolts, awake_ms)
        self._millivolts = millivolts
        self._plan_sleep(millivolts)
        sleep_ms = self._periods * period_ms - awake_ms % period_ms
        self.deep = self.deep and sleep_ms >= LEAST_DEEP_MS + self._boot_ms
        return sleep_ms - self._boot_ms if self.deep else sleep_ms

    def _owed(self) -> int:
        """What a connection needs, if one is due."""
        return (
            min(self._connect + _CONFIRMING_PACKETS * self._layer, self._capacity >> 1)
            if self.must_connect and self._started
            else 0
        )

    def _choose(self, spare: int) -> bool:
        """Set the prices, and take the finest level that is worth them and fits in the period.

        The price starts at the scarcity price, less a discount as the store covers more of the coming
        shortage. A surplus lowers it further, as the square of scale / (scale + surplus).
        """
        surplus = self._budget.surplus(spare)
        discount = self._budget.coverage * _COVERAGE_DISCOUNT_16THS
        price = self._scarcity_price - self._scarcity_price * discount // (16 * FULL_COVERAGE)
        if surplus:
            scale = self._surplus_scale
            factor = ratio(scale, scale + surplus, 256)
            price = min(price, ratio(self._million, scale, _SURPLUS_DOUBT * factor * factor >> 16))
        self.price = price
        self.byte_price = ratio(self._bytes, self._million, min(price, CERTAIN))
        most = min(self._left, self._longest_answer)
        level = self._model.DEFAULT_LEVEL
        while level and (price > self._level_prices[level] or self._stages[level][0] > most):
            level -= 1
        self.level = level
        return self._spend(self._stages[level][0])

    def _learn_cost_factor(self, millivolts: int, awake_ms: int) -> None:
        """Move the factor a quarter of the way to what this turn's drop in voltage shows.

        A drop tells nothing if it is only a few steps of the voltmeter, or if a full store hid some of it.
        """
        spent = self._spent
        before = self._millivolts * self._millivolts
        if spent > 8 * millivolts and before < self._floor + self._capacity - spent:
            harvested = portion(max(self._budget.income, 0), ratio(awake_ms, self.period_ms, 256), 256)
            seen = ratio(max(before - millivolts * millivolts + harvested, 0), spent, NOMINAL)
            step = min(max(seen, NOMINAL // 2), 4 * NOMINAL) - self._cost_factor
            self._cost_factor += (step + 3) >> 2  # rounded up, which is the safe side

    def _plan_sleep(self, millivolts: int) -> None:
        """Sleep for one period if the next answer can be paid for by then, and otherwise until it can.

        A node that has only just been switched on has some harvest, and sleeps one period to measure it.
        """
        self.deep = self._reboots
        self._periods = 1
        lacking = self._baseline + self._owed() - self._usable(millivolts)
        income = self._budget.income
        if lacking <= max(income, 0):
            return
        spare = self._spare(millivolts)
        if not self._budget.observed and spare > self._waking() + self._deep:
            return
        periods = self._periods_to_gather(lacking, spare)

        # By the end of that wait the store may be too low even to wake, and a brown-out wastes what is left.
        # Asleep for longer than the store can last, the node either runs down harmlessly or is recharged.
        drain = self._deep if self.deep else self._light
        recharging = self.deep and income > drain
        if not recharging and (spare - self._waking()) // drain < periods + (periods >> 2) + 1:
            periods = max(periods, min(spare // drain * 3 // 2 + 2, _LONGEST_SLEEP_MS // self.period_ms))
        self._periods = min(periods, _MOST_PERIODS)

    def _waking(self) -> int:
        return portion(self._boot if self.deep else self._check, self._cost_factor + SAFETY_MARGIN, NOMINAL)

    def _periods_to_gather(self, lacking: int, spare: int) -> int:
        """How long the harvest will take to bring what is lacking. It sets `deep`.

        A node that usually sleeps lightly may do better to sleep deeply, gather enough for many answers, and
        give them in a batch, so that they share one boot. It does so if that saves more than the boot costs.
        """
        budget = self._budget
        reboot = self._boot + self._start
        most = _LONGEST_WAIT_MS // self.period_ms
        cheap_to_check = self._light < reboot >> 2
        if cheap_to_check:
            # A brief dark may end at any time, and a burst like the last must not fill the store unseen.
            least = 4 * self._check // self._light  # so that checks cost less than the sleep between them
            most = min(
                most, max(budget.dark_periods >> 3, least), self._capacity // max(budget.peak_income, 1)
            )
        most = min(max(most, 1), _MOST_PERIODS)

        batch = 0 if self.deep else min(portion(reboot, _BATCH_BOOTS, 1), self._capacity >> 1)
        deep_periods = min((lacking + batch) // max(budget.income - self._deep, 1) + 1, most)
        if not self.deep and self._light - self._deep > reboot // deep_periods:
            can_boot_again = spare > portion(self._deep, deep_periods, 1) + 2 * self._boot
            self.deep = can_boot_again or not cheap_to_check
        return deep_periods if self.deep else min(lacking // max(budget.income - self._light, 1) + 1, most)
