"""The variants of versions' graphs. A worker can make them again, so no transaction needs them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

from everclass_core.index.stores.analyses import Hold, advisory_lock
from everclass_core.records.variants import VARIANT_DTYPES, Variant, VariantVerdict, variant_key
from everclass_core.records.versions import Version

VARIANTS = "variants"


class Variants:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._key = prefix + VARIANTS

    def of(self, version: Version, dtype: str = "int8") -> Variant | None:
        return self.many([version], dtype)[0]

    def verdicts(self, versions: Sequence[Version]) -> list[list[VariantVerdict]]:
        """For each version, those on all of its variants."""
        found = zip(*(self.many(versions, dtype) for dtype in VARIANT_DTYPES), strict=True)
        return [[each.verdict for each in own if each] for own in found]

    def many(self, versions: Sequence[Version], dtype: str = "int8") -> list[Variant | None]:
        keys = [variant_key(version, dtype) for version in versions]
        texts = self._redis.hmget(self._key, keys) if keys else []
        return [None if text is None else Variant.model_validate_json(text) for text in texts]

    def all(self) -> dict[str, Variant]:
        """The variants, by `variant_key`."""
        stored = self._redis.hgetall(self._key)
        return {key: Variant.model_validate_json(text) for key, text in stored.items()}

    def blobs(self) -> set[str]:
        return {blob for variant in self.all().values() for blob in variant.blobs}

    def put(self, version: Version, variant: Variant) -> None:
        key = variant_key(version, variant.verdict.precision)
        self._redis.hset(self._key, key, variant.model_dump_json())

    def discard(self, keys: Collection[str]) -> None:
        if keys:
            self._redis.hdel(self._key, *keys)

    def discard_using(self, blobs: set[str]) -> None:
        self.discard([key for key, variant in self.all().items() if variant.blobs & blobs])

    def lock(self) -> AbstractContextManager[Hold]:
        return advisory_lock(self._redis, f"{self._key}:lock")
