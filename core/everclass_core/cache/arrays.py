"""A cache of one array for each image, such as its activations after the trunk."""

import fcntl
import io
import os
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from everclass_core.cache.revision import DECODING

Array = NDArray[Any]
Compute = Callable[[Sequence[str]], Array]

_CHECKSUM_BYTES = 4


class ArrayCache:
    """Keys must be safe as file names. An entry is a .npy file followed by a checksum, and is
    computed again if it is missing, damaged or from an earlier way of decoding."""

    def __init__(self, folder: Path, compute: Compute) -> None:
        self._folder = folder
        self._compute = compute

    def read(self, keys: Sequence[str]) -> Array:
        found = {key: array for key in keys if (array := self._load(key)) is not None}
        if missing := [key for key in keys if key not in found]:
            for key, array in zip(missing, self._compute(missing), strict=True):
                self._save(key, array)
                found[key] = array
        return np.stack([found[key] for key in keys])

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.npy"

    def _load(self, key: str) -> Array | None:
        try:
            data = self._path(key).read_bytes()
            os.utime(self._path(key))  # `trim` goes by the time of last use
        except OSError:
            return None
        if data[-_CHECKSUM_BYTES:] != _checksum(key, memoryview(data)[:-_CHECKSUM_BYTES]):
            return None
        array: Array = np.load(io.BytesIO(data), allow_pickle=False)
        return array

    def _save(self, key: str, array: Array) -> None:
        path, content = self._path(key), io.BytesIO()
        np.save(content, array, allow_pickle=False)
        content.write(_checksum(key, content.getvalue()))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{key}.{uuid.uuid4().hex}.npy")
        try:
            partial.write_bytes(content.getvalue())
            with suppress(FileNotFoundError):  # a trim took it, and the caller has the array
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _checksum(key: str, content: bytes | memoryview) -> bytes:
    seed = zlib.crc32(f"{DECODING}:{key}".encode())
    return zlib.crc32(content, seed).to_bytes(_CHECKSUM_BYTES)


def forget(root: Path, keys: set[str]) -> None:
    """Delete these entries, finished or not, from the caches two levels under `root`."""
    for start in {key[:2] for key in keys}:
        for path in root.glob(f"*/*/{start}/*.npy"):
            if path.name.partition(".")[0] in keys:
                path.unlink(missing_ok=True)


@contextmanager
def untrimmed(root: Path) -> Iterator[None]:
    """Keeps `trim` away from `root` while it lasts, in every thread and process."""
    with _lock_file(root) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def trim(*roots: Path, max_bytes: int) -> None:
    """Deletes the least recently used entries of all caches under `roots` until the rest fit.

    A root that is held `untrimmed` loses nothing and counts for nothing, so that a large phase
    does not empty the others' caches.
    """
    entries = []
    for root in roots:
        with _trimming(root) as may_trim:
            for path in root.rglob("*.npy") if may_trim else ():
                with suppress(FileNotFoundError):  # another thread is writing
                    entries.append((path.stat(), root, path))
    kept, excess = 0, defaultdict(list)
    for stat, root, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (kept := kept + stat.st_size) > max_bytes:
            excess[root].append(path)
    for root, paths in excess.items():
        with _trimming(root) as may_trim:
            for path in paths if may_trim else ():
                path.unlink(missing_ok=True)


@contextmanager
def _trimming(root: Path) -> Iterator[bool]:
    with _lock_file(root) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _lock_file(root: Path) -> IO[str]:
    root.mkdir(parents=True, exist_ok=True)
    return (root / "lock").open("a")
