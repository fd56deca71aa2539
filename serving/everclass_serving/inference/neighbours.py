"""The stored images that are nearest to an embedding."""

import threading
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from everclass_core.api.answers import SimilarImage
from everclass_core.blobs.files import Blobs
from everclass_core.blobs.shard_files import unpack_shard
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, unit
from everclass_core.records.versions import Version

SIMILAR_IMAGES = 5

_IDLE_SECONDS = 300


class _Shard(NamedTuple):
    ids: list[str]
    points: Floats


class Neighbours:
    """Searches the embeddings that workers have stored. They stay in memory while it is in use."""

    def __init__(self, index: Index, blobs: Blobs) -> None:
        self._index = index
        self._blobs = blobs
        self._lock = threading.Lock()
        self._shards: dict[str, _Shard] = {}
        self._used_at = 0.0

    def of(self, version: Version, embeddings: Sequence[Floats]) -> list[list[SimilarImage]]:
        if not (shards := self._shards_of(version)):
            return [[] for _ in embeddings]
        ids, found = [id for each in shards for id in each.ids], []
        for point in map(unit, embeddings):
            # Not `@`: BLAS would wake its threads, which then spin against ONNX Runtime's.
            cosines = np.concatenate([np.einsum("nw,w->n", each.points, point) for each in shards])
            ranked = ((ids[at], float(cosines[at])) for at in np.argsort(-cosines))
            found.append(self._first_in_use(ranked))
        return found

    def forget_if_idle(self) -> None:
        if self._shards and time.monotonic() - self._used_at > _IDLE_SECONDS:
            self._shards = {}

    def _first_in_use(self, ranked: Iterator[tuple[str, float]]) -> list[SimilarImage]:
        """Asks the catalog each time, since a shard outlasts a deletion or a withdrawal."""
        catalog, found, count = Catalog(self._index), dict[str, SimilarImage](), 2 * SIMILAR_IMAGES
        while some := dict(islice(ranked, count)):
            for id, image in self._index.images.many(some).items():
                if id not in found and (class_id := catalog.class_in_use(image)):
                    found[id] = SimilarImage(
                        id=id,
                        name=image.name,
                        class_id=class_id,
                        label=catalog.classes[class_id].label,
                        similarity=min(some[id], 1),
                    )
                    if len(found) == SIMILAR_IMAGES:
                        return [*found.values()]
            count *= 4
        return [*found.values()]

    def _shards_of(self, version: Version) -> list[_Shard]:
        base = self._index.bases[version.base]
        listed = self._index.shards.of(base) | self._index.shards.of(base, carried=True)
        with self._lock:
            self._used_at = time.monotonic()
            shards = {name: each for name, each in self._shards.items() if name in listed}
            for name in listed - shards.keys():
                if (data := self._blobs.find(name)) and (rows := unpack_shard(data)):
                    shards[name] = _Shard([*rows], unit(np.stack([*rows.values()])))
            self._shards = shards
        return [*shards.values()]
