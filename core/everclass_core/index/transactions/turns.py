"""A first-come queue for transactions that lost a race. While it is not empty, only its first
member commits, so that one cannot lose again.

A turn only ensures progress. Correctness rests on the commit's own check, so a place in the queue
may safely expire when its holder dies or stalls.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import RedisError

from everclass_core.index.transactions.expiry import is_held

TURNS = "turns"

_EXPIRY_MS = 3000
_RENEW_SECONDS = 0.5
_POLL_SECONDS = 0.002


class Turns:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis = redis
        self._queue = prefix + TURNS

    def nobody_waits(self) -> bool:
        return self._first() is None

    def _first(self) -> str | None:
        """The ticket whose turn it is. Expired tickets ahead of it are dropped."""
        while ticket := self._redis.lindex(self._queue, 0):
            if is_held(self._redis, self._alive_key(ticket), _EXPIRY_MS / 1000):
                return str(ticket)
            self._redis.lrem(self._queue, 0, ticket)
        return None

    @contextmanager
    def take(self) -> Iterator[Callable[[], bool]]:
        """Waits for the turn, and gives a check of whether it still lasts."""
        ticket, done = uuid.uuid4().hex, threading.Event()
        alive = self._alive_key(ticket)

        def renew() -> None:
            while not done.wait(_RENEW_SECONDS):
                with suppress(RedisError):
                    self._redis.pexpire(alive, _EXPIRY_MS)

        self._redis.pipeline().set(alive, 1, px=_EXPIRY_MS).rpush(self._queue, ticket).execute()
        threading.Thread(target=renew, name="turn", daemon=True).start()
        try:
            while self._first() != ticket and (ahead := self._redis.lpos(self._queue, ticket)):
                time.sleep(_POLL_SECONDS * ahead)
            yield lambda: self._first() == ticket
        finally:
            done.set()
            with suppress(RedisError):  # the ticket expires by itself
                self._redis.pipeline().lrem(self._queue, 0, ticket).delete(alive).execute()

    def _alive_key(self, ticket: str) -> str:
        return f"{self._queue}:{ticket}"
