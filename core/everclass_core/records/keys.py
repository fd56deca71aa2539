"""Named API keys."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from everclass_core.records.record import Record, utc_now

Role = Literal["classify", "feedback", "read", "manage"]
KeyName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]

EVERY_CLASSIFIER = "*"


class KeyRequest(Record):
    model_config = ConfigDict(extra="forbid")

    name: KeyName
    role: Role
    classifiers: Annotated[list[str], Field(min_length=1, max_length=1000)] | None = Field(
        default=None,
        description="Their names, or `*` for all, later ones too. By default, the one asked.",
    )


class KeyInfo(Record):
    name: str
    role: Role
    classifiers: list[str]
    created_at: datetime = Field(default_factory=utc_now)


class StoredKey(KeyInfo):
    digest: str  # SHA-256 is enough, since a key is 256 random bits


class NewKey(KeyInfo):
    key: str = Field(description="The secret. It is not stored, and is shown this once.")
