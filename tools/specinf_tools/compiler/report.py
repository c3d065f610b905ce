"""What compiled code costs, layer by layer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Column, Table

from specinf_host.errors import UserError
from specinf_host.model import STAGES, Model
from specinf_host.model.graph import SLIDING, Graph, Operator, Tensor
from specinf_host.model.stages import read_stages
from specinf_host.model.tflite import read_graph
from specinf_tools.compiler import core
from specinf_tools.compiler.check import Agreement, check_graphs
from specinf_tools.compiler.frontend import grid_kernel
from specinf_tools.compiler.node_module import model_files, model_memory, routine_costs
from specinf_tools.compiler.program import Footprint, link
from specinf_tools.compiler.schedule import calls_by_layer
from specinf_tools.compiler.standalone import CompiledGraph

MOST_MACS = 10**9
MOST_MACS_TRACED = 10**8  # beyond this, counting the reads of flash takes too long
MOST_VALUES = 10**8  # in all of a graph's tensors


@dataclass(frozen=True)
class LayerCost:
    name: str
    shape: tuple[int, ...]  # of its output
    macs: int
    cost: core.Cost

    def fields(self) -> dict[str, Any]:
        return {"layer": self.name, "shape": self.shape, "macs": self.macs} | _work(self.cost)


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output."""

    name: str
    shape: tuple[int, ...]
    type: str
    scale: float
    zero_point: int

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> "TensorInfo":
        return cls(name, tensor.shape, tensor.dtype, tensor.scale, tensor.zero_point)


@dataclass(frozen=True)
class CompileReport:
    layers: list[LayerCost]
    cost: core.Cost
    memory: Footprint
    files: dict[str, bytes]
    agreement: Agreement | None
    inputs: Sequence[TensorInfo] = ()  # of a graph by itself
    outputs: Sequence[TensorInfo] = ()

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def cycles_from_flash(self) -> int | None:
        return self.cost.cycles_from_flash if self.macs <= MOST_MACS_TRACED else None

    def fields(self) -> dict[str, Any]:
        checked = asdict(self.agreement) if self.agreement else {"compared": None, "mismatches": None}
        memory = asdict(self.memory) | {"heap_bytes": self.memory.heap_bytes}
        work = _work(self.cost) | {"cycles_from_flash": self.cycles_from_flash, "macs": self.macs}
        ends = {"inputs": list(map(asdict, self.inputs)), "outputs": list(map(asdict, self.outputs))}
        return work | memory | checked | ends


def graph_report(path: Path, check: bool) -> CompileReport:
    graph = read_graph(path)
    tensors = [*graph.inputs, *(operator.output for operator in graph.operators)]
    if graph.macs > MOST_MACS or sum(tensor.size for tensor in tensors) > MOST_VALUES:
        raise UserError(f"{path} has over {MOST_MACS:,} MACs or {MOST_VALUES:,} values: give a smaller model")
    compiled = CompiledGraph(graph)
    agreement = check_graphs([path]) if check else None
    return CompileReport(
        graph_layers(graph),
        compiled.cost(count_reads=graph.macs <= MOST_MACS_TRACED),
        compiled.program.footprint,
        compiled.files(),
        agreement,
        list(map(TensorInfo.of, graph.input_names, graph.inputs)),
        list(map(TensorInfo.of, graph.output_names, graph.outputs)),
    )


def model_report(model: Model, check: bool) -> CompileReport:
    """The costs are those of the top level, to the last exit. The check covers every level."""
    levels = range(len(model.levels))
    paths = [
        model.stage_path(level, stage)
        for level in levels
        for stage in range(STAGES)
        if not model.task.streams
    ]
    return CompileReport(
        model_layers(model, levels[-1]),
        sum(routine_costs(model, count_reads=True)[-1], core.Cost()),
        model_memory(model),
        model_files(model),
        check_graphs(paths) if check else None,
    )


def model_layers(model: Model, level: int) -> list[LayerCost]:
    layers = [LayerCost("DCT", model.shape, 0, routine_costs(model)[level][0])]
    if not model.task.streams:
        stages = read_stages(model, level)
        grid = np.zeros(stages[0].inputs[0].shape, np.int8)
        cost = core.run(grid_kernel(model.shape, model.levels[level]), np.zeros(model.shape, np.int16), grid)
        layers.append(LayerCost("grid", grid.shape, 0, cost))
        for stage, graph in enumerate(stages, 1):
            layers += graph_layers(graph, f"stage {stage} ")
    return layers


def graph_layers(graph: Graph, prefix: str = "") -> list[LayerCost]:
    """Each layer as it runs within the graph: in the same bands, with the same scratch."""
    layers = []
    for operator, calls in calls_by_layer(graph).items():
        program = link([[calls]])
        cost = core.run(program.code, program.entries[0][0], program.new_memory())
        layers.append(LayerCost(prefix + _name(operator), operator.output.shape, operator.macs, cost))
    return layers


def layer_table(layers: list[LayerCost]) -> Table:
    figures = (Column(name, justify="right") for name in ("MACs", "Instructions", "a MAC", "Cycles"))
    table = Table("Layer", "Output", *figures, box=None, pad_edge=False)
    for layer in layers:
        table.add_row(
            layer.name,
            "x".join(map(str, layer.shape)),
            f"{layer.macs:,}" if layer.macs else "",
            f"{layer.cost.instructions:,}",
            f"{layer.cost.instructions / layer.macs:.2f}" if layer.macs else "",
            f"{layer.cost.cycles:,}",
        )
    return table


def _work(cost: core.Cost) -> dict[str, int]:
    return {"instructions": cost.instructions, "cycles": cost.cycles}


def _name(operator: Operator) -> str:
    name = operator.kind.name.lower().replace("_", " ")
    if operator.kind not in SLIDING:
        return name
    stride = "" if operator.stride == (1, 1) else "/" + "x".join(map(str, dict.fromkeys(operator.stride)))
    return f"{name} {'x'.join(map(str, operator.window))}{stride}"
