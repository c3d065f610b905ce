"""Compiles a model into the files from which a node imports `specinf_model`, its NodeModel."""

import hashlib
from dataclasses import replace

import numpy as np

from specinf_host.desktop_model import NodeConstants, read_stages
from specinf_host.frontend import camera_bytes
from specinf_host.model import Model
from specinf_tools.compiler import core
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.elementwise import copy_kernel
from specinf_tools.compiler.frontend import grid_kernel, transform_kernel
from specinf_tools.compiler.lowering import lower
from specinf_tools.compiler.operands import LR, R4
from specinf_tools.compiler.program import Buffer, Call, Given, Program, Routine, link
from specinf_tools.mpy import compile_sources

MODULE = "specinf_model"
SEAL_BYTES = 8

# Machine code goes in as the data of a native function, so that MicroPython's loader cleans the caches.
_SOURCE = """\
import micropython

{constants}
logits = bytearray(CLASSES)

_ENTRIES = {entries}
_MEMORY = bytearray({memory_bytes})
with open(__file__.rsplit(".", 1)[0] + ".bin", "rb") as _file:
    _file.readinto(memoryview(_MEMORY)[{arena_bytes} :])
    if _file.read() != {seal}:
        raise ImportError("specinf_model.bin is cut short or belongs to another model: flash the node again")


@micropython.asm_thumb
def _run(r0, r1, r2, r3):
    align(4)
{code}


def transform(level, pixels, coefficients):
    _run(_ENTRIES[level][0], _MEMORY, pixels, coefficients)


def run_stage(level, stage, coefficients):
    _run(_ENTRIES[level][stage + 1], _MEMORY, coefficients, logits)
"""


def model_files(model: Model) -> dict[str, bytes]:
    """The module and its weights, by their paths on a node."""
    program = model_program(model)
    seal = hashlib.sha256(program.code + program.constants).digest()[:SEAL_BYTES]
    source = _SOURCE.format(
        constants="\n".join(f"{name} = {value!r}" for name, value in vars(NodeConstants(model)).items()),
        entries=tuple(map(tuple, program.entries)),
        memory_bytes=program.arena_bytes + len(program.constants),
        arena_bytes=program.arena_bytes,
        seal=repr(seal),
        code=_data_statements(_inline(program.code)),
    )
    return compile_sources({f"{MODULE}.py": source}) | {f"{MODULE}.bin": program.constants + seal}


def model_program(model: Model) -> Program:
    """For each level a chain of routines: the transform, then each stage."""
    return link([_routines(model, level) for level in range(len(model.levels))])


def routine_costs(model: Model) -> list[list[core.Cost]]:
    """For each level, what the transform and then each stage cost. No kernel's work depends on the image."""
    program = model_program(model)
    memory, logits = program.new_memory(), bytearray(len(model.classes))
    pixels, coefficients = camera_bytes(np.zeros(model.shape, np.uint8)), np.zeros(model.shape, np.int16)
    return [
        [
            core.run(program.code, transform, memory, pixels, coefficients),
            *(core.run(program.code, stage, memory, coefficients, logits) for stage in stages),
        ]
        for transform, *stages in program.entries
    ]


def with_instructions(model: Model) -> Model:
    """The model with its tables of instructions measured afresh."""
    counts = [[cost.instructions for cost in level] for level in routine_costs(model)]
    network = model.network and replace(model.network, instructions=[level[1:] for level in counts])
    return replace(model, transform_instructions=[level[0] for level in counts], network=network)


def _routines(model: Model, level: int) -> list[Routine]:
    routines = [[Call(transform_kernel(model.shape, model.levels[level]), [Given.INPUT, Given.OUTPUT])]]
    if model.network:
        stages = read_stages(model, level)
        features = [Buffer(stages[0].inputs[0].size)]
        to_grid = [Call(grid_kernel(model.shape, model.levels[level]), [Given.INPUT, *features])]
        for graph in stages:
            calls, (logits, *features) = lower(graph, features)
            routines.append([*calls, Call(copy_kernel(logits.size), [logits, Given.OUTPUT])])
        routines[1][:0] = to_grid
    return list(routines)


def _inline(kernel: bytes) -> bytes:
    """Code that calls the kernel and then runs off its own end, into the native function's return."""
    asm, start, end = Assembler(), Label(), Label()
    asm.push([R4, LR])
    asm.bl(start)
    asm.pop([R4, LR])
    asm.b(end)
    asm.data(kernel, start)
    asm.place(end)
    return asm.assemble()


def _data_statements(code: bytes) -> str:
    halfwords = np.frombuffer(code, "<u2")
    lines = np.split(halfwords, range(16, len(halfwords), 16))
    return "\n".join(f"    data(2, {', '.join(map(hex, line))})" for line in lines)
