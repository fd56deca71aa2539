"""What the engine does around ONNX Runtime. A GPU is played by CPU sessions that say CUDA."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from everclass_core import graph
from everclass_core.graph import CPU, CUDA, CUDA_BATCH_SIZES, Graph
from tests.support.state import IDENTITY

ROWS = np.random.default_rng(0).normal(size=(37, 3)).astype(np.float32)


def dynamic_int8():
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["bytes", "scale", "zero"]),
        helper.make_node("DequantizeLinear", ["bytes", "scale", "zero"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 3]) for name in "xy")
    opsets = [helper.make_opsetid("", 18)]
    model = helper.make_model(
        helper.make_graph(nodes, "test", [x], [y]), opset_imports=opsets, ir_version=9
    )
    return model.SerializeToString()


@pytest.fixture
def runs(monkeypatch):
    """The threads and the batch size of each run."""
    noted, real = [], graph._session

    def session(onnx, cuda, threads):
        made = real(onnx, False, threads)
        run = made.run
        made.get_providers = lambda: [CUDA if cuda else CPU]
        made.run = lambda names, feed: noted.append((threads, len(feed["x"]))) or run(names, feed)
        return made

    monkeypatch.setattr(graph, "_session", session)
    monkeypatch.setattr(graph, "gpu_present", lambda: True)
    return noted


def test_on_cuda_a_batch_is_cut_and_padded_to_the_warmed_sizes(runs):
    identity = Graph(IDENTITY, "cuda")
    identity.warm(ROWS[:1])
    assert sorted(size for _, size in runs) == list(CUDA_BATCH_SIZES)
    runs.clear()
    np.testing.assert_array_equal(identity(ROWS), ROWS)
    assert [size for _, size in runs] == [32, 16]


def test_both_sessions_of_a_cpu_are_warmed(runs):
    Graph(IDENTITY, "cpu", cores=2).warm(ROWS[:1])
    assert sorted(runs) == [(1, 1), (2, 1)]


def test_int8_beside_a_gpu_says_that_it_runs_on_the_cpu(runs):
    int8 = Graph(dynamic_int8(), "cuda")
    assert (int8.provider, int8.on_cuda) == (CPU, False)


def test_dynamic_int8_gives_an_image_the_same_answer_in_any_batch():
    int8 = Graph(dynamic_int8(), "cpu")
    assert not int8.batch_independent
    np.testing.assert_array_equal(int8(ROWS)[:1], int8(ROWS[:1]))
