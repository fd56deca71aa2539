"""Facts that earlier releases did not store, worked out from what they did."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta

from everclass_core.index.log import WORKER
from everclass_core.index.storage.schema import State
from everclass_core.records import LogEntry, Origin, Version

_CLOCK_SKEW = timedelta(minutes=1)  # between the machines that write the log


def origins_from_log(state: State, versions: Sequence[Version]) -> dict[int, Origin]:
    """The origins of versions stored without one, from the entries that first made them live."""

    def position(time: datetime) -> int:
        return 1 + bisect_left(range(1, len(state.log) + 1), time, key=lambda n: state.log[n].at)

    if not (times := [each.created_at for each in versions if each.origin is None]):
        return {}
    window = range(position(min(times) - _CLOCK_SKEW), position(max(times) + _CLOCK_SKEW))
    entries = reversed(state.log.many(window).values())
    return {entry.version: _origin(entry) for entry in entries if entry.version}


def _origin(entry: LogEntry) -> Origin:
    if entry.actor == WORKER:
        refit = re.fullmatch(r"Version \d+ \(quick\), (\D+)", entry.detail)
        return Origin(refit=refit[1] if refit else None)
    named = entry.action in ("promote", "rollback") and re.match(r"Version (\d+)", entry.detail)
    promoted = int(named[1]) if named else None
    return Origin() if promoted == entry.version else Origin(action=entry.id, promoted=promoted)
