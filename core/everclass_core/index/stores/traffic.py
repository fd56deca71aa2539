"""What requests add up to. It is written beside the catalog, and never in a transaction."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from everclass_core.records.scores import Accuracies, Accuracy
from everclass_core.records.versions import Version

COUNTED = "counted:"

# The marker makes a call that is sent again after a lost reply count once.
_COUNT_ONCE = """
if redis.call('SET', KEYS[2], 1, 'NX', 'EX', 60) then redis.call('HINCRBY', KEYS[1], ARGV[1], 1) end
"""


class Traffic:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._prefix = prefix

    def count_feedback(self, version: Version, class_id: int, *, right: bool) -> None:
        age = "new" if class_id in version.new_class_ids else "old"
        keys = self._feedback_key(version.id), self._prefix + COUNTED + uuid.uuid4().hex
        self._redis.eval(_COUNT_ONCE, len(keys), *keys, f"{age}:{'right' if right else 'wrong'}")

    def feedback_accuracies(self, versions: Iterable[int]) -> list[Accuracies]:
        reads = self._redis.pipeline(transaction=False)
        for version in versions:
            reads.hgetall(self._feedback_key(version))
        return [_accuracies(counts) for counts in reads.execute()]

    def _feedback_key(self, version: int) -> str:
        return f"{self._prefix}version:{version}:feedback"


def _accuracies(counts: Mapping[str, str]) -> Accuracies:
    def accuracy(*ages: str) -> Accuracy | None:
        right, wrong = (
            sum(int(counts.get(f"{age}:{answer}", 0)) for age in ages)
            for answer in ("right", "wrong")
        )
        n = right + wrong
        return Accuracy(value=right / n, n=n, source="feedback") if n else None

    return Accuracies(all=accuracy("old", "new"), old=accuracy("old"), new=accuracy("new"))
