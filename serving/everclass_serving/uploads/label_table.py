"""A CSV or TSV of file names and labels, as a spreadsheet saves it."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from charset_normalizer import from_bytes

from everclass_core.errors import Invalid
from everclass_core.labels import label_identity
from everclass_core.records import Skipped

SUFFIXES = (".csv", ".tsv", ".txt")

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_DELIMITERS = ",;\t|"
_IMAGE_ENDINGS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".avif",
    ".heic",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
)
_LABEL_HEADINGS = {"label", "labels", "class", "class name", "class_name", "category"}

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class FileFinder:
    """Finds the files that a cell may mean: by a path's end, with or without its extension."""

    def __init__(self, paths: Iterable[PurePosixPath]) -> None:
        self.paths = set(paths)
        self._by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
        for path in self.paths:
            for name in {path.name, path.stem}:
                self._by_name[label_identity(name)].append(path)

    def named(self, cell: str) -> list[PurePosixPath]:
        """Those that share the most folders with the cell, which may be a path on any machine."""
        *folders, name = label_identity(cell).replace("\\", "/").split("/")

        def shared(path: PurePosixPath) -> int:
            theirs = map(label_identity, reversed(path.parent.parts))
            same = [a == b for a, b in zip(theirs, reversed(folders), strict=False)]
            return [*same, False].index(False)

        found = self._by_name.get(name, [])
        if len(found) < 2:
            return found
        scores = {path: shared(path) for path in found}
        most = max(scores.values())
        return [path for path in found if scores[path] == most]

    def knows(self, cell: str) -> bool:
        return label_identity(cell).replace("\\", "/").rpartition("/")[2] in self._by_name


@dataclass
class LabelTable:
    name: str
    labels: dict[PurePosixPath, str] = field(default_factory=dict)
    unmatched: list[Skipped] = field(default_factory=list)


def read_label_table(name: str, data: bytes, files: FileFinder) -> LabelTable | None:
    """None if no row has one of `files` beside something else: then it is some other file."""
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    readings = [_rows(str(text or ""), delimiter) for delimiter in _DELIMITERS]
    hits = [_file_columns(rows, files) for rows in readings]
    rows, columns = max(zip(readings, hits, strict=True), key=lambda pair: pair[1].total())
    if not columns:
        return None
    # Row numbers may happen to be files' names without their extension; whole names go first.
    file_column = max(columns, key=lambda at: (_has_extensions(rows, at), columns[at], -at))
    first = next(at for at, (_, cells) in enumerate(rows) if files.knows(_cell(cells, file_column)))
    while first and _is_image_name(_cell(rows[first - 1][1], file_column)):
        first -= 1  # data, although its file is missing
    above = [cells for _, cells in rows[:first] if sum(map(bool, cells)) > 1]
    label_column = _label_column(name, above[-1] if above else [], rows[first:], file_column, files)

    table = LabelTable(name)
    for line, cells in rows[first:]:
        cell, label = _cell(cells, file_column), _cell(cells, label_column)
        match files.named(cell):
            case []:
                reason = f"no file in the upload is called {cell!r}"
                table.unmatched.append(Skipped(name=f"{name}, line {line}", reason=reason))
            case [path]:
                earlier = table.labels.setdefault(path, label)
                if label_identity(earlier) != label_identity(label):
                    cause = f"line {line} labels {cell} {label!r}, an earlier line {earlier!r}"
                    raise _ambiguous(name, f"{cause}: keep one")
            case [one, other, *_]:
                cause = f"line {line} names {cell}, which may be {one} or {other}"
                raise _ambiguous(name, f"{cause}: give its folder and extension too")
    return table


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    return [(line, cells) for line, cells in rows if any(cells)]


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _file_columns(rows: list[Row], files: FileFinder) -> Counter[int]:
    wide = (cells for _, cells in rows if sum(map(bool, cells)) > 1)
    return Counter(at for cells in wide for at, cell in enumerate(cells) if files.knows(cell))


def _has_extensions(rows: list[Row], column: int) -> bool:
    return any(_is_image_name(_cell(cells, column)) for _, cells in rows)


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(_IMAGE_ENDINGS)


def _label_column(
    name: str, header: list[str], rows: list[Row], file_column: int, files: FileFinder
) -> int:
    filled = {at for _, cells in rows for at, cell in enumerate(cells) if cell} - {file_column}
    if header and (spilled := [line for line, cells in rows if any(cells[len(header) :])]):
        cause = f"line {spilled[0]} has more cells than the header"
        raise _ambiguous(name, f"{cause}: put quotes around a label that holds the delimiter")
    headed = [at for at in filled if _cell(header, at).casefold() in _LABEL_HEADINGS]
    if len(headed) == 1:
        return headed[0]
    # Where folders could be the labels too, a column called something else may be mere metadata.
    if len(filled) == 1 and not (header and len({path.parent for path in files.paths}) > 1):
        return filled.pop()
    shown = ", ".join(repr(_cell(header, at)) if header else str(at + 1) for at in sorted(filled))
    raise _ambiguous(
        name,
        f"it does not say which column holds the labels ({shown}): head one column `label`, or "
        "leave the table out to label by folder",
    )


def _ambiguous(name: str, cause: str) -> Invalid:
    return Invalid("ambiguous_table", f"The label table {name} is ambiguous, as {cause}.")
