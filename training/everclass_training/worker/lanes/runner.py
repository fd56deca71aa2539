"""Works through one lane's jobs: claims them, keeps the lease, and records a failure."""

import logging
import threading
from collections.abc import Callable

from redis import RedisError

from everclass_core.cache.work_files import forget_images
from everclass_core.errors import DamagedBlob, EverclassError, Unavailable
from everclass_core.index.jobs import claims, events
from everclass_core.index.log import WORKER
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import LeaseLost
from everclass_core.index.versions.retention import model_blobs
from everclass_core.maintenance.damage import describe, drop_image, empty_store_error
from everclass_core.process.logs import log_context
from everclass_core.records.jobs import JobWarning, Lane
from everclass_core.settings import Settings
from everclass_training.worker.child.messages import Failure
from everclass_training.worker.lanes.heartbeat import Heartbeat, Stopping
from everclass_training.worker.upkeep.mender import Mender

log = logging.getLogger(__name__)

Work = Callable[[claims.Claim, Heartbeat], None]


class Runner:
    def __init__(
        self, settings: Settings, index: Index, lane: Lane, work: Work, stopping: threading.Event
    ) -> None:
        self._settings = settings
        self._index = index
        self._lane = lane
        self._work = work
        self._stopping = stopping
        self._mender = Mender(settings, index, stopping)

    def drain(self, after_each: Callable[[], None]) -> None:
        while not self._stopping.is_set() and self.take_turn():
            after_each()

    def take_turn(self) -> bool:
        """Runs the next job or group of jobs, and says whether there was any."""
        try:
            claim = claims.claim(self._index, self._lane, self._settings.lease_seconds)
            if claim is None:
                return False
            erasures = Erasures(self._index)
            before = len(erasures)
            with log_context(job_ids=[job.id for job in claim.jobs], lane=self._lane):
                try:
                    self._attempt(claim)
                except LeaseLost:
                    log.warning("The lease is gone; nothing is published")
            # The work may have cached an image after this worker had seen it erased.
            forget_images(self._settings, erasures.images(after=before))
        except RedisError as error:
            log.warning("Redis does not answer, so jobs wait until it is back: %s", error)
            return False
        return True

    def _attempt(self, claim: claims.Claim) -> None:
        index = self._index
        log.info("Started" if claim.jobs else "Catching up with the catalog")
        try:
            with Heartbeat(index, claim, self._settings.lease_seconds, self._stopping) as heartbeat:
                try:
                    self._work(claim, heartbeat)
                except DamagedBlob as error:
                    claims.release(index, claim, self._recover_from(error))
        except Stopping:
            claims.release(index, claim, events.Progressed())
        except (LeaseLost, RedisError):
            raise
        except Exception as error:
            failure = Failure.of(error)
            unforeseen = not isinstance(error, EverclassError)
            log.error("%s", failure.message, exc_info=unforeseen)
            # With no job to count the attempts, the lease is left to expire: that spaces them.
            if claim.jobs and failure.may_pass:
                claims.release(index, claim, events.AttemptFailed(failure.message))
            elif claim.jobs:
                claims.fail(index, claim, failure.message)

    def _recover_from(self, error: DamagedBlob) -> events.Progressed:
        """Mends the blob or leaves the image out, so that it fails no later job; else raises."""
        index, digest = self._index, error.digest
        if not self._mender.store_is_there():
            raise empty_store_error() from error
        if (image := index.images.find(digest)) is None:
            if digest not in model_blobs(index):  # such as a phase's result: try that again
                raise Unavailable("blob_store_unavailable", error.message) from error
            if not self._mender.mend({digest}):
                return events.Progressed()
        elif not image.class_by_batch:  # it was erased while the work ran
            return events.Progressed()
        elif drop_image(index, digest, WORKER):
            log.warning("The image %s is damaged, and is left out", digest)
            message = (
                f"The stored copy of {image.name} is damaged, so it is left out: upload it again."
            )
            warning = JobWarning(code="damaged_image", message=message, image=digest)
            return events.Progressed(warning)
        else:
            raise error  # its name stays out of the log, which no erasure reaches
        lost = describe(index, {digest})
        raise Unavailable(error.code, lost[0].message) if lost else error
