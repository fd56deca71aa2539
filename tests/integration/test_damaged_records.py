"""No single stored record stops a start or a listing."""

import httpx
import pytest
from redis import Redis

from everclass_core.errors import EverclassError, Unavailable
from tests.support.pictures import swatch
from tests.support.service import client_of_own_service

ONCE = {"Connection": "close"}
LISTINGS = (
    *("v1/classes", "v1/classes/2/images", "v1/batches", "v1/jobs", "v1/models", "v1/log"),
    *("v1/status", "v1/console/versions", "metrics"),
)


@pytest.fixture
def stored(lanes, settings):
    """Gives Redis, and the key of a table."""
    with Redis.from_url(settings.redis_url.get_secret_value()) as redis:
        yield redis, lambda table: f"{settings.namespace}:1:{table}"


@pytest.mark.parametrize("depth", [198, 250])
def test_metadata_that_is_too_deep_is_left_out_and_can_be_replaced(stored, settings, depth):
    redis, key = stored
    redis.hset(key("metadata"), 1, '{"values":' + '{"a":' * depth + "1" + "}" * (depth + 1))
    redis.hset(key("metadata"), 2, '{"values": {"sku": "2"}}')
    redis.incr(key("metadata-revision"))
    with client_of_own_service(settings) as client:
        assert [each.metadata for each in client.classes()] == [{}, {"sku": "2"}]
        assert client.classify(swatch("red")).predictions[0].metadata == {}
        httpx.post(f"{client.url}/v1/metadata", content=b"label,sku\nred,1\ngreen,2\n")
        assert client.classify(swatch("red")).predictions[0].metadata == {"sku": "1"}


def test_listings_go_on_past_a_damaged_record(stored, settings):
    redis, key = stored
    for table in ("classes", "batches", "jobs", "log", "images", "versions", "evaluations"):
        field, text = min(redis.hgetall(key(table)).items())
        redis.hset(key(table), field, text[:-1])
        with client_of_own_service(settings) as client, httpx.Client(base_url=client.url) as http:
            statuses = {each: http.get(each, headers=ONCE).status_code for each in LISTINGS}
            assert statuses == dict.fromkeys(LISTINGS, 200), table
        redis.hset(key(table), field, text)


def test_the_review_goes_on_past_a_damaged_record(stored, settings):
    redis, _ = stored
    with client_of_own_service(settings, review_size=10) as client:
        damaged, intact = client.classify(swatch("red"), swatch("green")).predictions
        client.context.observer.flush()
        redis.hset(f"{settings.namespace}:review:images", damaged.id, "{")
        for analysis in ("groups", "suspects"):
            redis.set(f"{settings.namespace}:{analysis}:result", "{")
        with httpx.Client(base_url=client.url) as http:
            assert [each["id"] for each in http.get("v1/review").json()["items"]] == [intact.id]
            assert all(http.get(each).is_success for each in ("v1/review/groups", "v1/suspects"))


def test_a_damaged_live_version_is_named_and_the_service_starts(stored, settings):
    redis, key = stored
    redis.hset(key("versions"), 2, "{")
    with client_of_own_service(settings) as client:
        assert len(client.batches()) == 1
        with pytest.raises(EverclassError, match="version 2 cannot be read"):
            client.classes()


def test_nothing_else_takes_a_damaged_record_for_absent(stored, index):
    redis, key = stored
    redis.hset(key("versions"), 1, "{")
    with pytest.raises(Unavailable, match="version 1 cannot be read"):
        index.versions.all()
