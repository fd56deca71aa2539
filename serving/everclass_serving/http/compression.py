"""Unpacking a request's Content-Encoding in pieces of bounded size."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

import brotli

from everclass_core.errors import Invalid, UnsupportedEncoding

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE_BYTES = 2**20
_ENCODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd")
_UNCOMPRESSED = ("", "identity", "none", "binary", "utf-8", "utf8")  # as some libraries say it


class Decompressor:
    def __init__(self, content_encoding: str) -> None:
        self._encoding = content_encoding.strip().lower()
        self._stream: Any = None  # None before, between and after compressed streams
        if self._encoding not in _ENCODINGS + _UNCOMPRESSED:
            message = "Compress the body once, with gzip, deflate, br or zstd, or not at all."
            raise UnsupportedEncoding("bad_encoding", message)

    def feed(self, data: bytes, *, last: bool) -> Iterator[bytes]:
        if self._encoding in _UNCOMPRESSED:
            yield data
            return
        try:
            while data:  # gzip and zstd may hold several streams, one after another
                self._stream = self._stream or self._new_stream(data)
                yield from self._pieces(data)
                ended = self._stream.is_finished() if self._encoding == "br" else self._stream.eof
                if not ended:
                    break
                data, self._stream = getattr(self._stream, "unused_data", b""), None
            if last and self._stream:
                raise EOFError
        except (zlib.error, brotli.error, zstd.ZstdError, EOFError):
            message = "The body is not what its Content-Encoding says: send it again."
            raise Invalid("bad_request", message) from None

    def _new_stream(self, start: bytes) -> Any:
        if self._encoding == "br":
            return brotli.Decompressor()
        if self._encoding == "zstd":  # HTTP allows a window of 8 MiB
            return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 23})
        # .NET and PHP send `deflate` without zlib's header.
        bare = self._encoding == "deflate" and start[0] & 0x0F not in (8, 15)
        return zlib.decompressobj(-zlib.MAX_WBITS if bare else zlib.MAX_WBITS + 32)

    def _pieces(self, data: bytes) -> Iterator[bytes]:
        stream, piece = self._stream, None
        while piece != b"" and not getattr(stream, "eof", False):
            if self._encoding == "br":
                piece = stream.process(data, output_buffer_limit=_PIECE_BYTES)
            else:
                piece = stream.decompress(data, _PIECE_BYTES)
            data = getattr(stream, "unconsumed_tail", b"")
            yield piece
