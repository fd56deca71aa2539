"""This process's copy of the classes' metadata, so that classifying needs no Redis."""

import threading
from contextlib import suppress

from redis import RedisError

from everclass_core.api.answers import Metadata
from everclass_core.index.actions.metadata import all_metadata
from everclass_core.index.transactions.index import Index

_POLL_SECONDS = 0.2


class MetadataCopy:
    def __init__(self, index: Index) -> None:
        self.by_class: dict[int, Metadata] = {}
        self._index = index
        self._revision: int | None = None
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def start(self) -> None:
        with suppress(RedisError):
            self.catch_up()
        threading.Thread(target=self._follow, name="metadata", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def catch_up(self) -> None:
        if (revision := self._index.metadata_revision.get()) != self._revision:
            with self._lock:
                self.by_class = all_metadata(self._index)
                self._revision = revision

    def _follow(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self.catch_up()
            except RedisError:
                self._stopped.wait(1)
