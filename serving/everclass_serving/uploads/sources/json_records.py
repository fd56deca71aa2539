"""JSON of no tool in particular, such as a Hugging Face image folder's `metadata.jsonl`."""

from typing import Any

from everclass_core.split_names import is_plain_split
from everclass_serving.uploads.sources.label_table import read_lines
from everclass_serving.uploads.sources.listing import Document, Listing, Row
from everclass_serving.uploads.sources.values import as_labels, as_text, objects

_MAX_FIELDS = 1000


def read_records(document: Document) -> Listing | None:
    """An object for each image, read as a table with a column for each field."""
    within = _within(document, document.json) if isinstance(document.json, dict) else []
    records = within or objects(document.json)
    header = list(dict.fromkeys(key for record in records for key in record))
    if not 0 < len(header) <= _MAX_FIELDS:
        return None
    lines = [(at, [_cell(each.get(key)) for key in header]) for at, each in enumerate(records, 1)]
    return read_lines(document, "JSON records", lines, list(map(as_text, header)))


def _within(document: Document, value: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects under the keys of one object: by file, by split, or in its only list of them."""
    if any(map(document.images.knows, value)):
        fields = (x if isinstance(x, dict) else {"label": x} for x in value.values())
        return [{"file": file} | each for file, each in zip(value, fields, strict=True)]
    lists = {key: objects(x) for key, x in value.items() if isinstance(x, list) and objects(x)}
    if all(map(is_plain_split, lists)):
        return [{"split": key} | each for key, items in lists.items() for each in items]
    return next(iter(lists.values())) if len(lists) == 1 else []


def _cell(value: Any) -> str:
    return as_text(list(as_labels(value)) if isinstance(value, list) else value)


def read_files_by_class(document: Document) -> Listing | None:
    """Reads `{"pear": ["pear/1", ...]}`, as Food-101 has it. The keys may be splits instead."""
    value = document.json
    if not isinstance(value, dict) or not all(isinstance(x, list) for x in value.values()):
        return None
    pairs = [(as_text(key), as_text(file)) for key, files in value.items() for file in files]
    knows = document.images.knows
    if any(map(knows, value)) or len({file for _, file in pairs}) < len(pairs) / 2:
        return None
    if any(x and not any(isinstance(y, str) and knows(y) for y in x) for x in value.values()):
        return None
    by_split = all(map(is_plain_split, value))
    rows = [
        Row(number, file, split=key) if by_split else Row(number, file, (key,))
        for number, (key, file) in enumerate(pairs, 1)
    ]
    return Listing("JSON lists", rows, additive=True, labels_optional=True) if rows else None
