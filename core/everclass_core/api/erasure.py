"""The answer to an erasure."""

from pydantic import Field

from everclass_core.api.answers import Effect
from everclass_core.records.record import Record


class Remainder(Record):
    kind: str = Field(
        description="`trained_top`, `live_head`, `older_versions`, `redis_files`, `bucket` or "
        "`backups`."
    )
    versions: list[int] = Field(default=[])
    message: str = Field(description="What it is, and how to be rid of it.")


class ErasedImage(Record):
    id: str
    erased: list[str] = Field(description="What is gone.")
    remains: list[Remainder] = Field(description="What still derives from the image, or holds it.")
    retired: list[int] = Field(description="The versions that `retire` gave up.")
    effect: Effect
