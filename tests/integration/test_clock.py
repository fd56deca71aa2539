"""Redis keeps the moment at which a key expires, so a clock set back adds to every key's time."""

import pytest

from everclass_core.index.actions import control
from everclass_core.index.jobs import claims
from everclass_core.records.jobs import Lane
from tests.support.processes import eventually
from tests.support.state import upload

HOUR = 3600


@pytest.fixture
def set_back(settings, index):
    def by_an_hour():
        redis = index.keyspace.redis
        for key in redis.scan_iter(f"{settings.namespace}:*"):
            if (left := redis.pttl(key)) > 0:
                redis.pexpire(key, left + 1000 * HOUR)
        for worker in redis.zrange(workers := f"{index.keyspace.prefix}workers", 0, -1):
            redis.zincrby(workers, HOUR, worker)

    return by_an_hour


def test_a_dead_workers_lease_and_sign_of_life_end(index, set_back):
    upload(index, {"red": 5, "green": 5})
    claims.claim(index, Lane.HEAD, 60)
    index.heartbeats.announce("dead")
    set_back()
    assert index.heartbeats.living_workers() == []
    index.heartbeats.cap_leases(0.05)
    assert eventually(lambda: claims.claim(index, Lane.HEAD, 60), seconds=20).batches == [1]


def test_a_dead_process_keeps_no_turn_and_no_lock(index, set_back):
    redis, turns = index.keyspace.redis, f"{index.keyspace.prefix}turns"
    redis.set(f"{turns}:dead", 1, ex=3)
    redis.rpush(turns, "dead")
    assert index.pins.begin_collection(60)
    with index.suspects.lock() as dead, index.suspects.lock() as living:
        assert dead()
        set_back()
        assert not living()
        assert not index.pins.begin_collection(60)
        control.set_paused(index, True, "test")
        namespace = index.keyspace.prefix.partition(":")[0]
        assert max(map(redis.ttl, redis.scan_iter(f"{namespace}:*"))) <= 60
