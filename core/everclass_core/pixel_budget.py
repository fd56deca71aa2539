"""A bound on the pixels that a process holds decoded. A file's size says little about them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from everclass_core.machine import return_freed_memory


class PixelBudget:
    """Images take turns in the order of arrival, and one that exceeds `total` goes alone."""

    def __init__(self, total: int, exempt_up_to: int) -> None:
        self._total = self._free = total
        self._exempt_up_to = exempt_up_to
        self._next_in_line = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        if pixels <= self._exempt_up_to:  # so that ordinary photos never wait for a poster
            yield
            return
        share = min(pixels, self._total)
        with self._next_in_line, self._freed:
            self._freed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            yield
        finally:
            if share > self._total // 2:  # or each thread's heap would keep its peak
                return_freed_memory()
            with self._freed:
                self._free += share
                self._freed.notify()
