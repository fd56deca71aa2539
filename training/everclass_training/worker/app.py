"""The Celery worker."""

import logging
import os
import socket
import threading
from typing import Any

from celery import signals
from redis import RedisError

from everclass_core.broker import WAKE, make_celery, wake_worker
from everclass_core.index.claims import needs_worker
from everclass_core.index.workers import announce
from everclass_core.settings import Settings
from everclass_core.telemetry import disable_telemetry
from everclass_training.worker.runner import Runner

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    disable_telemetry()
    runner = Runner(settings)
    name = settings.worker_name or f"{socket.gethostname()}-{os.getpid()}"
    app = make_celery(settings)

    def wake() -> None:
        runner.drain()

    def on_ready(**_: Any) -> None:
        threading.Thread(target=_sweep, args=(app, runner, name), daemon=True).start()

    app.task(name=WAKE)(wake)
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps the process's own set-up
    # Threads, because prefork children may not start processes and solo cannot be stopped.
    app.Worker(
        hostname=f"everclass@{name}",
        pool_cls="threads",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _sweep(app: Any, runner: Runner, name: str) -> None:
    """Messages are acknowledged early and can be lost, so jobs left behind get a new one."""
    while True:
        try:
            announce(runner.index, name)
            if not runner.busy and needs_worker(runner.index):
                wake_worker(app)
        except RedisError as error:
            log.warning("Redis does not answer: %s", error)
        if runner.stopping.wait(2):
            return
