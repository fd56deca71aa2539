"""Variants, from the worker's gate to the service, on a colour model with linear layers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from everclass import EverclassError
from everclass_core.blobs.store import Store
from everclass_core.cache.work_files import cache_root
from everclass_core.imaging.decoding import decode
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.transactions.index import Index
from everclass_core.inference.engine import Engine
from everclass_core.maintenance.backup import back_up
from everclass_core.maintenance.collector import collect
from everclass_core.maintenance.erasure import erase
from everclass_core.maintenance.restore import restore
from everclass_serving.inference import dtype_choice
from everclass_training.worker.upkeep.chores import Upkeep
from everclass_training.worker.variants import fusing, keeper, making, quantizing
from everclass_training.worker.variants.keeper import VariantKeeper
from everclass_training.worker.variants.sample import sample
from tests.support.lanes import Lanes
from tests.support.pictures import COLOURS, encode, shades, swatch
from tests.support.pretend_cuda import pretend_driver
from tests.support.processes import eventually
from tests.support.service import client_of_own_service

node = helper.make_node


def graph(nodes, input_type, input_shape, output_shape, **weights):
    x = helper.make_tensor_value_info("x", input_type, input_shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, output_shape)
    constants = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "test", [x], [y], constants),
        opset_imports=[helper.make_opsetid("", 18)],
        ir_version=9,
    )
    return model.SerializeToString()


def trunk(outlier=0):
    """A token for each pixel. The top ignores its fourth channel, but 8 bits must span it."""
    nodes = [
        node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        node("MatMul", ["floats", "weight"], ["product"]),
        node("Add", ["product", "bias"], ["y"]),
    ]
    weights = {"weight": np.eye(3, 4, dtype="f4"), "bias": np.float32([0, 0, 0, outlier])}
    return graph(nodes, TensorProto.UINT8, ["n", 8, 8, 3], ["n", 8, 8, 4], **weights)


def top(gain=1):
    nodes = [
        node("MatMul", ["x", "weight"], ["colours"]),
        node("ReduceMean", ["colours", "axes"], ["y"], keepdims=0),
    ]
    weights = {"weight": gain * np.eye(4, 3, dtype="f4"), "axes": np.array([1, 2])}
    return graph(nodes, TensorProto.FLOAT, ["n", 8, 8, 4], ["n", 3], **weights)


def learned(settings, images=20, outlier=0, **start):
    blobs = Store(settings)
    lanes = Lanes(
        settings, trunk_onnx=blobs.put(trunk(outlier)), top_onnx=blobs.put(top()), **start
    )
    lanes.learn(red=images, green=images)
    lanes.judge = VariantKeeper(settings, lanes.index, threading.Event()).update
    lanes.variant = lambda: lanes.index.variants.of(lanes.index.live_version())
    lanes.judge()
    return lanes


@pytest.fixture
def timings(monkeypatch):
    """int8 is twice as fast, unless a test says otherwise. Each timing takes one ratio away."""
    ratios = [2]
    monkeypatch.setattr(dtype_choice, "speed_up", lambda *_: ratios.pop())
    return ratios


def serves(client):
    client.model()  # which catches up
    status = client.status()
    return status.serving_version, status.precision


def test_int8_outlasts_a_quick_version_and_its_trunk_a_full_one(settings, timings):
    lanes = learned(settings)
    with client_of_own_service(settings) as client:
        assert serves(client) == (2, "int8")
        assert "2.00 times as fast" in client.status().precision_reason
        first, (verdict,) = lanes.variant().graphs, client.model().variants
        assert (verdict.passed, verdict.n, verdict.held_out) == (True, 40, 6)

        lanes.upload(blue=20)
        lanes.quick()
        assert serves(client) == (3, "int8")
        lanes.judge()
        assert (lanes.variant().graphs, lanes.variant().verdict.n) == (first, 60)

        lanes.phase(top_onnx=lanes.blobs.put(top(gain=2)))
        assert serves(client) == (4, "int8+float32")
        lanes.judge()
        eventually(lambda: serves(client) == (4, "int8"))
        assert lanes.variant().graphs.trunk_onnx == first.trunk_onnx
        assert client.classify(swatch("blue")).predictions[0].label == "blue"
    with client_of_own_service(settings) as restarted:  # with no ratio left to time
        assert serves(restarted) == (4, "int8")


def test_a_new_head_is_judged_after_its_phase_unless_that_takes_long(settings, monkeypatch):
    lanes = learned(settings)
    lanes.upload(blue=20)
    lanes.quick()

    def version_judged():
        with ThreadPoolExecutor(1) as own:  # which gets a lower priority
            own.submit(VariantKeeper(settings, lanes.index, threading.Event()).follow).result()
        return lanes.variant().verdict.version

    monkeypatch.setattr(keeper, "_SHORT_PHASE", timedelta(hours=1))
    assert version_judged() == 2
    monkeypatch.setattr(keeper, "_SHORT_PHASE", timedelta(0))
    assert version_judged() == 3


@pytest.mark.parametrize("pinned", ["auto", "int8"])
def test_a_variant_that_harms_accuracy_is_never_served(settings, timings, tmp_path, pinned):
    lanes = learned(settings, outlier=1e6)
    assert lanes.variant().verdict.lost == 20
    with client_of_own_service(settings, precision=pinned) as client:
        assert serves(client) == (2, "float32")
        assert "20 wrong" in client.status().precision_reason
        lanes.upload(blue=20)
        lanes.quick()
        assert serves(client) == (3, "float32")
        lanes.phase(top_onnx=lanes.blobs.put(top(gain=2)))
        assert serves(client) == (4, "float32")
        lanes.judge()
        eventually(lambda: "failed the gate" in client.status().precision_reason)
        for colour in ("red", "green", "blue"):
            assert client.classify(swatch(colour)).predictions[0].label == colour
        with pytest.raises(EverclassError, match="failed the gate"):
            client.export(tmp_path / "model.onnx", int8=True)


def test_a_later_top_is_put_into_the_first_one_s_graph(settings, monkeypatch):
    lanes = learned(settings)
    first = lanes.variant().graphs.top_onnx
    monkeypatch.delattr(quantizing, "read_fused")
    lanes.upload(red=5)
    lanes.quick()
    lanes.phase(top_onnx=lanes.blobs.put(top(gain=2)))
    lanes.judge()
    activations = np.random.default_rng(0).random((1, 8, 8, 4), "f4")
    before, after = (
        Engine("cpu").load(lanes.blobs.get(each))(activations)
        for each in (first, lanes.variant().servable.top_onnx)
    )
    np.testing.assert_allclose(after, 2 * before, rtol=1e-5)


def test_a_graph_of_another_structure_is_not_refilled():
    template = quantizing.int8_template(top(), np.ones((2, 8, 8, 4), "f4"))
    assert template.refilled(top()) == quantizing.in_int8(top(), np.ones((2, 8, 8, 4), "f4"))
    assert template.refilled(top().replace(b"ReduceMean", b"ReduceProd")) is None


def test_a_variant_is_withdrawn_once_it_fails(settings, timings):
    lanes = learned(settings)
    with client_of_own_service(settings) as client:
        assert serves(client) == (2, "int8")
        failed = lanes.variant().verdict.but(passed=False)
        lanes.index.variants.put(lanes.index.live_version(), lanes.variant().but(verdict=failed))
        eventually(lambda: serves(client) == (2, "float32"))


def test_an_answer_does_not_depend_on_what_shares_its_batch(settings, timings):
    learned(settings)
    files = [encode(Image.new("RGB", (8, 8), (30, 21, 8))), *map(swatch, COLOURS)]
    with client_of_own_service(settings) as client:
        assert serves(client) == (2, "int8")
        alone, together = client.classify(files[0]), client.classify(*files)
        assert alone.predictions[0].top == together.predictions[0].top
        model, pixels = client.context.switcher.model, np.stack([decode(f, 8) for f in files])
        np.testing.assert_array_equal(model.embed(pixels)[:1], model.embed(pixels[:1]))


def test_with_too_few_images_int8_waits_for_more(settings):
    lanes = learned(settings, images=5)
    assert (lanes.variant().servable, lanes.variant().verdict.n) == (None, 10)
    lanes.upload("test", red=10, green=10)
    lanes.judge()
    assert lanes.variant().servable


def test_a_backbone_without_linear_layers_says_why_it_has_none(lanes, settings, client):
    VariantKeeper(settings, lanes.index, threading.Event()).update()
    eventually(lambda: "no linear layers" in client.status().precision_reason)
    assert serves(client) == (2, "float32")


def test_the_sample_is_bounded_and_has_the_newest_classes(settings):
    lanes = Lanes(settings)
    lanes.learn(**{f"red-{n}": ("red", 2) for n in range(70)})
    before = sample(lanes.index, lanes.index.live_version())
    after = sample(lanes.index, lanes.learn(blue=20))
    assert len(before) == len(after) == 64
    assert {after[key].class_id for key in after.keys() - before.keys()} == {lanes.id("blue")}


@pytest.mark.parametrize(("name", "gains"), [("default", True), ("mine", False)])
def test_float32_in_a_recipe_is_a_choice_unless_it_predates_auto(settings, name, gains):
    recipe = {"name": name, "head": {}, "backbone": {"precision": "float32"}}
    assert bool(learned(settings, recipe=recipe).variant().servable) == gains


@pytest.mark.parametrize(
    ("pinned", "ratio", "served"),
    [("auto", 1.02, "float32"), ("int8", 0.5, "int8"), ("float32", 3, "float32")],
)
def test_timing_decides_unless_the_precision_is_pinned(settings, timings, pinned, ratio, served):
    learned(settings)
    timings[:] = [ratio]
    with client_of_own_service(settings, precision=pinned) as client:
        assert serves(client) == (2, served)


def test_a_driver_without_its_libraries_is_served_as_a_cpu(settings, timings, monkeypatch):
    learned(settings)
    pretend_driver(monkeypatch, libraries=False)
    with client_of_own_service(settings, device="auto", cores=2) as client:
        assert serves(client) == (2, "int8")
        earlier = set(threading.enumerate())
        client.classify(*shades("red", range(100)))
        started = [each.name for each in set(threading.enumerate()) - earlier]
        assert 1 <= sum(name.startswith("classify") for name in started) <= 2


@pytest.mark.parametrize(("gain", "served"), [(1, "float16"), (-1, "float32")])
def test_a_gpu_is_served_float16_once_that_has_passed_on_one(
    settings, timings, monkeypatch, gain, served
):
    lanes, convert = learned(settings), fusing.in_fused_float16
    monkeypatch.setattr(
        fusing, "in_fused_float16", lambda onnx: convert(top(gain) if onnx == top() else onnx)
    )
    card = pretend_driver(monkeypatch)
    on_gpu = settings.model_copy(update={"device": "auto"})
    with client_of_own_service(on_gpu) as client:
        assert serves(client) == (2, "float32")
        VariantKeeper(on_gpu, lanes.index, threading.Event()).update()
        eventually(lambda: "the gate" in client.status().precision_reason)
        assert serves(client) == (2, served)
        before = card.replays
        for colour in ("red", "green"):
            assert client.classify(swatch(colour)).predictions[0].label == colour
        assert (card.replays > before) == (served == "float16")
        assert client.status().provider == "CUDAExecutionProvider"
    collect(settings, lanes.index, lanes.blobs)
    (verdicts,) = lanes.index.variants.verdicts([lanes.index.live_version()])
    assert {each.precision: each.passed for each in verdicts} == {"int8": True, "float16": gain > 0}


def test_a_processor_that_computes_something_else_keeps_to_float32(settings, monkeypatch):
    monkeypatch.setattr(making, "unit", lambda embeddings: np.float32([[1, -1, 0]]))
    learned(settings)
    with client_of_own_service(settings, precision="int8") as client:
        assert serves(client) == (2, "float32")
        assert "other results here" in client.status().precision_reason


def test_the_export_is_float32_unless_asked(settings, tmp_path):
    learned(settings)
    with client_of_own_service(settings, precision="int8") as client:
        for int8 in (False, True):
            client.export(file := tmp_path / "model.onnx", int8=int8)
            assert (b"MatMulInteger" in file.read_bytes()) == int8
            session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
            assert session.run(["label"], {"image": decode(swatch("red"), 8)[None]})[0] == ["red"]


def test_a_damaged_variant_is_passed_over_and_made_again(settings, timings):
    lanes = learned(settings)
    lanes.blobs.delete(lost := lanes.variant().graphs.trunk_onnx)
    with client_of_own_service(settings) as client:
        assert serves(client) == (2, "float32")
        assert DamageReports(lanes.index).all() == {lost}
        Upkeep(settings, lanes.index, threading.Event()).mend_reported()
        lanes.judge()
        eventually(lambda: serves(client) == (2, "int8"))


def test_the_collector_keeps_the_newest_variants(settings):
    lanes, tops = learned(settings), []
    for gain in range(2, 6):
        lanes.upload(red=5)
        lanes.quick()
        lanes.phase(top_onnx=lanes.blobs.put(top(gain)))
        lanes.judge()
        tops.append(lanes.variant().graphs.top_onnx)
    for _ in range(2):
        collect(settings.model_copy(update={"collect_after_seconds": 0}), lanes.index, lanes.blobs)
    assert [lanes.blobs.find(each) is not None for each in tops] == [False, True, True, True]
    assert lanes.blobs.find(lanes.variant().graphs.trunk_onnx)


def test_a_restored_instance_makes_its_variant_again(settings, tmp_path):
    lanes = learned(settings)
    back_up(lanes.blobs, str(tmp_path / "backup"), lambda *_: None)
    other = settings.model_copy(update={"namespace": f"{settings.namespace}-restored"})
    restore(Store(other), str(tmp_path / "backup"), lambda *_: None)
    index = Index(other)
    assert not index.variants.all()
    VariantKeeper(other, index, threading.Event()).update()
    assert index.variants.blobs() == lanes.variant().blobs


def test_an_erasure_reaches_the_int8_activations(settings):
    lanes = learned(settings)
    image = next(iter(sample(lanes.index, lanes.index.live_version())))
    folder = cache_root(settings) / lanes.variant().graphs.trunk_onnx[:32]
    assert list(folder.rglob(f"{image}*"))
    erase(settings, lanes.index, lanes.blobs, image, "test")
    assert not list(folder.rglob(f"{image}*"))
