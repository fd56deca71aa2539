"""Checks each batch's labels against the stored images, before any version learns them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from everclass_core.index.actions import holding
from everclass_core.index.actions.suspects import is_confirmed
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.samples import samples_of
from everclass_core.index.catalog.senders import actual_use
from everclass_core.index.catalog.splits import training_images
from everclass_core.index.catalog.uses import KnownUses
from everclass_core.index.jobs.claims import Claim
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.publishing import Snapshot
from everclass_core.records.jobs import Dispute, Job
from everclass_core.records.versions import Base
from everclass_training.learning.analysis.swapped_labels import (
    MIN_KNOWN,
    KnownPhotos,
    LabelledPoints,
)
from everclass_training.worker.publishing.predictor import Predictor

_BATCHES_REMEMBERED = 50  # for so long, doubted photos are evidence and stand for no class
_DOUBTS_KEPT = 100  # of one batch

ClassByImage = Mapping[str, int]


@dataclass(frozen=True)
class _Arrival:
    job: Job
    to_check: ClassByImage
    taught: ClassByImage


@dataclass(frozen=True)
class _ForScreening:
    base: Base
    known: ClassByImage
    doubted: ClassByImage
    arrivals: list[_Arrival]


def screen_labels(index: Index, predictor: Predictor, claim: Claim, uses: KnownUses) -> bool:
    """Hold the claim's batches whose labels are swapped. If it held any, the claim has ended.

    A batch that passes is evidence for the next, so the order of uploads counts and their grouping
    does not.
    """
    if (selected := index.read(partial(_select, claim, uses))) is None:
        return False

    def embedded(images: ClassByImage) -> LabelledPoints:
        return LabelledPoints(predictor.points(selected.base, images), np.array([*images.values()]))

    known, doubted, disputes = dict(selected.known), dict(selected.doubted), {}
    for arrival in selected.arrivals:
        sizes = Counter(each for key, each in known.items() if key not in doubted)
        classes = {each for each, size in sizes.items() if size >= MIN_KNOWN}
        sent = {k: c for k, c in arrival.to_check.items() if c in classes and k not in known}
        if sent and len(classes) >= 2:
            trusted = {k: c for k, c in known.items() if c in classes and k not in doubted}
            earlier = {k: c for k, c in doubted.items() if c in classes}
            found = KnownPhotos(embedded(trusted)).check(
                embedded(sent), embedded(earlier) if earlier else None
            )
            keys = np.array([*sent])
            if found.swaps:
                disputes[arrival.job.id] = [
                    _dispute(index, each.given, each.suggested, keys[each.members].tolist())
                    for each in found.swaps
                ]
                continue
            if (doubts := keys[found.doubted[:_DOUBTS_KEPT]].tolist()) != arrival.job.doubted:
                holding.note_doubts(index, claim, arrival.job.id, doubts)
            doubted |= {key: sent[key] for key in doubts}
        known |= arrival.taught
    if disputes:
        holding.hold(index, claim, disputes)
    return bool(disputes)


def _dispute(state: State, given: int, suggested: int, images: list[str]) -> Dispute:
    return Dispute(
        class_id=given,
        label=state.classes[given].label,
        suggested_class_id=suggested,
        suggested=state.classes[suggested].label,
        count=len(images),
        images=images,
    )


def _select(claim: Claim, uses: KnownUses, state: State) -> _ForScreening | None:
    catalog, snapshot = Catalog(state, uses), Snapshot.of(state, [])
    base, covers = state.working_base(snapshot.live), snapshot.covers
    arrivals = [
        _Arrival(
            job,
            {} if job.confirmed_classes else _images_to_check(catalog, job.batch, covers),
            training_images(catalog, [job.batch]),
        )
        for job in claim.jobs
        if job.batch and job.batch not in covers and state.batches[job.batch].training_by_class
    ]
    if not arrivals or base is None or not base.is_informative:
        return None
    if len(arrivals) == 1 and catalog.taught_classes(covers).isdisjoint(
        arrivals[0].to_check.values()
    ):
        return None  # new classes contradict nothing
    known = samples_of(catalog, base, state.exemplars(base), covers).for_head(catalog)
    return _ForScreening(base, known, _doubted(catalog, covers[-_BATCHES_REMEMBERED:]), arrivals)


def _images_to_check(catalog: Catalog, batch: int, covers: list[int]) -> ClassByImage:
    """A batch's images, held-out ones too, less those that are already learned or vouched for."""
    state = catalog.state
    roles = (state.batch_images(batch, held_out=each).all() for each in (False, True))
    return {
        key: use.class_id
        for key, image in state.images.many(key for role in roles for key in role).items()
        if (use := actual_use(image, batch))
        and image.counted_in not in covers
        and not is_confirmed(catalog, image)
    }


def _doubted(catalog: Catalog, batches: list[int]) -> ClassByImage:
    state = catalog.state
    jobs = state.jobs.many(each.job for each in state.batches.many(batches).values()).values()
    return {
        key: class_id
        for key, image in state.images.many(key for job in jobs for key in job.doubted).items()
        if (class_id := catalog.class_in_use(image)) and not is_confirmed(catalog, image)
    }
