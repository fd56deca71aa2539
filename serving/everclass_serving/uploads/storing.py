"""Writing an upload's images several at a time, within the memory that all uploads share."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Protocol, Self

from everclass_core.blobs.files import digest_of
from everclass_core.process.budget import Budget
from everclass_core.settings import Settings

WRITERS = 8  # a write to a bucket is mostly waiting
_LARGE_BYTES = 16 * 2**20

_budget_of = cache(Budget)


class Sink(Protocol):
    def put(self, data: bytes) -> str: ...


def shared_memory(settings: Settings) -> Budget:
    """The budget that all uploads share: as many bytes as one largest image has."""
    return _budget_of(settings.max_image_bytes, trim_above=_LARGE_BYTES)


class Writer:
    """Stores images in threads, all of them by the end of its block. Without `blobs`, none."""

    def __init__(self, blobs: Sink | None, memory: Budget) -> None:
        self._blobs, self._memory = blobs, memory
        self._threads = ThreadPoolExecutor(WRITERS, thread_name_prefix="store")
        self._writes: deque[Future[None]] = deque()

    def put(self, size: int, read: Callable[[], bytes]) -> str:
        """Calls `read` once there is room for `size` bytes, and returns their digest."""
        while self._writes and (self._writes[0].done() or len(self._writes) >= 2 * WRITERS):
            self._writes.popleft().result()
        with ExitStack() as room:
            room.enter_context(self._memory.holding(size))
            data = read()
            digest = digest_of(data)
            self._writes.append(self._threads.submit(self._write, data, room.pop_all()))
        return digest

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._threads.shutdown()
        while self._writes and failure is None:
            self._writes.popleft().result()

    def _write(self, data: bytes, room: ExitStack) -> None:
        with room:
            if self._blobs:
                self._blobs.put(data)
