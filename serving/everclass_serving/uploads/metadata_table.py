"""A CSV with a row for each class. Cells stay text, so that a SKU keeps its leading zeros."""

from everclass_core.api.answers import Metadata
from everclass_core.errors import Invalid, TooLarge
from everclass_core.labels import label_identity
from everclass_serving.uploads.sources.label_table import split_cells

MAX_LINES, MAX_CELLS = 100_000, 1_000_000

_DELIMITERS = ",;\t|"
_LABEL_HEADINGS = ("label", "class")


def read_metadata(text: str) -> dict[str, Metadata]:
    """Reads metadata by label. An empty cell gives None."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    _check_size(text.count("\n"), max(map(text.count, _DELIMITERS)))
    for delimiter in _DELIMITERS:
        lines = split_cells(text, delimiter)
        for at, (_, header) in enumerate(lines[:20]):  # a title or `sep=;` may come first
            headings = [each.casefold() for each in header]
            column = next((headings.index(h) for h in _LABEL_HEADINGS if h in headings), None)
            if column is not None and sum(map(bool, header)) > 1 and lines[at + 1 :]:
                return _rows(header, column, lines[at + 1 :])
    raise _unreadable("it needs a header with `label` and another column, and a row for a class")


def _rows(
    header: list[str], column: int, lines: list[tuple[int, list[str]]]
) -> dict[str, Metadata]:
    keys = {at: key for at, key in enumerate(header) if key and at != column}
    _check_size(len(lines), len(lines) * len(keys))
    if len(set(keys.values())) < len(keys):
        raise _unreadable("two columns have the same heading")
    found: dict[str, tuple[str, Metadata]] = {}
    for number, cells in lines:
        row = dict(enumerate(cells))
        if any(text for at, text in row.items() if at != column and at not in keys):
            raise _unreadable(
                f"line {number} has a cell under no heading; put quotes around a value that holds "
                "the delimiter"
            )
        if not (label := row.get(column)):
            raise _unreadable(f"line {number} has no label")
        values: Metadata = {key: row.get(at) or None for at, key in keys.items()}
        if found.setdefault(label_identity(label), (label, values))[1] != values:
            raise _unreadable(f"line {number} gives {label!r} other values than an earlier line")
    return dict(found.values())


def _check_size(lines: int, cells: int) -> None:
    if lines > MAX_LINES or cells > MAX_CELLS:
        message = f"The table has over {MAX_LINES} lines or {MAX_CELLS} cells: split it."
        raise TooLarge("too_large", message)


def _unreadable(cause: str) -> Invalid:
    return Invalid("bad_table", f"The table of metadata cannot be read: {cause}.")
