"""The readiness of the live version's classes."""

from dataclasses import dataclass
from functools import lru_cache

from everclass_core.blobs.store import Store
from everclass_core.errors import EverclassError
from everclass_core.index.transactions.index import Index
from everclass_core.inference.head import LinearHead, Support
from everclass_core.inference.readiness import (
    class_scores,
    never_answered,
    readiness_by_class,
    with_spot_checks,
)
from everclass_core.records.readiness import Readiness, ReadinessState
from everclass_core.records.versions import Version

NOT_LIVE = Readiness(state="unproven", message="the live version does not know it")
_UNREADABLE = Readiness(state="unproven", message="its head or its scores cannot be read")
# After so many answers, it says something that none has gone to a class.
_TELLING_TRAFFIC, _TELLING_TRAFFIC_OF_A_CLASS = 200, 20


@dataclass(frozen=True)
class Assessment:
    version: Version
    readiness: dict[int, Readiness]  # by class id
    unscored: list[str]  # the labels of the classes that no accuracy covers

    def labels(self, state: ReadinessState) -> list[str]:
        return [
            each.label for each in self.version.classes if self.readiness[each.id].state == state
        ]


class Assessor:
    """Judges the live classes. It reads a head and a breakdown once, so it may be asked often."""

    def __init__(self, index: Index, blobs: Store) -> None:
        self._index = index
        self._blobs = blobs
        self._support = lru_cache(1)(self._read_support)
        self._scores = lru_cache(1)(class_scores)

    def live(self) -> Assessment | None:
        if (version := self._index.live_version()) is None:
            return None
        try:
            scores = self._scores(self._blobs, self._index.evaluations[version.id].breakdown)
            support = self._support(version.head)
        except EverclassError:  # the status and the classes are needed most when blobs are lost
            return Assessment(version, {each.id: _UNREADABLE for each in version.classes}, [])
        traffic = self._index.traffic
        scores = with_spot_checks(scores, traffic.class_accuracies())
        readiness = readiness_by_class(version, support, scores)
        enough = max(_TELLING_TRAFFIC, _TELLING_TRAFFIC_OF_A_CLASS * len(readiness))
        for id, answers in traffic.never_answered(version).items():
            if answers >= enough:
                readiness[id] = never_answered(readiness[id], scores.get(id), answers)
        unscored = [each.label for each in version.classes if each.id not in scores]
        return Assessment(version, readiness, unscored)

    def _read_support(self, head: str) -> Support | None:
        return LinearHead.from_bytes(self._blobs.get(head)).support
