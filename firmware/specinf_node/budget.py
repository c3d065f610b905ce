"""What a scene may spend, judged from nothing but the voltages that the node has seen."""

from specinf_node.compat import const

MOST_ENERGY = const((1 << 25) - 1)  # more than any capacitor holds

_DAY_MS = const(8 * 3600 * 1000)  # a bright spell this long is taken for a day, with a night of twice that
_CAUTION = const(4)  # how many times a shortfall is kept in hand, up to a night's
_FORGETTING = const(8)  # periods in which the reserve shrinks by one lean answer
_LEAST_HORIZON = const(24)
_BEYOND = const(2)
_FILL = const(4)
_DRAIN = const(1)
_MEMORY = const(32)
_MINMEM = const(4)
_BRIM = const(4)
_OPTIMISM = const(2)
_FADE = const(4)


class Budget:
    """Keeps a reserve that would carry the cheapest answers through the next shortage, and shares the rest.

    The reserve is learnt from past shortfalls. It also grows with a bright spell that lasts for hours, so
    a node in the sun saves for a night that it has never seen, and one in a radio field does not.
    """

    def __init__(self, period_ms: int, room: int, lean: int) -> None:
        """`room` is what the store can give, and `lean` the cost of a period with the cheapest answer."""
        self.income = 0  # for each period
        self.dark_periods = 0
        self._period_ms = period_ms
        self._room = room
        self._lean = lean
        self._memory = min(max(room // lean // _MEMORY, _MINMEM), 128)  # a small store must react quickly
        self._night_periods = 2 * _DAY_MS // period_ms
        self._night = min(self._night_periods, MOST_ENERGY // lean) * lean
        self._total = 0  # `income` times `_memory`
        self._bright_ms = 0
        self._shortfall = 0  # of the harvest against `lean`, in the present shortage
        self._reserve = 0

    def observe(self, gain: int, periods: int, spare: int) -> None:
        """Take in what some periods have brought, and what the store now holds."""
        lean = self._lean
        memory = self._memory
        needed = min(periods, MOST_ENERGY // lean) * lean
        if spare > self._room - (self._room >> 7):
            gain += _OPTIMISM * needed  # a full store hides how much more there was
            self._shortfall = 0
        total = self._total + gain - self.income * periods if periods < memory else gain // periods * memory
        self._total = total = min(max(total, -MOST_ENERGY), MOST_ENERGY)
        self.income = total // memory
        self._shortfall = min(max(self._shortfall + needed - gain, 0), MOST_ENERGY)
        feared = max(
            min(self._shortfall * _CAUTION, self._night), self._shortfall + (self._shortfall >> _BEYOND)
        )
        reserve = max(self._reserve - needed // _FORGETTING, feared)
        elapsed_ms = periods * self._period_ms
        if self.income > lean:
            self.dark_periods = 0
            self._bright_ms = min(self._bright_ms + elapsed_ms, _DAY_MS)
            day = self._bright_ms // (_DAY_MS >> 8)
            reserve = max(
                reserve, min(self._night_periods * (day * day >> 8) >> 8, MOST_ENERGY // lean) * lean
            )
        else:
            self.dark_periods = min(self.dark_periods + periods, MOST_ENERGY)
            self._bright_ms = max(self._bright_ms - elapsed_ms * _FADE, 0)
        self._reserve = min(reserve, MOST_ENERGY)

    def surplus(self, spare: int) -> int:
        """What this scene may spend beyond the cheapest answer."""
        lean = self._lean
        brim = self._room - (self._room >> _BRIM)
        ahead = max(self._reserve - self._shortfall, self._reserve >> 2)
        horizon = _LEAST_HORIZON + min(ahead, brim) // lean
        excess = spare - min(ahead, brim)
        surplus = max(self.income - lean, 0) + excess * (_DRAIN if excess > 0 else _FILL) // horizon
        return max(surplus, 0) + (max(spare - brim, 0) >> 1)

    def packed(self) -> int:
        """What is worth keeping through a deep sleep, in 30 bits."""
        return self._reserve >> 11 << 16 | (self._total >> 10) + 0x8000

    def unpack(self, packed: int) -> None:
        self._reserve = packed >> 16 << 11
        self._total = ((packed & 0xFFFF) - 0x8000 << 10) + 512
        self.income = self._total // self._memory
        self.dark_periods = 0 if self.income > self._lean else self._reserve // self._lean
