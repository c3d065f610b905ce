"""`time`, which also runs what MicroPython's scheduler would run between two bytecodes."""

import utime
from utime import *  # noqa: F403

scheduled = []


def ticks_ms():
    for task in scheduled:
        task()
    return utime.ticks_ms()


def sleep_ms(duration_ms):
    utime.sleep_ms(duration_ms)
    ticks_ms()
