import numpy as np
import pytest

from specinf_host.model.graph import Graph, Kind, Tensor
from specinf_host.model.operators import evaluate
from specinf_host.model.tflite import read_graph, write_graph
from specinf_tools.compiler import bands
from specinf_tools.compiler.check import check_graphs
from specinf_tools.compiler.schedule import calls_by_layer
from specinf_tools.compiler.standalone import CompiledGraph
from support import graphs
from support.emulator import start_emulator
from support.graphs import assert_exact


def random_graph(seed):
    rng = np.random.default_rng(seed)
    return graphs.random_graph(
        rng, (int(rng.integers(8, 30)), int(rng.integers(5, 16)), seed % 4 + 1), blocks=5
    )


def test_random_graphs_equal_the_definition():
    for seed in range(12):
        assert_exact(random_graph(seed))


@pytest.fixture
def long_segments(monkeypatch):
    """Bands wherever they can be."""
    monkeypatch.setattr(bands, "SMALL_ENOUGH_BYTES", 0)
    monkeypatch.setattr(bands, "SLACK", 100)
    monkeypatch.setattr(bands.Segment, "overhead", property(lambda segment: -len(segment.inner)))


def test_any_bands_give_the_same_result(long_segments, monkeypatch):
    windows = 0
    for seed in range(40):
        monkeypatch.setattr(bands, "BAND_COUNTS", [seed % 5 + 2])
        graph = random_graph(seed)
        windows += sum(len(segment.inner) for segment in bands.segments(graph))
        assert_exact(graph)
    assert windows > 150


def test_rows_that_start_between_words_run_on_a_board(long_segments, monkeypatch):
    """A board faults on an unaligned LDM, which the bare emulated core lets pass."""
    monkeypatch.setattr(bands, "BAND_COUNTS", [3])
    rng = np.random.default_rng(0)
    first = graphs.convolution(rng, Tensor((15, 7, 3), 0.05, 0), 5, (3, 1))
    second = graphs.convolution(rng, first.output, 3, (3, 1))
    graph = Graph([*first.inputs], [second.output], [first, second])
    [image] = graphs.random_inputs(rng, graph)
    with start_emulator(CompiledGraph(graph).files()) as board:
        board.run(f"from int8_graph import *; inputs[0][:] = {image.tobytes()}; run()")
        assert board.evaluate("bytes(outputs[0])") == evaluate(graph, image)[0].tobytes()


def test_random_graphs_agree_with_litert(tmp_path):
    paths = [tmp_path / f"{seed}.tflite" for seed in range(10)]
    for seed, path in enumerate(paths):
        write_graph(random_graph(seed), path)
        assert len(read_graph(path).operators) == len(random_graph(seed).operators)
    agreement = check_graphs(paths)
    assert agreement.compared > 100_000 and agreement.mismatches == 0


@pytest.fixture
def wide_then_pooled():
    rng = np.random.default_rng(0)
    wide = graphs.convolution(rng, Tensor((96, 96, 3), 0.05, 0), 16, (3, 3))
    pooled = graphs.pool(Kind.MAX_POOL, wide.output, (4, 4), (4, 4))
    return Graph([*wide.inputs], [pooled.output], [wide, pooled])


def test_bands_save_most_of_the_memory_for_little_time(wide_then_pooled, monkeypatch):
    assert_exact(wide_then_pooled)
    banded = CompiledGraph(wide_then_pooled)
    monkeypatch.setattr(bands, "SMALL_ENOUGH_BYTES", 1 << 30)
    whole = CompiledGraph(wide_then_pooled)
    assert banded.program.arena_bytes < whole.program.arena_bytes / 3
    assert banded.cost().cycles < 1.1 * whole.cost().cycles


def test_a_convolution_takes_over_the_padding_before_it():
    padding = graphs.pad(Tensor((8, 8, 4), 0.05, 9), (0, 0, 0), (1, 1, 0))
    layer = graphs.convolution(np.random.default_rng(0), padding.output, None, (3, 3), (2, 2), padded=False)
    graph = Graph([*padding.inputs], [layer.output], [padding, layer])
    assert [operator.kind for operator in calls_by_layer(graph)] == [Kind.DEPTHWISE]
    assert_exact(graph)
