"""The catalog's records: classes, images and batches."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from everclass_core.records.record import Record, utc_now

Source = Literal["upload", "test"]
Split = Literal["train", "test"]
BatchState = Literal["active", "head-only", "aside"]


class ImageClass(Record):
    id: int
    label: str
    aliases: tuple[str, ...] = ()  # former labels, its own and those of classes merged into it
    merged_into: int | None = None
    removed: bool = False

    @property
    def exists(self) -> bool:
        return not self.removed and self.merged_into is None


class StoredImage(Record):
    """Indexed by the digest of its bytes, which is also its blob's name."""

    name: str
    size: int  # in bytes
    held_out: Source | None  # the role that its first batch gave it; None for training
    class_by_batch: dict[int, int]  # every batch that sent it, after all edits; empty once deleted
    held_out_by_batch: dict[int, Source | None] = {}  # the batches that gave it another role
    counted_in: int | None = None  # of several batches, the one whose class and role hold
    confirmed_as: int | None = None  # the class that an operator has vouched for


class ClassMetadata(Record):
    """Kept beside the classes, so that a change of price makes no version."""

    values: dict[str, Any] = {}


class Skipped(Record):
    name: str
    reason: str
    image: str | None = Field(default=None, description="Its id, if its label is a conflict.")


class Batch(Record):
    id: int
    job: int
    state: BatchState = "active"
    split: Split
    feedback: bool = Field(default=False, description="It was gathered from feedback.")
    pruned: bool = Field(default=False, description="Only its exemplars are retained.")
    accepted: int = 0
    duplicates: int = 0
    held_out: int = 0
    classes: dict[str, int] = Field(default={}, description="Accepted images by label.")
    training_by_class: dict[int, int] = Field(
        default={}, description="Its images to learn, by class id, after any edits."
    )
    held_out_by_class: dict[int, int] = {}
    repeated_by_class: dict[int, int] = Field(
        default={}, description="Its training images that are counted in another batch."
    )
    repeats: list[int] = Field(
        default=[], description="If it brought only duplicates, the batches that had them."
    )
    edited_at: int = Field(
        default=0, description="The revision at which one of its training images last changed."
    )
    grew_at: int = Field(
        default=0, description="The revision at which it last took over images not yet trained on."
    )
    tested: list[int] = Field(
        default=[], description="The classes for which it brought test images."
    )
    skipped: list[Skipped] = []
    created_at: datetime = Field(default_factory=utc_now)
