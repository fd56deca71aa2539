"""Content-addressed blobs, in a folder or a bucket."""

import hashlib
import os
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from everclass_core.errors import Invalid, Unavailable
from everclass_core.records import FORMAT
from everclass_core.settings import Settings


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Blobs:
    def __init__(self, settings: Settings) -> None:
        if (url := settings.blob_url) is None:
            raise Invalid(
                "no_blob_store",
                "Set EVERCLASS_BLOB_URL to a folder or an s3:// bucket, or run `everclass up`.",
            )
        url = url if "://" in url else Path(url).resolve().as_uri()
        try:
            local = url.startswith("file://")
            self._store = LocalStore.from_url(url, mkdir=True) if local else from_url(url)
        except (BaseError, OSError, ValueError) as error:
            raise Invalid(
                "no_blob_store", f"Cannot open the blob store ({_brief(error)}): fix its URL."
            ) from error
        self._prefix = f"{settings.namespace}/{FORMAT}"

    def put(self, data: bytes) -> str:
        """Returns the digest once the blob would survive a power cut. Mends a damaged copy."""
        digest = digest_of(data)
        try:
            if self._read(digest) is None:
                self._store.put(self._path(digest), data)
            if isinstance(self._store, LocalStore) and self._store.prefix:
                _sync(Path(self._store.prefix), self._path(digest))
        except (BaseError, OSError) as error:
            raise _unavailable(error) from error
        return digest

    def get(self, digest: str) -> bytes:
        try:
            data = self._read(digest)
        except (BaseError, OSError) as error:
            raise _unavailable(error) from error
        if data is None:
            raise Unavailable(
                "damaged_blob",
                f"The blob {self._path(digest)} is missing or damaged: restore it from a backup "
                "or, if it is an image, upload that image again.",
            )
        return data

    def _read(self, digest: str) -> bytes | None:
        try:
            data = bytes(self._store.get(self._path(digest)).bytes())
        except FileNotFoundError:
            return None
        return data if digest_of(data) == digest else None

    def _path(self, digest: str) -> str:
        return f"{self._prefix}/{digest[:2]}/{digest}"


def _sync(root: Path, relative: str) -> None:
    """obstore renames a finished file into place, but syncs neither it nor its folders."""
    for path in (Path(relative), *Path(relative).parents):
        descriptor = os.open(root / path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _unavailable(error: Exception) -> Unavailable:
    return Unavailable(
        "blob_store_unavailable",
        f"The blob store failed ({_brief(error)}): check its space and its connection, then retry.",
    )
