"""The models that this process has loaded, of all classifiers, and which of them must go."""

import asyncio
import contextvars
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from everclass_core.inference.loading import LoadedModel
from everclass_core.process.machine import return_freed_memory
from everclass_serving.inference.queue import InferenceQueue

_LOADS_AT_ONCE = 3


class Holder(Protocol):
    def residents(self) -> Iterable["Resident"]: ...

    def unload(self, number: int | None) -> None: ...


class Resident(NamedTuple):
    holder: Holder
    number: int | None  # None for the live version
    model: LoadedModel
    used_at: float
    stays: bool


class Residents:
    """Keeps at most `max_tops` tops loaded, and none that has been idle for `idle_seconds`."""

    def __init__(self, queue: InferenceQueue, max_tops: int, idle_seconds: float) -> None:
        self._queue = queue
        self._max_tops = max_tops
        self._idle_seconds = idle_seconds
        self._holders = weakref.WeakSet[Holder]()
        self._threads = ThreadPoolExecutor(_LOADS_AT_ONCE, "load")
        self._lock = threading.Lock()
        self._freed = False

    def add(self, holder: Holder) -> None:
        with self._lock:
            self._holders.add(holder)

    async def in_thread(
        self, load: Callable[[int | None], LoadedModel], number: int | None
    ) -> LoadedModel:
        run = contextvars.copy_context().run  # for the log
        return await asyncio.wrap_future(self._threads.submit(run, load, number))

    def loading(self) -> AbstractContextManager[None]:
        return self._queue.lending_a_core()

    def watch(self, model: LoadedModel) -> None:
        """Has memory returned after this load, and again after the model's last request."""
        self._note_freed()
        weakref.finalize(model, self._note_freed)

    def all(self) -> list[Resident]:
        """The one that has been idle longest comes first."""
        with self._lock:
            found = [each for holder in self._holders for each in holder.residents()]
        return sorted(found, key=lambda each: each.used_at)

    def make_room(self) -> None:
        """Unloads what is idle or too many. An idle trunk stays, since it is slow to load."""
        residents, idle_since = self.all(), time.monotonic() - self._idle_seconds
        tops = Counter(id(each.model.top) for each in residents)
        trunks = Counter(id(each.model.trunk) for each in residents if each.number is None)
        for each in residents:
            top, trunk, is_live = id(each.model.top), id(each.model.trunk), each.number is None
            idle = each.used_at < idle_since and not (is_live and trunks[trunk] == 1)
            crowded = len(+tops) > self._max_tops and each is not residents[-1]
            if (idle or crowded) and not each.stays:
                each.holder.unload(each.number)
                tops[top] -= 1
                trunks[trunk] -= is_live

    def tidy(self) -> None:
        self.make_room()
        if self._freed:
            self._freed = False
            with self.loading():
                return_freed_memory()

    def _note_freed(self) -> None:
        self._freed = True
