"""Runs each chore for every classifier: often after a change, and ever more rarely without one.

Each chore has one thread, so that none waits for a slow one, and the number of classifiers costs no
threads.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from redis import RedisError

from everclass_core.errors import EverclassError, NotFound
from everclass_core.settings import Settings
from everclass_training.worker.lanes.heartbeat import Stopping
from everclass_training.worker.member import Member
from everclass_training.worker.pool import Pool

log = logging.getLogger(__name__)

_MINUTE, _HOUR, _DAY = 60, 3600, 24 * 3600


@dataclass(frozen=True)
class Chore:
    name: str
    run: Callable[[Member], None]
    seconds: float = 1  # between runs, for the default classifier and for one that has just changed
    idle_seconds: float = 5 * _MINUTE  # the most between runs
    at_start: Callable[[Member], bool] = lambda _: True
    even_if_elsewhere: bool = False


def chores_of(settings: Settings) -> list[Chore]:
    collecting = min(_MINUTE, settings.collect_after_seconds)
    chores = [
        Chore("start", Member.start_ahead),
        Chore("feedback", lambda m: m.upkeep.close_feedback(), 2),
        # This worker's disk may hold an image of a classifier that it no longer runs.
        Chore("erasures", lambda m: m.upkeep.follow_erasures(), even_if_elsewhere=True),
        Chore("copying", lambda m: m.upkeep.copy_index(), 0.25),
        Chore("mending", lambda m: m.upkeep.mend_reported()),
        Chore("inspecting", lambda m: m.upkeep.inspect(), _HOUR, _DAY, lambda m: m.is_default),
        # Not at once, so that a start with a wrong setting can still be stopped.
        Chore("collecting", lambda m: m.upkeep.collect(), collecting, _HOUR, lambda _: False),
        Chore("grouping", lambda m: m.upkeep.grouper.follow()),
        Chore("tidying", lambda m: m.upkeep.grouper.tidy(), 5 * _MINUTE, _HOUR),
        Chore("auditing", lambda m: m.upkeep.auditor.follow()),
        Chore("unloading", Member.unload_upkeep, _MINUTE, even_if_elsewhere=True),
    ]
    if settings.precision != "float32":
        chores.append(Chore("variants", lambda m: m.upkeep.variants.follow(), 0.5))
    if settings.webhook_url:
        chores.append(Chore("webhook", lambda m: m.upkeep.send_notifications()))
    return chores


def start_upkeep(settings: Settings, pool: Pool, stopping: threading.Event) -> None:
    for chore in chores_of(settings):
        repeat(chore.name, partial(run_where_due, chore, pool), min(chore.seconds, 1), stopping)
    repeat("finding classifiers", pool.classifiers.discover, 30, stopping)
    repeat("deleting classifiers", pool.classifiers.finish_deletions, 5, stopping)
    repeat("deleting caches", pool.folders.remove_deleted, 5, stopping)
    repeat("trimming caches", pool.trim_caches, 2, stopping)


def run_where_due(chore: Chore, pool: Pool, now: Callable[[], float] = time.monotonic) -> None:
    for member in pool.members:
        if member.runs_elsewhere and not chore.even_if_elsewhere:
            continue
        first = -math.inf if chore.at_start(member) else now()
        last, retry = member.chores_due.setdefault(chore.name, (first, 0))
        quiet = 0 if member.is_default or last < member.changed_at else last - member.changed_at
        usual = min(max(quiet / 2, chore.seconds), chore.idle_seconds)
        if last == -math.inf or now() - last >= (retry or usual):
            began = now()
            with member.logging():
                retry = _attempt(chore.name, partial(chore.run, member), chore.seconds)
            # What changes during a run is followed up as promptly as what changes after it.
            member.chores_due[chore.name] = now() if retry else began, retry


def repeat(name: str, task: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    def loop() -> None:
        with suppress(Stopping):
            while not stopping.wait(_attempt(name, task, seconds) or seconds):
                pass

    threading.Thread(target=loop, name=name, daemon=True).start()


def _attempt(name: str, task: Callable[[], None], seconds: float) -> float:
    """Gives 0, or after a failure the seconds until the next try."""
    try:
        task()
    except Stopping:
        raise
    except (RedisError, EverclassError, OSError) as error:
        if not (isinstance(error, NotFound) and error.code == "no_such_classifier"):
            log.warning("Upkeep (%s) has to wait: %s", name, error)
        return max(seconds, 5)
    except Exception:
        log.exception("Upkeep (%s) failed", name)
        return max(seconds, _MINUTE)
    return 0
