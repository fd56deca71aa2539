"""Copying all of an instance's state to a folder or a bucket."""

from datetime import datetime
from functools import partial

from everclass_core.blobs.files import Blobs, open_backup
from everclass_core.blobs.index_copy import read_copy, write_copy
from everclass_core.blobs.store import Store
from everclass_core.errors import Conflict, Invalid
from everclass_core.index.identity import has_passed, mark_of
from everclass_core.index.stores.damage_reports import DamageReports
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions import dump
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.retention import needed_blobs
from everclass_core.maintenance.damage import (
    Damage,
    OnProgress,
    describe,
    empty_store_error,
    failing,
)
from everclass_core.records.record import Record

PREFIX = "backup"
_MAX_ROUNDS = 5


class Summary(Record):
    batches: int
    versions: int
    blobs: int
    as_of: datetime | None  # the last entry of the log that was copied
    damaged: list[Damage]  # in what was copied from
    complete: bool  # nothing is missing from the copy but what can be made again
    unindexed: list[str]  # after a restore: images in the store that the index does not know
    namespaces: dict[str, "Summary"]  # the others that were copied with it


def back_up(
    store: Store,
    url: str,
    on_progress: OnProgress,
    *,
    force: bool = False,
    may_be_empty: bool = False,
) -> Summary:
    """The index follows the blobs, so a backup cut short leaves the one before it whole."""
    index, target = store.index, open_backup(url, PREFIX)
    earlier, copied = target.digests(), set[str]()
    for _ in range(_MAX_ROUNDS):
        store.verify()
        state = dump.state_in(content := dump.dump(index))
        if not len(state.batches) and not may_be_empty:
            raise Invalid(
                "nothing_here", "There is no batch to back up: check --data or the namespace."
            )
        if not force:
            _check_continues(state, target, url)
        needed = needed_blobs(state)
        bad = failing(partial(copy_blob, store, target), needed - copied, on_progress)
        if bad and bad == needed:
            raise empty_store_error()
        copied |= needed - bad
        # What was erased or retired meanwhile must neither stay in it nor pass for damage.
        if len(Erasures(index)) == len(Erasures(state)) and not (bad and bad - needed_blobs(index)):
            break
    if not force:
        _check_continues(state, target, url)  # another backup may have been written meanwhile
    write_copy(target, content)
    for digest in (earlier | copied) - needed:
        target.delete(digest)
    target.remove_unfinished_writes()
    return summarise(index, state, bad, {digest for digest in bad if target.find(digest) is None})


def _check_continues(state: State, target: Blobs, url: str) -> None:
    """A backup may replace only an earlier moment of the same instance."""
    earlier = read_copy(target)
    if earlier is None or has_passed(state, mark := mark_of(dump.state_in(earlier))):
        return
    what = (
        f"has changes up to {mark.at:%Y-%m-%d %H:%M} UTC that this copy of the instance lacks"
        if mark.instance == mark_of(state).instance
        else "is of another instance or namespace"
    )
    raise Conflict(
        "other_backup",
        f"The backup at {url} {what}, so it is left as it is: choose another place, or give "
        "--force to replace it.",
    )


def read_backup(url: str) -> tuple[Blobs, dump.Dump]:
    if (content := read_copy(source := open_backup(url, PREFIX))) is None:
        raise Invalid("bad_backup", f"There is no backup at {url}: give what `backup` was given.")
    return source, content


def copy_blob(source: Blobs, target: Blobs, digest: str) -> str | None:
    data = source.find(digest)
    return None if data is None else target.put(data)


def summarise(index: Index, state: State, bad: set[str], missing: set[str]) -> Summary:
    """Sums up a copy that lacks `missing`, and tells workers of `bad`, which could not be read."""
    damaged = describe(state, bad)
    DamageReports(index).add([each.blob for each in damaged if each.derived])
    return Summary(
        batches=len(state.batches),
        versions=len(state.versions),
        blobs=len(needed_blobs(state) - missing),
        as_of=mark_of(state).at,
        damaged=damaged,
        complete=all(each.derived for each in describe(state, missing)),
        unindexed=[],
        namespaces={},
    )
