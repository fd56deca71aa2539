"""From the values in a label file to labels, and which of them are not plainly one label."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

# As pandas, R, databases and spreadsheets write them. `none` and `Na` may well be classes.
_MISSING = re.compile(
    r"NA|N/A|n/a|[nN]\.[aA]\.|-?NaN|-?nan|NaT|<NA>|NULL|\(?null\)?|None|undefined|\\N|-1([.,]0+)?|"
    r"-?[iI]nf(inity)?|#N/?[AVD]|#[A-Z/0]+[!?]|[-?\u2013\u2014]+|\."
)


def as_text(value: Any) -> str:
    """A value as a cell. An escape in JSON can make a lone surrogate, which is no text."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas writes whole numbers so once one is missing
    if value is None or value != value:
        return ""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else value
    return str(text).encode(errors="replace").decode().strip()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in as_list(value) if isinstance(each, dict)]


def as_labels(value: Any) -> tuple[str, ...]:
    """The labels in a value or a list. A path in one of Label Studio's taxonomies stays whole."""
    labels: list[str] = []
    for each in as_list(value):
        match each:
            case {"choices": list(paths)} | {"taxonomy": list(paths)}:
                labels += ("/".join(map(as_text, as_list(path))) for path in paths)
            case _:
                labels.append(as_text(each))
    return tuple(filter(None, labels))


def labels_in_cell(text: str) -> tuple[str, ...]:
    with suppress(ValueError, RecursionError):
        return as_labels(json.loads(text) if text.startswith(('["', "[]", "[{", '{"')) else text)
    return (text,)


def why_no_label(text: str, labels: Collection[str]) -> str | None:
    """What a value seems to be, if not one label. `labels` are all those of its upload."""
    if _MISSING.fullmatch(text) or re.match(r"\d{4}-\d\d-\d\d($|[ T]\d\d:)", text):
        return "a missing value" if _MISSING.fullmatch(text) else "a date"
    if re.match(r"""[\[{(]\s*["'\[{]|\[[-\d.,\s]*\]$""", text):
        return "a program's data"
    has_parts = "," in text and any(part.strip() in labels for part in text.split(","))
    return "several labels" if has_parts or re.search(r".\s*[|;\n]\s*.", text[:1000]) else None


def whole_number(text: str) -> str:
    """Makes `1` of `1.0` or `1E+00`, as programs write it. Any other text stays as it is."""
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", text) and float(text).is_integer():
        return as_text(float(text))
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)
