"""What is stored in the index, as JSON. docs/architecture.md describes how the records relate."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 1
UNNUMBERED = -1
"""The id of a base that is not stored yet."""

Source = Literal["upload", "test"]
Split = Literal["train", "test"]
BatchState = Literal["active", "head-only", "aside"]
Lane = Literal["quick", "full"]
"""The two kinds of work, which do not wait for each other: fitting heads, and running phases."""
JobState = Literal[
    "waiting", "queued", "running", "ready", "succeeded", "rejected", "failed", "cancelled"
]
OPEN_STATES: tuple[JobState, ...] = ("waiting", "queued", "running")


def now() -> datetime:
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
    held_out: Source | None  # None for a training image; fixed at the first upload
    class_by_batch: dict[int, int]  # as it stands after all edits; empty once deleted


class Skipped(Record):
    name: str
    reason: str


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
    tested: list[int] = Field(
        default=[], description="The classes for which it brought test images."
    )
    skipped: list[Skipped] = []
    created_at: datetime = Field(default_factory=now)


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

    code: Literal["look_alike", "one_class", "nothing_new", "no_quick_version", "damaged_image"]
    message: str
    label: str | None = None
    looks_like: str | None = None
    share: float | None = None


class Rebuild(Record):
    recipe: str | dict[str, Any] | None = Field(
        default=None,
        description="A built-in recipe's name or a recipe file's tables; else the present recipe.",
    )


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
    warnings: list[JobWarning] = []
    error: str | None = None
    attempts: int = Field(default=0, description="Started since the last checkpoint.")
    alone: bool = Field(default=False, description="It failed in a group, so it runs by itself.")
    created_at: datetime = Field(default_factory=now)
    queued_at: datetime | None = Field(default=None, description="Null unless queued or running.")
    finished_at: datetime | None = None


class Base(Record):
    """What a phase produces, or a start: a backbone before any learning."""

    id: int = 0
    parent: int | None = None  # None for a start
    recipe: dict[str, Any]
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
    exemplar_count: int = 0
    exemplar_bytes: int = 0
    absorbed: list[int] = []  # batches, in the order in which they were learned


class VersionClass(Record):
    id: int
    label: str
    step: int


class Preprocessing(Record):
    size: int
    resize: Literal["squash-bicubic"] = "squash-bicubic"


class Calibration(Record):
    temperature: float = 1
    unknown_below: float = Field(default=-1, description="The familiarity that flags an image.")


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
    rejected: str | None = None
    created_at: datetime = Field(default_factory=now)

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
    """Kept beside a version, so that later test images can score it again."""

    accuracy: Accuracies = Accuracies()
    by_step: dict[str, Accuracy] = {}  # the first step, the latest ones, and those between as one
    worst: list[ClassAccuracy] = []
    baseline: int | None = None  # the last version that knew only the first step
    forgetting: float | None = None
    breakdown: str | None = None  # a blob
    revision: int = -1  # of the catalog, when it was made


class LogEntry(Record):
    id: int
    at: datetime = Field(default_factory=now)
    actor: str
    action: str
    detail: str
    version: int | None = Field(default=None, description="The version that it made live.")
