"""This process's copy of the named keys, so that checking one needs no Redis."""

import asyncio
import threading
import time

from redis import RedisError

from everclass_core.index.actions.keys import digest_of_key
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.tables import skip_damaged_records
from everclass_core.records.keys import StoredKey
from everclass_core.settings import Settings

TRUSTED_SECONDS = 0.3
"""How long a reading holds. A change is answered this much later, and so holds everywhere."""

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 1.0


class Keyring:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.index = Index(settings)
        self._by_digest: dict[str, StoredKey] = {}
        self._revision: str | None = None
        self._read_at: float | None = None
        self._redis_is_away = False
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._follow, name="keys", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    @property
    def was_read(self) -> bool:
        return self._read_at is not None

    async def find(self, secret: str) -> StoredKey | None:
        """The key with this secret. A reading that is overdue is waited for, if Redis is there."""
        asked = time.monotonic()
        while not self._redis_is_away and (self._read_at or 0) < asked - TRUSTED_SECONDS:
            await asyncio.sleep(0.01)
            self._redis_is_away |= time.monotonic() > asked + _PATIENCE_SECONDS
        return self._by_digest.get(digest_of_key(secret))

    def named(self, name: str) -> StoredKey | None:
        return next((key for key in self._by_digest.values() if key.name == name), None)

    def _follow(self) -> None:
        skip_damaged_records.set(True)  # one damaged key must not shut out the others
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                # An emptied Redis has no revision, and the keys then go on working.
                if (revision := self.index.keys_revision.get()) not in (None, self._revision):
                    self._by_digest = {key.digest: key for key in self.index.keys.all()}
                    self._revision = revision
                self._read_at, self._redis_is_away = began, False
            except RedisError:
                self._redis_is_away = True
            self._stopped.wait(_POLL_SECONDS)
