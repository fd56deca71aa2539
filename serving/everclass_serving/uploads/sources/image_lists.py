"""Plain lists, as ImageNet, Food-101, SageMaker, Pascal VOC and CUB-200 have them."""

import re

from everclass_core.split_names import is_plain_split
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.label_table import read_lines
from everclass_serving.uploads.sources.listing import Document, Listing, Row
from everclass_serving.uploads.sources.values import as_labels

_FILE_FIRST = re.compile(r"(.+?\.\w{3,4})\s+(.+)")
_NUMBERS = re.compile(r"(^|\s)-?\d+(\.\d+)?(\s|$)")
_CUB_FILES = ("images.txt", "image_class_labels.txt", "train_test_split.txt")


def read_image_list(document: Document) -> Listing | None:
    """A file and then its class, with spaces between them. A file alone only gives its split."""
    whole = {x: x.strip('"') for _, x in document.lines if not re.match(r"\d+\s|.*\t", x)}
    alone = {x: [file] for x, file in whole.items() if document.images.knows(file)}
    alone |= {x: [file] for x, file in whole.items() if alone and names.is_image_name(file)}
    lines = [(number, alone.get(line) or _cells(document, line)) for number, line in document.lines]
    if listing := read_lines(document, "image list", lines):
        listing.indexed = True
    return listing


def _cells(document: Document, line: str) -> list[str]:
    """A file's name and a class's name may each hold spaces."""
    found = _FILE_FIRST.fullmatch(line[:2000])
    if not found or not names.is_image_name(found[1]) or re.match(r"\d+\s+\S+/", line):
        return line.split()
    if not document.images.knows(found[1]) and any(map(document.images.knows, found[1].split())):
        return line.split()
    rest = found[2].split()
    several = _NUMBERS.search(found[2]) or (len(rest) > 1 and is_plain_split(rest[-1]))
    return [found[1], *(rest if several else [found[2]])]


def read_lst(document: Document) -> Listing | None:
    """An index, a class's number and a path. Several numbers mark the classes with 1 and 0."""
    listing = Listing("SageMaker list", [], indexed=True)
    for number, line in document.lines if document.suffix == ".lst" else ():
        cells = [each.strip() for each in line.split("\t" if "\t" in line else None)]
        if len(cells) < 3 or not all(map(_NUMBERS.fullmatch, cells[:-1])):
            return None
        values = [float(each) for each in cells[1:-1]]  # im2rec writes 3.000000
        if len(values) > 1:
            if not set(values) <= {0, 1}:
                listing.problem = document.unread("marks boxes: export labels of whole images")
            values = [at for at, value in enumerate(values) if value and not listing.problem]
        listing.rows.append(Row(number, cells[-1], as_labels(values)))
    return listing if listing.rows else None


def read_voc(document: Document) -> Listing | None:
    """Reads VOC: `ImageSets/Main/pear_val.txt` has 1 after each image of a pear, else -1 or 0."""
    label, _, split = document.path.stem.rpartition("_")
    if document.path.parts[-3:-1] != ("ImageSets", "Main") or not label:
        return None
    lines = [(number, line.rsplit(None, 1)) for number, line in document.lines]
    rows = [
        Row(number, cells[0], (label,) if cells[1:] == ["1"] else (), split.replace("trainval", ""))
        for number, cells in lines
    ]
    return Listing("Pascal VOC", rows, additive=True, labels_optional=True)


def read_cub(document: Document) -> Listing | None:
    """Three files that give each image's number its path, its class and 1 if it is for training."""
    if document.path.name not in _CUB_FILES:
        return None
    texts = (document.text_of(document.path.with_name(name)) for name in _CUB_FILES)
    files, classes, flags = (dict(re.findall(r"(?m)^(\d+)[ \t]+(.*\S)", text)) for text in texts)
    splits = {key: {"1": "train", "0": "test"}.get(flag, "") for key, flag in flags.items()}
    rows = [
        Row(line, files.get(key, key), (label,), splits.get(key, ""))
        for line, (key, label) in enumerate(classes.items(), 1)
        if document.path.name == "image_class_labels.txt"
    ]
    return Listing("CUB-200", rows, indexed=True) if files and classes else None
