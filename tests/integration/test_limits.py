"""Inputs past a limit. benchmarks/limits.py times them, at full size."""

import base64
import gzip
import json
import socket

import pytest

from everclass_serving.http import protocol
from everclass_serving.http.admission import MAX_JSON_BYTES
from everclass_serving.routes import classify
from tests.support.pictures import swatch
from tests.support.service import http_of_own_service, own_settings

RED = base64.b64encode(swatch("red")).decode()
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def http(redis_server, tmp_path_factory):
    settings = own_settings(redis_server, tmp_path_factory.mktemp("service"))
    with http_of_own_service(settings, max_upload_bytes=10**6) as http:
        yield http


def form(disposition, count=1, content=b"1"):
    part = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % (disposition, content)
    return {"content": part * count + b"--b--\r\n", "headers": FORM}


def nested(depth):
    return {"content": b'{"a":' * depth + b"1" + b"}" * depth}


def field(name, body):
    return {"content": b'{"%b": %b}' % (name.encode(), body["content"])}


CASES = {
    "text fields": ("POST /v1/classify", form(b'name="top_k"', 101), 413, "100 fields"),
    "empty inputs": ("POST /v1/batches", form(b'filename=""', 101, b""), 413, "100 fields"),
    "files": ("POST /v1/classify", form(b'filename="a"', 1001), 413, "1000 images"),
    "part header": ("POST /v1/classify", form(b"filename=" + b"a" * 5000), 422, "header"),
    "preamble": ("POST /v1/classify", {"content": b"\r\n" * 40_000, "headers": FORM}, 422, "start"),
    "file name": (
        "POST /v1/feedback?label=red",
        {"json": {"images": [{"name": "a" * 1025, "data": RED}]}},
        422,
        "1024 characters",
    ),
    "top_k": ("POST /v1/classify", form(b'name="top_k"', 1, b"9" * 5000), 422, "whole number"),
    "values": ("POST /v1/rebuild", {"json": {"recipe": {"a": [0] * 50_001}}}, 413, "values"),
    "fields": ("PUT /v1/threshold", {"json": dict.fromkeys(range(20_001))}, 413, "fields"),
    "bytes": ("POST /v1/rebuild", {"content": bytes(MAX_JSON_BYTES + 1)}, 413, "bytes"),
    "deep metadata": ("PATCH /v1/classes/1", field("metadata", nested(32)), 422, "nested"),
    "deeper metadata": ("PATCH /v1/classes/1", field("metadata", nested(200)), 422, "recursion"),
    "deep recipe": ("POST /v1/rebuild", field("recipe", nested(190)), 422, "nested"),
    "NaN": ("PATCH /v1/classes/1", {"content": b'{"metadata": {"a": NaN}}'}, 422, "NaN"),
    "surrogate": ("POST /v1/rebuild", {"content": rb'{"recipe": {"\ud800": 1}}'}, 422, "JSON"),
    "table lines": ("POST /v1/metadata", {"content": b"a\n" * 100_001}, 413, "lines"),
    "table cells": (
        "POST /v1/metadata",
        {"content": f"label,{','.join(map(str, range(1001)))}" + "\nred" * 1000},
        413,
        "cells",
    ),
    "unpacked upload": (
        "POST /v1/batches",
        {"content": gzip.compress(bytes(10**6 + 1)), "headers": GZIP},
        413,
        "MAX_UPLOAD_BYTES",
    ),
    "an image that swells a thousandfold": (
        "POST /v1/classify",
        {"content": gzip.compress(bytes(50 * 2**20)), "headers": GZIP},
        413,
        "send it uncompressed",
    ),
}


@pytest.mark.parametrize(("call", "body", "status", "words"), CASES.values(), ids=CASES)
def test_input_past_a_limit_is_refused_and_stores_nothing(http, call, body, status, words):
    before = http.get("/v1/log").json(), http.get("/v1/classes").json()
    response = http.request(*call.split(), **body)
    assert response.status_code == status
    assert words in response.json()["error"]["message"]
    assert (http.get("/v1/log").json(), http.get("/v1/classes").json()) == before


def test_metadata_at_the_limit_comes_back(http):
    body = field("metadata", nested(31))
    assert http.patch("/v1/classes/2", **body).status_code == 200
    answer = http.post("/v1/classify", content=swatch("green")).json()
    assert answer["predictions"][0]["metadata"] == json.loads(body["content"])["metadata"]


def test_images_times_top_k_counts_only_classes_that_exist(http, monkeypatch):
    monkeypatch.setattr(classify, "MAX_GUESSES", 6)
    statuses = [
        http.post("/v1/classify", json={"images": [RED] * images, "top_k": top_k}).status_code
        for images, top_k in ((2, 1000), (3, 2), (3, 3))
    ]
    assert statuses == [200, 200, 413]


@pytest.mark.parametrize(("size", "status"), [(60_000, 200), (70_000, 431)])
def test_headers(http, size, status):
    assert http.get("/livez", headers={"Cookie": "a" * size}).status_code == status


@pytest.mark.parametrize("sent", [b"", b"GET /livez HTTP/1.1\r\nHost: loc"])
def test_a_request_that_never_gets_to_its_body_loses_its_connection(http, monkeypatch, sent):
    monkeypatch.setattr(protocol, "IDLE_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60) as connection:
        connection.sendall(sent)
        assert connection.recv(1) == b""
