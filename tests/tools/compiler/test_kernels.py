import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specinf_host.graph import Kind
from specinf_host.operators import evaluate
from specinf_tools.compiler.standalone import CompiledGraph
from support import graphs


def assert_exact(graph, inputs):
    outputs = CompiledGraph(graph).run(*inputs)
    for output, expected in zip(outputs, evaluate(graph, *inputs), strict=True):
        np.testing.assert_array_equal(output, expected)


@pytest.mark.parametrize("kind", Kind)
@given(st.data())
def test_generated_code_equals_the_definition(kind, data):
    graph = graphs.single(data.draw(graphs.operators(kind)))
    assert_exact(graph, graphs.random_inputs(np.random.default_rng(0), graph))
