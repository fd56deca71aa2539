"""What the engine does around ONNX Runtime. A GPU is played by CPU sessions that say CUDA."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper, load_from_string

from everclass_core.errors import Unavailable
from everclass_core.inference import gpu
from everclass_core.inference.engine import CPU, CUDA_BATCH_SIZES, REPLAYABLE, Engine
from tests.support.pretend_cuda import pretend_driver
from tests.support.processes import eventually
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


def replayable(onnx=IDENTITY):
    model = load_from_string(onnx)
    model.doc_string = REPLAYABLE
    return model.SerializeToString()


@pytest.fixture
def runs(monkeypatch):
    return pretend_driver(monkeypatch).runs


def test_on_cuda_a_batch_is_cut_and_padded_to_the_warmed_sizes(runs):
    identity = Engine("cuda").load(IDENTITY)
    assert identity.batch_size == 32
    identity.warm(ROWS[:1])
    assert {size for _, size in runs} == set(CUDA_BATCH_SIZES)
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


@pytest.mark.parametrize("fault", [None, "open", "capture", "stale", "slow"])
def test_a_cuda_graph_is_replayed_only_if_it_is_right_and_faster(monkeypatch, fault):
    card = pretend_driver(monkeypatch, fault=fault)
    trunk, top = map(Engine("cuda").load, [replayable()] * 2)
    top.warm(trunk.warm(ROWS[:1]))
    assert trunk.session.replayed_sizes == ([] if fault else [*CUDA_BATCH_SIZES])
    before, parts = card.replays, [ROWS[:1], ROWS[1:4], ROWS[4:], ROWS[:1] + 1]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda part: trunk.feed(top, part), parts))
    np.testing.assert_array_equal(np.concatenate(found), np.concatenate(parts))
    assert (card.replays > before, len(card.threads)) == (not fault, 1)


def test_a_version_s_own_graph_is_never_captured(monkeypatch):
    card = pretend_driver(monkeypatch)
    Engine("cuda").load(IDENTITY).warm(ROWS[:1])
    assert (len(card.runs) > 0, card.replays) == (True, 0)


def test_further_graphs_take_no_further_buffers_and_the_last_frees_them(runs):
    def buffers():
        return sum(shape[1:] == (3,) for shape, *_ in list(gpu._buffers))

    gc.collect()
    graphs = [Engine("cuda").load(IDENTITY) for _ in range(3)]
    [graph.warm(ROWS[:1]) for graph in graphs]
    assert buffers() == 2 * len(CUDA_BATCH_SIZES)
    graphs.clear()
    eventually(lambda: not buffers())


def test_a_graph_is_loaded_and_warmed_once_for_all_who_share_it(runs):
    engine, reads = Engine("cpu"), []

    def use(_):
        return engine.shared("digest", lambda digest: reads.append(digest) or IDENTITY)

    with ThreadPoolExecutor(4) as threads:
        graphs = set(threads.map(use, range(4)))
    for _ in range(2):
        use(None).warm(ROWS[:1])
    assert (len(graphs), len(reads), len(runs)) == (1, 1, 1)
    graphs.clear()
    use(None)
    assert len(reads) == 2
