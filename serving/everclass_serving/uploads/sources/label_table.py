"""A table of file names and labels, as a spreadsheet, Kaggle or Roboflow saves it."""

import csv
import io
from collections import defaultdict

from everclass_core.labels import trim
from everclass_core.split_names import words
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.columns import LabelTable, Line, cell
from everclass_serving.uploads.sources.listing import Document, Listing

_MAX_CELLS = 20_000_000  # with its short rows filled up
_FILE_WORDS = {"file", "filename", "filepath", "image", "img", "path", "id", "name", "imageid"}


def read_table(document: Document) -> Listing | None:
    def rows_with_a_file(lines: list[Line]) -> int:
        return sum(len(cells) > 1 and any(map(document.images.knows, cells)) for _, cells in lines)

    delimiters = "\t" if document.suffix == ".xlsx" else ",;\t|"
    readings = (split_cells(document.text, each) for each in delimiters if each in document.text)
    lines = max(readings, key=rows_with_a_file, default=[])
    return read_lines(document, "table", lines) if rows_with_a_file(lines) else None


def split_cells(text: str, delimiter: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, list(map(trim, cells))) for cells in reader]
    except csv.Error:
        return []
    return [(number, cells) for number, cells in lines if any(cells)]


def read_lines(
    document: Document, format: str, lines: list[Line], header: list[str] | None = None
) -> Listing | None:
    """Finds the column of files and, unless it is given, the header above it."""
    found = _file_column(document, lines, header or lines[0][1])
    if found is None or len(lines) * max(len(cells) for _, cells in lines) > _MAX_CELLS:
        return None
    if header is None:
        header, lines = _take_header(document, lines, found)
    files = [cell(cells, found) for _, cells in lines]
    named = sum(document.images.knows(each) or names.is_image_name(each) for each in files)
    # Prose may mention an image or two.
    is_table = document.suffix in names.TABLES | names.JSON or names.promises_labels(document.path)
    if not is_table and named <= len(lines) / 2:
        return None
    if header and (spilled := [line for line, cells in lines if any(cells[len(header) :])]):
        cause = f"line {spilled[0]} has more cells than the header"
        raise document.ambiguous(f"{cause}: put quotes around a label that holds the delimiter")
    return LabelTable(document, format, header, lines, found).listing


def _file_column(document: Document, lines: list[Line], top: list[str]) -> int | None:
    known: dict[int, set[str]] = defaultdict(set)
    for _, cells in lines:
        for at, text in enumerate(cells):
            if text not in known[at] and document.images.knows(text):
                known[at].add(text)

    def rank(at: int) -> tuple[int, ...]:
        # Row numbers and class numbers may happen to be files' names without their extension.
        whole = any(map(names.is_image_name, known[at])) or sum("/" in x for x in known[at]) > 1
        headed = not _FILE_WORDS.isdisjoint(words(cell(top, at)))
        return whole, headed and len(known[at]) > 1, len(known[at]), -at

    found = max((at for at in known if known[at]), key=rank, default=None)
    if found is None or rank(found)[0] or rank(found)[1]:
        return found
    # Its numbers match by chance if another column has the images, which were not uploaded.
    return None if any(map(names.is_image_name, lines[-1][1])) else found


def _take_header(
    document: Document, lines: list[Line], file_column: int
) -> tuple[list[str], list[Line]]:
    files = [cell(cells, file_column) for _, cells in lines]
    first = next(at for at, file in enumerate(files) if document.images.knows(file))
    # Rows above it are data too if only their files are missing.
    while first and _is_like(files[first - 1], files[first]):
        first -= 1
    above = [cells for _, cells in lines[:first] if sum(map(bool, cells)) > 1]
    for at, (_, cells) in enumerate(lines[:first]):
        if sum(map(bool, cells)) > 1 and "".join(words(files[at])) in _FILE_WORDS:
            return cells, lines[at + 1 :]
    header = above[-1] if above else []
    # Tables that were joined end to end repeat their header.
    return header, [line for line in lines[first:] if line[1] != header]


def _is_like(text: str, file: str) -> bool:
    if names.is_image_name(text) or names.is_image_name(file):
        return names.is_image_name(text)
    return any(map(str.isdigit, text)) and " " not in text
