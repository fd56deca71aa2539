"""What a worker does beside its jobs: erasures, mending, collecting, variants and the like."""

import logging
import threading
import time
from collections.abc import Callable

from redis import RedisError

from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Store
from everclass_core.cache.work_files import forget_images
from everclass_core.errors import EverclassError
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.maintenance.collector import collect, collect_versions
from everclass_core.maintenance.erasure import finish_erasures
from everclass_core.settings import Settings
from everclass_training.worker.lanes.heartbeat import Stopping
from everclass_training.worker.upkeep.auditing import Auditor
from everclass_training.worker.upkeep.grouping import Grouper
from everclass_training.worker.upkeep.mender import Mender
from everclass_training.worker.upkeep.webhook import WebhookSender
from everclass_training.worker.variants.keeper import VariantKeeper

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_REST_AFTER_A_COPY = 20  # times as long as it took
_INSPECTION_SECONDS, _TIDYING_SECONDS = 3600, 300
_SECONDS_BETWEEN_TRIES = 60  # a service reports a blob every few seconds for as long as it is bad


class Upkeep:
    def __init__(self, settings: Settings, index: Index, stopping: threading.Event) -> None:
        self._settings = settings
        self._index = index
        self._stopping = stopping
        self._blobs = Store(settings)
        self._mender = Mender(settings, index, stopping)
        self._variants = VariantKeeper(settings, index, stopping)
        self._erasures_seen = 0  # from the first at each start, since it may have been away
        self._tried_in_vain: dict[str, float] = {}
        self._collection_seconds = min(3600, settings.collect_after_seconds)

    def start(self) -> None:
        """A thread for each, so that none waits for a slow one."""
        settings, index = self._settings, self._index
        grouper = Grouper(settings, index)
        tasks: list[tuple[Callable[[], None], float]] = [
            (self.follow_erasures, _POLL_SECONDS),
            (self.copy_index, _POLL_SECONDS / 4),
            (self.mend_reported, _POLL_SECONDS),
            (self.inspect, _INSPECTION_SECONDS),
            (self.collect, min(60, self._collection_seconds)),
            (grouper.follow, _POLL_SECONDS),
            (grouper.tidy, _TIDYING_SECONDS),
            (Auditor(settings, index).follow, _POLL_SECONDS),
        ]
        if settings.precision != "float32":
            tasks.append((self._variants.follow, _POLL_SECONDS / 2))
        if settings.webhook_url:
            tasks.append((WebhookSender(settings, index).send_due, _POLL_SECONDS))
        for task, seconds in tasks:
            threading.Thread(target=self._repeat, args=(task, seconds), daemon=True).start()

    def follow_erasures(self) -> None:
        erasures = Erasures(self._index)
        if (count := len(erasures)) != self._erasures_seen:
            forget_images(self._settings, erasures.images(after=self._erasures_seen))
            self._erasures_seen = count
        finish_erasures(self._settings, self._index, self._blobs)

    def copy_index(self) -> None:
        """Rests for long after a large index, since a copy may keep other commits waiting."""
        began = time.monotonic()
        save_copy(self._blobs)
        self._stopping.wait(min(_REST_AFTER_A_COPY * (time.monotonic() - began), 300))

    def mend_reported(self) -> None:
        reports, now = DamageReports(self._index), time.monotonic()
        if due := {each for each in reports.all() if self._tried_in_vain.get(each, 0) <= now}:
            self._variants.inspect()
            still_bad = self._mender.mend(due)
            retry_at = time.monotonic() + _SECONDS_BETWEEN_TRIES
            self._tried_in_vain |= dict.fromkeys(still_bad, retry_at)
            reports.remove(due)

    def inspect(self) -> None:
        self._variants.inspect()
        DamageReports(self._index).add(self._mender.inspect())

    def collect(self) -> None:
        """Collects all blobs hourly, on whichever worker asks first, and old versions' in
        between."""
        ours = self._index.pins.begin_collection(self._collection_seconds)
        run = collect if ours else collect_versions
        if deleted := run(self._settings, self._index, self._blobs):
            log.info("Deleted %d unused blobs", deleted)

    def _repeat(self, task: Callable[[], None], seconds: float) -> None:
        # Not the collector at once, so that a start with a wrong setting can still be stopped.
        pause = seconds if task == self.collect else 0
        while not self._stopping.wait(pause):
            pause = seconds
            try:
                task()
            except Stopping:
                return
            except (RedisError, EverclassError, OSError) as error:
                log.warning("Upkeep (%s) has to wait: %s", task.__qualname__, error)
                pause = max(seconds, 5)
            except Exception:
                log.exception("Upkeep (%s) failed", task.__qualname__)
                pause = max(seconds, _SECONDS_BETWEEN_TRIES)
