"""Finding the images that a label file means, whose paths may be those of another machine."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from urllib.parse import unquote

from everclass_core.labels import label_identity
from everclass_core.records.catalog import Split
from everclass_core.split_names import is_plain_split, split_of, split_word
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.values import whole_number

_LABEL_STUDIO_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class ImageFinder:
    """Finds an image by its path's end, in any case, and with or without its extension.

    Between images of one name decide the label file's folder, `near`, and the name of its `split`.
    """

    def __init__(self, images: Collection[PurePosixPath]) -> None:
        self._by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[PurePosixPath]] = defaultdict(list)
        for path in dict.fromkeys(images):
            folder = label_identity(path.parent.name)
            # A spreadsheet drops the zeros of 007.
            for name in {*map(label_identity, (path.name, path.stem)), _number(path.stem)} - {""}:
                self._by_name[name].append(path)
                self._by_folder[folder, name].append(path)
        folders = {path.parent for path in images if not _is_mask(path)}
        self._holders = {above for folder in folders for above in (folder, *folder.parents)}

    def knows(self, cell: str) -> bool:
        return any(name in self._by_name for _, name in _spellings(cell))

    def by_folder(self, cell: str, near: PurePosixPath, split: str) -> list[PurePosixPath]:
        """The best of the images that have the cell's name and its innermost folder."""
        for folders, name in _spellings(cell):
            if folders and (found := self._by_folder.get((folders[-1], name))):
                return _best(found, folders, near, split)
        return []

    def by_name(
        self, cell: str, near: PurePosixPath, split: str, taken: Collection[PurePosixPath] = ()
    ) -> list[PurePosixPath]:
        """The best of those that have its name. A file among images speaks only of them."""
        for folders, name in _spellings(cell):
            beside = self._by_folder.get((label_identity(near.name), name), [])
            found = [path for path in beside if path.parent == near] or [
                path
                for path in self._by_name.get(name, [])
                if near not in self._holders or path.parts[: len(near.parts)] == near.parts
            ]
            if found := [path for path in found if not (folders and path in taken)]:
                return _best(found, folders, near, split)
        return []


def _spellings(cell: str) -> Iterator[tuple[list[str], str]]:
    """The folders and the name that a cell may stand for, the most literal first."""
    *folders, name = label_identity(cell).replace("\\", "/").split("/")
    yield [each for each in folders if each != "."], name
    if "%" in cell or "?" in cell:  # a URL, which Label Studio may give a local path as `?d=`
        path = unquote(cell.partition("?d=")[2] or cell.partition("?")[0])
        *folders, name = label_identity(path).replace("\\", "/").split("/")
        yield folders, name
    if _LABEL_STUDIO_PREFIX.match(name):
        yield folders, name[9:]
    if number := _number(name):
        yield folders, number


def _number(name: str) -> str:
    """A key that no name can equal, so that `7` finds 007.jpg only if there is no 7.jpg."""
    digits = whole_number(name)
    return f"/{digits.lstrip('0')}" if digits.isdecimal() else ""


def _best(
    found: list[PurePosixPath], folders: list[str], near: PurePosixPath, split: str
) -> list[PurePosixPath]:
    if written := _split_in(tuple(folders)):
        # test/pear/1.jpg is not train/pear/1.jpg, even if the upload has only the latter.
        found = [path for path in found if _split_in(path.parts[:-1]) in (None, written)]
    if len(found) < 2:
        return found
    word = split_word(split)

    def rank(path: PurePosixPath) -> tuple[int, ...]:
        inward = [label_identity(each) for each in path.parts[-2::-1]]
        return (
            len(names.common(inward, folders[::-1])),
            not _is_mask(path),
            len(names.common(path.parts, near.parts)),
            bool(word) and word in map(split_word, path.parts[:-1]),
            bool(word) and _split_in(path.parts[:-1]) == split_of(split),
        )

    best = max(ranks := list(map(rank, found)))
    return [path for path, each in zip(found, ranks, strict=True) if each == best]


@lru_cache(1024)
def _split_in(folders: tuple[str, ...]) -> Split | None:
    return split_of(next(filter(is_plain_split, folders[::-1]), ""))


def _is_mask(path: PurePosixPath) -> bool:
    return any(name.lower() in names.MASKS for name in path.parts[:-1])
