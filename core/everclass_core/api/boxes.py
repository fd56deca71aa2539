"""A region of an image, and how a request writes it."""

import re

from everclass_core.errors import Invalid

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright image. The last two lie outside it."""

_BOX = re.compile(",".join([r" *([0-9]{1,9})(?:\.0*)? *"] * 4))


def parse_box(text: str) -> Box:
    if found := _BOX.fullmatch(text):
        left, top, right, bottom = map(int, found.groups())
        if left < right and top < bottom:
            return left, top, right, bottom
    raise Invalid(
        "bad_box",
        f"The box {text[:60]!r} is not left,top,right,bottom: give whole pixels from 0 up, with "
        "left < right and top < bottom, such as 0,0,200,100.",
    )
