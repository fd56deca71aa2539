"""The old and new values of what a transaction has changed so far, for the log."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pydantic_core import from_json, to_json

from everclass_core.index.transactions.keyspace import Keyspace
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.log import LoggedValue

Values = dict[str, LoggedValue]

_MAX_ROWS = 100
_FIELDS = {  # by table: what a row is called, and the fields that are logged
    "classes": ("class", ("label", "aliases", "merged_into", "removed")),
    "metadata": ("class", ("values",)),
    "batches": ("batch", ("state",)),
    "jobs": ("job", ("state",)),
}


def changed_values(tx: Transaction, image: str | None) -> tuple[Values, Values]:
    """The values before and after, by names such as `class.3.label`. New rows are left out."""
    before = State(Keyspace(tx.keyspace.redis, tx.keyspace.prefix))
    old, new = (dict(_settings(state, tx)) | _label(state, image) for state in (before, tx))
    for table in _FIELDS.keys() & tx.keyspace.writes.keys():
        rows = dict(islice(tx.keyspace.writes[table].changes.items(), _MAX_ROWS))
        for row, text in zip(rows, before.keyspace.fields(table, list(rows)), strict=True):
            if text or table == "metadata":
                old |= _fields(table, row, text)
                new |= _fields(table, row, rows[row])
    names = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
    return {name: old.get(name) for name in names}, {name: new.get(name) for name in names}


def _settings(state: State, tx: Transaction) -> Iterator[tuple[str, LoggedValue]]:
    for key, name, read in (
        ("current", "live_version", state.current.get),
        ("precision", "precision", state.precision.get),
        ("confidence", "confidence", state.confidence.get),
        ("paused", "paused", state.paused),
    ):
        if key in tx.keyspace.writes:
            yield name, read()


def _label(state: State, digest: str | None) -> Values:
    if not (image := digest and state.images.find(digest)) or not image.class_by_batch:
        return {}
    batch = image.counted_in if image.counted_in in image.class_by_batch else None
    return {"label": state.classes[image.class_by_batch[batch or min(image.class_by_batch)]].label}


def _fields(table: str, row: str, text: str | None) -> Values:
    noun, names = _FIELDS[table]
    with suppress(ValueError, TypeError, AttributeError):  # the change may mend a damaged record
        stored = from_json(text or "{}")
        found = {name: stored.get(name) for name in names}
        found |= {f"metadata.{name}": each for name, each in found.pop("values", {}).items()}
        return {
            f"{noun}.{row}.{name}": to_json(each).decode()
            if isinstance(each, list | dict)
            else each
            for name, each in found.items()
        }
    return {}
