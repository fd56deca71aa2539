"""This process's copy of the classes' present and former labels, so `classes=` needs no Redis."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from everclass_core.errors import Invalid
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State
from everclass_core.inference.head import Indices
from everclass_core.labels import ByLabel
from everclass_core.records.versions import Version


class ClassNames:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._ids = ByLabel[int]({})
        self._heirs: dict[int, int | None] = {}  # of the classes that were merged or removed
        self._live: int | None = None
        self._commit: int | None = None

    def catch_up(self) -> None:
        """Reads them with each new live version, which any edit of a served class makes."""
        if (live := self._index.current.get()) != self._live:
            self._read()
            self._live = live

    async def positions(self, labels: Collection[str], version: Version) -> Indices:
        """Where the named classes are in a version, which need not have learned them all."""
        if self._unknown(labels, version):
            with suppress(RedisError):  # it may have been uploaded a moment ago
                await run_in_threadpool(self._read)
            if unknown := self._unknown(labels, version):
                names = ", ".join(repr(each[:100]) for each in unknown[:5])
                message = f"No class is called {names}: see `everclass classes`."
                raise Invalid("unknown_label", message)
        return self.find(labels, version)

    def find(self, labels: Collection[str], version: Version) -> Indices:
        """As `positions`, but it passes over an unknown label."""
        wanted = {self._ids.get(label) for label in labels}
        if None in wanted:
            own = _own_ids(version)
            wanted.update(own.get(label) for label in labels if label not in self._ids)
        heirs = (self._heirs.get(each.id) or each.id for each in version.classes)
        return np.flatnonzero([heir in wanted for heir in heirs])

    def _unknown(self, labels: Collection[str], version: Version) -> list[str]:
        others = [label for label in labels if label not in self._ids]
        own = _own_ids(version) if others else ()
        return [label for label in others if label not in own]

    def _read(self) -> None:
        def read(state: State) -> tuple[ByLabel[int], dict[int, int | None]]:
            catalog, classes = Catalog(state), state.classes.all()
            ids = {x: c.id for c in classes if c.exists for x in (c.label, *c.aliases)}
            return ByLabel(ids), {c.id: catalog.successor(c.id) for c in classes if not c.exists}

        if (commit := self._index.commits()) != self._commit:
            self._ids, self._heirs = self._index.read(read)
            self._commit = commit


def _own_ids(version: Version) -> ByLabel[int]:
    """A version keeps its labels, also those of classes that have been removed since."""
    return ByLabel({each.label: each.id for each in version.classes})
