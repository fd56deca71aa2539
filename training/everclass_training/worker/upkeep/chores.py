"""What a worker does for a classifier beside its jobs. `schedule.py` says when."""

import logging
import threading
import time

from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Store
from everclass_core.cache.work_files import forget_images
from everclass_core.index.actions.feedback import close_overdue
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.maintenance.collector import collect, collect_versions
from everclass_core.maintenance.erasure import finish_erasures
from everclass_core.settings import Settings
from everclass_training.worker.upkeep.auditing import Auditor
from everclass_training.worker.upkeep.grouping import Grouper
from everclass_training.worker.upkeep.mender import Mender
from everclass_training.worker.upkeep.webhook import WebhookSender
from everclass_training.worker.variants.keeper import VariantKeeper

log = logging.getLogger(__name__)

_REST_AFTER_A_COPY = 20  # times as long as it took
_SECONDS_BETWEEN_TRIES = 60  # a service reports a blob every few seconds for as long as it is bad


class Upkeep:
    def __init__(
        self,
        settings: Settings,
        index: Index,
        stopping: threading.Event,
        webhook_gone: threading.Event | None = None,
    ) -> None:
        self._settings = settings
        self._index = index
        self._blobs = Store(settings)
        self._mender = Mender(settings, index, stopping)
        self._stopping = stopping
        self.unload()
        self.auditor = Auditor(settings, index)
        self.webhook = (
            WebhookSender(settings, index, webhook_gone) if settings.webhook_url else None
        )
        self._erasures_seen = 0  # from the first at each start, since it may have been away
        self._tried_in_vain: dict[str, float] = {}
        self._collection_seconds = min(3600, settings.collect_after_seconds)
        self._next_copy = 0.0

    def unload(self) -> None:
        """Starts afresh the chores that keep embeddings in memory."""
        self.variants = VariantKeeper(self._settings, self._index, self._stopping)
        self.grouper = Grouper(self._settings, self._index)

    def close_feedback(self) -> None:
        close_overdue(self._index, self._settings.feedback_wait_seconds)

    def send_notifications(self) -> None:
        if self.webhook:
            self.webhook.send_due()

    def follow_erasures(self) -> None:
        erasures = Erasures(self._index)
        if (count := len(erasures)) != self._erasures_seen:
            forget_images(self._settings, erasures.images(after=self._erasures_seen))
            self._erasures_seen = count
        finish_erasures(self._settings, self._index, self._blobs)

    def copy_index(self) -> None:
        """Rests for long after a large index, since a copy may keep other commits waiting."""
        if (began := time.monotonic()) >= self._next_copy:
            save_copy(self._blobs)
            ended = time.monotonic()
            self._next_copy = ended + min(_REST_AFTER_A_COPY * (ended - began), 300)

    def mend_reported(self) -> None:
        reports, now = DamageReports(self._index), time.monotonic()
        if due := {each for each in reports.all() if self._tried_in_vain.get(each, 0) <= now}:
            self.variants.inspect()
            still_bad = self._mender.mend(due)
            retry_at = time.monotonic() + _SECONDS_BETWEEN_TRIES
            self._tried_in_vain |= dict.fromkeys(still_bad, retry_at)
            reports.remove(due)

    def inspect(self) -> None:
        self.variants.inspect()
        DamageReports(self._index).add(self._mender.inspect())

    def collect(self) -> None:
        """Collects all blobs hourly, on whichever worker asks first, and old versions' in
        between."""
        ours = self._index.pins.begin_collection(self._collection_seconds)
        run = collect if ours else collect_versions
        if deleted := run(self._settings, self._index, self._blobs):
            log.info("Deleted %d unused blobs", deleted)
