"""A Redis that keeps its connections open and says nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import pytest
from redis import Redis, UnixDomainSocketConnection

from everclass_core.index.transactions.dump import dump
from tests.support.pictures import swatch
from tests.support.processes import RedisServer, eventually, serving
from tests.support.state import publish_next, upload

pytestmark = pytest.mark.faults

SCRAPE_SECONDS = 10
LONGER_THAN_PROMPT_CALLS_WAIT = 7


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def redis_process(redis_server):
    return psutil.Process(Redis.from_url(redis_server.url).info()["process_id"])


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_every_route_answers_within_a_scrape(settings, index, blobs, redis_process):
    upload(index, {"red": 5, "green": 5})
    publish_next(index, blobs)
    with serving(settings) as url, httpx.Client(base_url=url, timeout=SCRAPE_SECONDS) as http:
        reads = (
            "status",
            "jobs",
            "jobs/1",
            "batches",
            "classes",
            "models",
            "models/current",
            "log",
        )
        writes = ("pause", "models/rollback", "models/1/promote", "batches/1/withdraw")
        calls = [("GET", route, None) for route in reads]
        calls += [("POST", route, None) for route in writes]
        calls += [
            ("POST", f"{route}?label=red", swatch("red")) for route in ("batches", "feedback")
        ]

        def outcome(method, route, body):
            answer = http.request(method, f"/v1/{route}", content=body)
            return route, answer.status_code, answer.json()["error"]["code"]

        with frozen(redis_process), ThreadPoolExecutor(len(calls)) as threads:
            outcomes = [threads.submit(outcome, *call) for call in calls]
            assert "everclass_index_up 0.0" in http.get("/metrics").text
            assert http.post("/v1/classify", content=swatch("red")).is_success
            assert http.get("/readyz").is_success
            assert [each.result() for each in outcomes] == [
                (route, 503, "redis_unavailable") for _, route, _ in calls
            ]
        eventually(lambda: "everclass_index_up 1.0" in http.get("/metrics").text)


def test_large_calls_are_waited_for(index, redis_process, monkeypatch):
    send = UnixDomainSocketConnection.send_packed_command

    def slowly(is_large, action):
        """Redis stalls at the first large call, as it would on a slow machine."""
        thaw = threading.Timer(LONGER_THAN_PROMPT_CALLS_WAIT, redis_process.resume)

        def stalling(connection, chunks, *arguments, **options):
            if thaw.ident is None and is_large(b"".join(chunks)):
                redis_process.suspend()
                thaw.start()
            return send(connection, chunks, *arguments, **options)

        monkeypatch.setattr(UnixDomainSocketConnection, "send_packed_command", stalling)
        result = action()
        assert thaw.ident is not None
        return result

    counts = {f"class {n:03}": 2000 for n in range(100)}
    batch = slowly(lambda sent: len(sent) > 10**7, lambda: upload(index, counts))
    assert (batch.id, len(index.batches)) == (1, 1)
    assert (
        len(slowly(lambda sent: b"HGETALL" in sent, lambda: index.keyspace.hash("images")))
        == 200_000
    )
    assert "images" in slowly(lambda sent: b"HGETALL" in sent, lambda: dump(index))
