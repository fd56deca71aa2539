"""Whether a class can be relied on."""

from typing import Literal

from pydantic import Field

from everclass_core.records.record import Record

ReadinessState = Literal["ready", "unproven", "weak"]


class Readiness(Record):
    state: ReadinessState
    message: str = Field(description="The reason and, unless it is ready, the next step.")
