"""What compiled code costs, layer by layer, and whether it agrees with LiteRT."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from rich.table import Column, Table

from specinf_host.desktop_model import read_stages
from specinf_host.errors import UserError
from specinf_host.graph import SLIDING, Graph, Kind, Operator
from specinf_host.model import STAGES, Model
from specinf_host.operators import evaluate
from specinf_host.tflite import read_graph, read_numbered_graph
from specinf_tools.compiler import core
from specinf_tools.compiler.frontend import grid_kernel
from specinf_tools.compiler.node_module import model_files, model_program, routine_costs
from specinf_tools.compiler.standalone import CompiledGraph

MOST_MACS = 10**9
MOST_VALUES = 10**8  # in all of a graph's tensors
NOISE_SPREADS = (
    128,
    32,
    8,
)  # of the inputs that are checked, so that layers meet both small and large values


@dataclass(frozen=True)
class Layer:
    name: str
    shape: tuple[int, ...]  # of its output
    macs: int
    cost: core.Cost

    def fields(self) -> dict[str, Any]:
        return {"layer": self.name, "shape": self.shape, "macs": self.macs} | asdict(self.cost)


@dataclass(frozen=True)
class Agreement:
    compared: int = 0
    mismatches: int = 0

    @classmethod
    def of(cls, values: np.ndarray, expected: np.ndarray, tolerance: int) -> "Agreement":
        gaps = np.abs(values.ravel().astype(int) - expected.ravel())
        return cls(gaps.size, int((gaps > tolerance).sum()))

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(self.compared + other.compared, self.mismatches + other.mismatches)


@dataclass(frozen=True)
class Report:
    layers: list[Layer]
    cost: core.Cost
    heap_bytes: int
    files: dict[str, bytes]
    agreement: Agreement | None

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    def fields(self) -> dict[str, Any]:
        checked = asdict(self.agreement) if self.agreement else {"compared": None, "mismatches": None}
        return asdict(self.cost) | {"macs": self.macs, "heap_bytes": self.heap_bytes} | checked


def graph_report(path: Path, check: bool) -> Report:
    graph = read_graph(path)
    tensors = [*graph.inputs, *(operator.output for operator in graph.operators)]
    if graph.macs > MOST_MACS or sum(tensor.size for tensor in tensors) > MOST_VALUES:
        raise UserError(f"{path} has over {MOST_MACS:,} MACs or {MOST_VALUES:,} values: give a smaller model")
    compiled = CompiledGraph(graph)
    agreement = check_graph(path) if check else None
    return Report(
        graph_layers(graph), compiled.cost(), compiled.program.heap_bytes, compiled.files(), agreement
    )


def model_report(model: Model, check: bool) -> Report:
    """The costs are those of the top level, to the last exit. The check covers every level."""
    levels = range(len(model.levels))
    paths = [model.stage_path(level, stage) for level in levels for stage in range(STAGES) if model.network]
    return Report(
        model_layers(model, levels[-1]),
        sum(routine_costs(model)[-1], core.Cost()),
        model_program(model).heap_bytes,
        model_files(model),
        sum(map(check_graph, paths), Agreement()) if check else None,
    )


def model_layers(model: Model, level: int) -> list[Layer]:
    layers = [Layer("DCT", model.shape, 0, routine_costs(model)[level][0])]
    if model.network:
        stages = read_stages(model, level)
        grid = np.zeros(stages[0].inputs[0].shape, np.int8)
        cost = core.run(grid_kernel(model.shape, model.levels[level]), np.zeros(model.shape, np.int16), grid)
        layers.append(Layer("grid", grid.shape, 0, cost))
        for stage, graph in enumerate(stages, 1):
            layers += graph_layers(graph, f"stage {stage} ")
    return layers


def graph_layers(graph: Graph, prefix: str = "") -> list[Layer]:
    return [
        Layer(prefix + _name(operator), operator.output.shape, operator.macs, _alone(operator).cost())
        for operator in graph.operators
        if operator.kind != Kind.RESHAPE
    ]


def check_graph(path: Path) -> Agreement:
    """Give each layer's kernel the input that LiteRT's reference kernels gave that layer.

    The graph is also run whole, and its outputs must equal the definition's.
    """
    graph, numbers = read_numbered_graph(path)
    whole, layers = CompiledGraph(graph), {operator: _alone(operator) for operator in graph.operators}
    litert, rng = _reference_interpreter(path), np.random.default_rng(0)
    agreement = Agreement()
    for spread in NOISE_SPREADS:
        inputs = [rng.integers(-spread, spread, (1, *tensor.shape), np.int8) for tensor in graph.inputs]
        for tensor, values in zip(graph.inputs, inputs, strict=True):
            litert.set_tensor(numbers[tensor], values.reshape(litert.get_tensor(numbers[tensor]).shape))
        litert.invoke()
        for operator, layer in layers.items():
            [output] = layer.run(*(litert.get_tensor(numbers[tensor]) for tensor in layer.graph.inputs))
            agreement += Agreement.of(output, litert.get_tensor(numbers[operator.output]), tolerance=1)
        for output, expected in zip(whole.run(*inputs), evaluate(graph, *inputs), strict=True):
            agreement += Agreement.of(output, expected, tolerance=0)
    return agreement


def layer_table(layers: list[Layer]) -> Table:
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


def _alone(operator: Operator) -> CompiledGraph:
    return CompiledGraph(Graph(list(dict.fromkeys(operator.inputs)), [operator.output], [operator]))


def _name(operator: Operator) -> str:
    name = operator.kind.name.lower().replace("_", " ")
    if operator.kind not in SLIDING:
        return name
    stride = "" if operator.stride == (1, 1) else "/" + "x".join(map(str, dict.fromkeys(operator.stride)))
    return f"{name} {'x'.join(map(str, operator.window))}{stride}"


def _reference_interpreter(path: Path) -> Any:
    try:
        interpreter = Interpreter(
            model_content=path.read_bytes(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise UserError(f"LiteRT cannot run {path} ({error}): convert it again") from None
    return interpreter
