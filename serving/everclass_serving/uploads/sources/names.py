"""What the names of files and folders usually mean."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from everclass_core.imaging.decoding import SUFFIXES as SUFFIXES
from everclass_core.split_names import CONTAINER, is_plain_split, split_word, words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TABLES = _set(".csv .tsv .xlsx")
JSON = _set(".json .jsonl .ndjson .manifest")
DOCUMENTS = TABLES | JSON | _set(".txt .lst .list .names .xml")
ARCHIVES = _set(".zip .tar .tgz .gz .bz2 .xz .7z .rar")
UNREAD_TABLES = _set(".xls .ods .numbers .parquet .arrow .feather .mat .npy .pkl .yaml .yml")
LIKELY_TABLES = TABLES | _set(".jsonl .xls .ods .parquet .mat")

_LABEL_WORD = re.compile("(image|train)?labels?|annotations?|annos|(ground)?truth|gt|manifest")
MASKS = _set("mask masks trimaps annotations segmentations segmentationclass segmentationobject")
ILLUSTRATIONS = _set("example examples docs doc assets figures pred predict prediction predictions")
NO_LABEL = _set("unlabeled unlabelled nolabel unsorted unannotated")


def common(*paths: Sequence[str]) -> tuple[str, ...]:
    """The names with which all of the paths begin."""
    return tuple(x[0] for x in takewhile(lambda x: len(set(x)) == 1, zip(*paths, strict=False)))


def is_container(name: str) -> bool:
    """Whether a folder's name says only that it holds images."""
    found = set(words(name)) - {"set"}
    return name in ("/", "..") or (bool(found) and all(map(CONTAINER.fullmatch, found)))


def is_reserved(name: str) -> bool:
    """Whether a folder of that name might be taken for something other than a class."""
    special = NO_LABEL | MASKS | ILLUSTRATIONS
    named = "".join(words(name)) in special or not special.isdisjoint(words(name))
    return named or is_container(name) or bool(split_word(name))


def is_image_name(text: str) -> bool:
    return text[text.rfind(".") :].lower() in SUFFIXES


def speaks_of_labels(name: str) -> bool:
    return any(map(_LABEL_WORD.fullmatch, words(name)))


def promises_labels(path: PurePosixPath) -> bool:
    """Whether a file's name says that it is a label file, whatever it turns out to hold."""
    name = path.name.lower()
    if name.endswith((".lst", ".manifest")) or speaks_of_labels(path.stem):
        return True
    if name in ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv"):
        return True
    return is_plain_split(path.stem) and not name.endswith((".yaml", ".yml"))  # a configuration


def never_labels(path: PurePosixPath) -> str | None:
    """Why a file holds no labels although it may name the images."""
    found = set(words(path.stem))
    is_sample = "sample" in found and found & _set("sub submit solution")
    if is_sample or found & _set("submission submissions samplesubmission"):
        return "a sample submission holds no true labels"
    if found & _set("boxes bbox bboxes landmarks") and not speaks_of_labels(path.stem):
        return "boxes and landmarks are not read"
    if found & _set("readme license licence requirements"):
        return "it is no image and no label file"
    return None
