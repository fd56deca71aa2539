"""What is stored in the index, as JSON. docs/architecture.md describes how the records relate."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 1

Source = Literal["upload", "test"]
Split = Literal["train", "test"]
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


class StoredImage(Record):
    """Indexed by the digest of its bytes, which is also its blob's name."""

    name: str
    held_out: Source | None  # None for a training image; fixed at the first upload
    class_by_batch: dict[int, int]


class Skipped(Record):
    name: str
    reason: str


class Batch(Record):
    id: int
    job: int
    state: Literal["active", "aside"] = "active"
    split: Split
    accepted: int
    duplicates: int
    held_out: int
    classes: dict[str, int] = Field(description="Accepted images by label.")
    class_ids: dict[str, int]
    training_classes: list[int] = Field(description="Ids of the classes with images to learn.")
    skipped: list[Skipped]
    created_at: datetime = Field(default_factory=now)


class Outcome(Record):
    version: int
    outcome: Literal["promoted", "rejected"]


class Progress(Record):
    stage: str
    fraction: float


class Job(Record):
    id: int
    batch: int
    state: JobState = "queued"
    stage: str | None = None
    progress: float = Field(default=0, description="From 0 to 1.")
    quick: Outcome | None = None
    full: Outcome | None = None
    warnings: list[str] = []
    error: str | None = None
    attempts: int = Field(default=0, description="Started since the last checkpoint.")
    alone: bool = Field(default=False, description="It failed in a group, so it runs by itself.")
    created_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None


class Base(Record):
    """What a phase produces. Base 0 is the backbone before any learning."""

    id: int = 0
    recipe: dict[str, Any]
    image_size: int
    trunk_weights: str
    trunk_onnx: str
    learner_weights: str
    top_onnx: str
    exemplar_embeddings: str | None = None
    phases: int = 0
    classes: list[int] = []
    absorbed: list[int] = []  # batches, in the order in which they were learned


class VersionClass(ImageClass):
    step: int


class Preprocessing(Record):
    size: int
    resize: Literal["squash-bicubic"] = "squash-bicubic"


class Version(Record):
    """Immutable, and all that a service needs in order to classify."""

    id: int = 0
    kind: Literal["full", "quick"] = "full"
    base: int = 0
    trunk_onnx: str
    top_onnx: str
    head: str
    preprocessing: Preprocessing
    classes: list[VersionClass]  # in the order of the head's outputs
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
    source: Source = Field(
        description="`upload` if any of them was held out of a training upload: such photos "
        "nearly repeat the ones learned, so the figure is optimistic."
    )


class Accuracies(Record):
    all: Accuracy | None = None
    old: Accuracy | None = None
    new: Accuracy | None = None


class Evaluation(Record):
    """Kept beside a version, so that later test images can score it again."""

    accuracy: Accuracies
    predictions: str  # a JSON blob: the predicted class id for each held-out image


class Promotion(Record):
    version: int
    by: Literal["worker", "operator", "rollback"]
    at: datetime = Field(default_factory=now)
