from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specinf_host.errors import UserError
from specinf_host.model.graph import Activation, Graph, Kind, Operator, Tensor, Weights
from specinf_host.model.operators import rescaling
from specinf_tools.compiler import lowering
from specinf_tools.compiler.convolution import tiling
from specinf_tools.compiler.standalone import CompiledGraph
from support import graphs
from support.graphs import assert_exact


@pytest.mark.parametrize("kind", Kind)
@given(st.data())
def test_generated_code_equals_the_definition(kind, data):
    assert_exact(Graph.of(data.draw(graphs.operators(kind))))


@settings(max_examples=200)
@given(graphs.operators(Kind.CONVOLUTION), st.integers(0, 2**32))
def test_any_tiling_gives_the_same_result(operator, seed):
    rng = np.random.default_rng(seed)

    def any_tiling(operator, _):
        return rng.choice(list(tiling.tilings(operator, int(rng.integers(20_000)))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lowering, "is_tiled", lambda operator: operator.window[0] <= tiling.MOST_TAPS)
        patch.setattr(lowering, "best_tiling", any_tiling)
        assert_exact(Graph.of(operator))


@given(graphs.operators(Kind.CONVOLUTION))
def test_any_convolution_runs_as_a_product_of_matrices(operator):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lowering, "is_tiled", lambda _: False)
        assert_exact(Graph.of(operator))


@pytest.mark.parametrize("zero_point", [-128, 127])
def test_paired_weights_survive_sums_that_wrap(zero_point):
    """Sums of 256 times a weight pass 32 bits here."""
    rng = np.random.default_rng(0)
    values = np.repeat(np.array([[-128], [127], [127], [-128], [-128], [-128]], np.int8), 3001, 1)
    weights = Weights(values, np.full(6, 1e-6, np.float32), np.zeros(6, np.int32))
    source, output = Tensor((3, 3001), 1, zero_point), Tensor((3, 6), 1, 0)
    graph = Graph.of(Operator(Kind.FULLY_CONNECTED, (source,), output, weights))
    assert_exact(graph, [rng.choice(np.array([-128, 127], np.int8), (1, 3, 3001), p=[0.3, 0.7])])


@pytest.mark.parametrize("shape", [(3, 40, 5), (41, 2, 3), (15, 30, 200), (4, 3, 4500), (1, 1, 1)])
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (1, 2)])
@pytest.mark.parametrize("padded", [False, True])
def test_depthwise_lines_of_any_length_and_pitch(shape, stride, padded):
    source = Tensor(shape, 0.05, 17)
    padded = padded or min(shape[:2]) < 3
    assert_exact(Graph.of(graphs.convolution(np.random.default_rng(0), source, None, (3, 3), stride, padded)))


def test_floats_of_any_size_are_quantised():
    floats = np.array(
        [[0, -0.0, 1e-45, 0.124, 0.125, -0.125, -0.25, 31.7, 1e9, -3e38, np.inf, -np.inf]], np.float32
    )
    graph = Graph.of(Operator(Kind.QUANTIZE, (Tensor((12,), 1, 0, "float32"),), Tensor((12,), 0.25, -3)))
    assert CompiledGraph(graph).run(floats)[0].tolist() == [
        [-3, -3, -3, -3, -2, -4, -4, 124, 127, -128, 127, -128]
    ]
    assert_exact(graph, [floats])


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("zero_point", [-128, 127])
def test_winograd_survives_the_largest_values(monkeypatch, stride, zero_point):
    rng = np.random.default_rng(0)
    extremes = partial(rng.choice, np.array([-128, 127], np.int8))
    operator = graphs.convolution(rng, Tensor((6, 40, 16), 1, zero_point), 32, (3, 3), (stride, stride))
    operator = replace(operator, weights=replace(operator.weights, values=extremes((32, 3, 3, 16))))
    for choice in {each.algorithm: each for each in tiling.tilings(operator, 20_000)}.values():
        monkeypatch.setattr(lowering, "best_tiling", lambda *_, choice=choice: choice)
        assert_exact(Graph.of(operator), [extremes((1, 6, 40, 16))])


def saturated_convolution(channels, scale):
    source, output = Tensor((4, 4, channels), 1, -128), Tensor((4, 4, 2), 1, 0)
    values = np.full((2, 3, 3, channels), 127, np.int8)
    weights = Weights(values, np.full(2, scale, np.float32), np.array([0, -(2**31)], np.int32))
    return Operator(Kind.CONVOLUTION, (source,), output, weights)


def test_sums_too_large_for_winograd_take_a_smaller_scale():
    operator = saturated_convolution(1024, 2e-7)
    assert max(each.algorithm.scale for each in tiling.tilings(operator, 20_000)) == 6
    assert_exact(Graph.of(operator), [np.full((1, 4, 4, 1024), 127, np.int8)])


def test_sums_that_could_overflow_are_refused():
    with pytest.raises(UserError, match="overflow"):
        CompiledGraph(Graph.of(saturated_convolution(1024, 100)))


@pytest.mark.parametrize(("channels", "side"), [(None, 3), (None, 2), (8, 3), (8, 1)])
def test_scales_above_one_are_exact(channels, side):
    rng = np.random.default_rng(0)
    operator = graphs.convolution(rng, Tensor((8, 8, 8), 1, 0), channels, (side, side))
    weights = Weights(
        operator.weights.values // 100, np.full(8, 0.1, np.float32), np.arange(8, dtype=np.int32)
    )
    operator = replace(operator, weights=weights)
    assert rescaling(operator).shift
    assert_exact(Graph.of(operator), [rng.integers(-4, 5, (1, 8, 8, 8), np.int8)])


def test_branches_keep_their_buffers_and_the_rest_share():
    rng = np.random.default_rng(0)
    source = features = graphs.random_tensor(rng, (9, 7, 6))
    operators = []
    for _ in range(10):
        first = graphs.convolution(rng, features, 6, (3, 3))
        second = graphs.convolution(rng, first.output, None, (3, 3), activation=Activation.RELU6)
        total = Operator(Kind.ADD, (features, second.output), graphs.random_tensor(rng, source.shape))
        operators += [first, second, total]
        features = total.output
    graph = Graph([source], [features, operators[0].output], operators)
    assert_exact(graph)
    one_layer = CompiledGraph(Graph.of(operators[0])).program.arena_bytes
    assert CompiledGraph(graph).program.arena_bytes < one_layer + 4 * source.size
