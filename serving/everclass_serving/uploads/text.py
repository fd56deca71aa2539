"""From the bytes of names and label files to text, noting where an encoding was assumed."""

import codecs
from contextlib import suppress

from bs4 import UnicodeDammit

from everclass_core.api.receipts import UploadWarning
from everclass_core.errors import Invalid


class Decoder:
    """Reads Unicode as such and the rest in `encoding`, since one upload may mix both."""

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = _known(encoding) if encoding else None
        self.assumed: dict[str, str] = {}
        """The encoding of each thing that was read in one that nobody named."""

    def text(self, what: str, data: bytes, usual: str = "cp1252") -> str:
        found = UnicodeDammit(data, user_encodings=["utf-8", self._encoding or usual])
        if (used := found.original_encoding) and used != self._encoding and "utf" not in used:
            self.assumed[what] = used
        return found.unicode_markup or ""

    @property
    def warnings(self) -> list[UploadWarning]:
        advice = "If labels look garbled, give `encoding`, such as gbk, shift_jis or cp1251."
        return [
            UploadWarning(code="encoding", message=f"{what} was read as {used}. {advice}")
            for what, used in self.assumed.items()
        ]


def _known(encoding: str) -> str:
    with suppress(LookupError, ValueError):
        b"a".decode(name := codecs.lookup(encoding).name, "replace")  # some are not for text
        if "escape" not in name and name != "utf-7":  # these can make lone surrogates
            return name
    raise Invalid("bad_encoding", f"{encoding!r} is no known encoding: give one such as gbk.")
