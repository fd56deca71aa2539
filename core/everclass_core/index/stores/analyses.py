"""The result of an analysis that any worker can make again, and a lock so that only one does."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic

from pydantic import ValidationError

from everclass_core.index.transactions.expiry import is_held
from everclass_core.index.transactions.tables import Row

Hold = Callable[[], bool]
"""Takes or renews a lock, and says whether that worked."""

_LOCK_SECONDS = 30

_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Analysis(Generic[Row]):
    def __init__(self, redis: Any, prefix: str, result_type: type[Row]) -> None:
        self._redis = redis
        self._result, self._lock = prefix + "result", prefix + "lock"
        self._result_type = result_type

    def get(self) -> Row | None:
        """The result, or None if there is none or it is damaged: a worker then makes another."""
        with suppress(ValidationError):
            return self._result_type.model_validate_json(self._redis.get(self._result) or "")
        return None

    def put(self, result: Row) -> None:
        self._redis.set(self._result, result.model_dump_json())

    def lock(self) -> AbstractContextManager[Hold]:
        return advisory_lock(self._redis, self._lock)


class LastCopy:
    """The number of the last commit that the blob store's copy of the index includes."""

    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._commit, self._lock = prefix + "commit", prefix + "lock"

    def get(self) -> int:
        return int(self._redis.get(self._commit) or -1)

    def set(self, commit: int) -> None:
        self._redis.set(self._commit, commit)

    def lock(self) -> AbstractContextManager[Hold]:
        return advisory_lock(self._redis, self._lock)


@contextmanager
def advisory_lock(redis: Any, key: str) -> Iterator[Hold]:
    """Locks an analysis, only to save work: a result names what it rests on, so none goes stale."""
    token = uuid.uuid4().hex

    def hold() -> bool:
        is_held(redis, key, _LOCK_SECONDS)
        return bool(redis.eval(_HOLD, 1, key, token, _LOCK_SECONDS))

    try:
        yield hold
    finally:
        redis.eval(_RELEASE, 1, key, token)
