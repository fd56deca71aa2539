"""Previews of edits, and the answers of edits that have one."""

from typing import Literal

from pydantic import Field

from everclass_core.api.answers import Promoted
from everclass_core.records.record import Record
from everclass_core.records.review import MAX_IMAGES_NAMED

_EXPECT = "Send it as `expect`: the action is then refused if it would no longer do the same."


class Preview(Record):
    """The answer to a dry run of an edit."""

    lost_classes: list[str] = Field(description="Labels that leave the live model, or all use.")
    losses: list[str] = Field(description="Whatever else it takes away, a sentence each.")
    stopped_jobs: list[int] = Field(description="Unfinished jobs that it cancels.")
    expect: str = Field(description=_EXPECT)

    def describe(self) -> str:
        lost = f"Classes lost: {', '.join(self.lost_classes) or 'none'}."
        stopped = [f"Job {each} stops unfinished." for each in self.stopped_jobs]
        return " ".join([*self.losses, lost, *stopped])


class Switched(Promoted):
    """The version that went live, and what changed. In a dry run, what would."""

    stopped_jobs: list[int] = Field(description="Unfinished jobs of the batches set aside.")
    resumed_jobs: list[int] = Field(description="Stopped jobs of the batches brought back.")
    expect: str = Field(description=_EXPECT)


class Versions(Record):
    versions: list[int] = Field(min_length=1, max_length=MAX_IMAGES_NAMED)


class FoundImage(Record):
    id: str
    name: str
    state: Literal["in use", "aside", "deleted", "kept"] = Field(
        description="`aside` if its batches are; `kept` for review. Each can be erased."
    )
    label: str | None = Field(description="Null unless it is in use or aside.")
