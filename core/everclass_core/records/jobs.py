"""A job's record, and what it holds."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from everclass_core.records.record import Record, utc_now

JobState = Literal[
    "waiting", "queued", "running", "ready", "succeeded", "rejected", "failed", "cancelled"
]
OPEN_STATES: tuple[JobState, ...] = ("waiting", "queued", "running")
UNFINISHED_STATES: tuple[JobState, ...] = (*OPEN_STATES, "ready")


class Lane(StrEnum):
    """The two kinds of work, which run side by side. The value is the kind of version it makes."""

    HEAD = "quick"
    PHASE = "full"


class Outcome(Record):
    version: int | None = Field(description="Null if the stage failed.")
    outcome: Literal["promoted", "rejected", "ready", "failed"]


class Progress(Record):
    stage: str
    fraction: float
    seconds_left: int | None = None
    loss: float | None = None  # the last epoch's mean


class JobWarning(Record):
    """A warning on a job. `label`, `looks_like` and `share` are set for `look_alike`."""

    code: str = Field(description="For example `look_alike`. Later releases may add others.")
    message: str
    label: str | None = None
    looks_like: str | None = None
    share: float | None = None
    labels: list[str] = Field(default=[], description="The classes that the message names.")
    image: str | None = Field(default=None, description="The id of the image that it names.")


class Rebuild(Record):
    recipe: str | dict[str, Any] | None = Field(
        default=None,
        description="A built-in recipe's name or a recipe file's tables; else the present recipe.",
    )


class PhasePlan(Record):
    phase: Literal["none", "short", "long"]
    reason: str


class Dispute(Record):
    """Photos of one batch that bear one class's label and look like another class."""

    class_id: int
    label: str
    suggested_class_id: int
    suggested: str
    count: int
    images: list[str] = Field(description="Their ids, the clearest case first.")


class Job(Record):
    id: int
    batch: int | None = Field(description="Null for a rebuild.")
    rebuild: Rebuild | None = None
    state: JobState = "queued"
    awaits: Literal["feedback", "quick", "full"] = Field(
        default="quick", description="More feedback, its quick version, or its full one."
    )
    stage: str | None = None
    progress: float = Field(default=0, description="From 0 to 1.")
    seconds_left: int | None = Field(default=None, description="A guess, for the awaited version.")
    quick: Outcome | None = None
    full: Outcome | None = None
    plan: PhasePlan | None = Field(
        default=None, description="How much training it was given and why, if the recipe chooses."
    )
    warnings: list[JobWarning] = []
    error: str | None = None
    held: bool = Field(
        default=False,
        description="It is `rejected` for its `disputes`, until they are confirmed or relabelled.",
    )
    disputes: list[Dispute] = Field(
        default=[], description="Why it is held or, if it is not, what an operator confirmed."
    )
    doubted: list[str] = Field(
        default=[],
        description="Ids of photos that look like another class, but did not hold it. They "
        "count against later batches with the same mistake.",
    )
    cut_short: bool = Field(
        default=False,
        description="Its batch was set aside before it ended. It goes on if a promotion brings "
        "that back.",
    )
    attempts: int = Field(default=0, description="Started since the last checkpoint.")
    alone: bool = Field(default=False, description="It failed in a group, so it runs by itself.")
    created_at: datetime = Field(default_factory=utc_now)
    queued_at: datetime | None = Field(default=None, description="Null unless queued or running.")
    finished_at: datetime | None = None

    @property
    def is_undecided(self) -> bool:
        """Whether it waits for a worker or an operator, and so can be cancelled."""
        return self.held or self.state in UNFINISHED_STATES

    @property
    def confirmed_classes(self) -> set[int]:
        """The classes among which an operator has confirmed its disputed labels."""
        confirmed = [] if self.held else self.disputes
        return {each for it in confirmed for each in (it.class_id, it.suggested_class_id)}
