"""Facts that earlier releases did not store, worked out from what they did."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from everclass_core.index.log import WORKER
from everclass_core.index.transactions.schema import State
from everclass_core.records.catalog import Skipped
from everclass_core.records.log import LogEntry
from everclass_core.records.versions import Base, Origin, Version

_CLOCK_SKEW = timedelta(minutes=1)  # between the machines that write the log

# The values in which a CPU's and a GPU's built-in recipes differed, before `Base.tables`.
_FORMER_NAMES = ("default", "fast", "small")
_FORMER_CPU: dict[str, Any] = {
    "schedule": {"first_epochs": 5, "later_epochs": 3},
    "augmentation": {"token_share": 0.4, "crop": "none", "min_crop_area": 0.08},
}
_FORMER_CUDA: dict[str, Any] = {
    "schedule": {"first_epochs": 12, "later_epochs": 6},
    "augmentation": {"token_share": 0.6, "crop": "resized", "min_crop_area": 0.5},
}


def stored_tables(base: Base) -> dict[str, Any]:
    """A base's recipe for both devices, even if it was stored with only one device's values."""
    if base.tables:
        return base.tables
    on_cpu, on_cuda = (
        base.recipe | {table: base.recipe.get(table, {}) | keys for table, keys in values.items()}
        for values in (_FORMER_CPU, _FORMER_CUDA)
    )
    if base.recipe.get("name") in _FORMER_NAMES and base.recipe in (on_cpu, on_cuda):
        return on_cpu | {"extends": None, "cuda": on_cuda}
    return base.recipe


def logged_name(entry: LogEntry, digest: str) -> str | None:
    """The file name under which an entry speaks of an image. It starts the entry's `detail`."""
    if entry.image or entry.action not in ("delete", "relabel"):
        return entry.name if entry.image == digest else None
    return entry.detail.rpartition(f" ({digest[:12]})")[0] or None


def repeats(skipped: Skipped, digest: str, labels: set[str] | None) -> bool:
    """Whether a file was skipped as that image under another label. Stored without the image's
    id, it may be if it speaks of one of the image's `labels`, which are None if unknown."""
    if skipped.image or not skipped.reason.startswith("conflict:"):
        return skipped.image == digest
    return labels is None or any(repr(label) in skipped.reason for label in labels)


def made_for(version: Version) -> list[int]:
    """The batches whose jobs made a version. If they were not stored, the last that it covers."""
    return version.covers[-1:] if version.made_for is None else version.made_for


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
