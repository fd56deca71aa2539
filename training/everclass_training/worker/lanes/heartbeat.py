"""Keeps a claim's lease alive while its work runs, and stops the work once it is lost."""

import logging
import threading
import time
from contextlib import suppress
from typing import Self

from redis import RedisError

from everclass_core.index.jobs import claims
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import LeaseLost
from everclass_core.records.jobs import Progress
from everclass_training.worker.child.messages import Event
from everclass_training.worker.lanes.progress import overall_progress

log = logging.getLogger(__name__)


class Stopping(Exception):
    """The worker is shutting down."""


class Heartbeat:
    def __init__(
        self, index: Index, claim: claims.Claim, lease_seconds: float, stopping: threading.Event
    ) -> None:
        self._index = index
        self._claim = claim
        self._lease_seconds = lease_seconds
        self._stopping = stopping
        self._progress = Progress(stage="starting", fraction=0)
        self._stage_began = (time.monotonic(), 0.0)
        self._lost = False
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._renew, name="lease", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def watch(self, event: Event) -> None:
        if self._lost:
            raise LeaseLost
        if self._stopping.is_set():
            raise Stopping
        if event.progress and event.progress.fraction >= self._progress.fraction:
            self._progress = event.progress.but(
                seconds_left=self._seconds_left(event.progress),
                loss=self._progress.loss if event.progress.loss is None else event.progress.loss,
            )
        if event.checkpointed:
            with suppress(RedisError):
                claims.note_checkpoint(self._index, self._claim)

    def report(self, stage: str, done: int, total: int, loss: float | None = None) -> None:
        self.watch(Event(progress=overall_progress(self._claim.lane, stage, done, total)))

    def note_checkpoint(self) -> None:
        self.watch(Event(checkpointed=True))

    def _seconds_left(self, progress: Progress) -> int | None:
        """Estimates from the present stage's pace, once that has gone on long enough to have
        one."""
        if progress.stage != self._progress.stage:
            self._stage_began = (time.monotonic(), progress.fraction)
        seconds = time.monotonic() - self._stage_began[0]
        advance = progress.fraction - self._stage_began[1]
        if progress.stage not in ("embedding", "training") or seconds < 2 or advance <= 0:
            return self._progress.seconds_left if progress.fraction < 0.8 else None
        return round(seconds / advance * (1 - progress.fraction))

    def _renew(self) -> None:
        while not self._done.wait(min(1, self._lease_seconds / 5)):
            try:
                self._index.heartbeats.renew(self._claim.lease, self._lease_seconds, self._progress)
            except LeaseLost:
                self._lost = True
                return
            except RedisError as error:  # if it is back in time, the work goes on
                log.warning("Cannot renew the lease: %s", error)
