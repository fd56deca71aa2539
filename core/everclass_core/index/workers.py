"""Which workers are alive, by Redis's own clock."""

import os
import socket

from everclass_core.errors import Unavailable
from everclass_core.index.store import Index
from everclass_core.settings import Settings

_SILENCE_SECONDS = 10


def announce(index: Index, name: str) -> None:
    seconds, _ = index.redis.time()
    index.redis.zadd(index.workers_key, {name: seconds})
    index.redis.zremrangebyscore(index.workers_key, "-inf", seconds - _SILENCE_SECONDS)


def living_workers(index: Index) -> list[str]:
    seconds, _ = index.redis.time()
    return sorted(index.redis.zrangebyscore(index.workers_key, seconds - _SILENCE_SECONDS, "+inf"))


def own_name(settings: Settings) -> str:
    return settings.worker_name or f"{socket.gethostname()}-{os.getpid()}"


def check_own_worker(settings: Settings) -> None:
    """For a container's health check, which runs beside the worker under another process id."""
    index = Index(settings)
    index.check()
    names = living_workers(index)
    hosts = [name.rpartition("-")[0] for name in names]
    if settings.worker_name not in names and socket.gethostname() not in hosts:
        raise Unavailable("no_worker", "No worker on this host is alive: see its log.")
