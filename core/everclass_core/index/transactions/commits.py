"""Committing a transaction, checked against a journal of what other commits wrote meanwhile.

Commits are numbered by one counter. Each leaves an entry with its transaction's id and the fields
that it wrote. The fields tell whether it conflicts with a transaction that is still running, and
the id tells a transaction whose reply was lost that it has committed.
"""

import uuid
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from pydantic import BaseModel
from redis import ConnectionError, TimeoutError, WatchError

from everclass_core.index.transactions.announcements import announce
from everclass_core.index.transactions.connection import MANY_FIELDS
from everclass_core.index.transactions.keyspace import BufferedKeyspace, Footprint

COUNTER, JOURNAL = "changes", "journal"

_ENTRIES_KEPT = 1000
_MAX_FIELDS_IN_AN_ENTRY = 50  # a larger write is noted as one of the whole key
_MAX_SENDS_IN_VAIN = 3


class CommitOutcome(Enum):
    DONE = auto()
    CONFLICT = auto()  # something that it read has changed: run it again
    BUSY = auto()  # others are ahead of it: wait for a turn, then send it again


class _JournalEntry(BaseModel):
    transaction: str
    wrote: Footprint


class Commit:
    """Create it before the transaction's first read."""

    def __init__(self, keyspace: BufferedKeyspace) -> None:
        self._keyspace = keyspace
        self._redis = keyspace.redis
        self._counter, self._journal = keyspace.prefix + COUNTER, keyspace.prefix + JOURNAL
        self._id = uuid.uuid4().hex
        self._checked_up_to = self._latest(self._redis)
        self._sent_as: int | None = None  # its number, if the last EXEC has succeeded unheard
        self._sends_in_vain = 0

    def validate(self) -> CommitOutcome:
        """Checks a transaction that writes nothing."""
        return self._check(self._redis) or CommitOutcome.DONE

    def send(self, may_write: Callable[[], bool]) -> CommitOutcome:
        fields = sum(len(each.changes) for each in self._keyspace.writes.values())
        redis = self._redis.for_large_call() if fields > MANY_FIELDS else self._redis
        with redis.pipeline() as pipeline:
            try:
                pipeline.watch(self._counter)
                if status := self._check(pipeline):
                    return status
                if not may_write():
                    return CommitOutcome.BUSY
                self._execute(pipeline)
            except (WatchError, ConnectionError, TimeoutError) as error:
                # Another commit came first, or the connection broke before or after EXEC. The
                # journal will tell which. Only failures that no commit explains are counted.
                self._sends_in_vain += 1
                if self._sends_in_vain > _MAX_SENDS_IN_VAIN or not self._may_retry(error):
                    raise
                return CommitOutcome.BUSY
        if "current" in self._keyspace.writes:
            announce(self._redis)
        return CommitOutcome.DONE

    def _may_retry(self, error: Exception) -> bool:
        """Whether to try again. Before anything was sent, a Redis that is away is reported at
        once."""
        return isinstance(error, WatchError) or self._sent_as is not None

    def _execute(self, pipeline: Any) -> None:
        writes = self._keyspace.writes
        number = self._sent_as = self._checked_up_to + 1
        wrote: Footprint = {
            key: set(each.changes) if len(each.changes) <= _MAX_FIELDS_IN_AN_ENTRY else None
            for key, each in writes.items()
        }
        pipeline.multi()
        for key, pending in writes.items():
            pending.queue(pipeline, self._keyspace.prefix + key)
        pipeline.set(self._counter, number)
        entry = _JournalEntry(transaction=self._id, wrote=wrote)
        pipeline.hset(self._journal, number, entry.model_dump_json())
        pipeline.hdel(self._journal, number - _ENTRIES_KEPT)
        pipeline.execute()

    def _check(self, redis: Any) -> CommitOutcome | None:
        """The outcome, or None if the commits since the last check leave it valid and unsent."""
        latest = self._latest(redis)
        if latest == self._checked_up_to:
            return None
        if latest < self._checked_up_to:  # a failover to a replica that lagged
            return CommitOutcome.CONFLICT
        numbers = range(self._checked_up_to + 1, latest + 1)[:_ENTRIES_KEPT]
        for number, text in zip(numbers, redis.hmget(self._journal, numbers), strict=True):
            if text is None and number == self._sent_as:
                raise ConnectionError("it was away too long to tell whether a write arrived")
            entry = text and _JournalEntry.model_validate_json(text)
            if entry and entry.transaction == self._id:
                return CommitOutcome.DONE
            if not entry or self._keyspace.has_read(entry.wrote):
                return CommitOutcome.CONFLICT
        if numbers[-1] < latest:
            return CommitOutcome.CONFLICT
        self._checked_up_to, self._sent_as, self._sends_in_vain = latest, None, 0
        return None

    def _latest(self, redis: Any) -> int:
        return int(redis.get(self._counter) or 0)
