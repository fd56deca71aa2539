"""Files that name the classes, for labels that are numbers."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from everclass_core.errors import Invalid
from everclass_core.labels import trim
from everclass_core.split_names import split_of, words
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.label_table import split_cells
from everclass_serving.uploads.sources.listing import Document
from everclass_serving.uploads.sources.values import as_text, whole_number

_FILE_WORD = re.compile(r"class(es)?|synsets?|categories|\w*names?|labels?|\w*map(ping)?|wnids")
_NO_NAME = re.compile(r"(?i)|#(?!\d).*|//.*|(class|label|category)(es|s|[ _]?names?)?|names?")
_NUMBER = re.compile(r"\d{1,9}")


class ClassNames(NamedTuple):
    document: Document
    by_number: dict[int, str]
    positional: bool  # it writes no numbers, so they may start at 0 or at 1

    def naming(self, numbers: Collection[str]) -> dict[str, str] | None:
        """A name for each number, or None if it lacks any."""
        if not all(map(_NUMBER.fullmatch, numbers)) or {*numbers} <= {*self.by_number.values()}:
            return None
        for number, name in self.by_number.items() if self.positional else ():
            if _NO_NAME.fullmatch(name) and not (number and name[:1].isalpha()):
                raise self._unclear(f"line {number + 1} ({name!r}) may or may not be a class")
        for first in (0, 1) if self.positional else (0,):
            if all(int(each) - first in self.by_number for each in numbers):
                naming = {each: self.by_number[int(each) - first] for each in numbers}
                if len({*naming.values()}) < len({*map(int, numbers)}):
                    raise self._unclear("it gives several classes one name")
                return naming
        return None

    def _unclear(self, cause: str) -> Invalid:
        return self.document.ambiguous(f"{cause}: write a number and a name on each line")


def read_class_names(document: Document) -> ClassNames | None:
    name = document.sheet or document.path.stem
    if document.suffix != ".names" and not any(map(_FILE_WORD.fullmatch, words(name))):
        return None
    rows = _json_rows(document.json) if document.suffix in names.JSON else _text_rows(document)
    if positional := all(len(row) == 1 for row in rows):
        by_number = {at: row[0] for at, row in enumerate(rows)}
    else:
        rows = rows if any(map(_NUMBER.fullmatch, rows[0])) else rows[1:]  # a header
        numbers = [next(filter(_NUMBER.fullmatch, row), "") for row in rows]
        texts = [next((x for x in row if not _NUMBER.fullmatch(x)), "") for row in rows]
        # `1,pear` labels 1.jpg, unless the file's name says that it is about classes.
        about_images = {*words(name)} <= {"label", "labels", "class"} or split_of(name)
        if not all(numbers + texts) or (about_images and any(map(document.images.knows, numbers))):
            return None
        by_number = dict(zip(map(int, numbers), texts, strict=True))
    # A few classes may have a picture that is named after them.
    images = sum(_names_an_image(document, each) for each in by_number.values())
    allowed = 0 if names.promises_labels(document.path) else (len(rows) - 1) // 2
    fits = len(by_number) == len(rows) > 0 and images <= allowed
    return ClassNames(document, by_number, positional) if fits else None


def _names_an_image(document: Document, text: str) -> bool:
    cells, knows = re.split(r'[\s,;|"]+', text.strip('"')), document.images.knows
    is_known = not text.isdecimal() and (knows(text) or knows(cells[0]))
    return is_known or any(map(names.is_image_name, cells))


def _text_rows(document: Document) -> list[list[str]]:
    lines = [line for _, line in document.lines]
    if not lines or document.suffix == ".xml":
        return []
    if all(re.match(r"n\d{8} ", line) for line in lines):
        return [[line[:9]] for line in lines]  # as ImageNet's folders are called
    for delimiter in ",;\t":
        rows = [[*map(whole_number, x)] for _, x in split_cells("\n".join(lines), delimiter)]
        if rows and all(len(row) > 1 for row in rows) and any(map(_NUMBER.fullmatch, rows[-1])):
            return rows
    if all(pairs := [re.fullmatch(r"(\d+):?\s+(.+)", line) for line in lines]):
        return [list(each.groups()) for each in pairs if each]
    ends = [line.rsplit(None, 1) for line in lines]  # `class 1` and `class 2` are only names
    if len({x[0] for x in ends if x[1:] and x[1].isdecimal()}) == len(ends):
        return ends
    if document.suffix in names.TABLES and re.search("[,;\t]", lines[0]):
        return []
    return [[trim(line).strip('"')] for line in document.text.rstrip().split("\n")]


def _json_rows(value: Any) -> list[list[str]]:
    match value:
        case {"id2label": inner} | {"classes": inner} if len(value) <= 2 and "labels" not in value:
            value = inner
    if isinstance(value, dict) and all(isinstance(x, str | int) for x in value.values()):
        return [[as_text(key), as_text(each)] for key, each in value.items()]
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return [[as_text(each)] for each in value] if is_list else []
