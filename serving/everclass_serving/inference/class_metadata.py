"""This process's copy of the classes' metadata, so that classifying needs no Redis."""

import threading

from everclass_core.api.answers import Metadata
from everclass_core.index.actions.metadata import all_metadata
from everclass_core.index.transactions.index import Index


class MetadataCopy:
    def __init__(self, index: Index) -> None:
        self.by_class: dict[int, Metadata] = {}
        self._index = index
        self._revision: int | None = None
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        if (revision := self._index.metadata_revision.get()) != self._revision:
            with self._lock:
                self.by_class = all_metadata(self._index)
                self._revision = revision
