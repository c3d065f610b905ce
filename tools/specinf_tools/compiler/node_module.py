"""Compiles a model into the files from which a node imports `specinf_model`, its NodeModel."""

from dataclasses import replace
from functools import partial

import numpy as np

from specinf_host.codec import Codec
from specinf_host.model import Model
from specinf_host.model.frontend import camera_bytes
from specinf_host.model.stages import read_stages
from specinf_host.simulation.desktop_model import NodeConstants
from specinf_tools.compiler import core
from specinf_tools.compiler.coder import coder_files, coder_program
from specinf_tools.compiler.copying import copy_kernel
from specinf_tools.compiler.frontend import grid_kernel, transform_kernel
from specinf_tools.compiler.packaging import program_files
from specinf_tools.compiler.program import ADDRESS_BYTES, Buffer, Call, Footprint, Parameter, Program, link
from specinf_tools.compiler.scan import MODULE as SCANNER
from specinf_tools.compiler.scan import scanner_files
from specinf_tools.compiler.scan.cells import SCRATCH_BYTES
from specinf_tools.compiler.schedule import lower

MODULE = "specinf_model"

_INTERFACE = """\
import specinf_coder as CODER

{constants}
logits = bytearray(CLASSES)
_ENTRIES = {entries}


def transform(level, pixels, coefficients):
    _run(_ENTRIES[level][0], _MEMORY, pixels, coefficients)


def run_stage(level, stage, coefficients):
    _run(_ENTRIES[level][stage + 1], _MEMORY, coefficients, logits)
"""


def model_files(model: Model) -> dict[str, bytes]:
    """The module and its weights, by their paths on a node."""
    program = model_program(model)
    interface = _INTERFACE.format(
        constants="\n".join(f"{name} = {value!r}" for name, value in vars(NodeConstants(model)).items()),
        entries=tuple(map(tuple, program.entries)),
    )
    files = coder_files(Codec.load(model))
    if model.task.watches:
        assert program.arena_bytes >= ADDRESS_BYTES + SCRATCH_BYTES, "a window alone is larger"
        interface = f"import {SCANNER} as SCANNER\nSCANNER.arena = _MEMORY\n{interface}"
        scanner, image = scanner_files(program.code)
        files |= scanner
        program = replace(program, code=image)
    return program_files(MODULE, program, interface) | files


def model_program(model: Model) -> Program:
    """For each level a chain of routines: the transform, then each stage."""
    return link([_routines(model, level) for level in range(len(model.levels))])


def model_memory(model: Model) -> Footprint:
    """What the network and the coder take on a node."""
    return model_program(model).footprint + coder_program(Codec.load(model)).footprint


def routine_costs(model: Model, count_reads: bool = False) -> list[list[core.Cost]]:
    """For each level, what the transform and then each stage cost. No kernel's work depends on the image."""
    program = model_program(model)
    memory, logits = program.new_memory(), bytearray(len(model.classes))
    pixels, coefficients = camera_bytes(np.zeros(model.shape, np.uint8)), np.zeros(model.shape, np.int16)
    run = partial(core.run, program.code, count_reads=count_reads)
    return [
        [
            run(transform, memory, pixels, coefficients),
            *(run(stage, memory, coefficients, logits) for stage in stages),
        ]
        for transform, *stages in program.entries
    ]


def with_instructions(model: Model) -> Model:
    """The model with its tables of instructions measured afresh."""
    counts = [[cost.instructions for cost in level] for level in routine_costs(model)]
    network = model.network and replace(model.network, instructions=[level[1:] for level in counts])
    return replace(model, transform_instructions=[level[0] for level in counts], network=network)


def _routines(model: Model, level: int) -> list[list[Call]]:
    routines = [
        [Call(transform_kernel(model.shape, model.levels[level]), [Parameter.INPUT, Parameter.OUTPUT])]
    ]
    if not model.task.streams:
        stages = read_stages(model, level)
        features = [Buffer(stages[0].inputs[0].size)]
        to_grid = [Call(grid_kernel(model.shape, model.levels[level]), [Parameter.INPUT, *features])]
        for graph in stages:
            calls, (logits, *features) = lower(graph, features)
            routines.append([*calls, Call(copy_kernel(logits.size), [logits, Parameter.OUTPUT])])
        routines[1][:0] = to_grid
    return routines
