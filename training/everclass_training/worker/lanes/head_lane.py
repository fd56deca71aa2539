"""Work that needs no torch: quick versions, heads after edits, and scoring the live version."""

from functools import partial

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.uses import KnownUses
from everclass_core.index.jobs import claims
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.publishing import Snapshot
from everclass_core.records.versions import Base, Version
from everclass_core.settings import Settings
from everclass_training.worker.lanes.copies import set_copies_apart
from everclass_training.worker.lanes.heartbeat import Heartbeat
from everclass_training.worker.lanes.screening import screen_labels
from everclass_training.worker.publishing.class_warnings import unready_classes
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.publisher import Publisher


class HeadLane:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings = settings
        self._index = index
        self._embedder = Embedder(settings, index)
        self._uses = KnownUses()

    def work(self, claim: claims.Claim, heartbeat: Heartbeat) -> None:
        predictor = Predictor(self._embedder, heartbeat)
        publisher = Publisher(self._settings, self._index, predictor, claim, self._uses)
        set_copies_apart(self._index, predictor.blobs, claim)
        publisher.catch_up()
        if new := self._index.read(partial(_select_for_estimates, claim)):
            self._embedder.estimate(*new)
        if screen_labels(self._index, predictor, claim, self._uses):
            return
        if self._index.read(partial(_can_make_version, claim)):
            publisher.publish()
        elif self._index.read(partial(_has_images_to_learn, claim)):
            claims.finish(self._index, claim)
        else:
            publisher.work_off_backlog()
            claims.finish(self._index, claim, self._test_warnings(predictor, claim))

    def _test_warnings(self, predictor: Predictor, claim: claims.Claim) -> claims.WarningsByBatch:
        if not claim.jobs or (live := self._index.live_version()) is None:
            return {}
        batches = self._index.batches.many(claim.batches).values()
        return unready_classes(predictor, live, self._index.evaluations[live.id], batches)


def _select_for_estimates(
    claim: claims.Claim, state: State
) -> tuple[Base, Version, list[str]] | None:
    """The images that the claim teaches. A promise of precision rests on no estimate."""
    live, batches = state.live_version(), state.batches.many(claim.batches).values()
    if live is None or state.precision.get() is not None:
        return None
    roles = [
        (each.id, role) for each in batches if each.training_by_class for role in (False, True)
    ]
    images = [key for id, role in roles for key in state.batch_images(id, held_out=role).all()]
    return (state.bases[live.base], live, images) if images else None


def _has_images_to_learn(claim: claims.Claim, state: State) -> bool:
    return any(batch.training_by_class for batch in state.batches.many(claim.batches).values())


def _can_make_version(claim: claims.Claim, state: State) -> bool:
    if not _has_images_to_learn(claim, state):
        return False
    snapshot = Snapshot.of(state, claim.batches)
    base = state.working_base(snapshot.live)
    informative = base is not None and base.is_informative
    return informative and len(Catalog(state).taught_classes(snapshot.covers)) >= 2
