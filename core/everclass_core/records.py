"""What is stored in the index, as JSON. docs/architecture.md describes how the records relate.

A field has a default only if a new record starts with it, or an earlier release did not store it.
"""

import math
import uuid
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

FORMAT = 1
UNNUMBERED = -1
"""The id of a base that is not stored yet."""

Source = Literal["upload", "test"]
Split = Literal["train", "test"]
BatchState = Literal["active", "head-only", "aside"]
JobState = Literal[
    "waiting", "queued", "running", "ready", "succeeded", "rejected", "failed", "cancelled"
]
OPEN_STATES: tuple[JobState, ...] = ("waiting", "queued", "running")
UNFINISHED_STATES: tuple[JobState, ...] = (*OPEN_STATES, "ready")


class Lane(StrEnum):
    """The two kinds of work, which run side by side. The value is the kind of version it makes."""

    HEAD = "quick"
    PHASE = "full"


def utc_now() -> datetime:
    return datetime.now(UTC)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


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
    senders: dict[str, list[str]] = Field(
        default={}, description="Of feedback: the labels that each sender gave."
    )
    created_at: datetime = Field(default_factory=utc_now)


class Outcome(Record):
    version: int | None = Field(description="Null if the stage failed.")
    outcome: Literal["promoted", "rejected", "ready", "failed"]


class Progress(Record):
    stage: str
    fraction: float
    seconds_left: int | None = None
    loss: float | None = None  # the last epoch's mean


class JobWarning(Record):
    """`label`, `looks_like` and `share` are set for the code `look_alike`."""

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


class Base(Record):
    """What a phase produces, or a start: a backbone before any learning."""

    id: int = 0
    parent: int | None = None  # None for a start
    recipe: dict[str, Any]  # as it ran, on one device
    tables: dict[str, Any] = {}  # the recipe as written, for each device, for the next phase
    origin: str  # the same for a start and all that descend from it
    pretrained: bool
    frozen: bool  # its recipe stops at quick versions
    image_size: int
    trunk_weights: str
    trunk_onnx: str
    learner_weights: str
    top_onnx: str
    export_error: float
    head: str | None = None  # the phase's own, with a row for each of `classes`
    phases: int = 0
    classes: list[int] = []
    trained_classes: list[int] | None = None  # the learner's rows, if it has not seen all `classes`
    exemplar_count: int = 0
    exemplar_bytes: int = 0
    absorbed: list[int] = []  # batches, in the order in which they were learned
    fitted_to: list[int] = []  # those of them that its own phase learned, and `head` rests on
    revision: int = 0  # of the catalog, when that phase began

    @property
    def is_informative(self) -> bool:
        """Whether a head can be fitted to its embeddings, unlike an untrained backbone's."""
        return self.pretrained or self.frozen or self.phases > 0

    @property
    def dtype(self) -> str:
        """The number format of its own graphs."""
        asked = str(self.recipe.get("backbone", {}).get("precision", "auto"))
        return "float32" if asked == "auto" else asked


class VersionClass(Record):
    id: int
    label: str
    step: int


class Preprocessing(Record):
    size: int
    resize: Literal["squash-bicubic"] = "squash-bicubic"


class Promise(Record):
    """The confidence from which a version's answers are right often enough to be accepted."""

    precision: float = Field(description="What was asked for.")
    verdict: Literal["promised", "optimistic", "too_few_images", "out_of_reach"]
    accept_from: float | None = Field(description="Null if no answer is accepted.")
    coverage: float = Field(description="The share of the held-out images that it accepts.")
    n: int = Field(description="How many held-out images it rests on.")
    source: Source
    message: str


class Calibration(Record):
    temperature: float = 1
    unknown_below: float = Field(default=-1, description="The familiarity that flags an image.")
    far_below: float | None = Field(
        default=None,
        description="The plain cosine to a class's mean under which an image is far from it. Null "
        "for a version whose familiarity is that cosine.",
    )
    promise: Promise | None = Field(default=None, description="Null unless a precision is set.")

    @property
    def plain_fence(self) -> float:
        """The scale for distances between embeddings as they are, not whitened."""
        return self.unknown_below if self.far_below is None else self.far_below

    @property
    def accept_from(self) -> float:
        """An answer that is not `unknown` is accepted from this confidence up."""
        if self.promise is None:
            return 0
        return math.inf if self.promise.accept_from is None else self.promise.accept_from


class Origin(Record):
    """What made a version: a job, unless it says otherwise."""

    refit: str | None = None  # what a worker changed in the live version
    action: int | None = None  # the log entry of the edit or promotion that made it, as a copy
    promoted: int | None = None  # the version that such a promotion named


class Version(Record):
    """Immutable, and all that a service needs in order to classify."""

    id: int = 0
    kind: Literal["full", "quick"] = "full"
    base: int = 0
    trunk_onnx: str
    top_onnx: str
    head: str
    rows: list[int | None]  # the class of each row of the head; None once removed
    calibration: Calibration = Calibration()
    preprocessing: Preprocessing
    classes: list[VersionClass]  # in output order
    covers: list[int]
    made_for: list[int] | None = None  # the batches whose jobs made it; None if not recorded
    origin: Origin | None = None  # None if not recorded
    # By class, the share of its photos that this and earlier versions have lost and not regained.
    class_losses: dict[int, float] = {}
    rejected: str | None = None
    created_at: datetime = Field(default_factory=utc_now)

    @property
    def new_class_ids(self) -> set[int]:
        latest = max(each.step for each in self.classes)
        return {each.id for each in self.classes if each.step == latest}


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


class LogEntry(Record):
    id: int
    at: datetime = Field(default_factory=utc_now)
    actor: str
    action: str
    detail: str
    version: int | None = Field(default=None, description="The version that it made live.")
    image: str | None = Field(default=None, description="The id of the image that it edited.")
    name: str | None = Field(default=None, description="Its file's name, which starts `detail`.")


class Notification(Record):
    """What the webhook is told, in the shape that Standard Webhooks recommends."""

    id: str = Field(default_factory=lambda: f"msg_{uuid.uuid4().hex}")
    type: Literal["job.ended", "version.live"]
    timestamp: datetime = Field(default_factory=utc_now)
    data: dict[str, JsonValue]
