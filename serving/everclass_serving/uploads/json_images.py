"""Images as base64 in a JSON body, for callers that cannot send bytes."""

import binascii
import codecs
import re
from typing import Any

from pydantic import BaseModel, Field

from everclass_core.errors import Invalid
from everclass_serving.http.validation import parse_json

MAX_NAME_LENGTH = 1024

_SHAPE = 'Send {"images": [BASE64, ...]}, where an item may also be {"name", "data"}.'
_PLAIN = bytes.maketrans(b"-_", b"+/")
_BASE64_START = re.compile(rb"data:[\w/+.-]*;base64,|[\w+/-]{60}")


class _NamedImage(BaseModel):
    name: str | None = Field(default=None, max_length=MAX_NAME_LENGTH)
    data: str


class _JsonImages(BaseModel):
    images: list[str | _NamedImage] = Field(default=[], fail_fast=True)
    image: str | _NamedImage | None = None
    top_k: int | None = Field(default=None, ge=1)
    classes: list[str] | None = Field(default=None, fail_fast=True)


_TEXT = {"type": "string", "description": "An image file in base64, or as a data URL."}
_NAMED = {
    "title": "NamedImage",
    "type": "object",
    "properties": {"name": {"type": "string"}, "data": _TEXT},
    "required": ["data"],
}
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "images": {"type": "array", "items": {"anyOf": [_TEXT, _NAMED]}},
        "image": _TEXT,
        "top_k": {"type": "integer", "minimum": 1},
        "classes": {"type": "array", "items": {"type": "string"}},
    },
}


def is_json(body: bytes) -> bool:
    """Whether it starts as JSON and no image does. Clients often state a wrong Content-Type."""
    return body[:256].removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def is_base64(data: bytes) -> bool:
    """Whether it starts as a file in base64 does, and no image."""
    return bool(_BASE64_START.match(data[:256]))


def json_images(body: bytes) -> tuple[list[tuple[str, bytes]], dict[str, Any]]:
    """The named images, and the other fields that are set."""
    parsed = parse_json(_JsonImages, body, _SHAPE)
    items = {"image": parsed.image} if parsed.image is not None else {}
    items |= {f"image-{at}": item for at, item in enumerate(parsed.images)}
    named = [
        (name, item) if isinstance(item, str) else (item.name or name, item.data)
        for name, item in items.items()
    ]
    fields = parsed.model_dump(include={"top_k", "classes"}, exclude_none=True)
    return [(name, from_base64(name, text.encode())) for name, text in named], fields


def from_base64(name: str, text: bytes) -> bytes:
    if text.startswith(b"data:"):
        text = text.partition(b",")[2]
    # `base64` wraps its lines, and the alphabet for URLs has two other signs and no padding.
    text = text.translate(_PLAIN, b" \r\n")
    try:
        return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
    except ValueError:
        raise Invalid(
            "bad_image", f"{name}: it is not base64. Encode the file itself; URLs are not read."
        ) from None
