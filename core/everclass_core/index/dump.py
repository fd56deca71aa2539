"""A namespace's index as JSON, which Redis and Valkey of any version can take back."""

from functools import partial
from typing import Any

from everclass_core.errors import Conflict, Invalid
from everclass_core.index.store import Index, Write

Dump = dict[str, dict[str, Any]]
"""For each key, less its namespace: its Redis `type` and its `value`."""

_TRANSIENT = (
    "celery:",
    "lease:",
    "progress:",
    "workers",
    "changes",
    "unused",
    "deleting:",
    "collecting",
)


def dump(index: Index) -> Dump:
    """As it stood at one moment."""
    while True:
        before = index.changes()
        keys = _lasting_keys(index)
        ask = index.redis.pipeline(transaction=False)
        for key in keys:
            ask.type(key)
        types = ask.execute()
        read = index.redis.pipeline()
        readers = {
            "hash": read.hgetall,
            "set": read.smembers,
            "zset": partial(read.zrange, start=0, end=-1),
        }
        for key, kind in zip(keys, types, strict=True):
            readers.get(kind, read.get)(key)
        after, *values = reversed(read.get(index.changes_key).execute(raise_on_error=False))
        if int(after or 0) == before:
            return {
                key.removeprefix(index.prefix): {
                    "type": kind,
                    "value": sorted(value) if kind == "set" else value,
                }
                for key, kind, value in zip(keys, types, reversed(values), strict=True)
                if value
            }


def check_empty(index: Index) -> None:
    if len(index.batches):
        raise Conflict(
            "not_empty",
            "This instance already has batches: restore into a new data folder or namespace.",
        )


def load(index: Index, content: Dump) -> None:
    """In one step. It replaces the start that a worker may already have stored."""

    def step(write: Write) -> None:
        check_empty(index)
        for key in _lasting_keys(index):
            write.delete(key)
        for name, entry in content.items():
            key, value = index.prefix + name, entry["value"]
            match entry["type"]:
                case "hash":
                    write.hset(key, mapping=value)
                case "set":
                    write.sadd(key, *value)
                case "zset":
                    write.zadd(key, dict.fromkeys(value, 0))
                case "string":
                    write.set(key, value)
                case other:
                    raise Invalid("bad_backup", f"The backup has a {other}: upgrade Everclass.")

    index.atomically(step)


def _lasting_keys(index: Index) -> list[str]:
    keys = set(index.redis.scan_iter(f"{index.prefix}*", count=10_000))
    return sorted(key for key in keys if not key.removeprefix(index.prefix).startswith(_TRANSIENT))
