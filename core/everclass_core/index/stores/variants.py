"""The variants of versions' graphs. A worker can make them again, so no transaction needs them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

from everclass_core.index.stores.analyses import Hold, advisory_lock
from everclass_core.records.variants import Variant, graphs_key
from everclass_core.records.versions import Version

VARIANTS = "variants"


class Variants:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._key = prefix + VARIANTS

    def of(self, version: Version) -> Variant | None:
        return self.many([version])[0]

    def many(self, versions: Sequence[Version]) -> list[Variant | None]:
        texts = self._redis.hmget(self._key, list(map(graphs_key, versions))) if versions else []
        return [None if text is None else Variant.model_validate_json(text) for text in texts]

    def all(self) -> dict[str, Variant]:
        """The variants, by `graphs_key`."""
        stored = self._redis.hgetall(self._key)
        return {key: Variant.model_validate_json(text) for key, text in stored.items()}

    def blobs(self) -> set[str]:
        return {blob for variant in self.all().values() for blob in variant.blobs}

    def put(self, version: Version, variant: Variant) -> None:
        self._redis.hset(self._key, graphs_key(version), variant.model_dump_json())

    def discard(self, keys: Collection[str]) -> None:
        if keys:
            self._redis.hdel(self._key, *keys)

    def discard_using(self, blobs: set[str]) -> None:
        self.discard([key for key, variant in self.all().items() if variant.blobs & blobs])

    def lock(self) -> AbstractContextManager[Hold]:
        return advisory_lock(self._redis, f"{self._key}:lock")
