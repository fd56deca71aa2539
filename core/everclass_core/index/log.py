"""Who did what."""

from collections.abc import Iterator

from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.log import LogEntry, Notification

WORKER = "worker"

_ENTRIES_AT_A_TIME = 100


def record(
    tx: Transaction, actor: str, action: str, detail: str, version: int | None = None, **about: str
) -> None:
    """Adds to the log. `version` is what went live, and `about` an edited `image` and `name`."""
    number = len(tx.log) + 1
    entry = LogEntry(id=number, actor=actor, action=action, detail=detail, version=version)
    tx.log.put({number: entry.but(**about)})
    if version is not None:
        notify(tx, Notification(type="version.live", data={"version": version, "action": action}))


def notify(tx: Transaction, notification: Notification) -> None:
    """Stores a notification with the change that it tells of, so that no crash parts the two."""
    tx.notifications.put({len(tx.notifications) + 1: notification})


def once_live(state: State) -> Iterator[int]:
    """Versions in the order in which they went live, the latest first."""
    numbers = range(len(state.log), 0, -1)
    for at in range(0, len(numbers), _ENTRIES_AT_A_TIME):
        entries = state.log.many(numbers[at : at + _ENTRIES_AT_A_TIME]).values()
        yield from (entry.version for entry in entries if entry.version is not None)
