"""How well a version does on some images, alone or beside another, and what it accepts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from everclass_core.records.catalog import Skipped
from everclass_core.records.record import Record
from everclass_core.records.review import KeptImage
from everclass_core.records.versions import Promise


class Rate(Record):
    value: float
    n: int = Field(description="How many images it rests on.")
    low: float = Field(description="With `high`, Wilson's 95% interval.")
    high: float


class ClassScore(Record):
    label: str
    recall: Rate | None = Field(description="Of its images, those that were given to it.")
    precision: Rate | None = Field(description="Of the images given to it, those that are its.")


class Mixup(Record):
    label: str
    taken_for: str
    count: int


class Example(Record):
    id: str
    name: str
    label: str | None = Field(description="Null for kept traffic, which has none.")
    answer: str
    other_answer: str | None = Field(description="That of the version compared against.")
    thumbnail: str | None = Field(description="A data URL, for the first few.")


class Scores(Record):
    version: int
    accuracy: Rate | None
    coverage: Rate | None = Field(description="The answers that it accepted.")
    accepted_precision: Rate | None = Field(description="Of those, the right ones.")
    classes: list[ClassScore] = Field(description="The lowest recall first.")
    confusions: list[Mixup] = Field(description="The commonest first.")
    never_predicted: list[str] = Field(description="Classes that it knows, and that had images.")


class ClassShift(Record):
    label: str
    recall: Rate
    other_recall: Rate
    lost: int
    gained: int


class Difference(Record):
    """How two versions differ. Only the other gets the lost images right, only this the gained."""

    other: Scores
    lost: int
    gained: int
    p_value: float = Field(description="McNemar's exact test: how likely chance alone is to do so.")
    classes: list[ClassShift] = Field(description="Those that lost or gained; the worst first.")
    lost_images: list[Example]
    gained_images: list[Example]


class Disagreement(Record):
    """How often two versions differ on images kept for review, which are the harder ones."""

    rate: Rate
    kept: int = Field(description="How many are kept; `rate` rests on a draw of them.")
    changes: list[Mixup] = Field(description="`label` is the other version's answer.")
    images: list[Example]


class Evidence(Record):
    source: Literal["folder", "test", "upload"] = Field(
        description="`upload` if any image was held out of a training upload, which is optimistic."
    )
    scores: Scores
    mistakes: list[Example]
    against: Difference | None
    traffic: Disagreement | None
    trained_on: int = Field(description="Images that were uploaded for training too.")
    unknown_labels: dict[str, int] = Field(
        description="Images that are not scored, as no version has their class."
    )
    skipped: list[Skipped]
    notes: list[str] = Field(description="What to bear in mind about these figures.")


class SpotChecks(Record):
    """Accuracy in production, from the labels given to random traffic in the last 30 days."""

    all: Rate | None
    old: Rate | None
    new: Rate | None = Field(description="Of the classes that the live version added last.")
    unchecked: list[str] = Field(description="The live classes that no spot check covers.")
    images: list[KeptImage] = Field(description="Drawn at random, and waiting for a label.")


class WantedThreshold(Record):
    precision: float | None = Field(
        default=None, ge=0.5, lt=1, description="How often accepted answers must be right."
    )
    confidence: float | None = Field(
        default=None, ge=0, le=1, description="Or a plain floor for their confidence."
    )

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.precision is None) == (self.confidence is None):
            raise ValueError("give either precision or confidence, such as 0.99")
        return self


class Threshold(Record):
    precision: float | None = Field(description="What is asked of every version.")
    confidence: float | None = Field(description="Or the plain floor that is asked for.")
    version: int | None
    promise: Promise | None = Field(description="The live version's.")
    pending: bool = Field(description="A worker has yet to bring the live version up to date.")
    is_in_force: bool = Field(description="The live version, if any, follows this setting.")
