"""Work that needs no torch: quick versions, heads after edits, and scoring the live version."""

from everclass_core.index import claims
from everclass_core.index.publishing import Snapshot
from everclass_core.index.store import Index
from everclass_core.settings import Settings
from everclass_training.worker.embeddings import Embedder
from everclass_training.worker.keeper import LeaseKeeper
from everclass_training.worker.publisher import Publisher


class QuickLane:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings = settings
        self._index = index
        self._embedder = Embedder(settings, index)

    def work(self, held: claims.Claim, keeper: LeaseKeeper) -> None:
        publisher = Publisher(self._settings, self._index, self._embedder, held, keeper)
        publisher.refit_if_asked()
        if self._can_make_version(held):
            publisher.publish()
        else:
            publisher.score_live()
            claims.finish(self._index, held)

    def _can_make_version(self, held: claims.Claim) -> bool:
        now = Snapshot.of(self._index)
        if not now.catalog.training_counts(held.batches):
            return False
        base = self._index.working_base(now.live)
        informative = base is not None and (base.pretrained or base.frozen or base.phases > 0)
        return informative and len(now.catalog.training_counts(now.covers(held.batches))) >= 2
