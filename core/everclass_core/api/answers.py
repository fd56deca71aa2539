"""The HTTP API's answers, shared by the service and the client. Batches and jobs go as stored."""

from datetime import datetime
from functools import partial
from operator import is_
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import Field

from everclass_core.api.boxes import Box
from everclass_core.records.catalog import Batch, Source
from everclass_core.records.readiness import Readiness
from everclass_core.records.record import Record
from everclass_core.records.scores import Accuracies
from everclass_core.records.variants import VariantVerdict
from everclass_core.records.versions import Calibration, VersionClass

Item = TypeVar("Item")

MISSING_LIST = ".missing"
"""The file of a download that lists the images whose stored copy is damaged."""

Metadata = dict[str, Any]
Outputs = Literal["all", "basic", "numeric"]
_Asked = Annotated[Item | None, Field(exclude_if=partial(is_, None))]
"""A field that an answer has only if the request asks for it."""


class Page(Record, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")


class Guess(Record):
    class_id: int
    label: str
    confidence: float


class SimilarImage(Record):
    id: str
    name: str
    class_id: int
    label: str
    similarity: float = Field(description="The cosine between the two embeddings.")


class Prediction(Guess):
    name: str
    unknown: bool = Field(
        description="The image is unlike every class, whatever `confidence` says."
    )
    familiarity: float = Field(description="How well it fits the nearest class, at most 1.")
    top: list[Guess]
    id: str = Field(description="The SHA-256 of the image's bytes.")
    accepted: bool = Field(
        description="It is not `unknown`, and reaches the default floor or the threshold set."
    )
    metadata: Metadata = Field(description="Its class's.")
    box: _Asked[Box] = Field(default=None, description="With `box`: the region.")
    similar: _Asked[list[SimilarImage]] = Field(
        default=None, description="With `explain`: the nearest stored images."
    )
    embedding: _Asked[list[float]] = Field(
        default=None, description="With `embedding`: of unit length."
    )


class Classification(Record):
    model_version: int
    predictions: list[Prediction]
    embedding_space: _Asked[str] = Field(
        default=None,
        description="With `embedding`: it compares with those of the versions in `GET /v1/models` "
        "that have the same.",
    )
    also: _Asked[dict[str, "Classification"]] = Field(
        default=None, description="Other classifiers' answers, by name."
    )


class ModelInfo(Record):
    version: int
    kind: Literal["full", "quick"]
    live: bool
    labels: list[str]
    classes: list[VersionClass]
    batches: list[int]
    accuracy: Accuracies
    feedback: Accuracies = Field(description="From the feedback that this version answered.")
    calibration: Calibration
    embedding_space: str = Field(default="", description="Versions that share it embed alike.")
    retired: bool = Field(description="Its weights are no longer kept.")
    rejected: str | None = Field(description="Why the gate did not promote it.")
    created_at: datetime
    variants: list[VariantVerdict] = Field(
        description="Its graphs in cheaper arithmetic, once a worker has judged them."
    )


class Effect(Record):
    """What an operator's action did to the live model. A pause does not hold such changes back."""

    live_version: int | None
    changed: bool = Field(description="The action made `live_version` live.")
    refit: bool = Field(description="A worker will fit its head again, within seconds.")
    message: str


class Promoted(ModelInfo):
    """The version that went live, and what changed. In a dry run, what would."""

    dry_run: bool
    lost_classes: list[str]
    lost_batches: list[int]
    gained_classes: list[str]
    restored_batches: list[int] = Field(description="Set aside until now.")
    replaces: int = Field(description="The version live before, or 0: see `expect`.")
    effect: Effect | None = Field(description="Null in a dry run.")


class WithdrawnBatch(Batch):
    effect: Effect


class ClassInfo(Record):
    id: int
    label: str
    aliases: list[str] = Field(description="Former labels, under which uploads still reach it.")
    images: int
    live: bool = Field(description="Whether the live version predicts it.")
    readiness: Readiness
    metadata: Metadata = Field(description="Returned with its predictions.")


class EditedClass(ClassInfo):
    effect: Effect


class ImageInfo(Record):
    id: str = Field(description="The SHA-256 of its bytes.")
    name: str
    class_id: int
    label: str
    batch: int
    held_out: Source | None
    exemplar: bool


class EditedImage(ImageInfo):
    effect: Effect


class NewLabel(Record):
    label: str


class ClassChange(Record):
    label: str | None = None
    metadata: Metadata | None = Field(default=None, description="It replaces what is there.")


class MetadataImport(Record):
    classes: int = Field(description="How many were given metadata.")
    keys: list[str]
    notes: list[str]


class Downloaded(Record):
    images: int
    missing: list[str]  # the ids and names of those whose stored copy is damaged


class Unclassified(Record):
    """A file that could not be classified."""

    name: str
    error: str


class MergeInto(Record):
    into: int


class Feedback(Record):
    model_version: int
    prediction: Prediction
    label: str
    correct: bool
    batch: int | None = Field(description="The batch that the image joined, if any.")
    not_stored: str | None = Field(description="Why it joined none.")


class Status(Record):
    live_version: int | None
    serving_version: int | None = Field(description="What the answering process has loaded.")
    provider: str | None
    engine: str | None = Field(description="The library that runs the model.")
    processor: str | None = Field(description="The CPU's name; null on a GPU.")
    precision: str | None = Field(
        description="`float32`, `float16`, `int8`, or `int8+float32` for a trunk and its top."
    )
    precision_reason: str | None = Field(description="Why this process chose it.")
    load_error: str | None
    workers: int
    open_jobs: int
    paused: bool
    pending: Literal["refit", "score"] | None = Field(
        description="What the live version needs before it reflects every edit."
    )
    weak_classes: list[str] = Field(description="Labels; `GET /v1/classes` says why.")
    unproven_classes: list[str]
    unscored_classes: list[str] = Field(description="Those that no accuracy covers.")
    review_size: int = Field(description="How many classified images it may keep.")
    recipes: list[str] = Field(description="The built-in ones that a rebuild can take.")


class Problem(Record):
    code: str
    message: str


class ErrorBody(Record):
    error: Problem
