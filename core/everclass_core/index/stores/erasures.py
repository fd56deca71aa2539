"""The keys that remember erasures, for workers that were away and for one that was cut short."""

from datetime import datetime

from pydantic import Field

from everclass_core.index.transactions.schema import State
from everclass_core.index.transactions.tables import Members, Table
from everclass_core.records.record import Record, utc_now

ERASED = "(erased)"
"""Stands for the name of an erased image."""


class Erasure(Record):
    id: int
    image: str
    at: datetime = Field(default_factory=utc_now)
    revision: int  # the first of the catalog without the image
    taught_in: list[int] | None  # the batches that sent it for training; None if no longer known
    leases: list[str]  # of work under way, which may yet store an embedding of it
    swept: bool = False  # its files have been deleted once


class Erasures:
    def __init__(self, state: State) -> None:
        self._state = state
        self.records = Table[int, Erasure](state.keyspace, "erasures", Erasure, "erasure")
        self.unfinished = Members(state.keyspace, "unfinished-erasures", int)

    def __len__(self) -> int:
        return len(self.records)

    def images(self, after: int = 0) -> set[str]:
        """The images erased after that erasure, unless they have been uploaded again."""
        erased = {
            each.image for each in self.records.many(range(after + 1, len(self) + 1)).values()
        }
        stored = self._state.images.many(erased)
        return erased - {digest for digest, image in stored.items() if image.class_by_batch}
