"""Keeps the ranking of suspect labels up to date with the catalog."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from everclass_core.index.actions.suspects import note_audit, ranking_basis
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import deciding_batch
from everclass_core.index.jobs.queue import open_jobs
from everclass_core.index.transactions.index import Index
from everclass_core.records.jobs import JobWarning
from everclass_core.records.review import MAX_LISTED, Ranking, Suspicion
from everclass_core.records.versions import Base
from everclass_core.settings import Settings
from everclass_training.learning.analysis.wrong_labels import contradictions
from everclass_training.worker.upkeep.stored_images import embed_stored

_REST = 3  # times its own duration, so that a stream of edits leaves the processor to others
# Chosen on the training photos of groceries, signs and characters.
_GLARING_LOG_ODDS, _MANY_SHARE, _MANY_IMAGES = 5, 0.04, 3
_CLASS_SIZE_FOR_A_WARNING = 8


@dataclass(frozen=True, slots=True)
class _AuditedImage:
    digest: str
    class_id: int
    batch: int
    confirmed: bool


class Auditor:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings = settings
        self._index = index
        self._due = 0.0

    def follow(self) -> None:
        """Call it often. It lets quick versions go first, since they embed the same images."""
        jobs = open_jobs(self._index)
        busy = any(job.awaits == "quick" and job.state != "waiting" for job in jobs)
        if not busy and time.monotonic() >= self._due:
            self.audit()

    def audit(self) -> None:
        index = self._index
        basis, live, ranking = ranking_basis(index), index.live_version(), index.suspects.get()
        if live is None or (ranking and ranking.basis == basis):
            return
        with index.suspects.lock() as hold:
            if hold():
                suspicions = self._rank(self._unbiased(index.bases[live.base]), hold)
                index.suspects.put(Ranking(basis=basis, suspicions=suspicions))

    def _unbiased(self, base: Base) -> Base:
        """The pretrained start, which has seen no label. From scratch, only the live base."""
        while base.pretrained and base.parent is not None:
            base = self._index.bases[base.parent]
        return base

    def _rank(self, base: Base, hold: Callable[[], bool]) -> list[Suspicion]:
        labelled = self._labelled_images()
        if len({each.class_id for each in labelled.values()}) < 2:
            return []
        digests, points = embed_stored(self._settings, self._index, base, sorted(labelled), hold)
        images = [labelled[digest] for digest in digests]
        class_ids, targets = np.unique([each.class_id for each in images], return_inverse=True)
        began = time.monotonic()
        rivals, margins = contradictions(points, targets)
        margins[[each.confirmed for each in images]] = -np.inf
        glaring = (margins > _GLARING_LOG_ODDS) & (
            np.bincount(targets)[targets] >= _CLASS_SIZE_FOR_A_WARNING
        )
        counts = Counter(images[at].batch for at in np.flatnonzero(glaring))
        sizes = Counter(each.batch for each in images)
        note_audit(self._index, {batch: _warning(counts[batch], sizes[batch]) for batch in sizes})
        self._due = time.monotonic() + _REST * (time.monotonic() - began)
        return [
            Suspicion(
                id=images[at].digest,
                class_id=images[at].class_id,
                suggested_class_id=int(class_ids[rivals[at]]),
                score=float(expit(margins[at])),
            )
            for at in np.argsort(-margins, kind="stable")[:MAX_LISTED]
            if margins[at] > 0
        ]

    def _labelled_images(self) -> dict[str, _AuditedImage]:
        """Outside a transaction, which feedback would undo. Any change outdates the basis."""
        catalog = Catalog(self._index)
        in_use = {batch.id for batch in catalog.batches_in_use()}
        heirs = {each.id: catalog.successor(each.id) for each in self._index.classes.all()}
        found = {}
        for digest, image in self._index.images.scan():
            if batch := deciding_batch(image, in_use.intersection(image.class_by_batch)):
                class_id = image.class_by_batch[batch]
                found[digest] = _AuditedImage(
                    digest, class_id, batch, heirs.get(image.confirmed_as or 0) == class_id
                )
        return found


def _warning(suspects: int, images: int) -> JobWarning | None:
    if suspects < max(_MANY_IMAGES, _MANY_SHARE * images):
        return None
    message = (
        f"Of this batch's {images} images, {suspects} look much more like another class than their "
        "own. See `everclass suspects`, or the console's Review page."
    )
    return JobWarning(code="many_suspects", share=round(suspects / images, 3), message=message)
