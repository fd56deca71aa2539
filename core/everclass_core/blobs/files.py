"""Content-addressed blobs, in a folder or a bucket."""

import hashlib
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from everclass_core.errors import DamagedBlob, Invalid, Unavailable

# Time ends the retries, not their count: a store that answers SlowDown needs seconds to recover.
# obstore's own three minutes are too long for an upload that waits for its 503.
_RETRIES: Any = {
    "max_retries": 100,
    "retry_timeout": timedelta(seconds=10),
    "backoff": {
        "init_backoff": timedelta(seconds=0.2),
        "max_backoff": timedelta(seconds=2),
        "base": 3,
    },
}
_READS_AT_ONCE, _DELETES_AT_A_TIME = 8, 200
_LONGEST_WRITE_SECONDS = 3600
# obstore has no exception for the first, and none for the second in a listing.
_NO_BUCKET, _DENIED = "NoSuchBucket", "403 Forbidden"


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Refused(Unavailable):
    """The store works, but has no such bucket or does not let this caller in."""


class Blobs:
    def __init__(self, url: str, prefix: str) -> None:
        url = url if "://" in url else Path(url).resolve().as_uri()
        try:
            self._store = (
                LocalStore.from_url(url, mkdir=True)
                if url.startswith("file://")
                else _bucket(
                    url, frozenset(each for each in os.environ.items() if "AWS_" in each[0])
                )
            )
        except (BaseError, OSError, ValueError) as error:
            raise Invalid(
                "no_blob_store", f"Cannot open the blob store ({_brief(error)}): fix its URL."
            ) from error
        self.prefix = prefix

    def under(self, prefix: str) -> "Blobs":
        """Other blobs in the same folder or bucket."""
        other = Blobs.__new__(Blobs)
        other._store, other.prefix = self._store, prefix
        return other

    def put(self, data: bytes) -> str:
        """Returns the digest once the blob would survive a power cut. Mends a damaged copy."""
        digest = digest_of(data)
        self._keep(_name(digest), data)
        return digest

    def link(self, source: "Blobs", digest: str) -> None:
        """Lets a blob share the disk space of `source`'s, where the file system can do that."""
        ours, theirs = self._path(digest), source._path(digest)
        if ours and theirs:
            with suppress(OSError):
                ours.parent.mkdir(parents=True, exist_ok=True)
                os.link(theirs, ours)

    def _path(self, digest: str) -> Path | None:
        if not isinstance(self._store, LocalStore) or not self._store.prefix:
            return None
        return self._store.prefix / self.prefix / _name(digest)

    def get(self, digest: str) -> bytes:
        if (data := self.find(digest)) is None:
            raise DamagedBlob(digest, f"{self.prefix}/{_name(digest)}")
        return data

    def get_many(self, digests: Iterable[str]) -> Iterator[bytes]:
        """Reads blobs in the order given, with the next few already on their way."""
        pending: deque[Future[bytes]] = deque()
        with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
            for digest in digests:
                if len(pending) == _READS_AT_ONCE:
                    yield pending.popleft().result()
                pending.append(threads.submit(self.get, digest))
            while pending:
                yield pending.popleft().result()

    def find(self, digest: str) -> bytes | None:
        data = self.read(_name(digest))
        return data if data is not None and digest_of(data) == digest else None

    def delete(self, digest: str) -> None:
        with _explained(may_be_absent=True):
            self._store.delete(f"{self.prefix}/{_name(digest)}")

    def digests(self) -> set[str]:
        with _explained(may_be_absent=True):
            paths = (each["path"] for page in self._store.list(self.prefix) for each in page)
            names = (path.removeprefix(f"{self.prefix}/") for path in paths)
            return {name[3:] for name in names if len(name) == 67 and name == _name(name[3:])}
        return set()

    def folders(self) -> list[str]:
        with _explained(may_be_absent=True):
            found = self._store.list_with_delimiter(self.prefix)["common_prefixes"]
            return sorted(path.rpartition("/")[2] for path in found)
        return []

    def is_empty(self) -> bool:
        with _explained(may_be_absent=True):
            return not any(self._store.list(self.prefix, chunk_size=1))
        return True

    def clear(self, may_go_on: Callable[[], bool], *, top_first: bool = True) -> None:
        """Deletes every file. Those at the top hold the index, which says what the rest are."""
        paths = []
        with _explained(may_be_absent=True):
            paths = [each["path"] for page in self._store.list(self.prefix) for each in page]
        paths.sort(key=lambda path: path.count("/"), reverse=not top_first)

        def delete(path: str) -> None:
            with _explained(may_be_absent=True):
                self._store.delete(path)

        with ThreadPoolExecutor(_READS_AT_ONCE) as threads:
            for at in range(0, len(paths), _DELETES_AT_A_TIME):
                if not may_go_on():
                    return
                list(threads.map(delete, paths[at : at + _DELETES_AT_A_TIME]))
        if isinstance(self._store, LocalStore) and self._store.prefix and may_go_on():
            folder = self._store.prefix / self.prefix
            shutil.rmtree(folder, ignore_errors=True)  # with its unfinished writes
            with suppress(OSError):
                folder.parent.rmdir()

    @property
    def is_folder(self) -> bool:
        return isinstance(self._store, LocalStore)

    def remove_unfinished_writes(self, digest: str | None = None) -> None:
        """Deletes those of one blob, or all old ones. In a folder, a blob is written as `NAME#1`
        and then renamed, and obstore neither lists nor deletes such names."""
        if not isinstance(self._store, LocalStore) or not self._store.prefix:
            return
        folder = self._store.prefix / self.prefix
        patterns = [f"{_name(digest)}#*"] if digest else ["*#*", "??/*#*"]
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            with suppress(FileNotFoundError):
                if digest or time.time() - path.stat().st_mtime > _LONGEST_WRITE_SECONDS:
                    path.unlink()

    def write(self, name: str, data: bytes) -> None:
        with _explained():
            self._store.put(f"{self.prefix}/{name}", data)
        self._sync(name)

    def read(self, name: str) -> bytes | None:
        with _explained(may_be_absent=True):
            return bytes(self._store.get(f"{self.prefix}/{name}").bytes())
        return None

    def _keep(self, name: str, data: bytes) -> None:
        try:
            stored = self.read(name)
        except Refused as refusal:
            # The write may still succeed: without ListBucket, S3 answers 403 for a key that is not
            # there yet, and SeaweedFS makes a bucket at an administrator's first write.
            try:
                return self.write(name, data)
            except Refused as error:
                raise refusal from error
        return self._sync(name) if stored == data else self.write(name, data)

    def _sync(self, name: str) -> None:
        """obstore renames a finished file into place, but syncs neither it nor its folders."""
        if not isinstance(self._store, LocalStore) or not self._store.prefix:
            return
        relative = Path(self.prefix, name)
        with _explained():
            for path in (relative, *relative.parents):
                descriptor = os.open(self._store.prefix / path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def open_backup(url: str, prefix: str) -> Blobs:
    """Opens a backup's place. If any BACKUP_AWS_* variable is set, they replace all of AWS_*."""
    given = {name: value for name, value in os.environ.items() if value}
    own = {k.removeprefix("BACKUP_"): v for k, v in given.items() if k.startswith("BACKUP_AWS_")}
    if not own or not url.startswith("s3://"):
        return Blobs(url, prefix)
    if not own.keys() >= {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}:
        message = f"Set BACKUP_AWS_ACCESS_KEY_ID and BACKUP_AWS_SECRET_ACCESS_KEY to open {url}."
        raise Invalid("no_blob_store", message)
    # obstore fills every option that it is not given from the environment, when the store is made.
    usual = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("AWS_")}
    os.environ.update(own)
    try:
        return Blobs(url, prefix)
    finally:
        for name in own:
            del os.environ[name]
        os.environ.update(usual)


@lru_cache(maxsize=4)
def _bucket(url: str, _variables: frozenset[tuple[str, str]]) -> ObjectStore:
    """One client for a bucket and its AWS_* variables, however many classifiers it holds."""
    # Google's S3 API, among others, has no bulk delete, which obstore uses even for one key.
    s3: Any = {"disable_bulk_delete": True} if url.startswith("s3") else {}
    return from_url(url, retry_config=_RETRIES, client_options=_client_options(), **s3)


def _client_options() -> Any:
    """Given any of these, obstore no longer reads AWS_ALLOW_HTTP by itself."""
    return {
        "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
        "connect_timeout": timedelta(seconds=2),
        "timeout": timedelta(minutes=2),
    }


def _name(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0]


@contextmanager
def _explained(*, may_be_absent: bool = False) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        # A missing bucket is a 404 too, and must not pass for a lost blob.
        if _NO_BUCKET in str(error):
            raise Refused(
                "blob_store_unavailable",
                f"The bucket does not exist ({_brief(error)}): create it, or fix its name in the "
                "s3:// URL.",
            ) from error
        if _DENIED in str(error):
            raise Refused(
                "blob_store_unavailable",
                f"The blob store denied access ({_brief(error)}): check its credentials, which "
                "need s3:GetObject, s3:PutObject, s3:DeleteObject and s3:ListBucket.",
            ) from error
        if not (may_be_absent and isinstance(error, FileNotFoundError)):
            raise Unavailable(
                "blob_store_unavailable",
                f"The blob store failed ({_brief(error)}): check its space and its connection, "
                "then retry.",
            ) from error
