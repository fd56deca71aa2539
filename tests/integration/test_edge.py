"""An export with `read_image`, beside the service."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from everclass import EverclassError
from everclass.edge import read_image
from tests.support.image_forms import image_forms
from tests.support.pictures import noise
from tests.support.service import client_of_own_service
from tests.support.state import publish_next, upload

node = helper.make_node


def trunk(last):
    """Every pixel counts, by its place. It has the versions that torch's exporter writes."""
    weight = np.random.default_rng(0).normal(5e-5, 2e-4, (8 * 8 * 3, 3)).astype(np.float32)
    nodes = [
        node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        node("Flatten", ["floats"], ["flat"]),
        node("MatMul", ["flat", "weight"], ["mixed"]),
        *last,
    ]
    return model(
        nodes, TensorProto.UINT8, ["n", 8, 8, 3], numpy_helper.from_array(weight, "weight")
    )


def model(nodes, kind, shape, *weights):
    describe = helper.make_tensor_value_info
    ends = [describe("x", kind, shape)], [describe("y", TensorProto.FLOAT, ["n", 3])]
    graph, opsets = helper.make_graph(nodes, "test", *ends, weights), [helper.make_opsetid("", 20)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def publish(index, blobs, *last):
    top = model([node("Identity", ["x"], ["y"])], TensorProto.FLOAT, ["n", 3])
    graphs = {"trunk_onnx": blobs.put(trunk(last)), "top_onnx": blobs.put(top)}
    upload(index, {"red": 5, "green": 5, "blue": 5})
    publish_next(index, blobs, **graphs)


@pytest.fixture
def client(settings, index, blobs):
    publish(index, blobs, node("Gelu", ["mixed"], ["y"]))
    with client_of_own_service(settings, precision="float32") as client:
        yield client


def test_the_export_answers_every_form_of_image_as_the_service_does(client, tmp_path):
    forms = image_forms()
    labels = client.export(file := tmp_path / "model.onnx").labels
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    size = int(session.get_modelmeta().custom_metadata_map["image_size"])
    predictions = client.classify(*forms.values()).predictions
    assert len({each.confidence for each in predictions}) > 20
    for (form, data), served in zip(forms.items(), predictions, strict=True):
        (photo := tmp_path / "photo").write_bytes(data)
        outputs = session.run(None, {"image": read_image(photo, size)})
        probabilities, *answer, familiarity, class_id = (each[0] for each in outputs)
        assert answer == [served.label, served.unknown, served.accepted], form
        assert (class_id, familiarity) == pytest.approx(
            (served.class_id, served.familiarity), abs=1e-4
        ), form
        assert dict(zip(labels, probabilities, strict=True)) == pytest.approx(
            {guess.label: guess.confidence for guess in served.top}, abs=1e-4
        ), form


def test_a_numeric_export_has_no_strings_and_old_versions(client, tmp_path):
    client.export(file := tmp_path / "model.onnx", outputs="numeric")
    onnx.checker.check_model(found := onnx.load(file), full_check=True)
    names = [each.name for each in found.graph.output]
    assert names == ["probabilities", "unknown", "accepted", "familiarity", "class_id"]
    assert TensorProto.STRING not in {each.data_type for each in found.graph.initializer}
    assert [each.name for each in found.graph.input] == ["image"]
    assert (found.ir_version, [each.version for each in found.opset_import]) == (8, [18])


def test_an_operator_that_needs_a_later_opset_keeps_it(settings, index, blobs, tmp_path):
    zeros = node("Constant", [], ["pads"], value_ints=[0, 0, 0, 0])
    publish(index, blobs, zeros, node("Pad", ["mixed", "pads"], ["y"], mode="wrap"))
    with client_of_own_service(settings) as client:
        client.export(file := tmp_path / "model.onnx")
    found = onnx.load(file)
    assert (found.ir_version, [each.version for each in found.opset_import]) == (9, [20])


def test_a_file_that_the_service_refuses_is_refused():
    with pytest.raises(EverclassError, match="not an image"):
        read_image(b"text", 8)
    with pytest.raises(EverclassError, match="over the limit"):
        read_image(noise(0), 8, max_pixels=100)
