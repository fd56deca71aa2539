"""Signs of life: of workers, by Redis's own clock, and of the leases that they hold."""

from typing import Any

from everclass_core.index.transactions.expiry import is_held
from everclass_core.index.transactions.schema import Lease, LeaseLost, lease_key, progress_key
from everclass_core.records.jobs import Lane, Progress

WORKERS = "workers"

_SILENCE_SECONDS = 10

_RENEW = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
redis.call('SET', KEYS[2], ARGV[3])
return 1
"""


class Heartbeats:
    def __init__(self, redis: Any, prefix: str, home: str) -> None:
        """`home` is the default classifier's prefix: its workers are those of all."""
        self._redis = redis
        self._prefix = prefix
        self._workers = home + WORKERS

    def announce(self, worker: str) -> None:
        seconds, _ = self._redis.time()
        self._redis.zadd(self._workers, {worker: seconds})
        self._redis.zremrangebyscore(self._workers, "-inf", seconds - _SILENCE_SECONDS)
        self._redis.zremrangebyscore(self._workers, seconds + _SILENCE_SECONDS, "+inf")

    def living_workers(self) -> list[str]:
        seconds, _ = self._redis.time()
        recent = seconds - _SILENCE_SECONDS, seconds + _SILENCE_SECONDS  # the clock may go back
        return sorted(self._redis.zrangebyscore(self._workers, *recent))

    def cap_leases(self, seconds: float) -> None:
        """Lets a lease that is not renewed end within `seconds`, whatever the clock has done."""
        for lane in Lane:
            is_held(self._redis, self._prefix + lease_key(lane), seconds)

    def renew(self, lease: Lease, seconds: float, progress: Progress) -> None:
        """Renews a lease. That changes no holder, so the holder's transactions need not know."""
        keys = self._prefix + lease_key(lease.lane), self._prefix + progress_key(lease.lane)
        arguments = lease.token, round(1000 * seconds), progress.model_dump_json()
        if not self._redis.eval(_RENEW, len(keys), *keys, *arguments):
            raise LeaseLost
