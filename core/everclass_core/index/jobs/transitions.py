"""A job's life: one pure function from a job and an event to the next job and its batch's state."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, assert_never, get_args

from everclass_core.index.jobs import events
from everclass_core.index.jobs.events import Event
from everclass_core.records.catalog import BatchState
from everclass_core.records.jobs import (
    OPEN_STATES,
    UNFINISHED_STATES,
    Job,
    JobState,
    JobWarning,
    Outcome,
)

QUICK_SHARE = 0.1
"""How much of a job's progress its quick version stands for."""

_ANY: tuple[JobState, ...] = get_args(JobState)
_ENDED = tuple(state for state in _ANY if state not in OPEN_STATES)
_CANCELLABLE: tuple[JobState, ...] = (*UNFINISHED_STATES, "rejected")  # if it is held

# For each event: the states in which it may happen, and those to which it may move a job.
TRANSITIONS: dict[type[Event], tuple[tuple[JobState, ...], tuple[JobState, ...]]] = {
    events.GroupClosed:   (("waiting",),        ("queued",)),
    events.OnlyOneClass:  (OPEN_STATES,         ("waiting",)),
    events.CatalogEdited: (("waiting",),        ("queued",)),
    events.Claimed:       (OPEN_STATES,         ("running",)),
    events.Progressed:    (("running",),        ()),
    events.Planned:       (("running",),        ()),
    events.Audited:       (_ANY,                ()),
    events.Doubted:       (("running",),        ()),
    events.Held:          (("running",),        ("rejected",)),
    events.Vouched:       (("rejected",),       ("queued",)),
    events.AttemptFailed: (("running",),        ()),
    events.Interrupted:   (("running",),        ("queued",)),
    events.StageDone:     (("running",),        ("queued", "ready", "succeeded")),
    events.StageFailed:   (("running",),        ("queued", "rejected", "failed")),
    events.Cancelled:     (_CANCELLABLE,        ("cancelled",)),
    events.SetAside:      (_ANY,                ("cancelled",)),
    events.Restored:      (_ENDED,              ()),
    events.Resumed:       (("queued", "ready"), ("queued",)),
    events.Requeued:      (_ENDED,              ("queued",)),
    events.WentLive:      (_ANY,                ("succeeded",)),
}  # fmt: skip

# These warnings end with the job's next version.
_ABOUT_A_VERSION = ("class_fell", "never_predicted", "weak_class", "unproven_class")

_ONE_CLASS = JobWarning(
    code="one_class",
    message="A classifier needs two classes: this batch is learned as soon as a second arrives.",
)


class IllegalTransition(Exception):
    """A fault in the code that sent the event."""


class Transition(NamedTuple):
    job: Job
    batch_state: BatchState | None = None  # None leaves it as it is


def advance(job: Job, event: Event, at: datetime) -> Transition:
    sources, targets = TRANSITIONS[type(event)]
    if job.state not in sources:
        raise IllegalTransition(f"{event} cannot happen to job {job.id}, which is {job.state}")
    moved, batch_state = _apply(job, event)
    if moved.state not in (job.state, *targets):
        raise IllegalTransition(f"{event} may not leave job {job.id} {moved.state}")
    queued_at = (moved.queued_at or at) if moved.state in ("queued", "running") else None
    ended_at = job.finished_at if moved.state == job.state else at
    finished_at = None if moved.state in OPEN_STATES else ended_at
    return Transition(moved.but(queued_at=queued_at, finished_at=finished_at), batch_state)


def _apply(job: Job, event: Event) -> Transition:
    match event:
        case events.GroupClosed() | events.CatalogEdited():
            return Transition(job.but(state="queued", awaits="quick"))
        case events.OnlyOneClass():
            # It waits in the head lane, since that is where a second class arrives.
            waiting = _without(job, "one_class").but(state="waiting", awaits="quick", attempts=0)
            return Transition(_warned(waiting, [_ONE_CLASS]))
        case events.Claimed():
            running = _without(job, "one_class").but(state="running", attempts=job.attempts + 1)
            return Transition(running)
        case events.Progressed(warning):
            return Transition(_warned(job, [warning] if warning else []).but(attempts=0))
        case events.Planned(plan):
            return Transition(job.but(plan=plan))
        case events.Audited(warning):
            return Transition(_warned(_without(job, "many_suspects"), [warning] if warning else []))
        case events.Doubted(images):
            return Transition(job.but(doubted=list(images)))
        case events.Held(disputes, cause):
            held = job.but(state="rejected", held=True, disputes=list(disputes), error=cause)
            return Transition(held.but(quick=None, full=None, attempts=0), "aside")
        case events.Vouched():
            return Transition(job.but(state="queued", held=False, error=None), "active")
        case events.AttemptFailed(cause):
            return Transition(job.but(error=cause))
        case events.Interrupted():
            return Transition(job.but(state="queued", attempts=0))
        case events.StageDone():
            return Transition(_stage_done(job, event))
        case events.StageFailed():
            return _stage_failed(job, event)
        case events.Cancelled(covered):
            return Transition(_cancelled(job), "head-only" if covered else "aside")
        case events.SetAside():
            stopped = _cancelled(job).but(cut_short=job.state in UNFINISHED_STATES)
            return Transition(stopped if job.is_undecided else job, "aside")
        case events.Restored():
            return Transition(_not_held(job).but(cut_short=False), "head-only")
        case events.Resumed(covered):
            again = job.but(state="queued", attempts=0, progress=0)
            held_back = _is_held_back(job.quick) and not covered
            return Transition(again.but(awaits="quick") if held_back else again)
        case events.Requeued(covered):
            fresh = Job(id=job.id, batch=job.batch, rebuild=job.rebuild, created_at=job.created_at)
            fresh = fresh.but(disputes=_not_held(job).disputes, doubted=job.doubted)
            phase_only = fresh.but(awaits="full", quick=job.quick)
            return Transition(phase_only if covered or job.rebuild else fresh, "active")
        case events.WentLive():
            return _went_live(job, event)
        case _:
            assert_never(event)


def _stage_done(job: Job, event: events.StageDone) -> Job:
    if event.outcome:
        job = _without(job, *_ABOUT_A_VERSION).but(**{job.awaits: event.outcome})
    job = _warned(job, event.warnings)
    if event.needs_phase:
        return _queued_for_phase(job)
    return _succeeded(job).but(state="ready") if _is_held_back(event.outcome) else _succeeded(job)


def _stage_failed(job: Job, event: events.StageFailed) -> Transition:
    job = _warned(_without(job, *_ABOUT_A_VERSION), event.warnings)
    if event.try_alone:
        again = job.but(state="queued", alone=True, attempts=0, error=None, **{job.awaits: None})
        return Transition(again)
    job = job.but(**{job.awaits: event.outcome})
    if event.needs_phase:
        warning = JobWarning(code="no_quick_version", message=f"No quick version. {event.cause}")
        return Transition(_queued_for_phase(_warned(job, [warning])).but(alone=True))
    rejected = event.outcome.outcome == "rejected"
    ended = job.but(state="rejected", progress=1) if rejected else job.but(state="failed")
    return Transition(ended.but(error=event.cause), "head-only" if event.covered else "aside")


def _went_live(job: Job, event: events.WentLive) -> Transition:
    promoted = Outcome(version=event.version, outcome="promoted")
    learned = event.absorbed or event.frozen
    if job.state == "succeeded":
        return Transition(job, "active" if learned else "head-only")
    if job.quick and job.quick.outcome in ("ready", "rejected"):
        job = job.but(quick=promoted)
    if learned:
        stage = "full" if event.absorbed else "quick"
        return Transition(_succeeded(job).but(**{stage: promoted}), "active")
    if job.state in OPEN_STATES:  # its phase is still to come, and nobody has undone that
        return Transition(job, "active")
    if job.state == "ready":
        job = _succeeded(job).but(quick=promoted)
    return Transition(job, "head-only")


def _is_held_back(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.outcome == "ready"


def _queued_for_phase(job: Job) -> Job:
    return job.but(
        state="queued", awaits="full", progress=QUICK_SHARE, attempts=0, alone=False, error=None
    )


def _succeeded(job: Job) -> Job:
    return _without(job, "one_class").but(state="succeeded", progress=1, error=None)


def _cancelled(job: Job) -> Job:
    return _without(_not_held(job), "one_class").but(state="cancelled")


def _not_held(job: Job) -> Job:
    """Disputes that nobody confirmed end with the hold."""
    return job.but(held=False, disputes=[], error=None) if job.held else job


def _without(job: Job, *codes: str) -> Job:
    return job.but(warnings=[each for each in job.warnings if each.code not in codes])


def _warned(job: Job, warnings: Iterable[JobWarning]) -> Job:
    """A warning about a label replaces an earlier one about the same label."""
    new = list(warnings)
    labels = {each.label for each in new if each.label}
    return job.but(warnings=[each for each in job.warnings if each.label not in labels] + new)
