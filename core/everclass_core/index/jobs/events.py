"""What can happen to a job. `transitions.py` says what each event does."""

from dataclasses import dataclass

from everclass_core.records.jobs import Dispute, JobWarning, Outcome, PhasePlan


@dataclass(frozen=True)
class GroupClosed:
    """A batch of feedback is full, or has waited long enough."""


@dataclass(frozen=True)
class OnlyOneClass:
    """There is no model yet, and one class cannot make one."""


@dataclass(frozen=True)
class CatalogEdited:
    """The edit may have given it its second class."""


@dataclass(frozen=True)
class Claimed:
    """A worker begins an attempt."""


@dataclass(frozen=True)
class Progressed:
    """The attempts so far do not count toward giving up."""

    warning: JobWarning | None = None


@dataclass(frozen=True)
class Planned:
    """The worker has chosen how much training it needs."""

    plan: PhasePlan


@dataclass(frozen=True)
class Audited:
    """A batch's labels have been checked. The warning, or none, replaces the last check's."""

    warning: JobWarning | None


@dataclass(frozen=True)
class Doubted:
    """Some photos of a batch look like another class, but too few or too faintly to hold it."""

    images: tuple[str, ...]


@dataclass(frozen=True)
class Held:
    """The stored images contradict its labels, so an operator must look at them."""

    disputes: tuple[Dispute, ...]
    cause: str


@dataclass(frozen=True)
class Vouched:
    """An operator wants a held batch learned as it is labelled."""


@dataclass(frozen=True)
class AttemptFailed:
    """Another attempt may go differently."""

    cause: str


@dataclass(frozen=True)
class Interrupted:
    """What its work rested on has changed, so that work starts again."""


@dataclass(frozen=True)
class StageDone:
    """A lane is done with a job. Without an outcome, that needed no version."""

    needs_phase: bool
    outcome: Outcome | None = None
    warnings: tuple[JobWarning, ...] = ()


@dataclass(frozen=True)
class StageFailed:
    """A job's work failed for good, or the gate rejected its version."""

    outcome: Outcome
    cause: str
    try_alone: bool  # it ran in a group, so another batch may be to blame
    needs_phase: bool  # a phase may learn what a head alone cannot
    covered: bool  # by the live version
    warnings: tuple[JobWarning, ...] = ()


@dataclass(frozen=True)
class Cancelled:
    """An operator stops the job, and leaves live what is live of it."""

    covered: bool


@dataclass(frozen=True)
class SetAside:
    """A job's batch is withdrawn, or dropped by a rollback or a promotion."""


@dataclass(frozen=True)
class Restored:
    """A promotion brings its batch back. `WentLive` follows, once the version has its number."""


@dataclass(frozen=True)
class Resumed:
    """The pause that held back its version is over."""

    covered: bool


@dataclass(frozen=True)
class Requeued:
    """An operator retries it, or its batch took over images that are still to be learned."""

    covered: bool


@dataclass(frozen=True)
class WentLive:
    """A version that covers it was promoted by hand, or made by a rebuild."""

    version: int
    absorbed: bool  # by that version's base
    frozen: bool  # that base needs no phase


Event = (
    GroupClosed
    | OnlyOneClass
    | CatalogEdited
    | Claimed
    | Progressed
    | Planned
    | Audited
    | Doubted
    | Held
    | Vouched
    | AttemptFailed
    | Interrupted
    | StageDone
    | StageFailed
    | Cancelled
    | SetAside
    | Restored
    | Resumed
    | Requeued
    | WentLive
)
