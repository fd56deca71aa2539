"""A worker's name, by which others see that it is alive."""

import os
import socket

from everclass_core.errors import Unavailable
from everclass_core.index.transactions.index import Index
from everclass_core.settings import Settings


def own_name(settings: Settings) -> str:
    return settings.worker_name or f"{socket.gethostname()}-{os.getpid()}"


def check_own_worker(settings: Settings) -> None:
    """Checks that the worker lives, from a container's health check, which is another process."""
    index = Index(settings)
    index.check()
    names = index.heartbeats.living_workers()
    hosts = [name.rpartition("-")[0] for name in names]
    if settings.worker_name not in names and socket.gethostname() not in hosts:
        raise Unavailable("no_worker", "No worker on this host is alive: see its log.")
