import httpx
import pytest

from everclass import Client, EverclassError
from everclass_core.settings import Settings
from tests.support.pictures import noise, swatch
from tests.support.processes import RedisServer, eventually, serving
from tests.support.service import publish_colours
from tests.support.state import publish_next, upload
from tests.support.traffic import constant_traffic, labels_by_version


def all_of_the_last(answers, version, count=60):
    return [answer["model_version"] for answer in answers[-count:]] == [version] * count


def test_every_process_swaps_back_and_forth_under_load(settings, index, blobs):
    upload(index, {"red": 5, "green": 5})
    publish_next(index, blobs)
    with (
        serving(settings, service_processes=2) as url,
        Client(url) as client,
        constant_traffic(url, swatch("green"), clients=4) as answers,
    ):
        eventually(lambda: all_of_the_last(answers, 1))
        upload(index, {"blue": 5})
        publish_next(index, blobs)
        for _ in range(3):
            eventually(lambda: all_of_the_last(answers, 2))
            client.rollback()
            eventually(lambda: all_of_the_last(answers, 1))
            client.promote(2)
    assert {answer["predictions"][0]["label"] for answer in answers} == {"green"}
    assert labels_by_version(answers) == {
        1: {frozenset({"red", "green"})},
        2: {frozenset({"red", "green", "blue"})},
    }


def test_once_a_swap_is_reported_every_process_has_made_it(lanes, settings):
    lanes.learn(blue=10)
    with serving(settings, service_processes=2) as url, Client(url) as client:

        def versions():
            """Each on a connection of its own."""
            with httpx.Client(headers={"Connection": "close"}) as http:
                replies = [http.post(f"{url}/v1/classify", content=swatch("red")) for _ in range(8)]
            return {each.json()["model_version"] for each in replies}

        eventually(lambda: httpx.get(f"{url}/metrics").text.count("serving_version{") == 2)
        for version in (2, 4) * 4:
            client.promote(version)
            assert versions() == {version}


def test_a_version_that_does_not_load_leaves_the_old_one_serving(settings, index, blobs):
    with serving(settings) as url, Client(url) as client:
        response = httpx.post(f"{url}/v1/classify", content=swatch("red"))
        assert (response.status_code, response.json()["error"]["code"]) == (503, "no_model")
        upload(index, {"red": 5, "green": 5})
        publish_next(index, blobs)
        assert client.model().version == client.classify(swatch("red")).model_version == 1

        upload(index, {"blue": 5})
        publish_next(index, blobs, top_onnx=blobs.put(b"not a graph"))
        assert "Version 2 does not load" in eventually(lambda: client.status().load_error)
        assert client.classify(swatch("red")).model_version == 1

        client.rollback()
        with pytest.raises(EverclassError, match="does not load"):
            client.promote(2)
        assert (client.status().live_version, client.status().load_error) == (1, None)


def test_classifying_needs_neither_redis_nor_blobs_and_the_rest_recovers(tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        settings = Settings(
            redis_url=redis.url, blob_url=str(tmp_path / "blobs"), work_dir=tmp_path
        )
        publish_colours(settings, ("red", "green"))
        with serving(settings) as url, Client(url) as client:
            redis.kill()
            away = (tmp_path / "blobs" / "everclass").rename(tmp_path / "away")
            assert client.classify(swatch("red")).predictions[0].label == "red"
            with pytest.raises(EverclassError, match="Redis does not answer") as refusal:
                client.upload({"blue/1.png": noise(1)})
            assert refusal.value.status == 503
            redis.start()
            away.rename(tmp_path / "blobs" / "everclass")
            assert client.upload({"blue/1.png": noise(1)}).id == 2
