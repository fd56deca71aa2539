"""A version on trial beside the live one: as it is stored, and as the API gives it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from everclass_core.records.record import Record, utc_now
from everclass_core.records.scores import Accuracy

TrialState = Literal["running", "stopped", "promoted", "worse", "outdated"]
Verdict = Literal["worse", "better", "undecided"]


class WantedTrial(Record):
    version: int = Field(ge=1, le=10**9, strict=True)
    share: float = Field(
        default=0, ge=0, le=1, strict=True, description="Of requests; with 0 it is a shadow."
    )


class _Course(WantedTrial):
    id: int
    state: TrialState = "running"
    message: str = Field(default="", description="How it stands, or why it ended.")
    started_at: datetime = Field(default_factory=utc_now)
    ended_at: datetime | None = None


class Trial(_Course):
    """With the state of things when it began, from which later changes are told."""

    against: int  # the live version
    batches: list[int]  # those of its version that were in use
    erasures: int  # their count


class Change(Record):
    live_label: str
    trial_label: str
    count: int


class DifferingImage(Record):
    id: str
    name: str
    live_label: str
    trial_label: str


class PairedFeedback(Record):
    """Both versions on the same photos."""

    live: Accuracy | None
    trial: Accuracy | None
    lost: int = Field(description="Photos that only the live version got right.")
    gained: int = Field(description="Photos that only the version on trial got right.")
    verdict: Verdict = Field(description="On the version on trial, by a sequential test.")


class TrialReport(_Course):
    live_version: int | None
    answered: int = Field(description="Predictions that callers got from the version on trial.")
    compared: int = Field(description="Predictions that both versions made.")
    agreement: float | None = Field(description="The share of those with the same answer.")
    changes: list[Change] = Field(description="How the others differ, the commonest first.")
    differences: list[DifferingImage] = Field(description="Those of them kept for review.")
    feedback: PairedFeedback
