"""The Open Inference Protocol on a real service, through Triton's own client where it can."""

import base64
import gzip
import io
import json
import uuid

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image
from tritonclient.utils import InferenceServerException

from everclass_core.settings import Settings
from tests.support.lanes import Lanes
from tests.support.pictures import noise, swatch
from tests.support.processes import serving
from tests.support.service import client_of_own_service

INFER = "/v2/models/everclass/infer"
LIMIT = 1_000_000
RED = base64.b64encode(swatch("red")).decode()
FILES = [swatch("green"), swatch("red"), noise(1), swatch("blue")]


def key():
    """A new dict each time, because Triton's client leaves its own headers in it."""
    return {"Authorization": "Bearer classifying"}


@pytest.fixture(scope="module")
def http(redis_server, tmp_path_factory):
    """Version 2 is served."""
    folder = tmp_path_factory.mktemp("service")
    settings = Settings(
        redis_url=redis_server.url,
        namespace=uuid.uuid4().hex,
        blob_url=str(folder / "blobs"),
        work_dir=folder / "work",
    )
    Lanes(settings).learn(**{"red": 10, "green": 10, "青い": ("blue", 10)})
    options = {"api_key": "managing", "classify_key": "classifying", "max_image_bytes": LIMIT}
    with serving(settings, **options) as url, httpx.Client(base_url=url, headers=key()) as client:
        yield client


@pytest.fixture
def server(http):
    with triton.InferenceServerClient(http.base_url.netloc.decode()) as client:
        yield client


def images(files, binary=True, shape=(-1,)):
    elements = np.array(files if binary else [*map(base64.b64encode, files)], object).reshape(shape)
    tensor = triton.InferInput("image", list(elements.shape), "BYTES")
    return [tensor.set_data_from_numpy(elements, binary_data=binary)]


def values(result, name):
    found = result.as_numpy(name).tolist()
    return [each.decode() if isinstance(each, bytes) else each for each in found]


def in_json(data=(RED,), shape=(1,), request=None, **tensor):
    tensor = {"name": "image", "datatype": "BYTES", "shape": shape, "data": data} | tensor
    return {"json": {"inputs": [tensor]} | (request or {})}


def in_binary(tail, shape=(1,), size=None, length=None, data=None):
    parameters = {"binary_data_size": len(tail) if size is None else size}
    text = json.dumps(in_json(data, shape, parameters=parameters)["json"]).encode()
    header = {"Inference-Header-Content-Length": length or str(len(text))}
    return {"content": text + tail, "headers": header}


def prefixed(file):
    return len(file).to_bytes(4, "little") + file


def packed(content):
    return {"content": content, "headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("binary_out", [True, False])
@pytest.mark.parametrize("binary_in", [True, False])
def test_tritons_client_gets_what_v1_gives(http, server, binary_in, binary_out, shape):
    v1 = http.post("/v1/classify", files=[("files", each) for each in FILES]).json()
    names = [each["name"] for each in server.get_model_metadata("everclass", "", key())["outputs"]]
    outputs = [triton.InferRequestedOutput(name, binary_data=binary_out) for name in names]
    result = server.infer(
        "everclass", images(FILES, binary_in, shape), outputs=outputs, request_id="7", headers=key()
    )
    assert [values(result, "label")[at] for at in (0, 1, 3)] == ["green", "red", "青い"]
    assert ("data" in result.get_output("confidence")) != binary_out
    for name in names:
        assert values(result, name) == pytest.approx([each[name] for each in v1["predictions"]])
    assert result.get_response()["id"] == "7"
    assert result.get_response()["model_version"] == str(v1["model_version"])


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_all_outputs_come_unless_some_are_named(server, compression):
    options = {"request_compression_algorithm": compression, "headers": key()}
    result = server.infer("everclass", images(FILES[:2]), "2", **options)
    assert (values(result, "label"), values(result, "unknown")) == (["green", "red"], [False] * 2)


def test_outputs_may_mix_json_and_binary(server):
    wanted = {"confidence": True, "label": False, "class_id": True}
    outputs = [triton.InferRequestedOutput(*each) for each in wanted.items()]
    result = server.infer("everclass", images(FILES[:2]), outputs=outputs, headers=key())
    assert [each["name"] for each in result.get_response()["outputs"]] == [*wanted]
    assert (values(result, "label"), values(result, "class_id")) == (["green", "red"], [2, 1])


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["NHWC", "NCHW"])
def test_pixels_get_the_answers_of_their_files(server, axes, binary):
    pictures = [Image.open(io.BytesIO(each)).convert("RGB").resize((24, 16)) for each in FILES]
    files = [io.BytesIO() for _ in pictures]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file, "PNG")
    pixels = np.stack(pictures).transpose(axes)
    tensor = triton.InferInput("image", list(pixels.shape), "UINT8")
    tensor.set_data_from_numpy(pixels, binary_data=binary)
    result = server.infer("everclass", [tensor], headers=key())
    expected = server.infer("everclass", images([f.getvalue() for f in files]), headers=key())
    for name in ("label", "confidence", "familiarity"):
        assert values(result, name) == pytest.approx(values(expected, name), abs=1e-5)


def test_uint8_may_be_one_nested_image_or_the_bytes_of_a_file(http):
    red = np.asarray(Image.open(io.BytesIO(swatch("red"))).convert("RGB"))
    for data in (red, np.frombuffer(swatch("red"), np.uint8)):
        answer = http.post(INFER, **in_json(data.tolist(), data.shape, datatype="UINT8")).json()
        assert answer["outputs"][0]["data"] == ["red"]


@pytest.mark.parametrize("binary", [True, False])
def test_the_classification_extension_gives_the_top_classes(http, server, binary):
    v1 = http.post("/v1/classify?top_k=2", files=[("files", each) for each in FILES]).json()
    wanted = triton.InferRequestedOutput("confidence", binary_data=binary, class_count=2)
    result = server.infer("everclass", images(FILES), outputs=[wanted], headers=key())
    for row, prediction in zip(result.as_numpy("confidence"), v1["predictions"], strict=True):
        for text, guess in zip(row, prediction["top"], strict=True):
            score, index, label = (text.decode() if binary else text).split(":")
            assert (int(index), label) == (guess["class_id"], guess["label"])
            assert float(score) == pytest.approx(guess["confidence"], abs=1e-5)


def test_a_file_may_be_the_whole_body(http):
    header = "Inference-Header-Content-Length"
    response = http.post(INFER, content=swatch("red"), headers={header: "0"})
    result = triton.InferResult.from_response_body(
        response.content, header_length=response.headers[header]
    )
    assert values(result, "label") == ["red"]


def test_plain_json_may_nest(http):
    extras = {"parameters": {"priority": 1}, "outputs": [{"name": "label"}], "model_name": "x"}
    assert http.post(INFER, **in_json([[RED], [RED]], [2, 1], extras)).json() == {
        "model_name": "everclass",
        "model_version": "2",
        "outputs": [{"name": "label", "datatype": "BYTES", "shape": [2], "data": ["red", "red"]}],
    }


def test_health_needs_no_key_and_the_rest_does(server):
    assert server.is_server_live()
    assert server.is_server_ready()
    asked = [("everclass", ""), ("everclass", "2"), ("everclass", "3"), ("resnet", "")]
    assert [server.is_model_ready(*each) for each in asked] == [True, True, False, False]
    for call in (
        server.get_server_metadata,
        lambda: server.get_model_metadata("everclass"),
        lambda: server.get_model_config("everclass"),
        lambda: server.infer("everclass", images(FILES)),
    ):
        with pytest.raises(InferenceServerException, match=r"\[401\] Send the service's"):
            call()


def test_metadata(server):
    assert "binary_tensor_data" in server.get_server_metadata(key())["extensions"]
    metadata = server.get_model_metadata("everclass", "2", key())
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
    config = server.get_model_config("everclass", "", key())
    assert [each["data_type"] for each in config["output"][:2]] == ["TYPE_STRING", "TYPE_FP32"]


def test_before_the_first_model_only_the_server_is_ready(settings):
    with client_of_own_service(settings) as client, httpx.Client(base_url=client.url) as http:
        assert http.get("/v2/health/ready").json() == {"ready": True}
        for response in (http.get("/v2/models/everclass/ready"), http.post(INFER, **in_json())):
            assert (response.status_code, response.json()["code"]) == (503, "no_model")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"content": b""}, 422, "Invalid JSON"),
        ({"content": swatch("red")}, 422, "Invalid JSON"),
        ({"json": {"inputs": []}}, 422, "Send one input"),
        (in_json(name="pixels"), 422, "Send one input"),
        (in_json([0.5], datatype="FP32"), 422, "of type BYTES"),
        (in_json([{"a": 0}] * 30_000, datatype="FP32"), 413, "of type BYTES"),
        (in_json([1]), 422, "string of base64"),
        (in_json(["photos/a.png"]), 422, "image-0: it is not base64"),
        (in_json([RED, "dGV4dA=="], [2]), 422, "image-1: not an image"),
        (in_json(shape=[2]), 422, "does not fit"),
        (in_json([RED, RED]), 422, "does not fit"),
        (in_json(shape=[-1]), 422, "shape.0"),
        (in_json([], [0]), 422, "holds no image"),
        (in_json(shape=[1001]), 413, "at most 1000"),
        (in_json(request={"outputs": [{"name": "logits"}]}), 422, "no output 'logits'"),
        (in_json(request={"output": []}), 422, "did you mean `outputs`?"),
        (in_json([0, 0, 256], [1, 1, 3], datatype="UINT8"), 422, "from 0 to 255"),
        (in_json([0, 0, 0.5], [1, 1, 3], datatype="UINT8"), 422, "from 0 to 255"),
        (in_json([0] * 4, [1, 1, 3], datatype="UINT8"), 422, "does not fit 4 values"),
        (in_json([0] * 8, [2, 2, 2], datatype="UINT8"), 422, "not one of images"),
        (in_json([], [1001, 1, 1, 3], datatype="UINT8"), 413, "at most 1000"),
        (in_json(parameters={"shared_memory_region": "a"}), 422, "shared_memory_region"),
        (in_binary(swatch("red")), 422, "length before it"),
        (in_binary(prefixed(swatch("red")), size=3), 422, "binary_data_size"),
        (in_binary(prefixed(swatch("red")), data=[RED]), 422, "not both"),
        (in_binary(prefixed(swatch("red")), length="999999"), 422, "Inference-Header"),
        (in_binary(prefixed(swatch("red")), length="-1"), 422, "Inference-Header"),
        (in_binary(bytes(400_000)), 422, "does not fit"),
        (in_binary(prefixed(bytes(LIMIT))), 413, "MAX_IMAGE_BYTES"),
        (packed(gzip.compress(bytes(LIMIT + 1))), 413, "MAX_IMAGE_BYTES"),
        (packed(gzip.compress(b"{}")[:-3]), 422, "Content-Encoding"),
        (packed(b"{}"), 422, "Content-Encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained_in_the_protocols_own_shape(http, body, status, words):
    response = http.post(INFER, **body)
    assert response.status_code == status
    assert words in response.json()["error"]


@pytest.mark.parametrize(
    ("path", "status"), [("resnet", 403), ("everclass/versions/3", 404), ("everclass/other", 404)]
)
def test_no_other_model_or_version_answers(http, path, status):
    response = http.post(f"/v2/models/{path}/infer", **in_json())
    assert (response.status_code, type(response.json()["error"])) == (status, str)


def test_it_is_counted_as_v1_is(http):
    def counts():
        lines = [line.rpartition(" ") for line in http.get("/metrics").text.splitlines()]
        return np.array(
            [
                sum(float(value) for name, _, value in lines if name.startswith(wanted))
                for wanted in (
                    "everclass_predictions_total",
                    'everclass_requests_total{route="POST /v2/models/{name}/infer",status="200"}',
                )
            ]
        )

    before = counts()
    http.post(INFER, **in_json([RED] * 3, [3]))
    assert (counts() - before).tolist() == [3, 1]
