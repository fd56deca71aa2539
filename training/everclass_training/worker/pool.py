"""A worker's view of all classifiers: which have work, and whose turn it is."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from everclass_core.blobs.store import Mismatch, Store
from everclass_core.classifiers.registry import Classifiers
from everclass_core.errors import EverclassError, NotFound, Unavailable
from everclass_core.index.jobs.claims import needs_worker
from everclass_core.index.stores.signs import Signs, read_signs
from everclass_core.process.machine import return_freed_memory
from everclass_core.records.classifiers import Classifier
from everclass_core.records.jobs import Lane
from everclass_core.settings import Settings
from everclass_training.worker.member import IDLE_SECONDS, Member
from everclass_training.worker.upkeep.work_folders import WorkFolders

log = logging.getLogger(__name__)

SLOTS = {Lane.HEAD: 4, Lane.PHASE: 1}
"""The classifiers that a worker serves at once. A phase takes every core, so more of them need more
workers. A large upload's first quick version takes minutes, and must not hold up the others'."""

_LOADED = 4  # besides the default one, the classifiers whose graphs and embeddings stay in memory


class Pool:
    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self.classifiers = Classifiers(settings)
        self._stopping, self._webhook_gone = stopping, threading.Event()
        self.default = self._open(self.classifiers.default)
        self.folders = WorkFolders(settings, self.classifiers, self.default.index)
        self._members = {self.default.classifier.name: self.default}
        self._lock = threading.Lock()
        self._running: dict[Lane, set[Member]] = {lane: set() for lane in Lane}
        self._has_looked = False
        self._cached_more = False

    @property
    def members(self) -> list[Member]:
        return list(self._members.values())

    def look(self) -> list[Lane]:
        """Notices classifiers that came, went or changed. Gives the lanes that could take a job."""
        with self._lock:
            self._look()
            self._unload_idle()
            return [lane for lane in Lane if self._waiting_for(lane)]

    def drain(self, lane: Lane, after_each: Callable[[], None]) -> None:
        """Takes one job, or one group of them, from each classifier in turn until none has any."""
        passed_over: set[Member] = set()
        while not self._stopping.is_set() and (member := self._next(lane, passed_over)):
            try:
                with member.logging():
                    worked = self._take_turn(member, lane)
            finally:
                with self._lock:
                    self._running[lane].remove(member)
                    member.last_turn[lane] = time.monotonic()
            if worked:
                self._cached_more = True
                after_each()
            else:
                passed_over.add(member)

    def trim_caches(self) -> None:
        """After jobs, brings all classifiers' caches together within their one limit."""
        if self._cached_more:
            self._cached_more = False
            self.folders.trim([each.settings for each in self.members])

    def _take_turn(self, member: Member, lane: Lane) -> bool:
        with suppress(Mismatch, NotFound):  # jobs wait, and upkeep logs why; or it is deleted
            check_store(member.store)
            return member.runners[lane].take_turn()
        return False

    def _next(self, lane: Lane, passed_over: set[Member]) -> Member | None:
        with self._lock:
            self._look()
            if not (waiting := [m for m in self._waiting_for(lane) if m not in passed_over]):
                return None
            member = min(waiting, key=lambda each: (each.last_turn[lane], each.changed_at))
            self._running[lane].add(member)
            return member

    def _waiting_for(self, lane: Lane) -> list[Member]:
        running = self._running[lane]
        if len(running) >= SLOTS[lane]:
            return []
        free = (each for each in self.members if each not in running and not each.runs_elsewhere)
        return [each for each in free if lane in each.wanted]

    def _look(self) -> None:
        members = {}
        for name, classifier in self.classifiers.all().items():
            known = self._members.get(name)
            if known is None or known.classifier.id != classifier.id:
                known = self._open(classifier)
                self.folders.claim(known.settings, classifier)
            members[name] = known
        for deleted in set(self.members).difference(members.values()):
            deleted.unload()
        self._members = members
        signs = read_signs(self.default.index.keyspace.redis, list(members))
        for member, own in zip(members.values(), signs, strict=True):
            try:
                self._look_at(member, own)
            except EverclassError as error:  # one's damaged record must not stop the others
                if member.fault != error.message:
                    log.error("Jobs of %s have to wait: %s", member.classifier.name, error.message)
                member.wanted, member.fault = set(), error.message
        self._has_looked = True

    def _look_at(self, member: Member, signs: Signs) -> None:
        if not member.is_default and member.classifier.home != self.default.classifier.name:
            before = member.runs_elsewhere
            member.runs_elsewhere = self.classifiers.has_other_workers(member.classifier)
            if member.runs_elsewhere and not before:
                member.index.deliveries.end()  # their webhook is told from now on
        if signs.head_lease or signs.phase_lease:
            member.index.heartbeats.cap_leases(member.settings.lease_seconds)
        if signs != member.signs:
            member.wanted = {lane for lane in Lane if needs_worker(member.index, lane)}
            member.signs, member.fault = signs, None
            if self._has_looked:
                member.changed_at = time.monotonic()

    def _unload_idle(self) -> None:
        def last_used(member: Member) -> float:
            is_running = any(member in each for each in self._running.values())
            return time.monotonic() if is_running else max(member.last_turn.values())

        loaded = (each for each in self.members if each.is_loaded and not each.is_default)
        for rank, member in enumerate(sorted(loaded, key=last_used, reverse=True)):
            if rank >= _LOADED or time.monotonic() - last_used(member) > IDLE_SECONDS:
                member.unload()
                return_freed_memory()

    def _open(self, classifier: Classifier) -> Member:
        return Member(self.classifiers, classifier, self._stopping, self._webhook_gone)


def check_store(store: Store) -> None:
    """Raises `Mismatch`. A store that is only out of reach is left for the jobs to report."""
    try:
        store.verify()
    except Mismatch:
        raise
    except Unavailable as error:
        log.warning("%s", error.message)
