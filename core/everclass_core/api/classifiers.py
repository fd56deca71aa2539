"""What the API takes and says of classifiers."""

from datetime import datetime
from typing import Any

from pydantic import Field

from everclass_core.records.record import Record


class NewClassifier(Record):
    name: str = Field(description="Up to 63 letters, digits, - and _.")
    recipe: str | dict[str, Any] | None = Field(
        default=None,
        description="A built-in recipe's name or a recipe file's tables; else the default "
        "classifier's recipe.",
    )


class ClassifierInfo(Record):
    name: str
    default: bool = Field(description="Whether it answers without a prefix.")
    recipe: str | None = Field(description="The one that it was made with, or `custom`.")
    created_at: datetime | None
    live_version: int | None
    classes: int = Field(description="Of the live version.")
    open_jobs: int
    loaded: bool = Field(description="Whether this process holds its live version in memory.")
