"""The gate of a node that watches: when to look next, and what a look may spend.

A look costs about the same whatever it shows, so the gate saves by spacing looks out. Looks that answer a
question come at once: the trigger has fired at an empty scene, something is arriving or leaving, or the
trigger has gone quiet with a subject in view. All others are routine.

Sleep is paid for whatever the node does, so routine looks that cost a small share of it are always worth
taking, and that sets their longest gap. Once the store holds more than its reserve, the gap halves again and
again, until at the brim nothing spills that could have been used. The store thus settles where spending
meets the harvest, and the gate needs no estimate of that harvest, which noise on the voltage would spoil.
"""

from specinf_node.compat import const
from specinf_node.energy.base import LEAST_DEEP_MS, PRICED_BYTES, BaseGate
from specinf_node.energy.integers import MOST_ENERGY, portion, ratio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.interfaces import NodeModel

# What a look has shown.
EMPTY = const(0)
UNSURE = const(1)  # something may be arriving or leaving
OCCUPIED = const(2)

LONGEST_MS = const(3_600_000)  # of a sleep
USEFUL_MS = const(30_000)  # a long visit, or an empty scene that has a trigger, needs looks no more often
MOST_PICTURE_BYTES = const(65535)

_WEEKEND_MINUTES = const(64 * 60)
_HALVINGS = const(12)  # of the gap, between the reserve and the brim
_LONGEST_OCCUPIED_MS = const(900_000)
_VISIT_SHARE = const(8)  # a visit is looked at this often in its length so far

# How many times as much as routine looks the sleep between them costs, at their longest gap.
_EMPTY_THRIFT = const(2)
_OCCUPIED_THRIFT = const(6)
_TRIGGER_THRIFT = const(16)  # multiplies both, if there is a trigger

_UNSURE_MS = const(500)
_QUICK_LOOKS = const(6)  # at that gap, which then doubles, so that a waving branch cannot drain the node
_MOST_DOUBLINGS = const(13)
_QUIET_MS = const(60_000)  # without a firing, after which a subject may have left
_MOST_QUIET_DOUBLINGS = const(3)

_ARRIVAL_LOOKS = const(3)  # what it takes to be sure of a subject
_PICTURE_TILES = const(20)
_LOW_ARRIVALS = const(3)  # a store that holds fewer is nearly spent

# The share of the store that each may take.
_NEEDED_SHARE = const(3)  # a connection that cannot wait
_PICTURE_SHARE = const(6)
_OPTIONAL_SHARE = const(16)  # any other connection


class WatchGate(BaseGate):
    """Each turn calls `woke`; if that agrees, `affords_region` and `deepen` for each region; then `plan`.

    `period_ms` is the least gap between looks at a settled scene, and on steady power it is every gap.
    """

    def __init__(
        self,
        model: "NodeModel",
        period_ms: int,
        costs: "dict[str, int] | None" = None,
        has_trigger: bool = False,
    ) -> None:
        super().__init__(model, period_ms, costs, "region")
        self.armed = has_trigger  # whether the trigger may end the sleep that `plan` gave
        self.trusting = False  # whether this turn takes the trigger's word that a subject is still there
        self._has_trigger = has_trigger
        self._scene = UNSURE
        self._triggered = False
        self._looking = True  # whether `woke` agreed
        self._visit_ms = 0
        self._trust_ms = 0  # until a look is due, however often the trigger fires
        # Each of these counts doubles a wait.
        self._unsure_looks = 0  # in a row
        self._false_triggers = 0  # since the trigger was last quiet, or right
        self._still_looks = 0  # that found a subject, since the trigger last fired
        if not costs:
            return
        self._below_join = costs["join"] - self._floor
        self._starter_16ths = costs["starter_16ths"]  # how many times smaller the starter is
        self._capacity = self._spare(costs["full_millivolts"])
        self._capture = costs["watch"]
        self._picture = portion(
            self._million, _PICTURE_TILES * model.TRANSFORM_INSTRUCTIONS[model.DEFAULT_LEVEL] // 1000, 1000
        )
        self._saved_minute = max(costs["light_minute"] - costs["deep_minute"], 0)  # by sleeping deeply
        reboot = self._boot + self._start
        self._reboots = reboots = reboot < self._saved_minute
        minute = costs["deep_minute" if reboots else "light_minute"]
        retry = self._boot if reboots else self._check
        look = min(self._capture + (reboot if reboots else 0), MOST_ENERGY)
        self._look_s = ratio(look, minute, 60)  # the sleep that costs as much
        self._retry_ms = max(min(ratio(retry, minute, 120), LONGEST_MS // 1000) * 1000, USEFUL_MS)
        self._kept = min(self._check + retry, self._capacity >> 3)
        arrival = look + portion(self._capture + sum(self._stages[-1]), _ARRIVAL_LOOKS, 1)
        self._arrival = min(arrival, self._capacity >> 4)
        most = self._capacity - (self._capacity >> (3 if has_trigger else 2))
        self.reserve = min(portion(minute, _WEEKEND_MINUTES, 1), most)

    def load(self, retained: bytearray) -> None:
        self._scene = min(retained[0] & 3, OCCUPIED)
        self.armed = self._has_trigger and bool(retained[0] & 4)
        self._unsure_looks = min(retained[1] & 31, _QUICK_LOOKS + _MOST_DOUBLINGS)
        self._false_triggers = min(retained[2], _MOST_DOUBLINGS)
        self._visit_ms = retained[3] * 1000
        self.deep = True

    def save(self, retained: bytearray) -> None:
        retained[0] = self._scene | self.armed << 2
        retained[1] = self._unsure_looks
        retained[2] = self._false_triggers
        retained[3] = self._visit_ms // 1000

    def woke(self, millivolts: int, slept_ms: int, triggered: bool) -> bool:
        """Whether to look. A routine look at an empty scene leaves enough for the trigger's next arrival."""
        slept_ms = min(slept_ms, LONGEST_MS)
        self._triggered = triggered
        if self.armed and (slept_ms > _QUIET_MS or not triggered):
            self._false_triggers = 0
        self._visit_ms = min(self._visit_ms + slept_ms, _VISIT_SHARE * USEFUL_MS)
        self._trust_ms = max(self._trust_ms - slept_ms, 0)
        self._use_defaults()
        self.steady = not (self._harvesting and millivolts)
        self.trusting = not self.steady and self._trust_ms > 0 and (triggered or not self.armed)
        if self.steady:
            self._looking = True
            return True
        self._millivolts = millivolts
        self._spent = 0
        # A host may answer any broadcast by connecting, but an unsettled scene is worth that risk.
        owed = self._connect * (self._scene != UNSURE) if self._started else self._start
        self._left = self._usable(millivolts) - owed
        urgent = triggered or self._scene != EMPTY or not self._has_trigger
        needed = self._capture + (self._stages[0][0] if urgent else self._arrival)
        self._looking = not self.trusting and self._left >= needed and self._spend(self._capture)
        self._started = self._started or self._looking
        return self._looking

    def affords_region(self) -> bool:
        """Whether to examine one more region. If so, the level, the prices and `listen_ms` are set for it."""
        self._use_defaults()
        if self.steady:
            return True
        while self.level and self._stages[self.level][0] > self._left:
            self.level -= 1
        self._layers_left = max(self._most_layers, 2)
        self._left_in_time = MOST_ENERGY
        if self._extras(self._millivolts, _OPTIONAL_SHARE) > self._connect + self._layer:
            self.byte_price = ratio(self._bytes, self._million, self.price)
        else:
            self.listen_ms = 0
        return self._spend(self._stages[self.level][0])

    def affords_connection(self, millivolts: int) -> bool:
        share = _NEEDED_SHARE if self.must_connect else _OPTIONAL_SHARE
        return self.steady or self._extras(millivolts, share) > self._connect

    def picture_bytes(self, millivolts: int) -> int:
        """How much of a picture may be coded and sent now."""
        if self.steady:
            return MOST_PICTURE_BYTES
        # A starter holds little even while the harvest is filling the main capacitor.
        share = _NEEDED_SHARE if self._starter_16ths > 16 else _PICTURE_SHARE
        left = self._extras(millivolts, share) - self._connect - self._picture
        return ratio(max(left, 0), self._bytes, PRICED_BYTES)

    def plan(self, millivolts: int, awake_ms: int, scene: int) -> int:
        """How long to sleep, given the time since `woke` and what is in view. It sets `deep` and `armed`."""
        if self._looking:
            self._note(scene)
        doubted = self._triggered and scene == EMPTY
        self.armed = self._has_trigger and scene != OCCUPIED and not doubted
        if self.steady:
            self.deep = False
            return self.period_ms - awake_ms % self.period_ms
        sleep_ms = min(self._sleep_ms(millivolts, scene, doubted), LONGEST_MS)
        saved = portion(self._saved_minute, sleep_ms // 1000, 60)
        self.deep = saved > self._boot + self._start and sleep_ms >= LEAST_DEEP_MS + self._boot_ms
        return sleep_ms - self._boot_ms if self.deep else sleep_ms

    def routine_ms(self, spare: int, scene: int) -> int:
        """The gap between routine looks that a store of `spare` can bear."""
        thrift = _EMPTY_THRIFT if scene == EMPTY else _OCCUPIED_THRIFT
        gap_s = self._look_s * thrift * (_TRIGGER_THRIFT if self._has_trigger else 1)
        gap_ms = min(gap_s, (LONGEST_MS if scene == EMPTY else _LONGEST_OCCUPIED_MS) // 1000) * 1000
        return gap_ms >> ratio(max(spare - self.reserve, 0), self._capacity - self.reserve, _HALVINGS)

    def _spare(self, millivolts: int) -> int:
        """Below the voltage at which the main capacitor joins in, a board may have only its starter."""
        spare = BaseGate._spare(self, millivolts)
        below = min(spare, self._below_join)
        return spare - below + 16 * below // self._starter_16ths

    def _note(self, scene: int) -> None:
        self._scene = scene
        self._unsure_looks = min(self._unsure_looks + 1, _QUICK_LOOKS + _MOST_DOUBLINGS) * (scene == UNSURE)
        still = scene == OCCUPIED and self.armed and not self._triggered
        self._still_looks = min(self._still_looks + 1, _MOST_QUIET_DOUBLINGS) * still
        self._trust_ms = 0
        if scene == EMPTY:
            self._visit_ms = 0
        if scene == OCCUPIED:
            self._false_triggers = 0
        elif self._triggered:
            self._false_triggers = min(self._false_triggers + 1, _MOST_DOUBLINGS)

    def _sleep_ms(self, millivolts: int, scene: int, doubted: bool) -> int:
        if self.trusting:
            return self._await_quiet(millivolts)
        if not self._looking:
            # Wait for the harvest, but so long that waking to check costs less than the sleep.
            self.armed = self.armed and self._left >= self._capture + self._stages[0][0]
            self._trust_ms = 0
            return self._retry_ms
        useful_ms = USEFUL_MS * self._has_trigger if scene == EMPTY else self._visit_ms // _VISIT_SHARE
        gap_ms = max(self.period_ms, useful_ms, self.routine_ms(self._spare(millivolts), scene))
        if scene == UNSURE:
            self.armed = False
            return min(min(self.period_ms, _UNSURE_MS) << max(self._unsure_looks - _QUICK_LOOKS, 0), gap_ms)
        if doubted:
            # The subject may not be in view yet, so look again. Each false trigger doubles the pause.
            return min(_UNSURE_MS << self._false_triggers, gap_ms)
        if scene == OCCUPIED and self._has_trigger and not self._reboots and gap_ms > USEFUL_MS + _QUIET_MS:
            self._trust_ms = gap_ms
            return max(self.period_ms, USEFUL_MS)
        return gap_ms

    def _await_quiet(self, millivolts: int) -> int:
        """By turns, ignore the trigger and wait for it. A wait that runs out ends in a look."""
        self.armed = not self._triggered
        if self._triggered:
            self._still_looks = 0
        wait_ms = _QUIET_MS if self.armed else USEFUL_MS
        is_low = self._spare(millivolts) < _LOW_ARRIVALS * self._arrival
        return min(wait_ms << (_MOST_QUIET_DOUBLINGS if is_low else self._still_looks), self._trust_ms)

    def _extras(self, millivolts: int, share: int) -> int:
        """What a picture or a connection may take: half of the surplus, or a share of the store."""
        spare = self._spare(millivolts)
        return min(max(spare - self.reserve >> 1, spare // share), self._usable(millivolts) - self._arrival)
