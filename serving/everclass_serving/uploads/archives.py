"""The files in a zip or tar. Nothing is ever extracted, so no name can reach the disk."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Self

from everclass_core.errors import Invalid

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_MAX_HEADER_BYTES = 2**20
_UTF8_FLAG = 0x800
_ENCRYPTED_FLAG = 0x1


@dataclass(frozen=True)
class Entry:
    name: str
    size: int
    read: Callable[[], bytes]  # raises Invalid with the reason to skip it


def entries_of(file: IO[bytes], name: str) -> Iterator[Entry]:
    """An archive's files, or else the file itself. Content decides, not the name."""
    is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    size = file.seek(0, 2)
    file.seek(0)
    try:
        if is_zip:
            yield from _zip_entries(file)
        elif tar := _open_tar(file):
            yield from _tar_entries(tar)
        else:
            file.seek(0)
            yield Entry(name, size, file.read)
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        raise Invalid(
            "bad_archive", f"The archive is damaged or cut short ({error}): pack it again."
        ) from error


def _zip_entries(file: IO[bytes]) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & _UTF8_FLAG:  # macOS writes UTF-8 without saying so
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if not name.endswith(("/", "\\")):
                yield Entry(name, member.file_size, partial(_read_zipped, archive, member))


def _read_zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if stat.S_ISLNK(member.external_attr >> 16):
        raise _not_a_file()
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise Invalid("bad_entry", "it is encrypted: pack it without a password")
    try:
        with archive.open(member) as content:
            return content.read(member.file_size)
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        raise Invalid("bad_entry", f"it cannot be unpacked ({error}): pack it again") from error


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
    try:
        return tarfile.open(fileobj=file, tarinfo=_StrictHeader, errors="replace")
    except tarfile.ReadError:
        return None


def _tar_entries(archive: tarfile.TarFile) -> Iterator[Entry]:
    with archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            if not member.isdir():
                yield Entry(member.name, member.size, partial(_read_tarred, archive, member))


def _read_tarred(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    if not member.isfile() or (content := archive.extractfile(member)) is None:
        raise _not_a_file()
    try:
        return content.read()
    except _DAMAGE as error:
        raise Invalid("bad_entry", f"it cannot be unpacked ({error}): pack it again") from error


def _not_a_file() -> Invalid:
    return Invalid("bad_entry", "it is a link or a device: pack the image itself")
