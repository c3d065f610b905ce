"""A run's time: steady seconds for the engines, and the date for people."""

import time
from dataclasses import replace
from datetime import datetime

from specinf_host.events import Event, iso_time

STEP_S = 1.0
EPOCH_DIGITS = 3  # so that a rerun recovers the epoch exactly from a record's two times


def unix_of(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def dated(event: Event, said: float) -> Event:
    """With the time of its capture, if all that is known is the Unix time at which it was said."""
    return event if event.time else replace(event, time=iso_time(said - event.latency_ms / 1000))


class HostClock:
    def __init__(self) -> None:
        self.start_s = time.monotonic()
        self._epoch_s = round(time.time(), EPOCH_DIGITS)

    def now(self) -> float:
        return time.monotonic() - self.start_s

    def unix(self, now: float) -> float:
        """Follows the date when it jumps, as after a suspend or a small computer's first time signal."""
        epoch_s = time.time() - self.now()
        if abs(epoch_s - self._epoch_s) > STEP_S:
            self._epoch_s = round(epoch_s, EPOCH_DIGITS)
        return self._epoch_s + now
