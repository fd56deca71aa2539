"""The interface of a label source: a reader turns a document into a listing, or passes."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from everclass_core.errors import Invalid
from everclass_core.records.catalog import Split
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.finder import ImageFinder
from everclass_serving.uploads.sources.values import objects

OR_FOLDERS = "or give `labels_from=folder` if the folders are the classes"
Doubts = list[tuple[str, str]]
"""Warnings, each a code and a message."""


class ReadingOptions(NamedTuple):
    """What the sender said about the upload."""

    label: str | None
    split: Split | None = None
    label_column: str | None = None
    labels_from: str | None = None
    encoding: str | None = None
    literal_labels: bool = False


class Row(NamedTuple):
    line: int  # or the item's number, in a format that has no lines
    file: str
    labels: tuple[str, ...] = ()
    split: str = ""  # as written, such as VALIDATION
    field: str = ""  # in a format that has labels under several names
    kind: Literal["label", "prediction", "shape"] = "label"


@dataclass
class Listing:
    format: str
    rows: list[Row]
    column: str | None = None
    split_column: str | None = None
    ignored_columns: list[str] = field(default_factory=list)
    guessed: bool = False  # no heading said that `column` holds labels
    indexed: bool = False  # its labels are positions in a list of classes
    additive: bool = False  # several rows may each give an image a label
    labels_optional: bool = False  # it may list images only to give their split
    problem: Invalid | None = None  # why it gives no labels, though it names the images
    doubts: Doubts = field(default_factory=list)


@dataclass
class Document:
    """A file or a sheet that may hold labels, with what a reader needs to know of the upload."""

    path: PurePosixPath
    sheet: str  # empty unless it is one of a workbook's several
    text: str
    text_of: Callable[[PurePosixPath], str]
    images: ImageFinder
    label_column: str | None

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.sheet})" if self.sheet else str(self.path)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @cached_property
    def lines(self) -> list[tuple[int, str]]:
        """Numbered, without empty ones and comments."""
        numbered = enumerate(map(str.strip, self.text.split("\n")), 1)
        return [(number, line) for number, line in numbered if line and not line.startswith("#")]

    @cached_property
    def json(self) -> Any:
        """The document's value, or a list of its lines' values; None if it is no JSON."""
        if self.suffix in names.JSON:
            with suppress(ValueError, RecursionError):
                return json.loads(self.text)
            with suppress(ValueError, RecursionError):
                return [json.loads(line) for _, line in self.lines] or None
        return None

    @property
    def records(self) -> list[tuple[int, dict[str, Any]]]:
        """The document's objects, numbered."""
        return list(enumerate(objects(self.json), 1))

    def ambiguous(self, cause: str) -> Invalid:
        return Invalid("ambiguous_table", f"The label file {self} is ambiguous, as {cause}.")

    def unread(self, cause: str) -> Invalid:
        return Invalid("unread_labels", f"{self} {cause}, {OR_FOLDERS}.")
