"""The files in a zip or tar. Nothing is ever extracted, so no name can reach the disk."""

import copy
import io
import lzma
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple, NoReturn, Self

import inflate64

from everclass_core.errors import Invalid
from everclass_serving.uploads.text import Decoder

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_MAX_HEADER_BYTES = 2**20
_UTF8_FLAG = 0x800
_ENCRYPTED_FLAG = 0x1
_UNICODE_PATH = 0x7075
_DEFLATE64 = 9
_ZIP_ENCODING = "cp437"  # of names that declare none, by the format's own rule
_MAX_LINK_BYTES = 4096
_NAME = "A name in the archive"


class PackedFile(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]  # raises Invalid with the reason to skip it
    link: str | None = None  # a link's target, as written
    hard: bool = False  # a hard link's target starts at the archive's root, not at the link


def entries_of(file: IO[bytes], name: str, decoder: Decoder) -> Iterator[PackedFile]:
    """An archive's files, or else the file itself. Content decides, not the name."""
    is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    size = file.seek(0, 2)
    file.seek(0)
    try:
        # A workbook is a zip too, but its parts are not the upload's files.
        if is_zip and not name.lower().endswith((".xlsx", ".ods")):
            yield from _zip_entries(file, decoder)
        elif tar := _open_tar(file):
            yield from _tar_entries(tar, decoder)
        else:
            file.seek(0)
            yield PackedFile(name, size, file.read)
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        message = f"The archive is damaged or cut short ({error}): pack it again."
        raise Invalid("bad_archive", message) from error


def _zip_entries(file: IO[bytes], decoder: Decoder) -> Iterator[PackedFile]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name, read = _zipped_name(member, decoder), partial(_read_zipped, archive, member)
            if stat.S_ISLNK(member.external_attr >> 16):
                target = b""
                with suppress(Invalid):
                    target = read() if member.file_size <= _MAX_LINK_BYTES else b""
                yield PackedFile(name, 0, _not_a_file, decoder.text(_NAME, target, _ZIP_ENCODING))
            elif not name.endswith(("/", "\\")):
                yield PackedFile(name, member.file_size, read)


def _zipped_name(member: zipfile.ZipInfo, decoder: Decoder) -> str:
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    raw, extra = member.orig_filename.encode(_ZIP_ENCODING), member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        content, extra = extra[4 : 4 + size], extra[4 + size :]
        # The checksum shows that no later tool renamed the file and left this field behind.
        if kind == _UNICODE_PATH and content[:5] == struct.pack("<BL", 1, zlib.crc32(raw)):
            raw = content[5:] or raw
            break
    return decoder.text(_NAME, raw.partition(b"\0")[0], _ZIP_ENCODING)


def _read_zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise Invalid("bad_entry", "it is encrypted: pack it without a password")
    try:
        if member.compress_type == _DEFLATE64:
            return _read_deflate64(archive, member)
        with archive.open(member) as content:
            return content.read(member.file_size)
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        raise Invalid("bad_entry", f"it cannot be unpacked ({error}): pack it again") from error


def _read_deflate64(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """zipfile lacks this method, so it is asked for the packed bytes as if they were stored."""
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # it is that of the unpacked bytes
    inflater, content = inflate64.Inflater(), io.BytesIO()
    with archive.open(packed) as stream:
        # In small steps, because a kilobyte can unpack to 30 MB.
        while content.tell() <= member.file_size and (chunk := stream.read(1024)):
            content.write(inflater.inflate(chunk))
    data = content.getvalue()
    if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("its size or checksum is wrong")
    return data


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the archive's end, and drops the rest unsaid."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        header = super().frombuf(buf, encoding, errors)
        # tarfile would read an extended header into memory whole, whatever size it claims.
        if header.size < 0 or (not header.isreg() and header.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header of impossible size")
        return header

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from error


def _open_tar(file: IO[bytes]) -> tarfile.TarFile | None:
    with suppress(tarfile.ReadError):
        return tarfile.open(fileobj=file, tarinfo=_StrictHeader, encoding="utf-8")
    return None


def _tar_entries(archive: tarfile.TarFile, decoder: Decoder) -> Iterator[PackedFile]:
    def decoded(name: str) -> str:
        return decoder.text(_NAME, name.encode(errors="surrogateescape"), "latin-1")

    with archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            name = decoded(member.name)
            if member.issym() or member.islnk():
                yield PackedFile(name, 0, _not_a_file, decoded(member.linkname), member.islnk())
            elif not member.isdir():
                yield PackedFile(name, member.size, partial(_read_tarred, archive, member))


def _read_tarred(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    if not member.isfile() or (content := archive.extractfile(member)) is None:
        _not_a_file()
    try:
        return content.read()
    except _DAMAGE as error:
        raise Invalid("bad_entry", f"it cannot be unpacked ({error}): pack it again") from error


def _not_a_file() -> NoReturn:
    advice = "pack the image itself, or give the client `follow_links`"
    raise Invalid("bad_entry", f"it is a device, or a link to nothing in the upload: {advice}")
