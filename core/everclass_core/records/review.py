"""Kept images, their groups, and suspects: as they are stored, and as the API gives them."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from everclass_core.api.answers import Page
from everclass_core.records.readiness import Readiness
from everclass_core.records.record import Record, utc_now
from everclass_core.records.scores import GivenAnswer

MAX_IMAGES_NAMED = 10_000
MAX_LISTED = 1000  # groups, or suspects
REVIEW_IS_OFF = (
    "Review is off: start the service with EVERCLASS_REVIEW_SIZE=2000, or another count."
)


class KeptImage(GivenAnswer):
    """A classified image, with the answer that it got."""

    name: str
    size: int
    sampled: bool = Field(description="It was drawn at random, whatever its answer.")
    kept_at: datetime = Field(default_factory=utc_now)
    expires_at: datetime


class Group(Record):
    """Kept images that resemble each other more than any known class."""

    images: list[str] = Field(description="Ids, the most typical first.")
    likely_new: bool
    novelty: float = Field(description="Groups are ranked by it; from 1 up they are likely new.")
    nearest_class_id: int
    nearest_label: str


class Grouping(Record):
    version: int
    queue_changes: int  # the review queue's count of changes, when it was read
    complete: bool  # every kept image had an embedding under that version
    groups: list[Group]


class GroupPage(Page[Group]):
    pending: bool = Field(description="A worker has yet to take the latest changes into account.")


class CandidatePage(Page[KeptImage]):
    readiness: Readiness = Field(description="The class's. Once it is ready, stop asking.")
    pending: bool = Field(description="Images of the class are being learned: ask again soon.")
    message: str | None = Field(description="Why there is no candidate.")


class Rejected(Record):
    rejected: int = Field(description="How many of them were still kept.")


class ImageIds(Record):
    images: list[Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(
        min_length=1, max_length=MAX_IMAGES_NAMED
    )


class LabelledImages(ImageIds):
    label: str = Field(description="A known label, or a new one.")
    confirmed: bool | None = Field(
        default=None,
        description="Each was looked at, so none is held as a wrong label, suspected or held out. "
        "By default that holds for a live class that is not ready.",
    )


class Dismissed(Record):
    dismissed: int = Field(description="How many of them were still kept.")


class Confirmed(Record):
    confirmed: int


class Suspicion(Record):
    id: str
    class_id: int
    suggested_class_id: int
    score: float = Field(description="From 0 to 1: how sure the other images are that it is wrong.")


class Ranking(Record):
    basis: tuple[int, int, int]  # the catalog's revision, the live version, the number of batches
    suspicions: list[Suspicion]


class Suspect(Suspicion):
    name: str
    label: str
    suggested: str
    batch: int


class SuspectPage(Page[Suspect]):
    pending: bool = Field(description="A worker has yet to take the latest changes into account.")
