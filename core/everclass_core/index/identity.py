"""An instance's identity, and how far its history has come.

The log is the history: it only grows, and each entry is timed to the microsecond. So an index that
is older than another, or that has gone another way, lacks that one's last entry.
"""

import uuid
from datetime import datetime

from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.record import Record


class Mark(Record):
    """A moment in an instance's history."""

    instance: str | None  # None for an index that nothing has used yet
    entries: int  # of the log
    at: datetime | None  # the time of the last of them
    erasures: int


def mark_of(state: State) -> Mark:
    last = state.log.find(entries := len(state.log))
    return Mark(
        instance=_identity_of(state),
        entries=entries,
        at=last.at if last else None,
        erasures=len(Erasures(state)),
    )


def has_passed(state: State, mark: Mark) -> bool:
    """Whether `state` is that instance, as it was at that moment or later."""
    entry = state.log.find(mark.entries)
    return _identity_of(state) == mark.instance and (entry.at if entry else None) == mark.at


def identify(tx: Transaction) -> Mark:
    """Gives the index an identity, unless it has one."""
    if tx.identity.get() is None:
        tx.identity.set(_identity_of(tx) or uuid.uuid4().hex)
        tx.inherited_versions.set(len(tx.versions))
    return mark_of(tx)


def _identity_of(state: State) -> str | None:
    """The stored identity, or else one from the log, so that an index and its backups agree."""
    if identity := state.identity.get():
        return identity
    first = state.log.find(1)
    return uuid.uuid5(uuid.NAMESPACE_OID, first.at.isoformat()).hex if first else None
