"""Telling a JPEG that lacks only its end marker, as cameras' streams give, from one that is cut."""

import hashlib
import io
import re

from PIL import Image

END_MARKER = b"\xff\xd9"

# Components, each with its tables; the first and last coefficient; the bits before and after.
_SCAN_HEADER = re.compile(rb"\xff\xda\0[\x08\n\x0c\x0e]([\1-\4])")
# Coded data that is not all zeros, also after each restart marker that a decoder may wait for.
_FILLER = b"".join(b"\xa5\x5a\xc3\x96" * 8 + bytes([0xFF, 0xD0 + n]) for n in [*range(8), 0])


def ends_in_last_scan(data: bytes, bands: int) -> bool:
    """Whether no end marker follows the scans, and those begun would give every coefficient."""
    tail, finished = data.rpartition(END_MARKER)[2], 0  # a thumbnail has a marker of its own
    for scan in _SCAN_HEADER.finditer(tail):
        components = scan[1][0]
        at = scan.end() + 2 * components
        first, last, bits = tail[at : at + 3].ljust(3, b"\1")
        if bits % 16 == 0:
            finished += components * (last - first + 1)
    return finished == 64 * bands


def last_scan_is_whole(data: bytes) -> bool:
    """Whether the pixels stay the same whatever follows. A decoder reads on where data lacks."""
    data = data.removesuffix(END_MARKER[:1])
    return _digest(data + END_MARKER) == _digest(data + _FILLER + END_MARKER)


def _digest(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        return hashlib.sha256(image.tobytes()).digest()
