"""A weighted semaphore, which bounds the pixels or bytes that a process holds at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from everclass_core.process.machine import return_freed_memory


class Budget:
    """Shares out `total` among threads in the order of their arrival.

    An amount over `total` goes alone, and one up to `exempt_up_to` never waits. After an amount
    over `trim_above` the heap is trimmed, or each thread's heap would keep its peak.
    """

    def __init__(self, total: int, *, exempt_up_to: int = 0, trim_above: int | None = None) -> None:
        self._total = self._free = total
        self._exempt_up_to = exempt_up_to
        self._trim_above = total // 2 if trim_above is None else trim_above
        self._next_in_line = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        """Waits for the amount. Another thread than the one that entered may leave the block."""
        if amount <= self._exempt_up_to:
            yield
            return
        share = min(amount, self._total)
        with self._next_in_line, self._freed:
            self._freed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            yield
        finally:
            if share > self._trim_above:
                return_freed_memory()
            with self._freed:
                self._free += share
                self._freed.notify()
