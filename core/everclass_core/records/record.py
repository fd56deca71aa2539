"""What all records share. They are stored in the index as JSON.

A field has a default only if a new record starts with it, or an earlier release did not store it.
"""

from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

FORMAT = 1


def utc_now() -> datetime:
    return datetime.now(UTC)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
