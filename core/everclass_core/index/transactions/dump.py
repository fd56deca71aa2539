"""A namespace's index as JSON, which Redis and Valkey of any version can take back."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from everclass_core.errors import Invalid
from everclass_core.index.stores import damage_reports, heartbeats, pins, shards, traffic, variants
from everclass_core.index.transactions import commits, turns
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.keyspace import Keyspace
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.jobs import Lane

Dump = dict[str, dict[str, Any]]
"""For each key, less its namespace: its Redis `type` and its `value`."""

_TRANSIENT = (
    *("celery:", "lease:", "progress:", heartbeats.WORKERS, traffic.COUNTED),
    "notifications",  # or a restore would post them all again
    *(commits.COUNTER, commits.JOURNAL, turns.TURNS),
    *(pins.UNUSED, pins.DELETING, pins.COLLECTING, pins.FREED),
    *(shards.EMBEDDINGS, variants.VARIANTS, damage_reports.DAMAGED),
)


def dump(index: Index) -> Dump:
    """Reads the whole index as it stood at one moment."""
    return index.read(_read_all)


def state_in(content: Dump) -> State:
    """A dump as a `State`, to ask of it what one would ask of the index."""
    return State(_DumpedKeyspace(content))


class _DumpedKeyspace(Keyspace):
    def __init__(self, content: Dump) -> None:
        super().__init__(redis=None, prefix="")
        self._keys = {key: _fields(entry) for key, entry in content.items()}

    def hash(self, key: str) -> dict[str, str]:
        return self._keys.get(key, {})

    def string(self, key: str) -> str | None:
        return self.hash(key).get("")

    def fields(self, key: str, names: Sequence[str]) -> list[str | None]:
        return list(map(self.hash(key).get, names))

    def scan(self, key: str) -> Iterator[tuple[str, str]]:
        return iter(self.hash(key).items())

    def length(self, key: str) -> int:
        return len(self.hash(key))

    def members(self, key: str) -> set[str]:
        return set(self.hash(key))


def load(tx: Transaction, content: Dump) -> None:
    """Replaces all that the index holds, and ends the work that rested on it."""
    for key, entry in _read_all(tx).items():
        tx.keyspace.write(entry["type"], key, dict.fromkeys(_fields(entry)))
    for key, entry in content.items():
        if not key.startswith(_TRANSIENT):
            tx.keyspace.write(entry["type"], key, _fields(entry))
    for lane in Lane:
        tx.lease(lane).delete()


def _read_all(tx: Transaction) -> Dump:
    tx.keyspace.read_everything = True
    redis, prefix = tx.keyspace.redis, tx.keyspace.prefix
    names = {key.removeprefix(prefix) for key in redis.scan_iter(f"{prefix}*", count=10_000)}
    keys = sorted(name for name in names if not name.startswith(_TRANSIENT))
    reads = redis.pipeline(transaction=False)
    for key in keys:
        reads.type(prefix + key)
    types = reads.execute()
    readers = {
        "hash": reads.hgetall,
        "set": reads.smembers,
        "zset": partial(reads.zrange, start=0, end=-1),
    }
    for key, kind in zip(keys, types, strict=True):
        readers.get(kind, reads.get)(prefix + key)
    # A key that was deleted and made again between the two passes is a conflict, not a failure.
    values = reads.execute(raise_on_error=False)
    return {
        key: {"type": kind, "value": sorted(value) if kind == "set" else value}
        for key, kind, value in zip(keys, types, values, strict=True)
        if value and kind != "none"
    }


def _fields(entry: dict[str, Any]) -> dict[str, str]:
    match entry["type"]:
        case "hash":
            return dict(entry["value"])
        case "set" | "zset":
            return dict.fromkeys(entry["value"], "")
        case "string":
            return {"": entry["value"]}
        case other:
            raise Invalid("bad_backup", f"The backup has a {other}: upgrade Everclass.")
