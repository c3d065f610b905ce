"""The golden vectors. This one source runs on the board and on the desktop, and the two must agree."""

import hashlib
from array import array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from specinf_node.interfaces import NodeModel


def run_golden(
    model: "NodeModel", pixels: bytearray, ticks_us: "Callable[[], int]"
) -> "list[list[tuple[bytes, int]]]":
    """By level, for the transform and then each stage: its output's digest, and its microseconds."""
    noise = 1
    for at in range(len(pixels)):
        noise = noise * 75 % 65537
        pixels[at] = (at * 200 // len(pixels) + noise % 56) & 255
    coefficients = array("h", bytearray(2 * model.HEIGHT * model.WIDTH * model.CHANNELS))
    levels = []
    for level in range(len(model.LEVELS)):
        steps = []
        for stage in range(-1, model.STAGES):
            started = ticks_us()
            if stage < 0:
                model.transform(level, pixels, coefficients)
            else:
                model.run_stage(level, stage, coefficients)
            taken_us = (ticks_us() - started) % (1 << 30)
            steps.append((hashlib.sha256(coefficients if stage < 0 else model.logits).digest()[:8], taken_us))
        levels.append(steps)
    return levels
