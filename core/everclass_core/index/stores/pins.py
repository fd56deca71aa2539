"""How writers of blobs and the collector keep out of each other's way.

The collector notes when it first finds a blob unused, and may claim it much later. A writer pins a
blob by removing that note, so the wait starts again.
"""

import time
import uuid
from collections.abc import Collection
from typing import Any

from everclass_core.errors import Unavailable
from everclass_core.index.transactions.expiry import is_held

UNUSED, DELETING, COLLECTING = "unused", "deleting:", "collecting"
FREED = "freed"

_PATIENCE_SECONDS = 10
_CLAIM_SECONDS = 600  # far above the time that a deletion may take before it times out

# The first line gives the same answer to a call that is sent again after a lost reply.
_CLAIM = """
if redis.call('GET', KEYS[2]) == ARGV[4] then return 1 end
local since = redis.call('ZSCORE', KEYS[1], ARGV[1])
if not since or tonumber(since) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('SET', KEYS[2], ARGV[4], 'EX', ARGV[3])
return 1
"""


class Pins:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._unused, self._deleting = prefix + UNUSED, prefix + DELETING
        self._collecting, self._freed = prefix + COLLECTING, prefix + FREED

    def pin(self, digest: str) -> None:
        """Call before writing. If the blob is being deleted, waits until it is gone."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            both = self._redis.pipeline().zrem(self._unused, digest)
            _, claimed = both.exists(self._deleting + digest).execute()
            if not claimed:
                return
            if time.monotonic() > deadline:
                is_held(self._redis, self._deleting + digest, _CLAIM_SECONDS)
                raise Unavailable(
                    "blob_store_unavailable", "A blob is being collected: retry soon."
                )
            time.sleep(0.05)

    def begin_collection(self, interval_seconds: float) -> bool:
        """Claims a collection, for the first worker that asks in each interval."""
        is_held(self._redis, self._collecting, interval_seconds)
        return bool(
            self._redis.set(self._collecting, 1, nx=True, px=round(1000 * interval_seconds))
        )

    def note_unused(self, digests: Collection[str], at: float) -> None:
        """Blobs that were noted earlier keep their time; those now in use lose it."""
        noted = set(self._redis.zrange(self._unused, 0, -1))
        if in_use := noted.difference(digests):
            self._redis.zrem(self._unused, *in_use)
        if digests:
            self._redis.zadd(self._unused, dict.fromkeys(digests, at), nx=True)

    def note_freed(self, digests: Collection[str], at: float) -> None:
        """Notes the blobs of versions just retired, which need not wait as long as others."""
        if digests:
            both = self._redis.pipeline().zadd(self._unused, dict.fromkeys(digests, at), nx=True)
            both.sadd(self._freed, *digests).execute()

    def freed(self) -> set[str]:
        """The freed blobs that have been neither deleted nor written again."""
        digests = list(self._redis.smembers(self._freed))
        since = self._redis.zmscore(self._unused, digests) if digests else []
        if gone := [digest for digest, at in zip(digests, since, strict=True) if at is None]:
            self._redis.srem(self._freed, *gone)
        return set(digests).difference(gone)

    def claim_unused(self, digest: str, before: float) -> bool:
        keys = self._unused, self._deleting + digest
        arguments = digest, before, _CLAIM_SECONDS, uuid.uuid4().hex
        return bool(self._redis.eval(_CLAIM, len(keys), *keys, *arguments))

    def claim(self, digest: str) -> None:
        """Keeps writers of the blob waiting, whether it is in use or not."""
        self._redis.set(self._deleting + digest, "erasure", ex=_CLAIM_SECONDS)

    def release_claim(self, digest: str) -> None:
        self._redis.delete(self._deleting + digest)
