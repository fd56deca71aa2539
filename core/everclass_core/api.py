"""The HTTP API's answers, shared by the service and the client. Batches and jobs go as stored."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import Field

from everclass_core.records import Accuracies, Record, VersionClass

Item = TypeVar("Item")


class Page(Record, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor` for the next page.")


class Guess(Record):
    class_id: int
    label: str
    confidence: float


class Prediction(Guess):
    name: str
    unknown: bool = Field(default=False, description="Reserved: no image is flagged at present.")
    top: list[Guess]


class Classification(Record):
    model_version: int
    predictions: list[Prediction]


class ModelInfo(Record):
    version: int
    kind: Literal["full", "quick"]
    live: bool
    labels: list[str]
    classes: list[VersionClass]
    batches: list[int]
    accuracy: Accuracies
    rejected: str | None = Field(description="Why the gate did not promote it.")
    created_at: datetime


class ClassInfo(Record):
    id: int
    label: str
    images: int
    live: bool = Field(description="Whether the live version predicts it.")


class Status(Record):
    live_version: int | None
    serving_version: int | None = Field(description="What the answering process has loaded.")
    provider: str | None
    load_error: str | None
    workers: int
    open_jobs: int


class Problem(Record):
    code: str
    message: str


class ErrorBody(Record):
    error: Problem
