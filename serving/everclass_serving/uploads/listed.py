"""What an upload's label files say together about each image."""

import re
from itertools import zip_longest
from pathlib import PurePosixPath

from everclass_core.api.receipts import LabelSource
from everclass_core.errors import Invalid
from everclass_core.labels import label_look
from everclass_core.split_names import is_plain_split, split_of
from everclass_serving.uploads.label_files import LabelFile, LabelFiles
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.class_names import ClassNames
from everclass_serving.uploads.sources.columns import pairs_off
from everclass_serving.uploads.sources.listing import Doubts
from everclass_serving.uploads.sources.values import whole_number, why_no_label

_KEEP = "give `literal_labels=true` to take such values for classes"


class Listed:
    """Gathers the labels and the splits that label files give."""

    def __init__(self, files: LabelFiles, doubts: Doubts, *, labels: bool, literal: bool) -> None:
        self.labels: dict[PurePosixPath, tuple[str, ...]] = {}
        self.refused: dict[PurePosixPath, str] = {}  # why a value is not taken for a label
        self.covered: set[PurePosixPath] = set()  # named by a file of labels, labelled or not
        self.stated: dict[PurePosixPath, str] = {}  # the split that a column or a field gives
        self.named: dict[PurePosixPath, str] = {}  # the word for a split in a list's name
        self.sources: list[LabelSource] = []
        self._doubts = doubts
        self.labelling = self._labelling(files.read) if labels else []
        self._values = values = {label for each in self.labelling for label in each.labels}
        self._odd = {x: why for x in values if not literal and (why := why_no_label(x, values))}
        for file in files.read:
            listing, count, origin = file.listing, 0, ""
            if labels and file.labels:
                naming, origin = self._naming(file, files.class_names)
                count = self._add_labels(file, naming)
            if labels and (file.labels or listing.problem):
                self.covered.update(path for path, _ in file.rows)
            if self._add_splits(file, strict=labels) or count:
                source = LabelSource(
                    format=listing.format,
                    file=file.name,
                    column=listing.column if count else None,
                    split_column=listing.split_column,
                    ignored_columns=listing.ignored_columns,
                    class_names=origin or None,
                    images=count,
                )
                self.sources.append(source)
        self._doubt_values()

    def _labelling(self, files: list[LabelFile]) -> list[LabelFile]:
        """The files that have labels. Raises a file's problem, unless others show that it has none.

        Beside `train.csv`, a `test.csv` has every column but the label, and a table of sizes none.
        """
        if any(each.labels and not each.listing.guessed for each in files):
            for each in (x for x in files if x.listing.guessed and x.listing.column):
                each.listing.ignored_columns.append(str(each.listing.column))
                each.rows = [(path, row._replace(labels=())) for path, row in each.rows]
        labelled = {path for each in files for path, row in each.rows if row.labels}
        for each in files:
            self._doubts += each.listing.doubts
            if problem := each.listing.problem:
                is_spare = split_of(each.split) == "test" and (labelled or each.listing.column)
                if each.labels or not (is_spare or all(path in labelled for path, _ in each.rows)):
                    raise problem
                message = f"No labels were taken from {each.name}. {problem.message}"
                self._doubts.append(("unread_labels", message))
        return [each for each in files if each.labels]

    def _naming(self, file: LabelFile, lists: list[ClassNames]) -> tuple[dict[str, str], str]:
        """Names for its class numbers, and where they are from."""
        texts = [x for x in file.labels - self._odd.keys() if not whole_number(x).isdecimal()]
        if len(texts) > (len(file.labels) / 2 if lists else 0):  # a stray word leaves them numbers
            return {}, ""
        near = [x for x in lists if x.document.path.parent == file.path.parent]
        peers = (x.labels for x in self.labelling if x.path.parent == file.path.parent)
        values = set().union(*peers) if near else self._values
        numbers = set(filter(str.isdecimal, map(whole_number, values)))
        # Food-101 has the names of its folders in classes.txt, and prettier ones in labels.txt.
        lists = sorted(near or lists, key=lambda each: each.document.path)
        for each in lists:
            if naming := each.naming(numbers):
                if each.positional and {0, len(each.by_number)}.isdisjoint(map(int, numbers)):
                    message = f"Classes were taken to be numbered from 0 in {each.document}."
                    self._doubts.append(("class_names", message))
                for text in sorted({*texts} - {*each.by_number.values()}):
                    self._doubts.append(("class_names", f"{text!r} is not in {each.document}."))
                return naming, str(each.document)
        if lists and not numbers <= {name for x in lists for name in x.by_number.values()}:
            message = f"{lists[0].document} lacks some classes of {file.name}: numbers are kept."
            self._doubts.append(("class_names", message))
        if file.listing.indexed and (naming := _folder_names(self.labelling, numbers)):
            return naming, "folders"
        return {x: x for x in numbers & self._values}, ""

    def _add_labels(self, file: LabelFile, naming: dict[str, str]) -> int:
        """Returns how many images it labels."""
        named = {x: naming.get(whole_number(x), x) for x in file.labels}
        for path, row in file.rows:
            # A folder of the same name shows that the value is a class.
            if odd := [x for x in row.labels if x in self._odd and not _is_in_folder(path, x)]:
                self.refused[path] = f"{odd[0][:80]!r} looks like {self._odd[odd[0]]}"
                continue
            earlier, labels = self.labels.get(path, ()), [named[each] for each in row.labels]
            merged = {label_look(x): x for x in (*reversed(labels), *reversed(earlier))}
            if earlier and len(merged) > len(earlier) and not file.listing.additive:
                cause = f"labels {row.file} {labels[0]!r}, an earlier line {earlier[0]!r}"
                fix = "of different labels keep one, or choose a file with `labels_from`"
                raise Invalid("ambiguous_table", f"{file.name}, line {row.line} {cause}: {fix}.")
            if merged:
                self.labels[path] = tuple(sorted(merged.values()))
        return len({path for path, row in file.rows if row.labels and path not in self.refused})

    def _doubt_values(self) -> None:
        if reasons := sorted(set(self.refused.values())):
            message = f"{', and '.join(reasons[:10])}. Their images are not learned: {_KEEP}."
            self._doubts.append(("odd_labels", message))
        self.refused = {x: f"{why}: correct it, or {_KEEP}" for x, why in self.refused.items()}
        for value in sorted(self._values):
            if len(parts := re.split("[ +&/]+", value)) > 1 and self._values.issuperset(parts):
                message = f"{value!r} was taken for one class, though each part of it is one too."
                self._doubts.append(("odd_labels", message))

    def _add_splits(self, file: LabelFile, *, strict: bool) -> bool:
        """Returns whether it gives any."""
        for path, row in file.rows:
            by, word = (self.stated, row.split) if split_of(row.split) else (self.named, file.split)
            if word and split_of(by.setdefault(path, word)) != split_of(word):
                cause = f"{path} is listed for training and for testing, again in {file.name}"
                advice = "list it once, or choose the lists with `labels_from`, as in `*1.txt`"
                if strict:
                    raise Invalid("ambiguous_split", f"{cause}: {advice}.")
                self._doubts.append(("split", f"{cause}. The first list counts."))
        return any(file.split or row.split for _, row in file.rows)


def _folder_names(files: list[LabelFile], numbers: set[str]) -> dict[str, str]:
    """The classes' names, if each number has a folder of its own, as in Caffe's lists."""
    found = {(y, path.parent.name) for x in files for path, row in x.rows for y in row.labels}
    pairs = [(x, y) for x, y in found if y and not (names.is_container(y) or is_plain_split(y))]
    is_whole = len(numbers) > 1 and numbers <= dict(pairs).keys()
    return dict(pairs) if is_whole and pairs_off(*zip(*pairs, strict=True)) else {}


def _is_in_folder(path: PurePosixPath, label: str) -> bool:
    pairs = zip_longest(path.parent.name, label)  # `_` stands for a sign that no folder can have
    return all(ours == theirs or (ours == "_" and theirs) for ours, theirs in pairs)
