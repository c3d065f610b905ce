"""What a node expects of its harvest, from nothing but the voltages that it has seen."""

from specinf_node.compat import const

_LONGEST_NIGHT_MS = const(16 * 3600 * 1000)
_NIGHT_PER_SPELL = const(2)  # a winter's night is twice its day
_FORGETTING = const(8)  # the night shrinks by one part in this many of the time that passes
_LEAST_PERIODS = const(8)
_MOST_TOTAL = const((1 << 25) - 1)


class Forecast:
    """`income` is the energy that a period brings, and `night` the periods that a shortage may last.

    The night follows the longest recent spell, bright or dark. So a node in the sun comes to save for
    sixteen hours, and one in a flickering radio field for some seconds.
    """

    def __init__(self, period_ms: int, memory: int) -> None:
        self.income = 0
        self.bright = False
        self.night = _LEAST_PERIODS
        self._period_ms = period_ms
        self._memory = memory  # the periods that `income` averages over
        self._total = 0  # `income` times `_memory`
        self._night_ms = self._spell_ms = 0

    def observe(self, gain: int, periods: int, enough: int) -> None:
        """Take in what some periods have brought. More than `enough` a period counts as bright."""
        memory = self._memory
        total = self._total + gain - self.income * periods if periods < memory else gain // periods * memory
        self._total = total = min(max(total, -_MOST_TOTAL), _MOST_TOTAL)
        self.income = total // memory
        if self.bright != (self.income > enough):
            self.bright = not self.bright
            self._spell_ms = 0
        elapsed_ms = periods * self._period_ms
        self._spell_ms = min(self._spell_ms + elapsed_ms, _LONGEST_NIGHT_MS // _NIGHT_PER_SPELL)
        self._night_ms = max(self._night_ms - elapsed_ms // _FORGETTING, _NIGHT_PER_SPELL * self._spell_ms)
        self.night = _LEAST_PERIODS + self._night_ms // self._period_ms

    def packed(self) -> int:
        """What is worth keeping through a deep sleep, in 30 bits."""
        return self._night_ms // 4000 << 16 | (self._total >> 10) + 0x8000

    def unpack(self, packed: int, enough: int) -> None:
        self._night_ms = (packed >> 16) * 4000
        self._spell_ms = self._night_ms // _NIGHT_PER_SPELL
        self._total = ((packed & 0xFFFF) - 0x8000 << 10) + 512
        self.income = self._total // self._memory
        self.bright = self.income > enough
