"""Connecting to Redis, with calls that fail promptly when it is down or frozen.

A frozen Redis and one that is busy with a large call look the same: neither answers. So an ordinary
call gives up soon, and one that may be large waits long, but only if Redis answered just before.
"""

import logging
import os
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from redis import ConnectionError, ReadOnlyError, Redis, RedisError, ResponseError, TimeoutError
from redis.backoff import NoBackoff
from redis.retry import Retry

from everclass_core.classifiers.own_settings import identity_of
from everclass_core.errors import Invalid, Unavailable
from everclass_core.settings import Settings

log = logging.getLogger(__name__)

MANY_FIELDS = 2000
"""A call that sends more than these counts as large."""

# Each is for one attempt of two.
_PROMPT_SECONDS, _PATIENT_SECONDS, _LARGE_CALL_SECONDS = 2, 20, 60
_PATIENT_VARIABLE = "_EVERCLASS_PATIENT_WITH_REDIS"
_WHOLE_KEY_READS = {"HGETALL", "HKEYS", "HVALS", "SMEMBERS", "ZRANGE", "ZRANGEBYLEX"}

# After a failover, an open connection stays on the demoted server and gets ReadOnlyError.
# Connecting again reaches the new primary, as it does after a restart.
_CURED_BY_RECONNECTING = (ConnectionError, TimeoutError, ReadOnlyError)


class IndexClient(Redis):
    """Sends the calls that may be large over connections with a longer timeout."""

    large_calls: Redis

    def for_large_call(self) -> Redis:
        super().ping()
        return self.large_calls

    def execute_command(self, *args: Any, **options: Any) -> Any:
        large = args[0] in _WHOLE_KEY_READS or len(args) > MANY_FIELDS
        return Redis.execute_command(self.for_large_call() if large else self, *args, **options)

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Any:
        """Makes a pipeline. Without a transaction, a pipeline is a read of many keys."""
        client = self if transaction else self.for_large_call()
        return Redis.pipeline(client, transaction, shard_hint)

    def ping(self, **options: Any) -> Any:
        """Pings Redis. Refuses one that cannot hold the index, and warns if it can lose it."""
        server: Any = {}
        with suppress(ResponseError):  # an ACL or a hosted service may forbid either command
            server |= self.info()
            server |= self.config_get("appendfsync")
        _refuse_unfit(server)
        answer = super().ping(**options)
        if risks := _risks(server):
            log.warning("Redis %s. Accepted uploads can be lost.", "; and it ".join(risks))
        return answer


def _refuse_unfit(server: dict[str, Any]) -> None:
    mode = server.get("redis_mode") or server.get("server_mode")
    if mode == "sentinel":
        raise _no_sentinel()
    if mode == "cluster":
        message = "Redis Cluster is not supported: set EVERCLASS_REDIS_URL to a single server."
        raise Invalid("no_redis", message)
    version = str(server.get("redis_version", ""))
    if version and [int(part) for part in version.split(".")[:2]] < [6, 2]:
        raise Invalid("no_redis", f"Redis {version} is too old: use 6.2 or later, or Valkey.")


def _risks(server: dict[str, Any]) -> list[str]:
    if not server:
        return ["forbids INFO, so check yourself that it persists and does not evict"]
    risks = []
    if not server.get("aof_enabled"):
        risks.append("does not persist each write (set `appendonly yes`)")
    if server.get("appendfsync", "always") != "always":
        risks.append("does not sync each write (set `appendfsync always`)")
    if server.get("maxmemory_policy", "noeviction") != "noeviction":
        risks.append("may evict keys (set `maxmemory-policy noeviction`)")
    return risks


def redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise Invalid("no_redis", "Set EVERCLASS_REDIS_URL to a Redis, or run `everclass up`.")
    return settings.redis_url.get_secret_value()


def be_patient() -> None:
    """Lengthens the timeouts in a worker: nobody waits on it, and giving up would stop a job."""
    os.environ[_PATIENT_VARIABLE] = "1"


def connect(settings: Settings) -> IndexClient:
    """A command is sent again once, so every write outside a transaction must be idempotent."""
    seconds = _PATIENT_SECONDS if _PATIENT_VARIABLE in os.environ else _PROMPT_SECONDS
    # The other classifiers share one client, so that their number costs no connections.
    return (_shared_client if identity_of(settings) else _client)(redis_url(settings), seconds)


def _client(url: str, seconds: int) -> IndexClient:
    options: dict[str, Any] = {
        "decode_responses": True,
        "socket_connect_timeout": 2,
        "retry": Retry(NoBackoff(), 1, _CURED_BY_RECONNECTING),
    }
    try:
        if "sentinel" in urlsplit(url).scheme:
            raise _no_sentinel()
        client = IndexClient.from_url(url, socket_timeout=seconds, **options)
        assert isinstance(client, IndexClient)
        client.large_calls = Redis.from_url(url, socket_timeout=_LARGE_CALL_SECONDS, **options)
    except ValueError:
        raise Invalid(
            "no_redis",
            "Fix EVERCLASS_REDIS_URL: it is a redis://, rediss:// or unix:// URL, and any / ? # "
            "in its password must be percent-encoded.",
        ) from None
    return client


_shared_client = lru_cache(maxsize=1)(_client)


def redis_unavailable(error: RedisError) -> Unavailable:
    cause = str(error).rstrip(".")
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        message = (
            f"Redis's certificate is not trusted ({cause}): in EVERCLASS_REDIS_URL, use the host "
            "that it names, and add ?ssl_ca_certs=FILE for a private authority."
        )
    else:
        message = (
            f"Redis does not answer ({cause}): start it or fix EVERCLASS_REDIS_URL, then retry."
        )
    return Unavailable("redis_unavailable", message)


def _no_sentinel() -> Invalid:
    return Invalid(
        "no_redis",
        "Redis Sentinel is not supported: set EVERCLASS_REDIS_URL to an address that always leads "
        "to the primary, such as a proxy's or a managed service's.",
    )
