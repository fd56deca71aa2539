"""The index as a file beside its blobs: in a backup, and in the instance's own store."""

import gzip
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.store import Store
from everclass_core.errors import Invalid, Unavailable
from everclass_core.index.identity import has_passed, mark_of
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions import dump
from everclass_core.records.record import FORMAT

_NAMES = ("index.json.gz", "index-copy.json.gz")  # or one bad file would cost everything


def write_copy(place: Blobs, content: dump.Dump) -> None:
    packed = gzip.compress(json.dumps({"format": FORMAT, "index": content}).encode(), 3)
    for name in _NAMES:
        place.write(name, packed)


def read_copy(place: Blobs) -> dump.Dump | None:
    """Reads the copy of an index, if there is one."""
    found = False
    for packed in filter(None, map(place.read, _NAMES)):
        found, copy = True, None
        with suppress(Exception):  # gzip and json raise many types on damaged input
            copy = json.loads(gzip.decompress(packed))
        if copy and copy["format"] != FORMAT:
            raise Invalid("bad_backup", f"It has format {copy['format']}: upgrade Everclass.")
        if copy:
            return dict(copy["index"])
    if found:
        raise Invalid("bad_backup", f"Its {_NAMES[0]} is damaged: use another backup.")
    return None


def has_copy(place: Blobs) -> bool:
    return any(place.read(name) is not None for name in _NAMES)


def save_copy(store: Store) -> None:
    """Copies the index into its store, unless the copy there is of the last commit."""
    index = store.index
    if index.commits() == index.copied.get():
        return
    with copying(store):
        while (commits := index.commits()) != index.copied.get():
            stamp, state = store.verify(), dump.state_in(content := dump.dump(index))
            if not has_passed(state, stamp):  # Redis lost it just now, which the next round tells
                continue
            replace_copy(store, content)
            index.copied.set(commits)
            if len(Erasures(index)) == len(Erasures(state)):
                break


def save_copy_without_a_worker(store: Store) -> None:
    """Workers keep the copy up to date. While there is none, the service does so for uploads."""
    with suppress(RedisError, Unavailable):
        if not store.index.heartbeats.living_workers():
            save_copy(store)


def replace_copy(store: Store, content: dump.Dump) -> None:
    """Writes a copy of an index, to which the store belongs from then on."""
    write_copy(store, content)
    store.set_stamp(mark_of(dump.state_in(content)))


@contextmanager
def copying(store: Store) -> Iterator[None]:
    """Lets one process copy at a time, so that an older copy does not replace a newer one."""
    with store.index.copied.lock() as hold:
        while not hold():
            time.sleep(0.05)
        yield
