"""Counts answers and keeps images for review, aside: no answer waits for it, or fails."""

import logging
import queue
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from redis import RedisError

from everclass_core.api.answers import Prediction
from everclass_core.errors import EverclassError
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.stores.review import SAMPLED_SHARE, Entry
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, unit
from everclass_core.records.record import utc_now
from everclass_core.records.review import KeptImage
from everclass_core.records.versions import Version
from everclass_core.review import Review, priority, unknown_distance
from everclass_core.settings import Settings
from everclass_serving.inference.tally import Tally
from everclass_serving.metrics.process import ClassifierMetrics

log = logging.getLogger(__name__)

_MAX_WAITING_IMAGES, _MAX_WAITING_BYTES = 2048, 128 * 2**20
_FLOOR_SECONDS = 3  # after this the queue may have room again, or other priorities
_EXPIRING_SECONDS = 60
_MAX_NAME_LENGTH = 200

IMAGES_OF_A_SCENE = 3
_SCENES_REMEMBERED = 2048
_SAME_SCENE = 0.06  # of the distance from a class's mean at which an image is unknown


@dataclass(frozen=True, slots=True)
class Offer:
    data: bytes
    embedding: Floats
    prediction: Prediction
    version: Version


class Scenes:
    """The embeddings of the images that this process kept last."""

    def __init__(self) -> None:
        self._trunk = ""
        self._points = np.empty((0, 0), np.float32)
        self._count = 0

    def admit(self, point: Floats, version: Version) -> bool:
        """Whether to keep an image: not one more of a scene that has enough."""
        if version.trunk_onnx != self._trunk:  # not the top, which a canary changes all the time
            self._trunk, self._count = version.trunk_onnx, 0
            self._points = np.zeros((_SCENES_REMEMBERED, len(point)), np.float32)
        distances = 1 - self._points[: self._count] @ point
        near = _SAME_SCENE * unknown_distance(version.calibration.plain_fence)
        if (distances <= near).sum() >= IMAGES_OF_A_SCENE:
            return False
        self._points[self._count % _SCENES_REMEMBERED] = point
        self._count += 1
        return True


class WaitingRoom:
    """Bounds the bytes of the images that wait to be kept, of all classifiers together."""

    def __init__(self) -> None:
        self._taken = 0
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if fits := self._taken + size <= _MAX_WAITING_BYTES:
                self._taken += size
            return fits

    def give_back(self, size: int) -> None:
        with self._lock:
            self._taken -= size


class Observer:
    def __init__(
        self,
        settings: Settings,
        index: Index,
        review: Review,
        room: WaitingRoom,
        metrics: ClassifierMetrics,
    ) -> None:
        self._metrics = metrics
        self._settings = settings
        self._index = index
        self._review = review
        self._tally = Tally(index.traffic)
        self._waiting: queue.Queue[Offer] = queue.Queue(_MAX_WAITING_IMAGES)
        self._latest: dict[str, Offer] = {}  # of those that wait, by the image's id
        self._room = room
        self._scenes = Scenes()
        self._floor = (-np.inf, 0.0)
        self._failing = False
        self._expire_at = 0.0
        self._closed = False

    def offer(self, offer: Offer) -> None:
        """Hands an image over from the event loop."""
        self._tally.add(offer.prediction, offer.version)
        # A region has its photo's id, so a label for it would go to the whole photo.
        if not self._settings.review_size or offer.prediction.box:
            return
        size = len(offer.data)
        fits = size <= self._settings.review_bytes and not self._waiting.full()
        if fits and not self._closed and self._room.take(size):
            self._latest[offer.prediction.id] = offer
            self._waiting.put_nowait(offer)
        else:
            self._metrics.note_offers("dropped")

    def last_answer(self, id: str) -> KeptImage | None:
        """The record of an image that is kept, or that this process may be about to keep."""
        offer = self._latest.get(id)
        return self._entry(offer).image if offer else self._review.queue.many([id]).get(id)

    def flush(self) -> None:
        """Waits until every offer so far has been counted, and kept or let go."""
        self._tally.flush()
        self._waiting.join()

    def count(self) -> None:
        self._tally.flush()

    def keep(self) -> None:
        """Keeps those of the waiting images that are worth it, and lets expired ones go."""
        if self._waiting.empty() and time.monotonic() < self._expire_at:
            return
        pause = min(_EXPIRING_SECONDS, self._settings.review_seconds / 10)
        self._expire_at = time.monotonic() + pause
        with self._taking_offers() as offers:
            try:
                self._review.expire()
                self._keep(offers)
                self._failing = False
            except Exception as error:
                self._metrics.note_offers("dropped", len(offers))
                self.forget_scenes()  # or a scene would count images that were never kept
                if not self._failing:
                    foreseen = isinstance(error, RedisError | EverclassError)
                    log.warning("Cannot keep images for review: %s", error, exc_info=not foreseen)
                self._failing = True

    def forget_scenes(self) -> None:
        self._scenes = Scenes()

    def close(self) -> None:
        """Lets go of what waits, for a classifier that is gone."""
        self._closed = True
        with self._taking_offers():
            pass

    @contextmanager
    def _taking_offers(self) -> Iterator[list[Offer]]:
        offers = []
        with suppress(queue.Empty):
            for _ in range(self._waiting.qsize()):
                offers.append(self._waiting.get_nowait())
        yield offers
        self._room.give_back(sum(len(each.data) for each in offers))
        for offer in offers:
            if self._latest.get(offer.prediction.id) is offer:
                self._latest.pop(offer.prediction.id, None)
            self._waiting.task_done()

    def _keep(self, offers: list[Offer]) -> None:
        floor = self._floor[0] if time.monotonic() < self._floor[1] else -np.inf
        entries = {each.prediction.id: (self._entry(each), each.data) for each in offers}
        wanted = [id for id, (e, _) in entries.items() if e.image.sampled or e.priority > floor]
        catalog, stored = Catalog(self._index), self._index.images.many(wanted)
        present = {id for id, image in stored.items() if catalog.batch_of(image)}
        present.update(self._renew(entries), self._review.queue.barred(wanted))
        new = [entries[id] for id in wanted if id not in present]
        if kept := [pair for pair in new if self._scenes.admit(pair[0].embedding, pair[0].version)]:
            self._floor = (self._review.keep(kept), time.monotonic() + _FLOOR_SECONDS)
        self._metrics.note_offers("kept", len(kept))
        self._metrics.note_offers("passed", len(offers) - len(kept))

    def _renew(self, entries: Mapping[str, tuple[Entry, bytes]]) -> Collection[str]:
        """Gives those that are kept already their latest answer, and returns their ids."""
        kept = self._review.queue.many(entries)
        self._review.queue.renew(
            [
                new.but(name=old.name, expires_at=old.expires_at)
                for id, old in kept.items()
                if (new := entries[id][0].image).model_version != old.model_version
            ]
        )
        return kept.keys()

    def _entry(self, offer: Offer) -> Entry:
        answer, version = offer.prediction, offer.version
        image = KeptImage(
            id=answer.id,
            name=answer.name[-_MAX_NAME_LENGTH:],
            size=len(offer.data),
            model_version=version.id,
            class_id=answer.class_id,
            label=answer.label,
            confidence=answer.confidence,
            familiarity=answer.familiarity,
            unknown=answer.unknown,
            accepted=answer.accepted,
            sampled=int(answer.id[:4], 16) < SAMPLED_SHARE * 16**4,  # a digest is as good as a die
            expires_at=utc_now() + timedelta(seconds=self._settings.review_seconds),
        )
        worth = priority(answer.confidence, answer.familiarity, version.calibration.unknown_below)
        return Entry(image, worth, unit(offer.embedding), version)
