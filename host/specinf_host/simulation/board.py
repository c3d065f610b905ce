"""The one board on which the firmware runs under CPython: in replays, previews, benchmarks and tests."""

from collections.abc import Callable
from math import inf
from random import Random
from typing import Any, Generic, Protocol, TypeVar

from specinf_host.session import cryptolib
from specinf_host.simulation.power.mains import Mains, Stopped
from specinf_node.compat import TICKS_MASK
from specinf_node.interfaces import Link
from specinf_node.tasks.retained import RETAINED_BYTES

_INSTANT_S = 1e-6


class BoardLink(Link, Protocol):
    def rest(self) -> None:
        """The node is about to sleep."""

    def skip(self) -> None:
        """The node has been deaf until now."""

    def reset(self) -> None:
        """The radio has lost its power."""


L = TypeVar("L", bound=BoardLink)


class VirtualBoard(Generic[L]):
    """A Board. Its `power` keeps the time and pays for each call, and raises `Stopped` when it cannot.

    `camera` fills a buffer as `capture` does. `trigger` gives the first time, from the one that it is given,
    at which the trigger fires. Run the firmware like this:

        while board.boot():
            with suppress(Stopped):
                Node(board, ...).run()
    """

    aes = cryptolib.aes

    def __init__(
        self,
        power: Mains,
        link: L,
        camera: Callable[[bytearray], bool] = lambda pixels: False,
        trigger: Callable[[float], float] | None = None,
        storage: Any = None,
        seed: int | None = 0,
    ) -> None:
        self.power = power
        self.link = link
        self.retained = bytes(RETAINED_BYTES)
        self.has_trigger = trigger is not None
        self.armed = False  # whether the trigger may end a sleep
        self.storage = storage  # flash, which outlives a loss of power
        self.booted_s = 0.0
        self._camera = camera
        self._trigger = trigger or (lambda now_s: inf)
        self._fired = False  # whether the trigger ended the last sleep, until the firmware asks
        self._asked_s = self._powered_s = 0.0
        self._dice = Random(seed)

    def boot(self) -> bool:
        """Wait for power and start afresh. False if there will never be any."""
        self.link.reset()
        running = self.power.boot()
        if self.power.interrupted:
            self.power.interrupted = self._fired = False
            self._powered_s = self.power.now_s
            self.retained = self._dice.randbytes(RETAINED_BYTES)
        self.booted_s = self._asked_s = self.power.now_s
        self.link.skip()
        return running

    def capture(self, pixels: bytearray) -> bool:
        self.power.capture()
        return self._camera(pixels)

    def millivolts(self) -> int:
        return self.power.millivolts()

    def ticks_ms(self) -> int:
        return int((self.power.now_s - self.booted_s) * 1000 + 1e-3) & TICKS_MASK

    def clock_s(self) -> int:
        return int(self.power.now_s - self._powered_s)

    def triggered(self) -> bool:
        """The cause of waking, or else whether the trigger has fired since the last call."""
        now_s = self.power.now_s
        fired = self._fired or self._trigger(self._asked_s) < now_s
        self._fired, self._asked_s = False, now_s + _INSTANT_S
        return fired

    def jpeg(self) -> None:
        return None

    def set_watchdog(self, timeout_ms: int) -> None:
        """Nothing hangs on a clock that moves only when it is told to."""

    def open_storage(self) -> Any:
        return self.storage

    def random(self, count: int) -> bytes:
        return self._dice.randbytes(count)

    def sleep(self, duration_ms: int) -> None:
        self.link.rest()
        self._sleep(duration_ms, deep=False)
        self.link.skip()

    def deep_sleep(self, duration_ms: int) -> None:
        self.link.reset()
        self._sleep(duration_ms, deep=True)
        raise Stopped

    def load_retained(self, retained: bytearray) -> None:
        retained[:] = self.retained

    def save_retained(self, retained: bytearray) -> None:
        self.retained = bytes(retained)

    def _sleep(self, duration_ms: int, deep: bool) -> None:
        """A trigger that is not armed goes unnoticed."""
        now_s = self.power.now_s
        fires_in_s = self._trigger(now_s) - now_s if self.armed else inf
        self._fired = fires_in_s < duration_ms / 1000
        self.power.sleep(min(fires_in_s, duration_ms / 1000), deep)
        self._asked_s = self.power.now_s + _INSTANT_S
