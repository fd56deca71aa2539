"""Counts answers by class for all replicas. Only sums leave the process, and no answer waits."""

import threading
from collections import defaultdict
from contextlib import suppress

from redis import RedisError

from everclass_core.api.answers import Prediction
from everclass_core.index.stores.traffic import Traffic
from everclass_core.records.versions import Version


class Tally:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._lock = threading.Lock()
        self._sums: dict[str, float] = defaultdict(float)
        self._version: Version | None = None
        self._noted: Version | None = None

    def add(self, answer: Prediction, version: Version) -> None:
        with self._lock:
            self._version = version
            self._sums["total"] += 1
            if not answer.unknown:
                self._sums[f"answers:{answer.class_id}"] += 1
                self._sums[f"confidence:{answer.class_id}"] += answer.confidence

    def flush(self) -> None:
        """Stores the sums since the last call. They are dropped while Redis is away."""
        with self._lock:
            sums, version, self._sums = self._sums, self._version, defaultdict(float)
        if sums and version:
            classes = [] if version is self._noted else [each.id for each in version.classes]
            with suppress(RedisError):
                self._traffic.count_answers(sums, classes)
                self._noted = version
