"""The stored images that are nearest to an embedding."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Search:
    """A search of the images under one version.

    A phase embeds only its new images and the exemplars. The others have embeddings from before
    any phase, which are near enough to pick the few that are worth embedding again.
    """

    index: Index
    blobs: Blobs
    own: Sequence[_Shard]
    earlier: Sequence[_Shard]

    def shortlist(self, embedding: Floats) -> list[tuple[str, bytes]]:
        """The ids and files of the nearest images that the version has not embedded."""
        known = {id for each in self.own for id in each.ids} if self.earlier else ()
        others = (each for each in _ranked(self.earlier, embedding) if each[0] not in known)
        return [(x.id, data) for x in self._in_use(others) if (data := self.blobs.find(x.id))]

    def nearest(self, embedding: Floats, more: Mapping[str, Floats]) -> list[SimilarImage]:
        return self._in_use(_ranked([*self.own, *([_shard(more)] if more else [])], embedding))

    def _in_use(self, ranked: Iterator[tuple[str, float]]) -> list[SimilarImage]:
        """The first few. It asks the catalog, since a shard outlasts a deletion or a withdrawal."""
        catalog, found, count = Catalog(self.index), dict[str, SimilarImage](), 2 * SIMILAR_IMAGES
        while some := dict(islice(ranked, count)):
            for id, image in self.index.images.many(some).items():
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


class Neighbours:
    """Holds the embeddings that workers have stored, for as long as they are searched."""

    def __init__(self, index: Index, blobs: Blobs) -> None:
        self._index = index
        self._blobs = blobs
        self._lock = threading.Lock()
        self._shards: dict[str, _Shard] = {}
        self._used_at = 0.0

    def search(self, version: Version) -> Search:
        bases, lists = {each.id: each for each in self._index.bases.all()}, self._index.shards
        base = start = bases[version.base]
        while start.pretrained and start.parent is not None:
            start = bases[start.parent]
        own = lists.of(base) | lists.of(base, carried=True)
        earlier = lists.of(start) - own
        with self._lock:
            self._used_at = time.monotonic()
            shards = {name: self._shards[name] for name in (own | earlier) & self._shards.keys()}
            for name in (own | earlier) - shards.keys():
                if (data := self._blobs.find(name)) and (rows := unpack_shard(data)):
                    shards[name] = _shard(rows)
            self._shards = shards
        found = ([shards[name] for name in names if name in shards] for names in (own, earlier))
        return Search(self._index, self._blobs, *found)

    def forget_if_idle(self) -> None:
        if self._shards and time.monotonic() - self._used_at > _IDLE_SECONDS:
            self._shards = {}


def _shard(rows: Mapping[str, Floats]) -> _Shard:
    return _Shard([*rows], unit(np.stack([*rows.values()])))


def _ranked(shards: Sequence[_Shard], embedding: Floats) -> Iterator[tuple[str, float]]:
    if shards:
        ids, point = [id for each in shards for id in each.ids], unit(embedding)
        cosines = np.concatenate([each.points @ point for each in shards])
        yield from ((ids[at], float(cosines[at])) for at in np.argsort(-cosines))
