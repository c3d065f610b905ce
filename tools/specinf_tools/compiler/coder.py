"""Packs a model's layer coder as the module that a node imports, and runs it on an emulated core."""

from collections.abc import Iterator

import numpy as np

from specinf_host.codec import Codec
from specinf_tools.compiler import core
from specinf_tools.compiler.coder_kernel import Memory, coder_kernel, packed_layers
from specinf_tools.compiler.packaging import program_files
from specinf_tools.compiler.program import Call, Parameter, Program, link

MODULE = "specinf_coder"

_SOURCE = """\
import micropython

CAPACITY = {capacity}
LAYERS = {layers}

_ENTRIES = {entries}
_STATE = bytearray({memory.size})


@micropython.viper
def code(level: int, layer: int, ring, first: int, out, start: int, limit: int) -> int:
    memory = ptr32(_STATE)
    if not layer:
        slots = int(len(ring))
        for frame in range({memory.frames}):
            memory[frame] = int(ptr8(ring[(first + frame) % slots])) - int(memory)
    memory[{memory.bounds} // 4] = start
    memory[{memory.bounds} // 4 + 1] = limit
    _run(_ENTRIES[level][layer], _MEMORY, _STATE, out)
    return memory[{memory.bounds} // 4]
"""


def coder_files(codec: Codec) -> dict[str, bytes]:
    """The module that is a node's CoderKernel, and its image, by their paths there."""
    program = coder_program(codec)
    interface = _SOURCE.format(
        capacity=codec.capacity,
        layers=tuple(map(len, program.entries)),
        entries=tuple(map(tuple, program.entries)),
        memory=Memory.of(codec.layout),
    )
    return program_files(MODULE, program, interface)


def coder_program(codec: Codec) -> Program:
    """For each level, a routine for each layer."""
    kernel = coder_kernel(codec)
    return link(
        [
            [
                [Call(kernel, [passes, Parameter.INPUT, Parameter.OUTPUT, layer])]
                for layer, passes in enumerate(packed_layers(codec, level))
            ]
            for level in range(len(codec.plans))
        ]
    )


def emulate_layers(codec: Codec, coefficients: np.ndarray, level: int) -> Iterator[tuple[bytes, core.Cost]]:
    """A window's layers from the kernel on an emulated core, with what each costs, until one does not fit."""
    kernel, offsets = coder_kernel(codec), Memory.of(codec.layout)
    frames = coefficients.astype("<i2").reshape(offsets.frames, -1)
    memory = np.frombuffer(bytearray(offsets.size) + frames.tobytes(), "<i4")
    memory[: offsets.frames] = offsets.size + frames[0].nbytes * np.arange(offsets.frames)
    bounds = memory[offsets.bounds // 4 :][:2]
    out = bytearray(codec.capacity)
    for layer, passes in enumerate(packed_layers(codec, level)):
        bounds[:] = 0, len(out)
        cost = core.run(kernel, passes, memory, out, layer)
        if bounds[0] < 0:
            return
        yield bytes(out[: bounds[0]]), cost
