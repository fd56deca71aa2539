"""A promise of precision, and what a prediction and an export carry."""

import io
import json

import httpx
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from everclass import EverclassError
from tests.support.pictures import photos, shades, swatch
from tests.support.processes import everclass

OVERLAPPING = [*shades("blue", range(700, 710)), *shades("red", range(700, 710))]


def promise_of(client, lanes, precision):
    client.set_threshold(precision)
    lanes.quick()
    return client.threshold().promise


def accepted(client, images):
    return [each.accepted for each in client.classify(*images).predictions]


def test_without_a_threshold_the_sure_is_accepted_and_the_unknown_is_not(client):
    assert accepted(client, [swatch("red"), swatch("blue")]) == [True, False]


def test_too_few_or_optimistic_images_promise_nothing(client, lanes):
    promise = promise_of(client, lanes, 0.99)
    assert (promise.verdict, promise.n, accepted(client, [swatch("red")])) == (
        "too_few_images",
        6,
        [True],
    )
    assert "at least 230" in everclass("threshold", "--url", client.url).stdout
    promise = promise_of(client, lanes, 0.6)
    assert (promise.verdict, "is not promised" in promise.message) == ("optimistic", True)
    assert promise_of(client, lanes, None) is None
    assert accepted(client, [swatch("red")]) == [True]
    assert httpx.put(f"{client.url}/v1/threshold", json={"precision": 99}).status_code == 422


def test_a_plain_confidence_replaces_the_floor_in_every_version(client, lanes):
    client.set_threshold(0.99)
    assert (
        "not yet in force"
        in everclass("threshold", "--confidence", "0", "--url", client.url).stdout
    )
    lanes.upload(blue=20, navy=("blue", 20))
    lanes.quick()
    found, blue = client.threshold(), OVERLAPPING[:10]
    assert (found.precision, found.confidence, found.is_in_force) == (None, 0, True)
    served = client.classify(*blue).predictions
    assert [each.accepted for each in served] == [not each.unknown for each in served]

    floor = float(np.median([each.confidence for each in served]))
    client.set_threshold(confidence=floor)
    lanes.quick()
    assert client.threshold().is_in_force
    assert accepted(client, blue) == [
        each.confidence > floor and not each.unknown for each in served
    ]
    for body in ({}, {"confidence": 90}, {"confidence": 0.9, "precision": 0.9}):
        assert httpx.put(f"{client.url}/v1/threshold", json=body).status_code == 422


def test_test_photos_that_suffice_promise_alone(client, lanes):
    lanes.upload("test", red=40)
    promise = promise_of(client, lanes, 0.9)
    assert (promise.verdict, promise.n) == ("promised", 40)
    assert "not covered: 'green'." in promise.message
    assert "promise of precision was shown in float32" in client.status().precision_reason
    assert "not shown in int8" in httpx.get(f"{client.url}/v1/models/3/onnx?int8=true").text


def test_each_version_works_out_its_own_threshold(client, lanes, tmp_path):
    lanes.upload("test", red=40, green=40)
    first = promise_of(client, lanes, 0.95)
    assert (first.verdict, first.coverage > 0.9, first.n) == ("promised", True, 80)
    assert lanes.quick().id == 3  # and no further version

    # Two classes of one colour cannot be told apart, and are answered with little confidence.
    lanes.upload("test", blue=20, navy=("blue", 20))
    lanes.upload(blue=20, navy=("blue", 20))
    lanes.quick()
    second = client.threshold().promise
    assert (second.verdict, second.n, 0.6 < second.coverage < 0.8) == ("promised", 120, True)
    served = client.classify(*OVERLAPPING).predictions
    assert (
        sum(each.accepted for each in served[:10]) <= 3 < sum(each.accepted for each in served[10:])
    )

    client.set_metadata("red", {"sku": "007"})
    client.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(
        tmp_path / "model.onnx", providers=["CPUExecutionProvider"]
    )
    pixels = np.stack([Image.open(io.BytesIO(each)) for each in OVERLAPPING])
    taken, familiarity, class_ids = session.run(
        ["accepted", "familiarity", "class_id"], {"image": pixels}
    )
    assert [*zip(taken, class_ids, strict=True)] == [
        (each.accepted, each.class_id) for each in served
    ]
    np.testing.assert_allclose(familiarity, [each.familiarity for each in served], atol=1e-5)
    notes = session.get_modelmeta().custom_metadata_map
    assert (notes["version"], json.loads(notes["class_ids"])) == ("4", [1, 2, 3, 4])
    assert json.loads(notes["class_metadata"])[0] == {"sku": "007"}


def test_a_version_from_before_the_threshold_gets_one_when_it_is_promoted(client, lanes):
    client.upload(photos("red", range(100, 130)) | photos("green", range(100, 130)), split="test")
    promise_of(client, lanes, 0.9)
    client.promote(1)
    assert not client.threshold().is_in_force
    lanes.quick()
    assert client.threshold().promise.verdict == "promised"


def test_an_export_has_all_outputs_unless_the_basic_ones_are_asked_for(client, tmp_path):
    def outputs(**options):
        client.export(file := tmp_path / "model.onnx", **options)
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        return [each.name for each in session.get_outputs()]

    basic = ["probabilities", "label", "unknown"]
    assert outputs() == outputs(outputs="all") == [*basic, "accepted", "familiarity", "class_id"]
    assert outputs(outputs="basic") == basic


def test_waiting_for_a_worker_that_never_applies_a_threshold_ends(client, index):
    index.heartbeats.announce("stuck")
    with pytest.raises(EverclassError, match="stored, but no worker has applied it") as failure:
        client.set_threshold(0.9, timeout=0.1)
    assert (failure.value.code, client.threshold().precision) == ("not_in_force", 0.9)
