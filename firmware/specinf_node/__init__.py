"""The firmware of a node. It runs on stock MicroPython and, in replay, on CPython."""
