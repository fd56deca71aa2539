"""Who did what."""

from collections.abc import Iterator

from everclass_core.index.store import Index, Write
from everclass_core.records import LogEntry

WORKER = "worker"


def record(
    index: Index, write: Write, actor: str, action: str, detail: str, version: int | None = None
) -> None:
    """At most once in a step, since a step does not see its own writes."""
    number = len(index.log) + 1
    entry = LogEntry(id=number, actor=actor, action=action, detail=detail, version=version)
    index.log.put(write, {number: entry})


def once_live(index: Index) -> Iterator[int]:
    """Versions in the order in which they went live, the latest first."""
    for number in range(len(index.log), 0, -1):
        if (version := index.log[number].version) is not None:
            yield version
