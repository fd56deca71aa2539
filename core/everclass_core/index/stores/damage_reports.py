"""Blobs that some process has found missing or damaged, for a worker to make again."""

from collections.abc import Collection

from everclass_core.index.transactions.index import Index

DAMAGED = "damaged"


class DamageReports:
    """Written outside transactions: a report that is lost is made again by the next reader."""

    def __init__(self, index: Index) -> None:
        self._redis, self._key = index.keyspace.redis, index.keyspace.prefix + DAMAGED

    def add(self, digests: Collection[str]) -> None:
        if digests:
            self._redis.sadd(self._key, *digests)

    def all(self) -> set[str]:
        return set(self._redis.smembers(self._key))

    def remove(self, digests: Collection[str]) -> None:
        if digests:
            self._redis.srem(self._key, *digests)
