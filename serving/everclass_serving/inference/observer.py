"""Counts answers and keeps images for review, on threads: no answer waits for it, or fails."""

import logging
import queue
import threading
import time
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from redis import RedisError

from everclass_core.api.answers import Prediction
from everclass_core.errors import EverclassError
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.stores.review import SAMPLED_SHARE, Entry, embedding_space
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import Floats, unit
from everclass_core.records.record import utc_now
from everclass_core.records.review import KeptImage
from everclass_core.records.versions import Version
from everclass_core.review import Review, priority, unknown_distance
from everclass_core.settings import Settings
from everclass_serving.inference.tally import Tally
from everclass_serving.metrics.process import note_offers

log = logging.getLogger(__name__)

_MAX_WAITING_IMAGES, _MAX_WAITING_BYTES = 2048, 128 * 2**20
_GATHERING_SECONDS = 0.25  # so that one write to Redis serves many images
_FLOOR_SECONDS = 3  # after this the queue may have room again, or other priorities
_COUNTING_SECONDS = 1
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
        self._space = ""
        self._points = np.empty((0, 0), np.float32)
        self._count = 0

    def admit(self, point: Floats, version: Version) -> bool:
        """Whether to keep an image: not one more of a scene that has enough."""
        if (space := embedding_space(version)) != self._space:
            self._space, self._count = space, 0
            self._points = np.zeros((_SCENES_REMEMBERED, len(point)), np.float32)
        # Not `@`: BLAS would wake its threads, which then spin against ONNX Runtime's.
        distances = 1 - np.einsum("nw,w->n", self._points[: self._count], point)
        near = _SAME_SCENE * unknown_distance(version.calibration.plain_fence)
        if (distances <= near).sum() >= IMAGES_OF_A_SCENE:
            return False
        self._points[self._count % _SCENES_REMEMBERED] = point
        self._count += 1
        return True


class Observer:
    def __init__(self, settings: Settings, index: Index, review: Review) -> None:
        self._settings = settings
        self._index = index
        self._review = review
        self._tally = Tally(index.traffic)
        self._waiting: queue.Queue[Offer] = queue.Queue(_MAX_WAITING_IMAGES)
        self._bytes_offered = self._bytes_handled = 0  # each is changed by one thread only
        self._scenes = Scenes()
        self._floor = (-np.inf, 0.0)
        self._failing = False
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._count_answers, name="tally", daemon=True).start()
        if self._settings.review_size:
            threading.Thread(target=self._keep_offers, name="observer", daemon=True).start()

    def offer(self, offer: Offer) -> None:
        """Hands an image over from the event loop."""
        self._tally.add(offer.prediction, offer.version)
        if not self._settings.review_size:
            return
        size, waiting = len(offer.data), self._bytes_offered - self._bytes_handled
        fits = size <= min(_MAX_WAITING_BYTES - waiting, self._settings.review_bytes)
        if fits and not self._waiting.full():
            self._bytes_offered += size
            self._waiting.put_nowait(offer)
        else:
            note_offers("dropped")

    def flush(self) -> None:
        """Waits until every offer so far has been counted, and kept or let go."""
        self._tally.flush()
        self._waiting.join()

    def stop(self) -> None:
        self._stopped.set()

    def _count_answers(self) -> None:
        while not self._stopped.wait(_COUNTING_SECONDS):
            self._tally.flush()

    def _keep_offers(self) -> None:
        while not self._stopped.wait(_GATHERING_SECONDS):
            offers = [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            try:
                self._review.expire()
                self._keep(offers)
                self._failing = False
            except Exception as error:
                note_offers("dropped", len(offers))
                self._scenes = Scenes()  # or a scene would count images that were never kept
                if not self._failing:
                    foreseen = isinstance(error, RedisError | EverclassError)
                    log.warning("Cannot keep images for review: %s", error, exc_info=not foreseen)
                self._failing = True
            self._bytes_handled += sum(len(each.data) for each in offers)
            for _ in offers:
                self._waiting.task_done()

    def _keep(self, offers: list[Offer]) -> None:
        floor = self._floor[0] if time.monotonic() < self._floor[1] else -np.inf
        entries = {each.prediction.id: (self._entry(each), each.data) for each in offers}
        wanted = [id for id, (e, _) in entries.items() if e.image.sampled or e.priority > floor]
        catalog, stored = Catalog(self._index), self._index.images.many(wanted)
        present = {id for id, image in stored.items() if catalog.batch_of(image)}
        present.update(self._review.queue.many(wanted), self._review.queue.barred(wanted))
        new = [entries[id] for id in wanted if id not in present]
        if kept := [pair for pair in new if self._scenes.admit(pair[0].embedding, pair[0].version)]:
            self._floor = (self._review.keep(kept), time.monotonic() + _FLOOR_SECONDS)
        note_offers("kept", len(kept))
        note_offers("passed", len(offers) - len(kept))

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
