"""Turning files into a request body as it is sent, without a copy on disk."""

import os
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from everclass_core.errors import Invalid
from everclass_core.imaging.folders import files_under, is_clutter, leaves
from everclass_core.split_names import is_plain_split, split_of

_CHUNK_BYTES = 2**20
_ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")

Source = Path | bytes


@dataclass(frozen=True)
class Body:
    size: int
    chunks: Iterator[bytes]


def pack_path(path: Path, *, follow_links: bool = False, split_is_given: bool = True) -> Body:
    """A folder or an image goes as a tar, which carries its names; an archive goes as it is."""
    if path.is_dir():
        return _pack_folder(path, follow_links, split_is_given)
    if path.suffix.lower() in _ARCHIVE_ENDINGS:
        return Body(_size(path), _read(path))
    return pack_files({path.name: path})


def _pack_folder(folder: Path, follow_links: bool, split_is_given: bool) -> Body:
    """Links go as links, so that the service can tell them from their targets.

    One that leaves the folder goes without its target, and the service names it as skipped.
    """
    root = folder.resolve()

    def link_target(path: Path) -> str | None:
        if not path.is_symlink():
            return None
        if leaves(root, path):
            return None if follow_links else "/"
        if not path.exists() or any(map(is_clutter, path.resolve().relative_to(root).parts)):
            return None
        return Path(os.path.relpath(path.resolve(), path.parent)).as_posix()

    paths = files_under(root, except_links=lambda path: link_target(path) is not None)
    # The folder's own name goes along if it may be that of the class or of the split.
    is_flat = all(path.parent == root and not path.is_dir() for path in paths)
    prefix = Path(root.name.lstrip(".")) if is_flat else Path()
    above = folder.parent.name if is_flat else root.name
    if is_plain_split(above) and split_of(above) == "test" and not split_is_given:
        prefix = above / prefix
    files, links = {}, {}
    for path in paths:
        name = (prefix / path.relative_to(root)).as_posix()
        if target := link_target(path):
            links[name] = target
        else:
            files[name] = path
    return pack_files(files, links)


def pack_files(files: Mapping[str, Source], links: Mapping[str, str] | None = None) -> Body:
    members: list[tuple[bytes, Source, int]] = []
    for name, target in (links or {}).items():
        member = tarfile.TarInfo(name)
        member.type, member.linkname = tarfile.SYMTYPE, target
        members.append((member.tobuf(tarfile.PAX_FORMAT), b"", 0))
    for name, source in files.items():
        member = tarfile.TarInfo(name)
        member.size = _size(source)
        members.append((member.tobuf(tarfile.PAX_FORMAT), source, member.size))
    end = bytes(2 * tarfile.BLOCKSIZE)

    def chunks() -> Iterator[bytes]:
        for header, source, size in members:
            yield header
            yield from _read(source)
            yield bytes(-size % tarfile.BLOCKSIZE)
        yield end

    padded = (len(header) + size + -size % tarfile.BLOCKSIZE for header, _, size in members)
    return Body(sum(padded) + len(end), chunks())


def check_readable(path: Path) -> None:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise Invalid("no_file", f"Cannot read the file {path}: check its name and permissions.")


def _size(source: Source) -> int:
    if isinstance(source, bytes):
        return len(source)
    check_readable(source)
    return source.stat().st_size


def _read(source: Source) -> Iterator[bytes]:
    if isinstance(source, bytes):
        yield source
        return
    with source.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
