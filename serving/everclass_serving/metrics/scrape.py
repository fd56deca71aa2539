"""One scrape: the metrics of every classifier that the caller knows, told apart by a label."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from prometheus_client.core import Metric
from redis import RedisError

from everclass_core.errors import EverclassError
from everclass_serving.context import Context
from everclass_serving.http.roles import Caller
from everclass_serving.hub import Hub
from everclass_serving.metrics.process import OTHERS, process_registry
from everclass_serving.metrics.state import StateMetrics, gauge, gauges

log = logging.getLogger(__name__)

# Of each kind, the classes with series of their own: in one classifier, and in all but the default.
_CLASSES_SHOWN, _CLASSES_SHOWN_IN_ALL = 100, 2000
_IDLE_SECONDS = 120


class _Reading(NamedTuple):
    commits: int
    until: float
    families: list[Metric]


_readings = WeakKeyDictionary[Context, _Reading]()


class Scrape:
    """The default classifier's series have no `classifier` label, and nor have the service's."""

    def __init__(self, hub: Hub, caller: Caller) -> None:
        self._hub = hub
        self._caller = caller
        self._contexts = {
            "" if each.is_default else each.name: each
            for each in hub.contexts()
            if (caller.knows(each.name) if caller.role else each.is_default)
        }

    def collect(self) -> Iterable[Metric]:
        up = "index_up", "Whether Redis answers."
        try:
            state = [("", gauge(*up, 1)), *self._state()]
        except RedisError:
            state = [("", gauge(*up, 0))]
        merged: dict[str, Metric] = {}
        for label, family in [*state, *self._names()]:
            own = {"classifier": label} if label else {}
            merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            merged[family.name].samples += [
                each._replace(labels=own | each.labels) for each in family.samples
            ]
        return [*merged.values(), *self._traffic()]

    def _names(self) -> Iterator[tuple[str, Metric]]:
        for label, each in self._contexts.items():
            yield label, gauges("classifier_info", "A classifier.", ["name"], {(each.name,): 1})

    def _state(self) -> Iterator[tuple[str, Metric]]:
        workers = self._hub.default.index.heartbeats.living_workers()
        yield "", gauge("workers", "Workers that are alive.", len(workers))
        for label, context in self._contexts.items():
            try:
                yield from ((label, family) for family in self._state_of(context))
            except EverclassError as error:  # one classifier's damage must not hide the others
                log.error("The metrics of %s cannot be read. %s", context.name, error.message)

    def _state_of(self, context: Context) -> list[Metric]:
        if context.is_default:
            named = self._caller.role is not None
            return StateMetrics(context, named=named, classes_shown=_CLASSES_SHOWN).collect()
        # An unloaded classifier has no traffic, so little changes without a commit.
        commits, now, last = context.index.commits(), time.monotonic(), _readings.get(context)
        if last and last.commits == commits and now < last.until and not context.switcher.model:
            return last.families
        shown = min(_CLASSES_SHOWN, _CLASSES_SHOWN_IN_ALL // len(self._hub.contexts()))
        families = StateMetrics(context, named=True, classes_shown=shown).collect()
        _readings[context] = _Reading(commits, now + _IDLE_SECONDS, families)
        return families

    def _traffic(self) -> Iterator[Metric]:
        knows_all = self._caller.role and self._caller.knows(OTHERS)
        shown = {*self._contexts, *([OTHERS] if knows_all else [])}
        for family in process_registry().collect():
            family.samples = [
                each._replace(labels={name: text for name, text in each.labels.items() if text})
                for each in family.samples
                if each.labels.get("classifier") in shown
            ]
            yield family
