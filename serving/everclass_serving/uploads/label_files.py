"""Offering each of an upload's documents to the readers, and finding the images that they name."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from everclass_core.records.catalog import Skipped
from everclass_core.split_names import is_plain_split, split_word
from everclass_serving.uploads.contents import Contents
from everclass_serving.uploads.sources import image_lists, json_records, names
from everclass_serving.uploads.sources.class_names import ClassNames, read_class_names
from everclass_serving.uploads.sources.finder import ImageFinder
from everclass_serving.uploads.sources.label_table import read_table
from everclass_serving.uploads.sources.listing import Document, Listing, Row
from everclass_serving.uploads.sources.tools import read_export
from everclass_serving.uploads.sources.workbook import read_sheets
from everclass_serving.uploads.text import Decoder

# Formats that show whose they are come first, and those known only by naming images last.
_MARKED = (read_export, image_lists.read_lst, image_lists.read_voc, image_lists.read_cub)
_JSON = (json_records.read_files_by_class, json_records.read_records)
_TEXT = (read_table, image_lists.read_image_list)
_IMAGE_NAME = re.compile(rf"\w({'|'.join(map(re.escape, names.SUFFIXES))})\b", re.IGNORECASE)


@dataclass
class LabelFile:
    path: PurePosixPath
    name: str
    split: str  # the word for one in its name
    listing: Listing
    rows: list[tuple[PurePosixPath, Row]]
    unmatched: list[Skipped]

    @property
    def labels(self) -> set[str]:
        return {label for _, row in self.rows for label in row.labels}


class LabelFiles:
    """Reads an upload's label files, or those whose name or sheet fits the pattern `wanted`."""

    def __init__(
        self, contents: Contents, decoder: Decoder, label_column: str | None, wanted: str | None
    ) -> None:
        self.read: list[LabelFile] = []
        self.class_names: list[ClassNames] = []
        self.unused: dict[PurePosixPath, str] = {}
        """The documents that were not used, and why."""
        self.failed: list[PurePosixPath] = []  # those of them that were meant to label
        self.doubtful: list[PurePosixPath] = []  # those that may have been
        self.unrelated: set[PurePosixPath] = set()  # those that name no uploaded image
        self._wanted, self._contents, self._decoder = wanted, contents, decoder
        images = ImageFinder(contents.images if contents.documents else ())
        for path, why in contents.unreadable.items():
            if self._is_wanted(path) and not names.never_labels(path):
                self._fail(path, why)
        for path, data in contents.documents.items():
            try:
                is_workbook = path.suffix.lower() == ".xlsx"
                texts = read_sheets(data) if is_workbook else {"": self._text(path)}
            except Exception as error:  # the workbook's reader raises many types
                self._fail(path, f"it cannot be read ({error}), so save it as CSV")
                continue
            for sheet, text in texts.items() or [("", "")]:
                sheet = sheet if len(texts) > 1 else ""
                self._offer(Document(path, sheet, text, self._text, images, label_column))
            if path in self.unused and path not in self.failed:
                decoder.assumed.pop(str(path), None)

    def _text(self, path: PurePosixPath) -> str:
        text = self._decoder.text(str(path), self._contents.documents.get(path, b""))
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _is_wanted(self, path: PurePosixPath, sheet: str = "") -> bool:
        wanted, own = self._wanted, (path.name, str(path), sheet)
        return not wanted or any(x == wanted or fnmatchcase(x, wanted) for x in own)

    def _offer(self, document: Document) -> None:
        path, is_wanted = document.path, self._is_wanted(document.path, document.sheet)
        readers = _JSON if document.suffix in names.JSON else _TEXT * (document.suffix != ".xml")
        is_note = document.suffix in (".txt", ".json", ".xml") and not names.promises_labels(path)
        if (why := names.never_labels(path)) and not (self._wanted and is_wanted):
            self.unused[path] = why
        elif is_wanted and (listing := next(filter(None, (x(document) for x in _MARKED)), None)):
            self._match(document, listing)
        elif is_note and document.images.knows(path.stem) and not self._wanted:
            self.unused[path] = "a file that goes with one image is not read, so export one table"
            is_sure = any(map(names.speaks_of_labels, path.parts[-3:-1]))
            (self.failed if is_sure else self.doubtful).append(path)
        elif class_names := read_class_names(document):
            self.class_names.append(class_names)
        elif not is_wanted:
            self.unused[path] = "`labels_from` names other files"
        elif not document.lines:
            self._fail(path, "it is empty")
        elif listing := next(filter(None, (read(document) for read in readers)), None):
            self._match(document, listing)
        elif document.suffix in names.JSON and document.json is None:
            self._fail(path, "it is not valid JSON", sure=bool(_IMAGE_NAME.search(document.text)))
        else:
            self.unrelated.add(path)
            least = len(document.lines) / 2 if document.suffix == ".txt" else 0  # or it is prose
            what = f"its sheet {document.sheet}" if document.sheet else "it"
            why = f"{what} has no uploaded image's name beside a label, in any known format"
            self._fail(path, why, sure=len(_IMAGE_NAME.findall(document.text)) > max(1, least))

    def _fail(self, path: PurePosixPath, why: str, *, sure: bool = False) -> None:
        self.unused[path] = why
        if sure or self._wanted or names.promises_labels(path):
            self.failed.append(path)
        elif path.suffix.lower() in names.LIKELY_TABLES or "class" in path.stem.lower():
            self.doubtful.append(path)

    def _match(self, document: Document, listing: Listing) -> None:
        path, images, near = document.path, document.images, document.path.parent
        named = (document.sheet, path.stem, near.name if is_plain_split(near.name) else "")
        split = next(filter(None, map(split_word, named)), "").replace("trainval", "")
        file = LabelFile(path, str(document), split, listing, [], [])
        # Rows that give a folder go first, so that fig/1.jpg cannot take pear/1.jpg by its name.
        exact = [images.by_folder(row.file, near, row.split or split) for row in listing.rows]
        taken = {each for paths in exact for each in paths}
        for row, paths in zip(listing.rows, exact, strict=True):
            match paths or images.by_name(row.file, near, row.split or split, taken):
                case []:
                    why = f"no image in the upload is called {row.file!r}"
                    file.unmatched.append(Skipped(name=f"{document}, line {row.line}", reason=why))
                case [one]:
                    file.rows.append((one, row))
                case [one, other, *_]:
                    cause = f"line {row.line} names {row.file}, which may be {one} or {other}"
                    advice = "give its folder and extension too, or `labels_from=folder`"
                    listing.problem = document.ambiguous(f"{cause}: {advice}")
                    file.rows = [(one, Row(row.line, row.file))]
                    break
        if listing.rows and not file.rows:
            self.unrelated.add(path)
            self._fail(path, "it names no uploaded image", sure=document.suffix != ".txt")
            return
        if listing.rows and not (file.labels or listing.problem):
            # It may rightly list only a split, unless its name or its format says otherwise.
            if not listing.labels_optional or names.speaks_of_labels(path.stem):
                listing.problem = document.unread("names images, but labels none: fill it in")
            elif not (split or any(row.split for _, row in file.rows)):
                self.unused[path] = "it names the images and gives them no label"
                self.doubtful.append(path)
        listing.rows = []
        self.read.append(file)
