"""A namespace's keys, read directly or through a transaction's buffer.

Every Redis type is treated as a map from fields to text. A set's fields are its members, and a
string has the single field "".
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["string", "hash", "set", "zset"]

Footprint = dict[str, set[str] | None]
"""The fields that were read or written, by key. None stands for the whole key."""


class Keyspace:
    """Reads straight from Redis, so two reads may fall on either side of a commit."""

    def __init__(self, redis: Any, prefix: str) -> None:
        self.redis = redis
        self.prefix = prefix

    def string(self, key: str) -> str | None:
        text: str | None = self.redis.get(self.prefix + key)
        return text

    def fields(self, key: str, names: Sequence[str]) -> list[str | None]:
        return list(self.redis.hmget(self.prefix + key, names))

    def hash(self, key: str) -> dict[str, str]:
        return dict(self.redis.hgetall(self.prefix + key))

    def scan(self, key: str) -> Iterator[tuple[str, str]]:
        """Reads a hash that is too large for one call. A field may come twice."""
        yield from self.redis.hscan_iter(self.prefix + key, count=5000)

    def length(self, key: str) -> int:
        return int(self.redis.hlen(self.prefix + key))

    def members(self, key: str) -> set[str]:
        return set(self.redis.smembers(self.prefix + key))

    def sorted_members(self, key: str, after: str, limit: int | None) -> list[str]:
        return list(self.redis.zrangebylex(self.prefix + key, f"({after}", "+", 0, limit or -1))

    def write(
        self, kind: Kind, key: str, changes: Mapping[str, str | None], seconds: float | None = None
    ) -> None:
        """Writes fields, of which None deletes one. A string expires after `seconds`, if given."""
        raise TypeError(f"{key} can be written only inside Index.transact")


@dataclass
class PendingWrite:
    kind: Kind
    changes: dict[str, str | None] = field(default_factory=dict)
    seconds: float | None = None

    def queue(self, pipeline: Any, key: str) -> None:
        stored = {name: text for name, text in self.changes.items() if text is not None}
        deleted = [name for name, text in self.changes.items() if text is None]
        match self.kind:
            case "string" if stored:
                pipeline.set(key, stored[""], px=self.seconds and round(1000 * self.seconds))
            case "hash" if stored:
                pipeline.hset(key, mapping=stored)
            case "set" if stored:
                pipeline.sadd(key, *stored)
            case "zset" if stored:
                pipeline.zadd(key, dict.fromkeys(stored, 0))
        if deleted and self.kind == "string":
            pipeline.delete(key)
        elif deleted:
            remove = {"hash": pipeline.hdel, "set": pipeline.srem, "zset": pipeline.zrem}
            remove[self.kind](key, *deleted)


class BufferedKeyspace(Keyspace):
    """Notes what is read, holds back what is written, and shows those writes to later reads."""

    def __init__(self, redis: Any, prefix: str) -> None:
        super().__init__(redis, prefix)
        self.reads: Footprint = {}
        self.read_everything = False
        self.writes: dict[str, PendingWrite] = {}

    def has_read(self, written: Footprint) -> bool:
        """Whether another transaction's writes touch anything that this one has read."""
        for key in written.keys() & self.reads.keys():
            ours, theirs = self.reads[key], written[key]
            if ours is None or theirs is None or not ours.isdisjoint(theirs):
                return True
        return self.read_everything

    def string(self, key: str) -> str | None:
        if key in self.writes:
            return self.writes[key].changes[""]
        self.reads[key] = None
        return super().string(key)

    def fields(self, key: str, names: Sequence[str]) -> list[str | None]:
        self._note_fields(key, names)
        own, stored = self._own(key), super().fields(key, names)
        return [own.get(name, text) for name, text in zip(names, stored, strict=True)]

    def hash(self, key: str) -> dict[str, str]:
        self.reads[key] = None
        merged = super().hash(key) | self._own(key)
        return {name: text for name, text in merged.items() if text is not None}

    def scan(self, key: str) -> Iterator[tuple[str, str]]:
        return iter(self.hash(key).items())

    def length(self, key: str) -> int:
        """Counts a hash's rows, which are numbered without gaps, from 0 or 1, and never deleted."""
        count = super().length(key)
        # Such a hash grows only by its next number, so edits of other rows are no conflict.
        self._note_fields(key, [str(count), str(count + 1)])
        own = list(self._own(key))
        return count + (super().fields(key, own).count(None) if own else 0)

    def members(self, key: str) -> set[str]:
        self.reads[key] = None
        return self._with_own(key, super().members(key))

    def sorted_members(self, key: str, after: str, limit: int | None) -> list[str]:
        self.reads[key] = None
        stored = super().sorted_members(key, after, limit and limit + len(self._own(key)))
        return sorted(each for each in self._with_own(key, set(stored)) if each > after)[:limit]

    def write(
        self, kind: Kind, key: str, changes: Mapping[str, str | None], seconds: float | None = None
    ) -> None:
        if changes:
            pending = self.writes.setdefault(key, PendingWrite(kind))
            pending.changes.update(changes)
            pending.seconds = seconds

    def _own(self, key: str) -> dict[str, str | None]:
        return self.writes[key].changes if key in self.writes else {}

    def _with_own(self, key: str, members: set[str]) -> set[str]:
        own = self._own(key)
        return {each for each in members | own.keys() if own.get(each, "") is not None}

    def _note_fields(self, key: str, names: Sequence[str]) -> None:
        if (noted := self.reads.setdefault(key, set())) is not None:
            noted.update(names)
