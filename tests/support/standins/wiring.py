"""How the stand-ins learn from the test what is wired to the board, and tell it what the driver did."""

import json

import desktop


def read(name):
    buffer = bytearray(1024)
    return json.loads(buffer[: desktop.readinto(name, 0, buffer)])


def log(*what):
    desktop.append("log", json.dumps(what) + "\n")


def scene_pixel(x, y, width, height):
    """RGB565. The middle square has a red, a green, a blue and a white quarter, and the rest is magenta."""
    margin = (width - height) // 2
    if not margin <= x < width - margin:
        return 0xF81F
    return (0xF800, 0x07E0, 0x001F, 0xFFFF)[2 * (2 * y >= height) + (2 * x >= width)]


board = read("board")
EXPOSURE_SETTLES_MS = 400
