"""The Celery worker."""

import logging
import threading
from contextlib import suppress
from typing import Any

from celery import signals
from redis import RedisError

from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Mismatch, Store
from everclass_core.errors import Unavailable
from everclass_core.index.actions.feedback import close_overdue
from everclass_core.index.jobs.claims import needs_worker
from everclass_core.index.transactions.index import Index
from everclass_core.process.broker import WAKE, make_celery, wake_worker
from everclass_core.process.logs import configure_logs
from everclass_core.process.machine import WORKER_NICENESS, give_way
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.records.jobs import Lane
from everclass_core.settings import Settings
from everclass_training.worker.identity import own_name
from everclass_training.worker.lanes.head_lane import HeadLane
from everclass_training.worker.lanes.phase_lane import PhaseLane
from everclass_training.worker.lanes.runner import Runner
from everclass_training.worker.upkeep.chores import Upkeep

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    give_way(WORKER_NICENESS)
    disable_telemetry()
    configure_logs(settings)
    index, stopping = Index(settings), threading.Event()
    index.check()
    store = Store(settings)
    _check_store(store)
    heads, phases = HeadLane(settings, index), PhaseLane(settings, index)
    phases.settle_recipe()
    runners = {
        Lane.HEAD: Runner(settings, index, Lane.HEAD, heads.work, stopping),
        Lane.PHASE: Runner(settings, index, Lane.PHASE, phases.work, stopping),
    }
    name = own_name(settings)
    app = make_celery(settings)

    def wake_if_needed() -> None:
        for lane, runner in runners.items():
            if not runner.busy and needs_worker(index, lane):
                wake_worker(app, lane)

    def wake(lane: str) -> None:
        with suppress(Mismatch, RedisError):  # jobs wait, and upkeep logs why
            _check_store(store)
            runners[Lane(lane)].drain(after_each=wake_if_needed)

    def sweep() -> None:
        """Messages are acknowledged early and can be lost, so jobs left behind get a new one."""
        while not stopping.is_set():
            try:
                index.heartbeats.announce(name)
                index.heartbeats.cap_leases(settings.lease_seconds)
                close_overdue(index, settings.feedback_wait_seconds)
                wake_if_needed()
            except RedisError as error:
                log.warning("Redis does not answer: %s", error)
            stopping.wait(2)

    def on_ready(**_: Any) -> None:
        threading.Thread(target=sweep, daemon=True).start()
        Upkeep(settings, index, stopping).start()

    app.task(name=WAKE)(wake)
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps the process's own set-up
    # Threads, because prefork children may not start processes and solo cannot be stopped.
    app.Worker(
        hostname=f"everclass@{name}",
        pool_cls="threads",
        concurrency=len(runners),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
    with suppress(RedisError, Unavailable):
        save_copy(store)


def _check_store(store: Store) -> None:
    """Raises `Mismatch`. A store that is only out of reach is left for the jobs to report."""
    try:
        store.verify()
    except Mismatch:
        raise
    except Unavailable as error:
        log.warning("%s", error.message)
