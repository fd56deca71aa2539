"""A version's scores, and what they rest on."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from everclass_core.records.record import Record, utc_now

Pair = Literal["both", "lost", "gained", "neither"]
"""Which got a photo right: `lost` if only the live version, `gained` if only the one on trial."""


class Accuracy(Record):
    value: float
    n: int = Field(description="How many images it rests on.")
    source: Literal["upload", "test", "feedback"] = Field(
        description="`upload` if any of them was held out of a training upload: such photos "
        "nearly repeat the ones learned, so the figure is optimistic."
    )
    n_upload: int | None = Field(
        default=None, description="How many of them were; null if that was not counted."
    )


class Accuracies(Record):
    all: Accuracy | None = None
    old: Accuracy | None = None
    new: Accuracy | None = None


class GivenAnswer(Record):
    """The answer that an image got from a version."""

    id: str = Field(description="The SHA-256 of the image's bytes.")
    model_version: int
    class_id: int
    label: str
    confidence: float
    familiarity: float
    unknown: bool
    accepted: bool = False


class CheckedAnswer(GivenAnswer):
    """An answer, and what feedback says of it."""

    true_class_id: int
    age: Literal["old", "new"]  # of the true class, in that version
    right: bool
    trial: int | None = None  # the one in which it counts
    pair: Pair | None = None
    checked_at: datetime = Field(default_factory=utc_now)


class ClassAccuracy(Record):
    class_id: int
    label: str
    accuracy: Accuracy


class Confusion(Record):
    class_id: int
    label: str
    taken_for_id: int
    taken_for: str
    count: int
    images: list[str] = Field(description="Ids of a few of the mistaken images.")


class Breakdown(Record):
    classes: list[ClassAccuracy] = Field(default=[], description="Worst first.")
    confusions: list[Confusion] = Field(default=[], description="The commonest first.")


class Evaluation(Record):
    """A version's scores, and the state of the catalog that they and its head rest on.

    It is kept beside the version, because it is renewed as the catalog changes.
    """

    accuracy: Accuracies = Accuracies()
    by_step: dict[str, Accuracy] = {}  # the first step, the latest ones, and those between as one
    worst: list[ClassAccuracy] = []
    baseline: int | None = None  # the last version that knew only the first step
    forgetting: float | None = None
    breakdown: str | None = None  # a blob
    revision: int = -1  # of the catalog, when the head and the scores last matched it
    fitted_to: list[int] | None = None  # the batches under the head then; None if not recorded
    provisional: bool = False  # some images still await their embedding under this base
