"""Which workers are alive, by Redis's own clock."""

from everclass_core.index.store import Index

_SILENCE_SECONDS = 10


def announce(index: Index, name: str) -> None:
    seconds, _ = index.redis.time()
    index.redis.zadd(index.workers_key, {name: seconds})
    index.redis.zremrangebyscore(index.workers_key, "-inf", seconds - _SILENCE_SECONDS)


def living_workers(index: Index) -> list[str]:
    seconds, _ = index.redis.time()
    return sorted(index.redis.zrangebyscore(index.workers_key, seconds - _SILENCE_SECONDS, "+inf"))
