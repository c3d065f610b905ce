"""What `bench node` measures: accuracy and work by exit and by price, heap, and the baseline's network."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from specinf_host.codec import Codec
from specinf_host.errors import UserError
from specinf_host.fusion.networks import Networks
from specinf_host.inputs.images import read_images
from specinf_host.model import STAGES, Model
from specinf_host.model.operators import evaluate
from specinf_host.model.stages import require_network
from specinf_host.model.tflite import read_graph
from specinf_tools.bench.compiler import CMSIS_NN
from specinf_tools.compiler.node_module import routine_costs
from specinf_tools.compiler.standalone import MODULE, CompiledGraph
from specinf_tools.emulator import Emulator
from specinf_tools.emulator.counting import EmulatedNode
from specinf_tools.preview.answers import Answers

PRICES = np.geomspace(0.002, 2, 120).round(4).tolist()
SAMPLE = 100  # images over which the instructions to a fixed exit are averaged
INTERPRETER_CYCLES = 2  # charged for each instruction outside the kernels, which the cycle model does not see


@dataclass(frozen=True)
class OperatingPoint:
    accuracy: float
    instructions: int
    cycles: int
    level: int | None = None
    exit: int | None = None  # if it is fixed
    price: float | None = None  # otherwise


BASELINE = OperatingPoint(0.8697, CMSIS_NN["resnet8"].instructions, CMSIS_NN["resnet8"].cycles)


@dataclass(frozen=True)
class Split:
    images: np.ndarray
    labels: np.ndarray

    @classmethod
    def read(cls, path: Path, model: Model, chosen: slice) -> "Split":
        images = read_images([path], model.shape)
        if not set(images.labels) <= set(model.classes):
            raise UserError(f"{path} has classes that {model.name} lacks: give a model trained on them")
        labels = [model.classes.index(str(label)) for label in images.labels[chosen]]
        return cls(images.pixels[chosen], np.array(labels))

    def accuracy(self, labels: np.ndarray | list[int]) -> float:
        return float(np.mean(labels == self.labels))


class NodeBench:
    def __init__(self, node: EmulatedNode, test: Split) -> None:
        self.node, self.model, self.test = node, node.model, test
        self.levels = range(len(self.model.levels))
        self.answers = [Answers.of(self.model, test.images, level) for level in self.levels]
        costs = np.array(
            [[(cost.instructions, cost.cycles) for cost in row] for row in routine_costs(self.model)]
        )
        self.kernel_costs = costs.cumsum(1)  # [level, exit]: instructions and cycles; exit 0 is the DCT alone
        self.exits = [[self._at_exit(level, exit) for exit in range(1, STAGES + 1)] for level in self.levels]

    def run(self, level: int, price: float) -> OperatingPoint:
        """Give every test image to the emulated node, which stops where the price says."""
        answers = list(self.node.answers(self.test.images, level, price=price))
        accuracy = self.test.accuracy([answer.label if answer.exit else -1 for answer in answers])
        instructions = round(np.mean([answer.instructions for answer in answers]))
        cycles = self._cycles(level, [answer.exit for answer in answers], instructions)
        return OperatingPoint(accuracy, instructions, cycles, level, price=price)

    def run_default(self) -> OperatingPoint:
        network = require_network(self.model)
        return self.run(network.default_level, network.default_price)

    def points_on(self, split: Split) -> list[OperatingPoint]:
        """Every level and price, on other images than the test's."""
        answers = (Answers.of(self.model, split.images, level) for level in self.levels)
        return [point for each in answers for point in self._curve(each, split)]

    def run_for(self, goal: float, validated: list[OperatingPoint], images: int) -> OperatingPoint | None:
        """Run the cheapest of the points that beat `goal` on so many images by a standard error."""
        good = [point for point in validated if point.accuracy >= goal + (goal * (1 - goal) / images) ** 0.5]
        if not good:
            return None
        best = min(good, key=lambda point: point.instructions)
        assert best.level is not None and best.price is not None
        return self.run(best.level, best.price)

    def curves(self) -> list[list[OperatingPoint]]:
        """For each level, the test images at every price."""
        return [list(self._curve(answers, self.test)) for answers in self.answers]

    def _curve(self, answers: Answers, split: Split) -> Iterator[OperatingPoint]:
        costs = np.array([(point.instructions, point.cycles) for point in self.exits[answers.level]])
        for price in PRICES:
            exits = answers.exits_at(self.model, price)
            instructions, cycles = map(round, costs[exits - 1].mean(0))
            yield OperatingPoint(
                split.accuracy(answers.labels_at(exits)), instructions, cycles, answers.level, price=price
            )

    def _at_exit(self, level: int, exit: int) -> OperatingPoint:
        answers = self.node.answers(self.test.images[:SAMPLE], level, exit)
        instructions = round(np.mean([answer.instructions for answer in answers if answer.exit]))
        accuracy = self.test.accuracy(self.answers[level].labels[:, exit - 1])
        return OperatingPoint(accuracy, instructions, self._cycles(level, [exit], instructions), level, exit)

    def _cycles(self, level: int, exits: list[int], instructions: int) -> int:
        kernel_instructions, kernel_cycles = self.kernel_costs[level, exits].mean(0)
        return round(kernel_cycles + INTERPRETER_CYCLES * (instructions - kernel_instructions))


def compiled_baseline(path: Path, test: Split) -> OperatingPoint:
    """ResNet-8 through our compiler, called from MicroPython on the emulated board."""
    graph = read_graph(path)
    compiled = CompiledGraph(graph)
    with Emulator(compiled.files(), exact=True) as board:
        board.run(f"from {MODULE} import run")
        instructions = board.count("run()")
    kernels = compiled.cost()
    cycles = kernels.cycles + INTERPRETER_CYCLES * (instructions - kernels.instructions)
    inputs = (test.images.astype(np.int16) - 128).astype(np.int8)
    batches = np.split(inputs, range(16, len(inputs), 16))
    labels = np.concatenate([evaluate(graph, batch)[0].argmax(1) for batch in batches])
    return OperatingPoint(test.accuracy(labels), instructions, cycles)


def host_accuracy(model: Model, test: Split) -> float:
    """Of the host's network alone, on frames decoded from all layers of the top level."""
    codec, networks, level = Codec.load(model), Networks(model), len(model.levels) - 1
    frames = codec.preview(test.images, level, codec.layer_count(level))
    return test.accuracy([int(np.argmax(networks.see(frame[None]).logits)) for frame in frames])
