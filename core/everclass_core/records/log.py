"""The log's entries, and the webhook's notifications."""

import uuid
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from everclass_core.records.record import Record, utc_now

LoggedValue = str | bool | int | float | None


class LogEntry(Record):
    id: int
    at: datetime = Field(default_factory=utc_now)
    actor: str
    key: str | None = Field(default=None, description="The name of the key that was sent.")
    action: str
    detail: str
    version: int | None = Field(default=None, description="The version that it made live.")
    image: str | None = Field(default=None, description="The id of the image that it edited.")
    name: str | None = Field(default=None, description="Its file's name, which starts `detail`.")
    old: dict[str, LoggedValue] = Field(default={}, description="What it changed, as it was.")
    new: dict[str, LoggedValue] = Field(default={}, description="The same, as it left it.")


class Notification(Record):
    """What the webhook is told, in the shape that Standard Webhooks recommends."""

    id: str = Field(default_factory=lambda: f"msg_{uuid.uuid4().hex}")
    type: Literal["job.ended", "version.live"]
    timestamp: datetime = Field(default_factory=utc_now)
    data: dict[str, JsonValue]
