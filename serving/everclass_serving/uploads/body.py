"""Taking a multipart form apart."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import unquote

from python_multipart import MultipartParser
from python_multipart.decoders import Base64Decoder
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from everclass_core.errors import Invalid, TooLarge

MAX_TEXT_FIELDS = 100

_IN_MEMORY_BYTES = 2**20
_READ_BYTES = 64 * 1024
_NOT_TEXT = re.compile(rb"[\x00-\x08]")
_FILE_TYPES = (b"image/", b"text/csv")
_ENCODED_NAME = re.compile(rb"filename\*=\"?utf-8'[\w-]*'([^;\"]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    field: str
    filename: str | None  # None for a text field
    content: IO[bytes]  # open until the next part is asked for


def parts_of(body: IO[bytes], content_type: str, spool_dir: Path | None) -> Iterator[Part]:
    """A form's parts, one at a time; any other body is a single file, whatever it claims to be.

    Large parts wait in `spool_dir`, or in memory without one. Starlette's own form reader keeps all
    parts open at once.
    """
    body.seek(0)
    kind, options = parse_options_header(content_type)
    if not kind.startswith(b"multipart/"):
        yield Part("files", "image", body)
        return
    if not options.get(b"boundary"):
        raise _bad_form("its Content-Type has no boundary")
    form = _Form(spool_dir)
    try:
        parser = form.parser(options[b"boundary"])
        while not form.ended and (chunk := body.read(_READ_BYTES)):
            parser.write(chunk)
            if not (form.begun or form.ended):
                raise _bad_form("it does not start with its boundary")
            while form.finished:
                part = form.finished.pop(0)
                with part.content:
                    yield part
    except FormParserError as error:
        raise _bad_form(str(error)) from error
    if not form.ended:
        raise _bad_form("it ends early")


def _bad_form(why: str) -> Invalid:
    return Invalid("bad_form", f"The multipart form cannot be read ({why}): send it again.")


class _Form:
    def __init__(self, spool_dir: Path | None) -> None:
        self.finished: list[Part] = []
        self.begun = self.ended = False
        self._spool_dir = spool_dir
        self._text_fields = 0
        self._name, self._value = bytearray(), bytearray()
        self._headers: dict[bytes, bytes] = {}
        self._content: IO[bytes]
        self._sink: IO[bytes] | Base64Decoder

    def parser(self, boundary: bytes) -> MultipartParser:
        def write(data: bytes, start: int, end: int) -> None:
            piece = data[start:end]
            # Base64 comes in lines, and its decoder takes none.
            self._sink.write(piece if self._sink is self._content else b"".join(piece.split()))

        return MultipartParser(
            boundary,
            {
                "on_part_begin": lambda: setattr(self, "begun", True),
                "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._finish_header,
                "on_headers_finished": self._begin_content,
                "on_part_data": write,
                "on_part_end": self._finish_part,
                "on_end": lambda: setattr(self, "ended", True),
            },
        )

    def _finish_header(self) -> None:
        self._headers[bytes(self._name.lower())] = bytes(self._value.strip())
        self._name, self._value = bytearray(), bytearray()

    def _begin_content(self) -> None:
        self._sink = self._content = (
            SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._spool_dir))  # noqa: SIM115
            if self._spool_dir
            else io.BytesIO()
        )
        if self._headers.get(b"content-transfer-encoding", b"").lower() == b"base64":
            self._sink = Base64Decoder(self._content)

    def _finish_part(self) -> None:
        headers, self._headers = self._headers, {}
        disposition = headers.get(b"content-disposition", b"")
        _, options = parse_options_header(disposition)
        text = {key.lower(): value.decode(errors="replace") for key, value in options.items()}
        filename = text.get(b"filename")
        if encoded := _ENCODED_NAME.search(disposition):  # as .NET sends a name that is not ASCII
            filename = unquote(encoded[1])
        self._content.seek(0)
        start = self._content.read(4096)
        self._content.seek(0)
        # Many libraries send a file without a name unless they are given one.
        is_file = _NOT_TEXT.search(start) or headers.get(b"content-type", b"").startswith(
            _FILE_TYPES
        )
        if not filename:
            self._text_fields += not is_file
            if self._text_fields > MAX_TEXT_FIELDS:
                message = f"The form has over {MAX_TEXT_FIELDS} fields that are not files."
                raise TooLarge("too_large", message)
            if filename == "" and not start:  # a browser's file input with nothing chosen
                return
            filename = "image" if is_file else None
        self.finished.append(Part(text.get(b"name", ""), filename, self._content))
