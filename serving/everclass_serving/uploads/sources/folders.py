"""Labels and splits from the names of folders, and labels from the names of files."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import Literal

from everclass_core.errors import Invalid
from everclass_core.labels import label_look
from everclass_core.records.catalog import Split
from everclass_core.split_names import is_plain_split, split_of, split_word, words
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.listing import Doubts

Folder = tuple[str, ...]
Kind = Literal["name", "train", "test", "container", "aside"]

_CHOICES = (
    "give `labels_from=folder` to label each image by the folder that holds it, `top-folder` by "
    "the outermost, or `path` by all of them"
)
_OCCASION = re.compile(
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|(19|20)\d\d([-_. ]?\d\d){0,2}|"
    r"(day|week|session|batch|cam|camera|take|run|video|clip|part|scan|patient)[-_ ]?\d+",
    re.IGNORECASE,
)
_NO_CLASSES = names.MASKS | names.ILLUSTRATIONS
_COUNTER = "0123456789()._- "


class Folders:
    """The tree of an upload's images, in which each folder is a split, a container or a name."""

    def __init__(self, images: Iterable[PurePosixPath], doubts: Doubts) -> None:
        self._doubts = doubts
        self._counts = Counter(path.parts[:-1] for path in images)
        self._children: dict[Folder, set[str]] = defaultdict(set)
        for folder in self._counts:
            for depth, name in enumerate(folder):
                self._children[folder[:depth]].add(name)
        self._split_words: dict[Folder, set[str]] = defaultdict(set)
        for name in set().union(*self._children.values()):
            if word := split_word(name):
                self._split_words[_besides(name, word)].add(word)
        self._wrapper = names.common(*self._counts)
        self._kinds: dict[Folder, Kind] = {}
        self._unclear: list[Folder] = []
        self._classes: set[str] = set()
        for parent in sorted(self._children, key=lambda x: (len(x), "test" in map(split_of, x))):
            self._sort_children(parent)

    def split_folder(self, folder: Folder) -> Folder:
        """The innermost, since a wrapper may be called `test`. Empty if there is none."""
        while folder and self._kinds.get(folder) not in ("train", "test"):
            folder = folder[:-1]
        return folder

    def split(self, folder: Folder) -> Split | None:
        return split_of("".join(self.split_folder(folder)[-1:]))

    def labels(self, folders: Collection[Folder], choice: str | None) -> dict[Folder, str]:
        """The class of each folder that has one. Without a choice, only if that is clear."""
        if choice == "folder":
            self._kinds |= dict.fromkeys(folders, "name")  # so none of them is a split
            return {folder: folder[-1] for folder in folders if folder and folder[-1] not in "../"}
        chains = self._without_wrappers(folders, choice)
        if choice is None:
            self._check(chains)
        part = {"path": slice(None), "top-folder": slice(1), None: slice(-1, None)}[choice]
        return {folder: "/".join(chain[part]) for folder, chain in chains.items()}

    def _sort_children(self, parent: Folder) -> None:
        children = self._children[parent]
        splits = set(map(split_word, children)) - {""}
        kinds = {name: self._by_name((*parent, name), len(splits) > 1) for name in children}
        leaves = {name for name in children if (*parent, name) in self._counts}
        among_classes = any(kinds[name] == "name" for name in leaves)
        beside_a_split = any(kinds[name] == "train" for name in children - leaves)
        in_a_split = bool(self.split_folder(parent))
        for name, kind in kinds.items():
            folder = (*parent, name)
            # Beside `car` and `bus`, `train` is a class too.
            if name in leaves and kind != "name" and "".join(words(name)) not in names.NO_LABEL:
                if among_classes and not beside_a_split:
                    if kind == "test" and not in_a_split:
                        self._unclear.append(folder)
                    else:
                        kind = "name"
                elif in_a_split and name in self._classes:
                    kind = "name"
            elif name == "unknown" and len(children) == 1 and self.split(parent) == "test":
                kind = "name" if name in self._classes else "aside"  # Keras needs some folder
            if kind == "name" and name in leaves:
                self._classes.add(name)
            self._kinds[folder] = kind

    def _by_name(self, folder: Folder, beside_other_splits: bool) -> Kind:
        name = folder[-1]
        word, split = split_word(name), split_of(name)
        if word and split:
            paired = len(self._split_words[_besides(name, word)]) > 1  # seg_train and seg_test
            holds_folders = beside_other_splits and folder in self._children
            if is_plain_split(name) or paired or holds_folders:
                return split
        if names.is_container(name):
            return "container"
        aside = "".join(words(name)) in names.NO_LABEL or name.lower() in _NO_CLASSES
        aside |= words(name)[-1:] == ("pred",) and words(name)[:-1] in self._split_words
        is_wrapper = folder == self._wrapper[: len(folder)] and folder in self._children
        return "aside" if aside and not is_wrapper else "name"

    def _chain(self, folder: Folder) -> Folder:
        """The names on its path that may be a class's."""
        kinds = [self._kinds[folder[: depth + 1]] for depth in range(len(folder))]
        chain = (name for name, kind in zip(folder, kinds, strict=True) if kind == "name")
        return () if "aside" in kinds else tuple(chain)

    def _below_split(self, folder: Folder) -> Folder:
        split = self.split_folder(folder)
        return self._chain(folder)[len(self._chain(split)) :] if split else ()

    def _without_wrappers(
        self, folders: Collection[Folder], choice: str | None
    ) -> dict[Folder, Folder]:
        chains = {folder: chain for folder in folders if (chain := self._chain(folder))}
        above = {chain[:depth] for chain in chains.values() for depth in range(len(chain))}
        # In set/test/1.jpg beside set/train/pear/, `set` is no class.
        chains = {
            folder: chain
            for folder, chain in chains.items()
            if chain not in above or self._kinds[folder] == "name" or self._below_split(folder)
        }
        wrapper = names.common(*chains.values())
        if len(set(chains.values())) == 1:
            named = [x for x in chains if self._kinds[x] == "name" or self._below_split(x)]
            return dict.fromkeys(named, wrapper[-1:])
        loose = [folder for folder, chain in chains.items() if chain == wrapper]
        tops = {chain[len(wrapper)] for chain in chains.values() if chain != wrapper}
        strays, total = (sum(self._counts[x] for x in each) for each in (loose, chains))
        # A cover picture beside class folders is not a class, but many pictures may be.
        if loose and (choice or len(tops) < 2 or strays >= (total - strays) / len(tops)):
            wrapper = wrapper[:-1]
        return {x: chain[len(wrapper) :] for x, chain in chains.items() if chain != wrapper}

    def _check(self, chains: dict[Folder, Folder]) -> None:
        if self._unclear and chains:
            cause = f"{_shown(self._unclear[0])} may be a class or hold images without labels"
            raise _ambiguous(cause, "leave it out, or give `labels_from=folder` if it is a class")
        first: dict[str, Folder] = {}
        by_chain = {chain: folder for folder, chain in chains.items()}
        for folder, chain in chains.items():
            other = first.setdefault(label_look(chain[-1]), folder)
            if chains[other][:-1] != chain[:-1]:
                raise _ambiguous(f"{_shown(other)} and {_shown(folder)} would merge into one class")
            for outer in filter(None, (by_chain.get(chain[:at]) for at in range(1, len(chain)))):
                raise _ambiguous(f"{_shown(folder)} may be a class, or a part of {_shown(outer)}")
        self._check_nesting(chains)
        outside = [folder for folder in chains if not self.split_folder(folder)]
        if outside and any(self.split(folder) == "train" for folder in chains):
            message = f"{_shown(outside[0])} lies outside the splits, and was taken for a class."
            self._doubts.append(("folders", message))

    def _check_nesting(self, chains: dict[Folder, Folder]) -> None:
        """Refuses unclear nesting: the class is the inner of fruit/pear/, the outer of
        pear/monday/."""
        nested = {y: x for x, y in chains.items() if len(y) > 1 and len(self._below_split(x)) != 1}
        if not nested:
            return
        example = _shown(next(iter(nested.values())))
        occasions = sum(bool(_OCCASION.fullmatch(chain[-1])) for chain in nested)
        if occasions >= len(nested) / 2 or len({chain[0] for chain in nested}) == len(nested):
            raise _ambiguous(f"In {example} either folder may be the class")
        cause = f"Folders are nested, as in {example}, and the innermost were taken for the classes"
        self._doubts.append(("folders", f"{cause}: else give `labels_from=top-folder` or `path`."))


def label_in_name(path: PurePosixPath) -> str:
    """Takes `pear` from pear.12.jpg, pear_12.jpg or pear (12).jpg."""
    wordnet_id = re.match(r"n\d{8}(?=_\d)", path.stem)
    return wordnet_id[0] if wordnet_id else path.stem.rstrip(_COUNTER)


def labels_in_names(images: Collection[PurePosixPath]) -> list[str]:
    """The labels that file names seem to hold: several, and each of several images."""
    counts = Counter(map(label_in_name, images))
    cameras = {"img", "dsc", "dscn", "dscf", "pxl", "image", "photo", "screenshot", "frame"}
    found = [x for x, n in counts.items() if n > 1 and len(x) > 2 and x.lower() not in cameras]
    found = found or [label for label in counts if re.match(r"n\d{8}", label)]
    return sorted(found) if len(found) > 1 and len(found) >= len(counts) - 1 else []


def _besides(name: str, word: str) -> Folder:
    return tuple(each for each in words(name) if each != word)


def _shown(folder: Folder) -> str:
    return f"{PurePosixPath(*folder)}/"


def _ambiguous(cause: str, advice: str = _CHOICES) -> Invalid:
    return Invalid("ambiguous_label", f"{cause}: {advice}.")
