"""Bringing an instance back: from a backup, or from the copy of the index in its own store."""

from contextlib import suppress
from functools import partial

from everclass_core.blobs.index_copy import copying, read_copy, replace_copy
from everclass_core.blobs.shard_files import unpack_shard
from everclass_core.blobs.store import Store
from everclass_core.errors import Conflict, Invalid
from everclass_core.imaging.decoding import is_image
from everclass_core.index.identity import has_passed, identify, mark_of
from everclass_core.index.transactions import dump
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions.retention import needed_blobs
from everclass_core.maintenance.backup import Summary, copy_blob, read_backup, summarise
from everclass_core.maintenance.damage import OnProgress, failing


def restore(
    store: Store, url: str | None, on_progress: OnProgress, *, force: bool = False
) -> Summary:
    """The index goes last, so nothing changes until every intact blob has arrived."""
    index, files = store.index, store.unchecked
    source, content = read_backup(url) if url else (files, read_copy(files))
    if content is None:
        raise Invalid(
            "no_copy",
            "The blob store has no copy of an index: check --data, EVERCLASS_BLOB_URL and the "
            "namespace, or name a backup.",
        )
    needed = needed_blobs(state := dump.state_in(content))
    if not force:
        check_may_restore(store, state, from_backup=bool(url))
    bad = failing(partial(copy_blob, source, files) if url else files.find, needed, on_progress)
    if needed and bad == needed:
        raise Invalid("bad_backup", "It has an index but no blobs: copy all of its folder.")

    def load(tx: Transaction) -> None:
        if not force:
            _check_loses_nothing(tx, state)
        dump.load(tx, content)
        identify(tx)

    with copying(store):
        replace_copy(store, content)
        index.transact(load)
    missing = {digest for digest in bad if files.find(digest) is None}
    unindexed = _sort_out(store, files.digests() - needed)
    return summarise(index, state, missing, missing).but(unindexed=unindexed)


def check_may_restore(store: Store, restored: State, *, from_backup: bool) -> None:
    _check_loses_nothing(store.index, restored)
    if from_backup:
        _check_store_is_not_ahead(store, restored)


def adopt(store: Store) -> None:
    """Gives the store to the index in Redis, whatever it holds."""
    with copying(store):
        store.index.transact(identify)
        replace_copy(store, dump.dump(store.index))


def copy_back(store: Store, url: str, on_progress: OnProgress) -> set[str]:
    """Returns the needed blobs that were missing or damaged, and that the backup has mended."""
    source, _ = read_backup(url)
    if store.stamp():  # without one it may be a new disk, which fits the index once it is filled
        store.verify()
    bad = failing(store.unchecked.find, needed_blobs(store.index), on_progress)
    return bad - failing(partial(copy_blob, source, store.unchecked), bad, on_progress)


def _check_loses_nothing(present: State, restored: State) -> None:
    is_behind = has_passed(restored, mark_of(present)) and len(present.log) < len(restored.log)
    if len(present.batches) and not is_behind:
        raise Conflict(
            "not_empty",
            "This instance has batches, and is no earlier state of what would be restored: restore "
            "into a new data folder or namespace, or give --force to replace its index.",
        )


def _check_store_is_not_ahead(store: Store, restored: State) -> None:
    stamp = store.stamp()
    if stamp and stamp.entries and not any(has_passed(s, stamp) for s in (store.index, restored)):
        raise Conflict(
            "store_is_ahead",
            f"The blob store has an index of {stamp.at:%Y-%m-%d %H:%M} UTC with changes that the "
            "backup lacks: run `everclass restore` without a backup to bring that one back, or "
            "give --force to give it up.",
        )


def _sort_out(store: Store, unneeded: set[str]) -> list[str]:
    """Returns the images that the index does not know. Lists the shards, for erasures to find."""
    images = []
    for digest in sorted(unneeded - store.index.images.many(unneeded).keys()):
        if is_image(data := store.unchecked.find(digest) or b""):
            images.append(digest)
            continue
        with suppress(Exception):  # it is part of a model
            unpack_shard(data)
            store.index.shards.announce(digest)
    return images
