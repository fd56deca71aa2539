"""Copies of live versions on this machine's disk, so that one loads without the blob store."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress

from everclass_core.blobs.files import Blobs, digest_of
from everclass_core.records.versions import Version
from everclass_core.settings import GIB, Settings

_LEFT_FREE = GIB  # for uploads
_WRITING_SECONDS = 600


def blobs_of(version: Version) -> set[str]:
    return {version.trunk_onnx, version.top_onnx, version.head}


class LocalCopies:
    """A folder of blobs by digest, which a deployment's processes on one machine share."""

    def __init__(self, settings: Settings) -> None:
        deployment = digest_of(f"{settings.blob_url} {settings.namespace}".encode())[:16]
        self._folder = settings.work_dir / "live-versions" / deployment
        self._limit = settings.cache_gb * GIB
        self._size = 0

    def find(self, digest: str) -> bytes | None:
        with suppress(OSError):
            if digest_of(data := (self._folder / digest).read_bytes()) == digest:
                return data
            (self._folder / digest).unlink()
        return None

    def add(self, version: Version, blobs: Blobs) -> bool:
        """Copies what is missing of a version. Returns False if the disk has no room for it."""
        for digest in blobs_of(version):
            if not (self._folder / digest).exists() and not self._write(digest, blobs):
                return False
        return True

    def keep_only(self, versions: Iterable[Version]) -> None:
        wanted, size = {digest for each in versions for digest in blobs_of(each)}, 0
        for path in self._folder.glob("*"):
            with suppress(OSError):
                stat = path.stat()
                is_being_written = path.suffix and time.time() - stat.st_mtime < _WRITING_SECONDS
                if path.name in wanted or is_being_written:
                    size += stat.st_size
                else:
                    path.unlink()
        self._size = size

    def _write(self, digest: str, blobs: Blobs) -> bool:
        part = self._folder / f"{digest}.{os.getpid()}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._size >= self._limit or shutil.disk_usage(self._folder).free < _LEFT_FREE:
                return False
            self._size += part.write_bytes(blobs.get(digest))
            part.replace(self._folder / digest)
        except OSError:
            with suppress(OSError):
                part.unlink()
            return False
        return True


class CopiesFirst:
    """Reads a blob from its copy, if there is one, and else from a classifier's store."""

    def __init__(self, copies: LocalCopies, blobs: Blobs) -> None:
        self._copies = copies
        self._blobs = blobs

    def get(self, digest: str) -> bytes:
        return self._copies.find(digest) or self._blobs.get(digest)
