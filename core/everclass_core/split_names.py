"""The names that people give to training and test data, for the client and the service alike."""

import re
from functools import lru_cache

from everclass_core.records.catalog import Split

_TRAIN = re.compile("train(ing|set|val)?")
_TEST = re.compile("val(id|idate|idation|set)?|dev|test(ing|set)?|eval(uation)?|holdout")
CONTAINER = re.compile(
    "(image|img|photo|picture|dataset|upload)s?|pics|data|files|jpegimages|jpe?g|png|default|all|dcim"
)
_BESIDE_A_SPLIT = re.compile(
    f"{CONTAINER.pattern}|set|split|li?st|obj|final|public|private|labels?"
)


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """Splits a name into words: `trainLabels_2` has `train` and `labels`."""
    return tuple(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


@lru_cache(4096)
def split_word(name: str) -> str:
    """The one word of a name that names a split, or nothing."""
    found = {word for word in words(name) if _TRAIN.fullmatch(word) or _TEST.fullmatch(word)}
    return found.pop() if len(found) == 1 else ""


def split_of(name: str) -> Split | None:
    """The split that a name speaks of. Validation images are test images here."""
    word = split_word(name)
    return None if not word else "train" if _TRAIN.fullmatch(word) else "test"


def is_plain_split(name: str) -> bool:
    """Whether a name says no more than a split: `val2017` and `training_set`, not `test_tube`."""
    word = split_word(name)
    return bool(word) and all(x == word or _BESIDE_A_SPLIT.fullmatch(x) for x in words(name))
