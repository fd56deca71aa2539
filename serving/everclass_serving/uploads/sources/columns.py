"""What a table's columns mean: which holds the labels, and which the split."""

import re
from collections.abc import Iterable, Sequence

from everclass_core.labels import label_look
from everclass_core.split_names import is_plain_split, split_of, words
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.listing import OR_FOLDERS, Document, Listing, Row
from everclass_serving.uploads.sources.values import labels_in_cell, whole_number

Line = tuple[int, list[str]]
"""A line's number and its cells."""

# Headings are compared by their letters alone. One that says `label` beats one that suggests it.
_SAYS_LABEL = re.compile("labels?|class|classname|category")
_SUGGESTS_LABEL = re.compile(
    "(label|class|category)(name|id|idx|index)|(class|true)label|classes|target|groundtruth|"
    "choices?|species|breed|variety|diagnosis|dx"
)
_SAYS_CORRECTED = re.compile(
    "(correct|final|new|true|fixed|revised|verified|reviewed|re)(ed|ion)?(label|class|category)|"
    "(label|class|category)(corrected|final|new|true|fixed)|correct(ed|ion)|groundtruth"
)
_NEVER_LABELS = re.compile(
    "unnamed|id|idx|index|n|no|text|caption|prompt|description|notes?|comments?|url|licen[sc]e|"
    "width|height|size|bytes|date|time|timestamp|sha|md|hash|checksum|bbox|objects|fold|pred.*|"
    "encodedpixels|annotationid|annotator|leadtime|createdat|updatedat|agreement"
)
_SPLIT_HEADINGS = re.compile("(data)?(split|set)|subset|usage|mluse|partition|phase")
_SPLIT_FLAG = re.compile("is(train|training|val|valid|validation|test)(image|img)?")
_FLAGS = {"1": True, "true": True, "0": False, "false": False, "": False}
_ROWS_TO_JUDGE_BY = 20


def cell(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def pairs_off(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Whether each value of one always goes with the same value of the other, and no third."""
    pairs = set(zip(ours, theirs, strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


class _Column:
    def __init__(self, at: int, header: list[str], lines: list[Line]) -> None:
        self.number, self.heading = str(at + 1), cell(header, at)
        self.name, self.key = self.heading or self.number, "".join(words(self.heading))
        self.cells = [cell(cells, at) for _, cells in lines]
        self.values = set(self.cells) - {""}
        self.is_numeric = all(re.fullmatch(r"-?\d+([.,]\d+)?", each) for each in self.values)
        self.flags = {x: _FLAGS.get(whole_number(x).lower()) for x in {"", *self.values}}
        self.is_flag = None not in self.flags.values()
        self.may_label = bool(self.values and (self.heading or not header))
        self.may_label &= not _NEVER_LABELS.fullmatch(self.key)


class LabelTable:
    """Takes the split and the labels out of a table's columns, and leaves them in `listing`."""

    def __init__(
        self, document: Document, format: str, header: list[str], lines: list[Line], files_at: int
    ) -> None:
        self._document, self._has_header = document, bool(header)
        width = max(len(header), *(len(cells) for _, cells in lines))
        columns = [_Column(at, header, lines) for at in range(width)]
        self._files = columns.pop(files_at).cells
        self._columns = columns = [each for each in columns if each.heading or each.values]
        wanted = label_look(document.label_column or "")
        asked = [x for x in columns if wanted and label_look(x.heading) == wanted]
        self._asked = asked or [each for each in columns if each.number == wanted]
        # Label Studio has a row for each annotator.
        self._from_label_studio = additive = any(each.key == "annotationid" for each in columns)
        self.listing = Listing("Label Studio" if additive else format, [], additive=additive)
        splits = self._take_splits() or [""] * len(lines)
        self.listing.labels_optional = not columns
        labels = (self._take_labels() if columns else None) or [()] * len(lines)
        self.listing.ignored_columns = [each.name for each in self._columns]
        self.listing.rows = list(map(Row, (line for line, _ in lines), self._files, labels, splits))

    def _take_splits(self) -> list[str] | None:
        for column in self._columns:
            if column in self._asked or _SAYS_LABEL.fullmatch(column.key):
                continue
            known = set(filter(is_plain_split, column.values))
            unknown = {value for value in column.values - known if value.lower() != "unassigned"}
            headed = column.key == "split" or (known and _SPLIT_HEADINGS.fullmatch(column.key))
            if (flag := _SPLIT_FLAG.fullmatch(column.key)) and column.is_flag:
                other = "test" if split_of(flag[1]) == "train" else "train"
                splits = [flag[1] if column.flags[each] else other for each in column.cells]
            elif headed or (known and not unknown and (len(known) > 1 or self._columns[1:])):
                splits = [each if each in known else "" for each in column.cells]
                if unknown:
                    what = f"{min(unknown)!r} in the column {column.name!r} of {self._document}"
                    message = f"{what} is no known split, and was passed over: write train or test."
                    self.listing.doubts.append(("split", message))
            else:
                continue
            self.listing.split_column = column.name
            self._columns.remove(column)
            return splits
        return None

    def _take_labels(self) -> list[tuple[str, ...]] | None:
        candidates, wanted = [x for x in self._columns if x.may_label], self._document.label_column
        if wanted:
            found = self._asked
        elif self._document.path.name == "_classes.csv" and all(x.is_flag for x in self._columns):
            return self._take_one_hot("Roboflow", self._columns)
        elif self._from_label_studio:  # which puts imported columns beside the annotators' own
            found = [each for each in candidates if each.key == "choice"] or candidates
        elif not (found := self._headed()):
            if self._has_header and len(candidates) > 1 and all(x.is_flag for x in candidates):
                ones = zip(*(map(x.flags.get, x.cells) for x in candidates), strict=True)
                if sum(row.count(True) == 1 for row in ones) > len(self._files) / 2:
                    return self._take_one_hot("one-hot table", candidates)
            found, self.listing.guessed = self._by_content(candidates), self._has_header
        if len(found) != 1:
            shown = ", ".join(repr(x.heading) if x.heading else x.name for x in self._columns[:20])
            cause = "it does not say which column holds the labels"
            cause = f"{wanted!r} is none of its columns" if wanted else cause
            advice = f"name one as `label_column`, {OR_FOLDERS}"
            self.listing.problem = self._document.ambiguous(f"{cause} ({shown}): {advice}")
            return None
        self._columns.remove(column := found[0])
        self.listing.column = column.name
        if len(candidates) > 1 and not (wanted or _SAYS_LABEL.fullmatch(column.key)):
            what = f"The labels of {self._document} were taken from the column {column.name!r}"
            message = f"{what}: give `label_column` if another was meant."
            self.listing.doubts.append(("label_column", message))
        labels = {value: labels_in_cell(value) for value in {*column.values, ""}}
        return [labels[each] for each in column.cells]

    def _headed(self) -> list[_Column]:
        for pattern in (_SAYS_LABEL, _SUGGESTS_LABEL):
            if found := [each for each in self._columns if pattern.fullmatch(each.key)]:
                found += (x for x in self._columns if _SAYS_CORRECTED.fullmatch(x.key))
                found = [each for each in dict.fromkeys(found) if each.values] or found[:1]
                # A class's number beside its name says nothing else.
                if len(found) == 2 and pairs_off(found[0].cells, found[1].cells):
                    return [each for each in found if not each.is_numeric]
                return found
        return []

    def _by_content(self, candidates: list[_Column]) -> list[_Column]:
        """The only column or, without a header, the one that goes with the folders or has text."""
        images, near = self._document.images, self._document.path.parent
        found = (images.by_folder(x, near, "") or images.by_name(x, near, "") for x in self._files)
        written = (["", *file.replace("\\", "/").split("/")][-2] for file in self._files)
        folders = [x[0].parent.name if x else own for x, own in zip(found, written, strict=True)]
        if not self._has_header:
            matching = [x for x in candidates if len(x.values) > 1 and pairs_off(x.cells, folders)]
            if matching := [each for each in matching if len(each.values) < len(each.cells)]:
                return [min(matching, key=lambda each: each.is_numeric)]
            return [each for each in candidates if not each.is_numeric] or candidates
        if len(candidates) != 1 or len(candidates[0].values) == len(folders) > _ROWS_TO_JUDGE_BY:
            return []
        # Beside class folders it must agree with them, or it may hold sizes or dates.
        classes = {x for x in set(folders) if x and not (names.is_container(x) or split_of(x))}
        pairs = set(zip(folders, candidates[0].cells, strict=True))
        agree = all(label_look(folder) == label_look(label) for folder, label in pairs if folder)
        return candidates if len(classes) < 2 or agree else []

    def _take_one_hot(self, format: str, columns: list[_Column]) -> list[tuple[str, ...]]:
        self.listing.format = format
        self._columns = [each for each in self._columns if each not in columns]
        classes = [each for each in columns if each.key not in names.NO_LABEL]
        rows = range(len(self._files))
        return [tuple(x.heading for x in classes if x.flags[x.cells[at]]) for at in rows]
