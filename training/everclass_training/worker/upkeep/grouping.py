"""Keeps the groups of kept images up to date with the review queue and the live version."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from everclass_core.blobs.store import Store
from everclass_core.imaging.decoding import decode
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import samples_of
from everclass_core.index.stores.review import embedding_space
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.inference.head import Floats, LinearHead, VersionHead, unit
from everclass_core.inference.loading import ModelLoader
from everclass_core.records.review import MAX_LISTED, Group, Grouping
from everclass_core.records.versions import Version
from everclass_core.review import MIN_GROUP_SIZE, Review, priority, unknown_distance
from everclass_core.settings import Settings
from everclass_training.learning.analysis.discovery import NoveltySearch
from everclass_training.worker.upkeep.stored_images import embed_stored

_KNOWN_IMAGES_OF_A_CLASS = 40
_EMBEDDED_IN_A_ROUND = 2000  # after a phase, groups of the likeliest appear before all are done
# How many times its own duration a round rests: while images keep coming, and once they stop.
_REST_UNDER_TRAFFIC, _REST = 100, 2
_LONGEST_REST_SECONDS = 300


@dataclass(frozen=True)
class _Live:
    version: Version
    head: VersionHead
    class_ids: list[int]
    classes: NoveltySearch


class Grouper:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._index = index
        self._review = Review(settings, index)
        self._settings = settings
        self._blobs = Store(settings)
        self._live: _Live | None = None
        self._points: dict[str, Floats] = {}
        self._ended, self._seconds, self._changes_seen = 0.0, 0.0, 0

    def tidy(self) -> None:
        self._review.delete_strays()

    def follow(self) -> None:
        """Call it often. It keeps to about a hundredth of a core while traffic lasts."""
        self._review.expire()
        changes, seen = self._review.queue.changes(), self._changes_seen
        self._changes_seen = changes
        same_version = self._live and self._live.version.id == self._index.current.get()
        factor = _REST_UNDER_TRAFFIC if changes != seen and same_version else _REST
        if time.monotonic() >= self._ended + min(factor * self._seconds, _LONGEST_REST_SECONDS):
            self.regroup()

    def regroup(self) -> None:
        index, queue = self._index, self._review.queue
        if not len(queue):
            self._live, self._points = None, {}
            return
        if self._review.is_up_to_date(index.groups.get()):
            return
        with index.groups.lock() as hold:
            if hold() and (version := index.live_version()):
                index.groups.put(self._group(version, hold))

    def _group(self, version: Version, hold: Callable[[], bool]) -> Grouping:
        queue, former = self._review.queue, self._live
        live = former if former and former.version == version else self._prepare(version, hold)
        if former and embedding_space(former.version) != embedding_space(version):
            self._points = {}
        began, catalog = time.monotonic(), Catalog(self._index)
        if live is not former:  # an upload may have brought the same files
            stored = self._index.images.many(queue.ids())
            self._review.forget([id for id, image in stored.items() if catalog.batch_of(image)])
        changes, ids = queue.changes(), queue.ids()
        points = {id: self._points[id] for id in ids if id in self._points}
        points |= queue.embeddings(version, [id for id in ids if id not in points])
        missing, paused = [id for id in ids if id not in points], time.monotonic()
        fresh = self._embed(version, missing[:_EMBEDDED_IN_A_ROUND], hold)
        began += time.monotonic() - paused
        points |= fresh
        queue.rescore(version, _priorities(live, fresh if live is former else points), fresh)
        self._live, self._points = live, points
        groups = _groups(live, points)
        self._ended = time.monotonic()
        self._seconds = self._ended - began
        complete = len(missing) <= _EMBEDDED_IN_A_ROUND
        return Grouping(version=version.id, queue_changes=changes, complete=complete, groups=groups)

    def _prepare(self, version: Version, hold: Callable[[], bool]) -> _Live:
        index, base = self._index, self._index.bases[version.base]
        images = index.read(partial(_known_images, version))
        digests, points = embed_stored(self._settings, index, base, images, hold)
        class_ids, targets = np.unique([images[each] for each in digests], return_inverse=True)
        head = VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head)))
        return _Live(version, head, class_ids.tolist(), NoveltySearch(points, targets))

    def _embed(
        self, version: Version, ids: list[str], hold: Callable[[], bool]
    ) -> dict[str, Floats]:
        """Embeds kept images without the worker's caches, which would outlast them."""
        if not ids:
            return {}
        model, points = ModelLoader(self._blobs, self._settings.device).load(version), {}
        for id in ids:
            hold()
            if found := self._review.find(id):
                points[id] = unit(model.embed(decode(found[1], version.preprocessing.size)[None]))[
                    0
                ]
            else:
                self._review.forget([id])
        return points


def _known_images(version: Version, state: State) -> dict[str, int]:
    catalog, base = Catalog(state), state.bases[version.base]
    images = samples_of(catalog, base, state.exemplars(base), version.covers).for_head(catalog)
    taken, chosen = Counter[int](), {}
    for digest in sorted(images):
        taken[images[digest]] += 1
        if taken[images[digest]] <= _KNOWN_IMAGES_OF_A_CLASS:
            chosen[digest] = images[digest]
    return chosen


def _priorities(live: _Live, points: dict[str, Floats]) -> dict[str, float]:
    if not points:
        return {}
    stacked, head = np.stack([*points.values()]), live.head
    answers = zip(
        points, head.probabilities(stacked).max(axis=1), head.familiarity(stacked), strict=True
    )
    return {id: priority(float(c), float(f), head.unknown_below) for id, c, f in answers}


def _groups(live: _Live, points: dict[str, Floats]) -> list[Group]:
    ids = sorted(points)
    if len(ids) < MIN_GROUP_SIZE or len(live.class_ids) < 2:
        return []
    stacked, head = np.stack([points[id] for id in ids]), live.head
    far = unknown_distance(live.version.calibration.plain_fence)
    unfamiliarity = (1 - head.nearest_cosine(stacked)) / far
    clusters = live.classes.find_clusters(stacked, unfamiliarity, MIN_GROUP_SIZE)
    return [
        Group(
            images=[ids[at] for at in each.members],
            likely_new=each.novelty >= 1,
            novelty=round(each.novelty, 3),
            nearest_class_id=live.class_ids[each.nearest],
            nearest_label="",  # the service gives the class's present one
        )
        for each in clusters[:MAX_LISTED]
    ]
