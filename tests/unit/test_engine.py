"""What the engine does around ONNX Runtime. A GPU is played by CPU sessions that say CUDA."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from everclass_core.errors import Unavailable
from everclass_core.inference import engine
from everclass_core.inference.engine import CPU, CUDA, CUDA_BATCH_SIZES, Engine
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


def pretend_driver(monkeypatch, *, libraries):
    """Returns a list that gets the threads and the batch size of each run."""
    noted, real = [], engine._session

    def session(onnx, cuda, threads):
        made = real(onnx, False, threads)
        run = made.run

        def noting(names, feed):
            noted.append((threads, *map(len, feed.values())))
            return run(names, feed)

        made.get_providers, made.run = lambda: [CUDA if cuda and libraries else CPU], noting
        return made

    monkeypatch.setattr(engine, "_session", session)
    monkeypatch.setattr(engine, "gpu_present", lambda: True)
    return noted


@pytest.fixture
def runs(monkeypatch):
    return pretend_driver(monkeypatch, libraries=True)


def test_on_cuda_a_batch_is_cut_and_padded_to_the_warmed_sizes(runs):
    identity = Engine("cuda").load(IDENTITY)
    assert identity.batch_size == 32
    identity.warm(ROWS[:1])
    assert sorted(size for _, size in runs) == list(CUDA_BATCH_SIZES)
    runs.clear()
    np.testing.assert_array_equal(identity(ROWS), ROWS)
    assert [size for _, size in runs] == [32, 16]


def test_both_sessions_of_a_cpu_are_warmed(runs):
    Engine("cpu", cores=2).load(IDENTITY).warm(ROWS[:1])
    assert sorted(runs) == [(1, 1), (2, 1)]


def test_int8_beside_a_gpu_says_that_it_runs_on_the_cpu(runs):
    int8 = Engine("cuda").load(dynamic_int8())
    assert (int8.provider, int8.on_cuda, int8.batch_size) == (CPU, False, 1)


def test_a_driver_without_its_libraries_is_no_gpu(monkeypatch):
    pretend_driver(monkeypatch, libraries=False)
    auto = Engine("auto")
    assert (auto.has_gpu, auto.load(IDENTITY).provider) == (False, CPU)
    with pytest.raises(Unavailable, match="EVERCLASS_DEVICE=cpu"):
        Engine("cuda").load(IDENTITY)


def test_dynamic_int8_gives_an_image_the_same_answer_in_any_batch():
    int8 = Engine("cpu").load(dynamic_int8())
    np.testing.assert_array_equal(int8(ROWS)[:1], int8(ROWS[:1]))
