"""Typed handles on single keys."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import islice
from typing import Generic, TypeVar

from pydantic import ValidationError

from everclass_core.errors import NotFound, Unavailable
from everclass_core.index.transactions.keyspace import Keyspace, Kind
from everclass_core.records.record import Record

Key = TypeVar("Key", int, str)
Row = TypeVar("Row", bound=Record)
Item = TypeVar("Item")
Name = TypeVar("Name")

log = logging.getLogger(__name__)

skip_damaged_records = ContextVar("skip_damaged_records", default=False)
"""Set by listings. Anything that writes or deletes must not take a damaged record for absent."""


class Value(Generic[Item]):
    def __init__(self, keyspace: Keyspace, key: str, parse: Callable[[str], Item]) -> None:
        self._keyspace = keyspace
        self._key = key
        self._parse = parse

    def get(self) -> Item | None:
        text = self._keyspace.string(self._key)
        return None if text is None else self._parse(text)

    def set(self, value: float | str, *, seconds: float | None = None) -> None:
        self._keyspace.write("string", self._key, {"": str(value)}, seconds)

    def delete(self) -> None:
        self._keyspace.write("string", self._key, {"": None})


class Members(Generic[Key]):
    """A set."""

    _kind: Kind = "set"

    def __init__(self, keyspace: Keyspace, key: str, parse: Callable[[str], Key]) -> None:
        self._keyspace = keyspace
        self._key = key
        self._parse: Callable[[str], Key] = parse

    def all(self) -> list[Key]:
        """The members, sorted."""
        return sorted(map(self._parse, self._keyspace.members(self._key)))

    def add(self, members: Iterable[Key]) -> None:
        self._keyspace.write(self._kind, self._key, dict.fromkeys(map(str, members), ""))

    def remove(self, members: Iterable[Key]) -> None:
        self._keyspace.write(self._kind, self._key, dict.fromkeys(map(str, members)))


class SortedMembers(Members[str]):
    """A set that can be read a page at a time."""

    _kind = "zset"

    def all(self) -> list[str]:
        return self.page()

    def page(self, after: str = "", limit: int | None = None) -> list[str]:
        return self._keyspace.sorted_members(self._key, after, limit)


class Totals:
    """A hash of numbers."""

    def __init__(self, keyspace: Keyspace, key: str) -> None:
        self._keyspace = keyspace
        self._key = key

    def all(self) -> dict[str, float]:
        return {name: float(text) for name, text in self._keyspace.hash(self._key).items()}

    def set(self, name: str, value: float) -> None:
        self._keyspace.write("hash", self._key, {name: str(value)})

    def add(self, name: str, count: int = 1) -> None:
        self.set(name, int(self._keyspace.fields(self._key, [name])[0] or 0) + count)


class Table(Generic[Key, Row]):
    """A hash of JSON records. Numbered ones have no gaps and are never deleted."""

    def __init__(self, keyspace: Keyspace, key: str, row_type: type[Row], noun: str) -> None:
        self._keyspace = keyspace
        self._key = key
        self._row_type = row_type
        self._noun = noun

    def __len__(self) -> int:
        return self._keyspace.length(self._key)

    def __getitem__(self, key: Key) -> Row:
        if (row := self.find(key)) is None:
            if skip_damaged_records.get() and any(self.as_json([key])):
                raise self._damaged(key)
            raise NotFound("not_found", f"There is no {self._noun} {key}: check the number.")
        return row

    def find(self, key: Key) -> Row | None:
        return self.many([key]).get(key)

    def many(self, keys: Iterable[Key]) -> dict[Key, Row]:
        """The rows that exist, in the order asked for."""
        return dict(self._parsed(self.as_json(keys)))

    def each(self, keys: Iterable[Key], at_a_time: int) -> Iterator[tuple[Key, Row]]:
        """Yields the rows that exist, reading no further than is asked for."""
        return self._parsed(self.as_json(keys, at_a_time))

    def as_json(self, keys: Iterable[Key], at_a_time: int = 5000) -> Iterator[tuple[Key, str]]:
        """Yields the rows that exist, without parsing them."""
        remaining = iter(keys)
        while chunk := list(islice(remaining, at_a_time)):
            texts = self._keyspace.fields(self._key, list(map(str, chunk)))
            for key, text in zip(chunk, texts, strict=True):
                if text is not None:
                    yield key, text

    def all(self) -> list[Row]:
        """The rows, in no particular order."""
        return [row for _, row in self._parsed(self._keyspace.hash(self._key).items())]

    def scan(self) -> Iterator[tuple[str, Row]]:
        """Yields the rows of a table that is too large for one call."""
        return self._parsed(self._keyspace.scan(self._key))

    def _parsed(self, texts: Iterable[tuple[Name, str]]) -> Iterator[tuple[Name, Row]]:
        for key, text in texts:
            try:
                yield key, self._row_type.model_validate_json(text)
            except ValidationError:
                if not skip_damaged_records.get():
                    raise self._damaged(key) from None
                log.error("%s", self._damaged(key))

    def _damaged(self, key: object) -> Unavailable:
        message = f"The record of {self._noun} {key} cannot be read: restore a backup."
        return Unavailable("damaged_record", message)

    def put(self, rows: Mapping[Key, Row]) -> None:
        texts = {str(key): row.model_dump_json() for key, row in rows.items()}
        self._keyspace.write("hash", self._key, texts)

    def delete(self: "Table[str, Row]", keys: Iterable[str]) -> None:
        self._keyspace.write("hash", self._key, dict.fromkeys(keys))


class CachedTable(Table[int, Row]):
    """A table that reads and parses each row once, for a transaction that looks many times."""

    def __init__(self, keyspace: Keyspace, key: str, row_type: type[Row], noun: str) -> None:
        super().__init__(keyspace, key, row_type, noun)
        self._rows: dict[int, Row] = {}
        self._complete = False

    def find(self, key: int) -> Row | None:
        return self._rows.get(key) or super().find(key)

    def many(self, keys: Iterable[int]) -> dict[int, Row]:
        wanted = list(keys)
        if not self._complete:
            self._rows |= super().many(key for key in wanted if key not in self._rows)
        return {key: self._rows[key] for key in wanted if key in self._rows}

    def all(self) -> list[Row]:
        if not self._complete:
            self._rows = {int(key): row for key, row in self.scan()} | self._rows
            self._complete = True
        return list(self._rows.values())

    def put(self, rows: Mapping[int, Row]) -> None:
        super().put(rows)
        self._rows.update(rows)
