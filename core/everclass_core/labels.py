"""Labels are Unicode text. Those that differ only in case or in what is unseen name one class."""

import re
import unicodedata
from collections import UserDict
from typing import TypeVar

from everclass_core.errors import Invalid

# Spaces without width, the byte order mark, the soft hyphen and marks of direction: copied text
# brings them along unseen. Joiners and variation selectors are kept, as words and emoji need them.
_STRAY = r"[\s\u00ad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]*"
_LEADING = re.compile(_STRAY)
# The Hangul fillers, the empty Braille cell and the null notehead count as letters or symbols.
_BLANK_SIGNS = "\u115f\u1160\u3164\uffa0\u2800\U0001d159"
# Marks that only choose a letter's form, and so are as unseen as Unicode's format characters.
_SELECTORS = re.compile("[\u034f\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")

T = TypeVar("T")


def clean_label(text: str, max_length: int) -> str:
    """The spelling that is stored and shown."""
    label = trim(unicodedata.normalize("NFC", text))
    if not any(map(_is_visible, label)):
        raise Invalid("bad_label", "the label is empty or invisible: give the class a name")
    if len(label) > max_length:
        raise Invalid(
            "bad_label",
            f"the label is longer than {max_length} characters: "
            "shorten it or raise EVERCLASS_MAX_LABEL_LENGTH",
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise Invalid("bad_label", "the label holds control characters: rename it")
    return label


def label_identity(label: str) -> str:
    """The label without case, which no two classes share."""
    return unicodedata.normalize("NFC", label.casefold())


def label_look(label: str) -> str:
    """A label's identity without unseen characters, and with a plain space for white space."""
    if not label.isascii():
        seen = (x for x in _SELECTORS.sub("", label) if unicodedata.category(x) != "Cf")
        label = "".join(" " if x in _BLANK_SIGNS else x for x in seen)
    return label_identity(" ".join(label.split()))


class ByLabel(UserDict[str, T]):
    """Finds a value by a label's identity or, failing that, by its look.

    A catalog may hold classes that look alike. Each is still found by its own spelling.
    """

    def __init__(self, values: dict[str, T]) -> None:
        self._by_look: dict[str, str] = {}
        super().__init__(values)

    def __setitem__(self, label: str, value: T) -> None:
        self.data[label_identity(label)] = value
        self._by_look.setdefault(label_look(label), label_identity(label))

    def __getitem__(self, label: str) -> T:
        identity = label_identity(label)
        return self.data[identity if identity in self.data else self._by_look[label_look(label)]]

    def __contains__(self, label: object) -> bool:
        return isinstance(label, str) and label_look(label) in self._by_look


def trim(text: str) -> str:
    """Takes white space and unseen characters off the ends."""
    if text.isascii():
        return text.strip()
    return _LEADING.sub("", _LEADING.sub("", text, count=1)[::-1], count=1)[::-1]


def _is_visible(character: str) -> bool:
    category = unicodedata.category(character)
    return category not in ("Cf", "Mn", "Zs", "Zl", "Zp") and character not in _BLANK_SIGNS
