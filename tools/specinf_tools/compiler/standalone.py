"""Compiles a graph by itself and runs it on the emulated core, with as much memory as it wants."""

import numpy as np

from specinf_host.graph import Graph
from specinf_tools.compiler import core
from specinf_tools.compiler.lowering import lower
from specinf_tools.compiler.program import Buffer, link


class CompiledGraph:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._inputs = [Buffer(tensor.size) for tensor in graph.inputs]
        calls, self._outputs = lower(graph, self._inputs)
        self.program = link([[calls]], inputs=self._inputs, outputs=self._outputs)

    def run(self, *inputs: np.ndarray) -> tuple[list[np.ndarray], core.Cost]:
        """Inputs and outputs are batches of one."""
        program = self.program
        memory = np.frombuffer(program.new_memory(), np.int8)
        for buffer, values in zip(self._inputs, inputs, strict=True):
            memory[program.offsets[buffer] :][: buffer.size] = values.ravel()
        cost = core.run(program.code, program.entries[0][0], memory)
        outputs = [
            memory[program.offsets[buffer] :][: buffer.size].reshape(1, *tensor.shape)
            for buffer, tensor in zip(self._outputs, self.graph.outputs, strict=True)
        ]
        return outputs, cost
