"""Which blobs hold a base's embeddings. They can be computed again, so no transaction needs them.

They are listed by the base's graphs, since a base gets its number only after it has been judged.
Those that a phase has only carried over from its parent are estimates, and have their own list.
"""

from collections.abc import Iterable
from typing import Any

from everclass_core.cache.revision import DECODING
from everclass_core.records.versions import Base

EMBEDDINGS = "embeddings:"


class Shards:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._prefix = prefix + EMBEDDINGS
        # Shards that no base lists, yet or any more. An erasure must find these too.
        self._unlisted = self._prefix + "unlisted"

    def announce(self, shard: str) -> None:
        """Call before writing it, so that no kill leaves a shard that nothing knows of."""
        self._redis.sadd(self._unlisted, shard)

    def add(self, base: Base, shard: str, *, carried: bool = False) -> None:
        listing = self._redis.pipeline().sadd(self._key(base, carried), shard)
        listing.srem(self._unlisted, shard).execute()

    def of(self, base: Base, *, carried: bool = False) -> set[str]:
        return set(self._redis.smembers(self._key(base, carried)))

    def discard(self, base: Base, shard: str, *, carried: bool = False) -> None:
        self._redis.smove(self._key(base, carried), self._unlisted, shard)

    def lists(self) -> dict[str, list[str]]:
        """Every shard that may be in the store, with the lists that `replace` takes."""
        found: dict[str, list[str]] = {}
        for key in [*self._keys(), self._unlisted]:  # last, since shards move there
            for shard in self._redis.smembers(key):
                found.setdefault(shard, []).append(key)
        return found

    def replace(self, shard: str, lists: Iterable[str], successor: str | None) -> None:
        writes = self._redis.pipeline()
        for key in lists:
            writes.srem(key, shard)
            if successor:
                writes.sadd(key, successor)
        writes.execute()

    def keep_only(self, kept: Iterable[Base], among: Iterable[Base]) -> set[str]:
        """Unlists the shards of the other bases and of earlier decodings, and returns the rest."""
        wanted = {self._key(base, carried) for base in kept for carried in (False, True)}
        stems = tuple(map(self._stem, among))
        for key in self._keys() - wanted:
            if key.startswith(stems):
                move = self._redis.pipeline().sunionstore(self._unlisted, self._unlisted, key)
                move.delete(key).execute()
        return {shard for key in wanted for shard in self._redis.smembers(key)}

    def note_deleted(self, blob: str) -> None:
        self._redis.srem(self._unlisted, blob)

    def _keys(self) -> set[str]:
        return set(self._redis.scan_iter(f"{self._prefix}*", count=10_000)) - {self._unlisted}

    def _key(self, base: Base, carried: bool) -> str:
        return f"{self._stem(base)}:{DECODING}{':carried' if carried else ''}"

    def _stem(self, base: Base) -> str:
        return f"{self._prefix}{base.trunk_onnx[:16]}:{base.top_onnx[:16]}"
