"""The Celery worker."""

import logging
import threading
from contextlib import suppress
from typing import Any

from celery import signals
from redis import RedisError

from everclass_core.blobs.index_copy import save_copy
from everclass_core.errors import EverclassError
from everclass_core.process.broker import WAKE, make_celery, wake_worker
from everclass_core.process.logs import configure_logs
from everclass_core.process.machine import WORKER_NICENESS, give_way
from everclass_core.process.telemetry import disable_telemetry
from everclass_core.records.jobs import Lane
from everclass_core.settings import Settings
from everclass_training.worker.identity import own_name
from everclass_training.worker.pool import SLOTS, Pool, check_store
from everclass_training.worker.upkeep.schedule import repeat, start_upkeep

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    give_way(WORKER_NICENESS)
    disable_telemetry()
    configure_logs(settings)
    stopping = threading.Event()
    pool = Pool(settings, stopping)
    index = pool.default.index
    index.check()
    pool.classifiers.free(settings.namespace)
    check_store(pool.default.store)
    pool.default.settle_recipe()
    name = own_name(settings)
    app = make_celery(settings)

    def wake_if_needed() -> None:
        """Messages are acknowledged early and can be lost, so jobs left behind get new ones."""
        for lane in pool.look():
            # One for each worker, since one whose lane is full drops its message.
            for _ in index.heartbeats.living_workers() or [name]:
                wake_worker(app, lane)

    def wake(lane: str) -> None:
        try:
            pool.drain(Lane(lane), after_each=wake_if_needed)
        except RedisError as error:
            log.warning("Redis does not answer, so jobs wait until it is back: %s", error)

    def sweep() -> None:
        try:
            index.heartbeats.announce(name)
            wake_if_needed()
        except RedisError as error:  # unlike a chore, it must not rest: jobs wait for it
            log.warning("Redis does not answer: %s", error)

    def on_ready(**_: Any) -> None:
        repeat("jobs", sweep, 1, stopping)
        start_upkeep(settings, pool, stopping)

    app.task(name=WAKE)(wake)
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps the process's own set-up
    # Threads, because prefork children may not start processes and solo cannot be stopped.
    app.Worker(
        hostname=f"everclass@{name}",
        pool_cls="threads",
        concurrency=sum(SLOTS.values()),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
    with suppress(RedisError):
        for member in pool.members:
            with suppress(EverclassError):
                if not member.runs_elsewhere:
                    save_copy(member.store)
