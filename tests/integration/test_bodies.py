"""The ways in which libraries encode and compress a body."""

import base64
import codecs
import gzip
import json
import zlib

import brotli
import pytest

from everclass_serving.http.compression import Decompressor, zstd
from tests.support.pictures import noise, swatch, zipped
from tests.support.service import http_of_own_service, own_settings

RED = swatch("red")
TEXT = base64.b64encode(RED)
INPUT = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [TEXT.decode()]}

COMPRESSIONS = {
    "gzip": ("gzip", gzip.compress),
    "two gzip members": ("X-GZIP", lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:])),
    "deflate": ("deflate", zlib.compress),
    "bare deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    "brotli": ("br", lambda data: brotli.compress(data, quality=1)),
    "zstd": ("zstd", zstd.compress),
    "two zstd frames": ("zstd", lambda data: zstd.compress(data[:5]) + zstd.compress(data[5:])),
}
each_compression = pytest.mark.parametrize(
    ("encoding", "compress"), COMPRESSIONS.values(), ids=COMPRESSIONS
)


@pytest.fixture(scope="module")
def http(redis_server, tmp_path_factory):
    settings = own_settings(redis_server, tmp_path_factory.mktemp("service"))
    with http_of_own_service(settings) as http:
        yield http


@each_compression
def test_every_kind_of_route_takes_a_compressed_body(http, encoding, compress):
    for call, body, words in (
        ("POST /v1/classify", RED, '"label":"red"'),
        ("POST /v1/feedback?label=red&learn=false", RED, '"correct":true'),
        ("POST /v2/models/everclass/infer", json.dumps({"inputs": [INPUT]}).encode(), '["red"]'),
        ("POST /v1/batches?dry_run=true", zipped({"pear/1.png": noise(1)}), '{"pear":1}'),
        ("POST /v1/metadata", b"label,sku\nred,1\n", '"keys":["sku"]'),
        ("PATCH /v1/classes/1", b'{"metadata": {"a": 7}}', '{"a":7}'),
    ):
        headers = {"Content-Encoding": encoding}
        assert words in http.request(*call.split(), content=compress(body), headers=headers).text
        cut = http.request(*call.split(), content=compress(body)[:-2], headers=headers)
        assert (cut.status_code, "Content-Encoding" in cut.text) == (422, True)


@each_compression
@pytest.mark.parametrize("step", [1, 10**6])
def test_unpacking_gives_small_pieces_however_the_bytes_arrive(encoding, compress, step):
    data = RED + bytes(5 * 2**20)
    packed, decompressor = compress(data), Decompressor(encoding)
    pieces = [
        piece
        for at in range(0, len(packed), step)
        for piece in decompressor.feed(packed[at : at + step], last=at + step >= len(packed))
    ]
    assert b"".join(pieces) == data
    assert max(map(len, pieces)) <= 2 * 2**20


@pytest.mark.parametrize(("encoding", "status"), [("identity", 200), ("UTF-8", 200), ("lz4", 415)])
def test_other_content_encodings(http, encoding, status):
    headers = {"Content-Encoding": encoding}
    assert http.post("/v1/classify", content=RED, headers=headers).status_code == status


def form(*headers, content=RED, kind="multipart/form-data; boundary=b", before=b""):
    head = "\r\n".join(headers).encode()
    body = before + b"--b\r\n%b\r\n\r\n%b\r\n--b--\r\n" % (head, content)
    return {"content": body, "headers": {"Content-Type": kind}}


def named(options):
    return f"Content-Disposition: form-data; {options}"


FORMS = {
    "no file name": (form(named('name="image"')), "image"),
    "an empty file name": (form(named('name="file"; filename=""')), "image"),
    "only a type": (form("Content-Type: image/png", kind="multipart/mixed; boundary=b"), "image"),
    ".NET": (
        form(
            named(
                "name=files; filename=\"=?utf-8?B?54yrLnBuZw==?=\"; filename*=utf-8''%E7%8C%AB.png"
            ),
            kind='multipart/form-data; boundary="b"',
        ),
        "猫.png",
    ),
    "in base64": (
        form(
            named('name="files"; filename="a.png"'),
            "Content-Transfer-Encoding: base64",
            content=base64.encodebytes(RED),
        ),
        "a.png",
    ),
    "an unused file input": (
        form(
            named('name="files"; filename="a.png"'),
            before=b'--b\r\nContent-Disposition: form-data; name="more"; filename=""\r\n\r\n\r\n',
        ),
        "a.png",
    ),
}


@pytest.mark.parametrize(("body", "name"), FORMS.values(), ids=FORMS)
def test_forms(http, body, name):
    (prediction,) = http.post("/v1/classify", **body).json()["predictions"]
    assert (prediction["name"], prediction["label"]) == (name, "red")
    assert http.post("/v1/batches?label=pear&dry_run=true", **body).json()["classes"] == {"pear": 1}


@pytest.mark.parametrize(
    "body",
    [
        {"content": base64.encodebytes(RED)},
        {"content": b"data:image/png;base64," + TEXT},
        {"content": codecs.BOM_UTF8 + b'{"image": "%b"}' % TEXT},
        form(named('name="image"'), content=TEXT),
    ],
    ids=["bare", "data URL", "JSON with a BOM", "a form's text field"],
)
def test_base64(http, body):
    assert http.post("/v1/classify", **body).json()["predictions"][0]["label"] == "red"


@pytest.mark.parametrize("kind", ["text/plain;charset=UTF-8", "application/x-www-form-urlencoded"])
def test_json_is_read_under_any_content_type(http, kind):
    body = codecs.BOM_UTF8 + json.dumps({"metadata": {"kind": kind}}).encode()
    answer = http.patch("/v1/classes/2", content=body, headers={"Content-Type": kind})
    assert answer.json()["metadata"] == {"kind": kind}


def test_a_table_of_metadata_may_come_in_a_form(http):
    answer = http.post("/v1/metadata", files={"file": ("t.csv", b"label,price\nblue,3\n")})
    assert answer.json()["keys"] == ["price"]
