"""How writers and the collector keep out of each other's way.

The collector notes when it first finds a blob unused, and may claim it much later. A writer pins a
blob by striking that note out, so the wait starts again.
"""

import time
from collections.abc import Collection

from everclass_core.errors import Unavailable
from everclass_core.index.store import Index

_PATIENCE_SECONDS = 10
_CLAIM_SECONDS = 600  # far above the time that a deletion may take before it times out

_CLAIM = """
local since = redis.call('ZSCORE', KEYS[1], ARGV[1])
if not since or tonumber(since) >= tonumber(ARGV[2]) then return 0 end
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('SET', KEYS[2], 1, 'EX', ARGV[3])
return 1
"""


def pin(index: Index, digest: str) -> None:
    """Call before writing. If the blob is being deleted, waits until it is gone."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        both = index.redis.pipeline().zrem(index.unused_key, digest)
        _, claimed = both.exists(index.deleting_key(digest)).execute()
        if not claimed:
            return
        if time.monotonic() > deadline:
            raise Unavailable("blob_store_unavailable", "A blob is being collected: retry soon.")
        time.sleep(0.05)


def note_unused(index: Index, digests: Collection[str], at: float) -> None:
    """Blobs that were noted earlier keep their time; those now in use lose it."""
    noted = set(index.redis.zrange(index.unused_key, 0, -1))
    if in_use := noted.difference(digests):
        index.redis.zrem(index.unused_key, *in_use)
    if digests:
        index.redis.zadd(index.unused_key, dict.fromkeys(digests, at), nx=True)


def claim_unused(index: Index, digest: str, before: float) -> bool:
    keys = (index.unused_key, index.deleting_key(digest))
    return bool(index.redis.eval(_CLAIM, len(keys), *keys, digest, before, _CLAIM_SECONDS))


def release_claim(index: Index, digest: str) -> None:
    index.redis.delete(index.deleting_key(digest))
