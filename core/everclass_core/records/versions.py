"""The records of bases and versions."""

import math
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from everclass_core.records.catalog import (
    Source,
)
from everclass_core.records.record import Record, utc_now

UNNUMBERED = -1
"""The id of a base that is not stored yet."""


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
    dropped_head: int = 0  # of a start: the classes of a trained head in its weights file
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
    accept_from: float | None = Field(description="Null if no threshold was found.")
    falls_back: bool = Field(
        default=False, description="For want of a threshold, the default floor decides."
    )
    coverage: float = Field(description="The share of held-out images that reach `accept_from`.")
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
    floor: float | None = Field(default=None, description="Null unless a confidence is set.")
    safe_from: float = Field(
        default=0, description="Raises the default floor, where held-out images call for that."
    )

    @property
    def plain_fence(self) -> float:
        """The scale for distances between embeddings as they are, not whitened."""
        return self.unknown_below if self.far_below is None else self.far_below

    @property
    def accept_from(self) -> float:
        """The confidence that the operator's setting asks for, or 0 for the head's own floor."""
        if self.floor is not None:
            return max(self.floor, 1e-9)
        if self.promise is None or self.promise.falls_back:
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
