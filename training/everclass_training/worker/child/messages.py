"""What the worker and its torch child tell each other, as JSON."""

import re
from typing import Any, Self

from safetensors import SafetensorError

from everclass_core.errors import DamagedBlob, EverclassError, Unavailable
from everclass_core.records.jobs import Progress
from everclass_core.records.record import Record
from everclass_core.records.versions import Base
from everclass_training.learning.phases.planning import Plan

# numpy and safetensors report a failed write in words, without its errno.
_DISK_WORDS = re.compile("No space left|quota|File too large|Read-only|requested and|I/O error")


class PhaseRequest(Record):
    recipe: dict[str, Any]  # tables for both devices: see `recipe_for_phase`
    parent: Base
    exemplars: dict[int, list[str]]  # for those of the parent's classes that remain, in its order
    images: dict[str, int]
    absorbed: list[int]  # what the new base will have absorbed
    plan: Plan | None = None


class PhaseResult(Record):
    base: Base
    exemplars: dict[int, list[str]]
    embeddings: str | None  # a shard of the exemplars', if torch's are those that are served
    carried: str | None = None  # a shard of estimates, for the other exemplars
    device: str


class StartRequest(Record):
    recipe: str | dict[str, Any] | None
    starts: list[Base]  # exported earlier, so not to be downloaded and exported again
    present: Base | None  # if its backbone suits the recipe, no start is needed
    in_use: bool  # whether a version stands on `present`


class StartResult(Record):
    recipe: dict[str, Any]  # tables for both devices
    start: Base | None


class Request(Record):
    namespace: str = ""  # the classifier's, which `run_child` fills in
    job_ids: tuple[int, ...] = ()
    start: StartRequest | None = None
    phase: PhaseRequest | None = None
    remake: Base | None = None  # one whose lost graphs are to be exported again


class Failure(Record):
    code: str
    message: str
    blob: str | None = None  # the damaged one

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, EverclassError):
            return cls(code=error.code, message=error.message, blob=getattr(error, "digest", None))
        if isinstance(error, OSError | SafetensorError) and _DISK_WORDS.search(str(error)):
            advice = "free space under EVERCLASS_WORK_DIR, or lower EVERCLASS_CACHE_GB"
            return cls(code="disk_failed", message=f"The worker's disk failed ({error}): {advice}.")
        summary = str(error).strip().partition("\n")[0]
        message = f"{type(error).__name__}: {summary} (see the worker's log)"
        return cls(code="crashed", message=message)

    def as_error(self) -> EverclassError:
        error = DamagedBlob(self.blob, "") if self.blob else Unavailable(self.code, self.message)
        error.message = self.message
        return error

    @property
    def may_pass(self) -> bool:
        """Whether another attempt could go differently."""
        return self.code in ("blob_store_unavailable", "disk_failed", "crashed")


class Event(Record):
    """What the child reports. At most one field is set."""

    progress: Progress | None = None
    checkpointed: bool = False
    failure: Failure | None = None
    start: StartResult | None = None
    phase: PhaseResult | None = None
    remade: dict[str, str] | None = None  # graphs' new digests, by their former ones
