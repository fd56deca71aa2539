"""A service with little room for bodies, and clients that hold theirs open."""

import http.client
import json
import threading
from asyncio import to_thread
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from pydantic import SecretStr

from everclass_serving.http import admission
from everclass_serving.http.admission import MAX_JSON_BYTES, MIB
from tests.support.pictures import swatch
from tests.support.processes import eventually
from tests.support.service import http_of_own_service

LARGEST = 4 * MIB
ROOM = LARGEST + 2 * MIB


@pytest.fixture
def service(settings):
    with http_of_own_service(settings, max_image_bytes=LARGEST, max_waiting_requests=2) as http:
        yield http


@pytest.fixture
def taken(monkeypatch):
    """Gives the bytes that have been charged to bodies so far."""
    sizes, take = [], admission._BodyReader.take
    monkeypatch.setattr(
        admission._BodyReader, "take", lambda body, size: sizes.append(take(body, size) or size)
    )
    return lambda: sum(sizes)


def image_of(size):
    return swatch("red").ljust(size, b"\0")


def begin(service, size, start=b"", route="classify"):
    connection = http.client.HTTPConnection(service.base_url.netloc.decode(), timeout=120)
    connection.putrequest("POST", f"/v1/{route}")
    connection.putheader("Content-Length", size)
    connection.endheaders(start)
    return closing(connection)


def outcome(connection):
    answer = connection.getresponse()
    return answer.status, json.load(answer)["error"]["code"]


def classify(service, content):
    return service.post("/v1/classify", content=content).status_code


@pytest.mark.parametrize("route", ["classify", "rebuild", "review/label", "metadata", "batches"])
def test_the_key_is_checked_before_the_body_is_read(settings, route):
    with (
        http_of_own_service(settings, api_key=SecretStr("key")) as service,
        begin(service, MAX_JSON_BYTES, b"{", route) as stranger,
    ):
        assert outcome(stranger) == (401, "unauthorized")


def test_a_stated_length_reserves_nothing(service, taken):
    with ExitStack() as stack:
        for route in ("classify", "rebuild") * 24:
            stack.enter_context(begin(service, LARGEST, b"{", route))
        eventually(lambda: taken() == 48)
        assert classify(service, image_of(LARGEST)) == 200


def test_a_larger_unfinished_body_gives_way(service, taken):
    with (
        begin(service, LARGEST, image_of(LARGEST - 1)) as larger,
        begin(service, 2 * MIB, image_of(2 * MIB - 1)) as smaller,
    ):
        eventually(lambda: taken() == ROOM - 2)
        assert classify(service, swatch("red")) == 200
        assert outcome(larger) == (429, "overloaded")
        smaller.send(b"\0")
        assert smaller.getresponse().status == 200, "no more are dropped than needed"


def test_small_unfinished_bodies_give_way_once_they_are_slow(service, taken, monkeypatch):
    monkeypatch.setattr(admission, "SLOW_SECONDS", 1000)
    with ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(begin(service, MIB + 1, image_of(MIB)))
        eventually(lambda: taken() == ROOM)
        assert classify(service, image_of(LARGEST)) == 429
        monkeypatch.setattr(admission, "SLOW_SECONDS", 0)
        assert classify(service, image_of(LARGEST)) == 200


def test_whole_bodies_keep_their_room_until_they_are_answered(service, monkeypatch):
    monkeypatch.setattr(admission, "SLOW_SECONDS", 0)
    classifier, largest = service.context.classifier, image_of(LARGEST)
    arrived, go_on, original = threading.Event(), threading.Event(), classifier.answer

    async def held(*arguments):
        if not arrived.is_set():
            arrived.set()
            await to_thread(go_on.wait)
        return await original(*arguments)

    monkeypatch.setattr(classifier, "answer", held)
    with begin(service, LARGEST, largest) as first:
        arrived.wait()
        refused = service.post("/v1/classify", content=iter([largest]))
        beside = classify(service, image_of(MIB))
        on_disk = service.post("/v1/batches?label=red&dry_run=true", content=largest)
        go_on.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert (beside, on_disk.status_code, first.getresponse().status) == (200, 200, 200)


def test_room_comes_back_from_clients_that_leave_or_are_refused(service, monkeypatch):
    monkeypatch.setattr(admission, "SLOW_SECONDS", 1000)
    largest = image_of(LARGEST)
    with begin(service, LARGEST, largest[:-1]):
        service.get("/livez")
    with ThreadPoolExecutor(16) as clients:
        assert set(clients.map(classify, [service] * 16, [largest] * 16)) <= {200, 429}
    eventually(lambda: classify(service, largest) == 200)


@pytest.mark.parametrize("route", ["classify", "rebuild", "batches"])
def test_a_body_that_stops_coming_is_refused(service, monkeypatch, route):
    monkeypatch.setattr(admission, "STALL_SECONDS", 0.01)
    monkeypatch.setattr(admission, "UPLOAD_STALL_SECONDS", 0.01)
    with begin(service, 100, b"{", route) as stalled:
        assert outcome(stalled) == (408, "stalled")
