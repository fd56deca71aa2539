"""Access, metrics, logs and shutdown of a real service."""

import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.records.versions import Version, VersionClass
from everclass_serving.http.roles import Caller
from everclass_serving.hub import Hub
from everclass_serving.metrics.scrape import Scrape
from everclass_training.worker.publishing.evaluation import by_step
from tests.support.lanes import EXEMPLARS
from tests.support.pictures import noise, swatch, zipped
from tests.support.processes import eventually, service_process, serving

ONCE = {"Connection": "close"}  # so that requests spread over the processes


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [each for family in families for each in family.samples if each.name == name]


def test_counts_add_up_over_processes_and_a_dead_one_leaves_no_gauge(lanes, settings):
    with serving(settings, service_processes=2) as url:

        def scrape(name):
            return samples(httpx.get(f"{url}/metrics", headers=ONCE).text, f"everclass_{name}")

        def pids():
            return {
                int(each.labels["pid"]) for each in scrape("serving_version") if each.value == 2
            }

        first = eventually(lambda: len(found := pids()) == 2 and found)
        for number in range(30):
            httpx.post(f"{url}/v1/classify", content=swatch("red"), headers=ONCE)
            httpx.get(f"{url}/v1/{uuid.uuid4()}", headers=ONCE)
            httpx.get(f"{url}/v1/jobs/{100 + number}", headers=ONCE)
            httpx.request(f"M{'X' * number}", f"{url}/v1/jobs", headers=ONCE)
        psutil.Process(victim := min(first)).kill()
        eventually(lambda: len(found := pids()) == 2 and victim not in found)
        counts = {
            (s.labels["route"], s.labels["status"]): s.value for s in scrape("requests_total")
        }
        assert counts["POST /v1/classify", "200"] == counts["GET /v1/jobs/{id}", "404"] == 30
        assert counts["other", "404"] == 30
        assert len(counts) <= 6
        assert sum(each.value for each in scrape("predictions_total")) == 30


def test_state_metrics_come_from_the_index(lanes, settings, index):
    lanes.learn(blue=10)
    lanes.upload(yellow=10)
    text = generate_latest(Scrape(Hub(settings), Caller(role="read"))).decode()

    def value(name, **labels):
        (found,) = (
            s for s in samples(text, f"everclass_{name}") if s.labels.items() >= labels.items()
        )
        return found.value

    kept = [digest for keys in index.exemplars(index.bases[2]).values() for digest in keys]
    assert value("exemplars") == len(kept) == 3 * EXEMPLARS
    assert value("exemplar_bytes") == sum(len(lanes.blobs.get(digest)) for digest in kept)
    assert (value("jobs", state="queued"), value("jobs_ended_total", state="succeeded")) == (1, 2)
    assert (
        0 < value("time_to_live_seconds", kind="quick") < value("time_to_live_seconds", kind="full")
    )
    assert value("oldest_job_seconds") > 0


def test_steps_stay_few_at_ten_thousand_classes():
    classes = [VersionClass(id=each, label=str(each), step=each) for each in range(1, 10_001)]
    images = {str(each.id): HeldOut(each.id, "test") for each in classes}
    steps = by_step(Version.model_construct(classes=classes), images, dict.fromkeys(images, 1))
    assert (len(steps), steps["1"].value, steps["between"].n) == (12, 1, 9_989)


@pytest.mark.parametrize("keyed", [False, True])
def test_who_may_do_what(lanes, settings, keyed):
    keys = {"api_key": "managing", "classify_key": "limited"} if keyed else {}
    with serving(settings, **keys) as url:

        def status(route, key=None, **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            headers |= {"Authorization": f"Bearer {key}"} if key else {}
            content = b"" if route == "pause" else swatch("red")
            return httpx.post(f"{url}/v1/{route}", content=content, headers=headers).status_code

        if keyed:
            routes = ("classify", "feedback?label=red&learn=false", "batches?label=red", "pause")
            assert [status(route, "limited") for route in routes] == [200, 200, 403, 403]
            assert [status(route, "managing") for route in routes] == [200, 200, 202, 200]
            assert [status(route, "wrong") for route in routes] == [401] * 4
            assert status("classify", "limited", host="models.example") == 200
            return
        upload = "batches?label=red"
        for foreign in (
            {"origin": "https://elsewhere.example"},
            {"origin": "null"},
            {"origin": "http://127.0.0.1:1", "sec_fetch_site": "same-site"},
            {"origin": "http://rebound.example", "host": "rebound.example"},
        ):
            assert (status(upload, **foreign), status("pause", **foreign)) == (403, 403)
        assert (len(lanes.index.batches), lanes.index.paused()) == (1, False)
        assert status(upload, origin=url) == status(upload, host="localhost:3000") == 202


def test_overload_gets_429_and_passes(lanes, settings):
    files = [("files", (f"{n}.png", noise(1, size=256))) for n in range(100)]
    with serving(settings, max_waiting_requests=1) as url, ThreadPoolExecutor(8) as threads:

        def ask(_):
            return httpx.post(f"{url}/v1/classify", files=files, timeout=60)

        answers = list(threads.map(ask, range(16)))
        outcomes = {(each.status_code, each.headers.get("retry-after")) for each in answers}
        assert (outcomes, ask(0).status_code) == ({(200, None), (429, "1")}, 200)


def test_an_upload_under_way_survives_a_shutdown_and_the_log_tells_of_it(lanes, settings, tmp_path):
    archive, key = zipped({"blue/1.png": noise(1)}), "very-secret"
    with (
        (tmp_path / "log").open("w") as log,
        service_process(settings, log=log, api_key=key, shutdown_seconds=60) as (url, process),
    ):

        def refuses_new_requests():
            try:
                return not httpx.get(f"{url}/livez", timeout=1)
            except httpx.TransportError:
                return True

        def body():
            yield archive[:10]
            httpx.get(f"{url}/livez")  # by its answer, the upload has been taken up
            process.send_signal(signal.SIGTERM)
            eventually(refuses_new_requests)
            yield archive[10:]

        headers = {"Authorization": f"Bearer {key}", "X-Request-Id": "trace-1"}
        response = httpx.post(f"{url}/v1/batches", content=body(), headers=headers, timeout=60)
        assert (response.status_code, response.headers["x-request-id"]) == (202, "trace-1")
        assert process.wait() == 0
    text = (tmp_path / "log").read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    traced = [each for each in entries if each.get("request_id") == "trace-1"]
    assert [(each.get("job_ids"), each.get("status")) for each in traced] == [
        ([2], None),
        (None, 202),
    ]
    assert key not in text
