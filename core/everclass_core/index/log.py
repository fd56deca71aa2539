"""Who did what."""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from everclass_core.index.changes import changed_values
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.log import LogEntry, LoggedValue, Notification

WORKER = "worker"

acting_key = ContextVar[str | None]("acting_key", default=None)
"""The name of the key that the request in hand came with."""


def record(
    tx: Transaction,
    actor: str,
    action: str,
    detail: str,
    version: int | None = None,
    *,
    image: str | None = None,
    name: str | None = None,
    old: Mapping[str, LoggedValue] | None = None,
    new: Mapping[str, LoggedValue] | None = None,
) -> None:
    """Adds to the log, with the old and new values of what the transaction has changed so far.

    `version` is what went live, and `image` and `name` are an edited image's. `old` and `new` add
    values that are not in the catalog.
    """
    before, after = changed_values(tx, image)
    entry = LogEntry(
        id=len(tx.log) + 1,
        actor=actor,
        key=acting_key.get(),
        action=action,
        detail=detail,
        version=version,
        image=image,
        name=name,
        old={**before, **(old or {})},
        new={**after, **(new or {})},
    )
    tx.log.put({entry.id: entry})
    if version is not None:
        notify(tx, Notification(type="version.live", data={"version": version, "action": action}))


def notify(tx: Transaction, notification: Notification) -> None:
    """Stores a notification with the change that it tells of, so that no crash parts the two."""
    tx.notifications.put({len(tx.notifications) + 1: notification})


def once_live(state: State) -> Iterator[int]:
    """Versions in the order in which they went live, the latest first."""
    entries = state.log.each(range(len(state.log), 0, -1), at_a_time=200)
    return (entry.version for _, entry in entries if entry.version is not None)
