"""What an upload's names and label tables say about each image: its label, and its split."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from everclass_core.errors import Invalid
from everclass_core.labels import label_identity
from everclass_core.records import Skipped
from everclass_serving.uploads.label_table import FileFinder, LabelTable, read_label_table

_TRAINING = {"train", "training"}
_HELD_OUT = {"val", "valid", "validation", "test", "testing"}


class Layout:
    def __init__(
        self, paths: Collection[PurePosixPath], texts: Mapping[PurePosixPath, bytes]
    ) -> None:
        """`texts` are the files that may be label tables, and `paths` all others."""
        self.tables: dict[PurePosixPath, LabelTable] = {}
        self._listed: dict[PurePosixPath, str] = {}
        self._folder_of: dict[str, PurePosixPath] = {}
        everything = FileFinder(paths if texts else ())
        for place, data in texts.items():
            # With train/labels.csv and test/labels.csv, each speaks of its own folder.
            below = [path for path in paths if path.is_relative_to(place.parent)]
            files = FileFinder(below) if below and len(below) < len(paths) else everything
            if table := read_label_table(str(place), data, files):
                self._add(place, table)
        # A lone test/ may be a wrapper's name; beside train/ it is a split.
        self._has_splits = any(self._split_folders(path) & _TRAINING for path in paths)

    @property
    def unmatched(self) -> list[Skipped]:
        return [row for table in self.tables.values() for row in table.unmatched]

    def label(self, path: PurePosixPath) -> str:
        if self.tables:
            if not self._listed.get(path):
                names = " or ".join(map(str, self.tables))
                raise Invalid("no_label", f"it has no label in {names}: give it one there")
            return self._listed[path]
        if path.parent.name in ("", ".."):
            raise Invalid(
                "no_label", "it has no label: put it in a folder named after its class, or give one"
            )
        return path.parent.name

    def is_test(self, path: PurePosixPath) -> bool:
        folders = self._split_folders(path)
        return self._has_splits and bool(folders & _HELD_OUT) and not folders & _TRAINING

    def check_one_parent(self, label: str, path: PurePosixPath) -> None:
        first = self._folder_of.setdefault(label_identity(label), path.parent)
        if not self.tables and self._above(first) != self._above(path.parent):
            raise Invalid(
                "ambiguous_label",
                f"{first}/ and {path.parent}/ would merge into one class. Rename one if they "
                "differ, or upload them separately.",
            )

    def _add(self, place: PurePosixPath, table: LabelTable) -> None:
        for path, label in table.labels.items():
            if label_identity(self._listed.setdefault(path, label)) != label_identity(label):
                raise Invalid(
                    "ambiguous_table",
                    f"{place} and another table give {path} different labels: keep one.",
                )
        self.tables[place] = table

    def _split_folders(self, path: PurePosixPath) -> set[str]:
        """An image's own folder is its class, even if called `train`, unless a table labels it."""
        folders = path.parent.parts if self.tables else path.parent.parent.parts
        named = [name for name in map(str.lower, folders) if name in _TRAINING | _HELD_OUT]
        return set(named[-1:])  # the innermost, since a wrapper may be called `test`

    def _above(self, folder: PurePosixPath) -> list[str]:
        splits = _TRAINING | _HELD_OUT if self._has_splits else set()
        return [name for name in folder.parent.parts if name.lower() not in splits]
