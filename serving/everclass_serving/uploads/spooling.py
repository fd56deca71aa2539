"""Requests on disk. Unless it is staged, a file has no name, so not even a kill leaves it."""

import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.blobs.files import digest_of
from everclass_core.errors import Unavailable
from everclass_core.process.leftovers import scratch_folder
from everclass_core.settings import Settings
from everclass_serving.http.admission import limited_stream

STAGED = "staged-"


def remove_abandoned(folder: Path) -> None:
    """Deletes the staged uploads of processes that were killed."""
    with suppress(OSError), scratch_folder(STAGED, folder):
        pass


@asynccontextmanager
async def spooled(
    request: Request, settings: Settings, folder: Path, named: str | None = None
) -> AsyncIterator[IO[bytes]]:
    """An upload's body."""
    limit = settings.max_upload_bytes
    stream = limited_stream(request, limit, "EVERCLASS_MAX_UPLOAD_BYTES", on_disk=True)
    with writing(), (folder / named).open("w+b") if named else TemporaryFile(dir=folder) as spool:
        async for chunk in stream:
            await run_in_threadpool(spool.write, chunk)
        yield spool


@contextmanager
def writing() -> Iterator[None]:
    """Explains a failure of the work folder's disk."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            "disk_failed",
            f"The upload cannot be written ({error.strerror}): free space under "
            "EVERCLASS_WORK_DIR, then send it again.",
        ) from error


class Scratch:
    """Takes the blob store's place for images that are only to be looked at."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        with self._lock:
            self._places[digest] = (len(data), self._file.tell())
            self._file.write(data)
            self._file.flush()
        return digest

    def find(self, digest: str) -> bytes:
        return os.pread(self._file.fileno(), *self._places[digest])
