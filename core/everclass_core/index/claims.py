"""A worker's hold on a group of jobs. Each lane has one lease, so one phase runs at a time."""

import uuid
from dataclasses import dataclass
from typing import Any

from everclass_core.index.catalog import Catalog
from everclass_core.index.jobs import (
    QUICK_SHARE,
    batches_of,
    open_jobs,
    save_jobs,
    shelve,
    unfinished_jobs,
)
from everclass_core.index.store import Index, Lease, Write
from everclass_core.records import Base, Job, JobWarning, Lane, Outcome, Progress, now

MAX_ATTEMPTS = 3

_ONE_CLASS = JobWarning(
    code="one_class",
    message="A classifier needs two classes: this batch is learned as soon as a second arrives.",
)


@dataclass(frozen=True)
class Claim:
    """In the quick lane there may be no jobs, but a live version to bring up to the catalog."""

    lease: Lease
    jobs: list[Job]

    @property
    def batches(self) -> list[int]:
        return batches_of(self.jobs)


def needs_worker(index: Index, lane: Lane) -> bool:
    if index.redis.exists(index.lease_key(lane)):
        return False
    jobs = [job for job in open_jobs(index) if job.awaits == lane]
    due = any(job.state != "waiting" or index.current() is not None for job in jobs)
    return due or (lane == "quick" and _live_is_behind(index))


def _live_is_behind(index: Index) -> bool:
    if (current := index.current()) is None:
        return False
    scored_at = index.evaluations[current].revision
    return bool(index.redis.exists(index.refit_key)) or scored_at != index.revision()


def claim(index: Index, lane: Lane, lease_seconds: float) -> Claim | None:
    def step(write: Write) -> Claim | None:
        if index.redis.exists(index.lease_key(lane)):
            return None
        jobs = [job for job in open_jobs(index) if job.awaits == lane]
        # Jobs that are running under no lease lost their worker. The same group runs again,
        # so that it finds its checkpoint.
        group = [job for job in jobs if job.state == "running"]
        if group and max(job.attempts for job in group) >= MAX_ATTEMPTS:
            cause = group[0].error or "the worker died; see whether it runs out of memory"
            _give_up(index, write, group, f"Gave up after {MAX_ATTEMPTS} attempts: {cause}")
            return None
        if not group:
            group, waiting = _next_group(index, jobs)
            # They wait in the quick lane, since that is where a second class arrives.
            wait = {"state": "waiting", "awaits": "quick", "warnings": [_ONE_CLASS]}
            save_jobs(index, write, [job.but(**wait) for job in waiting])
        if not group and not (lane == "quick" and _live_is_behind(index)):
            return None
        group = [
            job.but(
                state="running",
                queued_at=job.queued_at or now(),
                attempts=job.attempts + 1,
                warnings=[warning for warning in job.warnings if warning != _ONE_CLASS],
            )
            for job in group
        ]
        save_jobs(index, write, group)
        lease = Lease(lane, uuid.uuid4().hex)
        write.set(index.lease_key(lane), lease.token, px=round(lease_seconds * 1000))
        write.delete(index.progress_key(lane))
        return Claim(lease, group)

    return index.atomically(step) if needs_worker(index, lane) else None


def _next_group(index: Index, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
    """The jobs to run now, and those that must wait for a second class."""
    if rebuilds := [job for job in jobs if job.rebuild]:
        return rebuilds[:1], []  # first, because it absorbs what the others would
    batches = index.batches.many(batches_of(jobs)).values()
    classes_of = {batch.job: batch.training_by_class for batch in batches}
    learning = [job for job in jobs if classes_of[job.id]]
    scoring = [job for job in jobs if not classes_of[job.id]]
    if not learning or (scoring and scoring[0].id < learning[0].id):
        return [job for job in scoring if not learning or job.id < learning[0].id], []
    has_model = index.current() is not None
    classes: set[int] = set()
    if learning[0].awaits == "quick" and not has_model:
        # Without a model these make no version by themselves, but join those that went ahead.
        ahead = [job for job in unfinished_jobs(index) if job.awaits == "full" or job.quick]
        classes.update(Catalog(index).training_counts(batches_of(ahead)))
    group: list[Job] = []
    for job in learning:
        enough = has_model or len(classes) >= 2
        if group and enough and (job.alone or group[0].alone):
            break
        group.append(job)
        classes.update(classes_of[job.id])
    return (group, []) if has_model or len(classes) >= 2 else (scoring, learning)


def renew(index: Index, held: Claim, lease_seconds: float, progress: Progress) -> None:
    def step(write: Write) -> None:
        write.pexpire(index.lease_key(held.lease.lane), round(lease_seconds * 1000))
        write.set(index.progress_key(held.lease.lane), progress.model_dump_json())

    index.while_leased(step, held.lease)


def note_checkpoint(index: Index, held: Claim) -> None:
    """Progress was made, so this attempt does not count toward giving up."""
    _update(index, held, release=False, warnings=[], attempts=0)


def release(
    index: Index, held: Claim, cause: str | None = None, warning: JobWarning | None = None
) -> None:
    """Leave the jobs for another attempt. Without a `cause`, this one does not count."""
    changes: dict[str, Any] = {"error": cause} if cause else {"attempts": 0}
    _update(index, held, release=True, warnings=[warning] if warning else [], **changes)


def _update(
    index: Index, held: Claim, *, release: bool, warnings: list[JobWarning], **changes: Any
) -> None:
    def step(write: Write) -> None:
        jobs = index.jobs.many(job.id for job in held.jobs).values()
        save_jobs(
            index, write, [job.but(warnings=job.warnings + warnings, **changes) for job in jobs]
        )
        if release:
            write.delete(index.lease_key(held.lease.lane))

    index.atomically(step, lease=held.lease)


def finish(index: Index, held: Claim) -> None:
    """End a claim that makes no version: its jobs go on to a phase, or have nothing to learn."""

    def step(write: Write) -> None:
        catalog, live = Catalog(index), index.live_version()
        learning = [b for b in held.batches if catalog.batches[b].training_by_class]
        if held.lease.lane == "quick" and learning:
            save_jobs(index, write, [queued_for_phase(job) for job in held.jobs])
        else:
            save_jobs(index, write, [succeeded(job) for job in held.jobs])
            # Retried batches whose images another batch has brought since. If no version covers
            # them and they stayed active, those images would be duplicates after a rollback.
            catalog.set_states(write, set(learning) - set(live.covers if live else []), "aside")
        write.delete(index.lease_key(held.lease.lane))

    index.atomically(step, lease=held.lease)


def fail(index: Index, held: Claim, cause: str) -> None:
    def step(write: Write) -> None:
        classes = Catalog(index).training_counts(held.batches)
        if index.current() is None and len(classes) == 1:
            # An edit took the second class away meanwhile, so the jobs go back to waiting.
            save_jobs(index, write, [job.but(state="queued", attempts=0) for job in held.jobs])
        else:
            _give_up(index, write, held.jobs, cause)
        write.delete(index.lease_key(held.lease.lane))

    index.atomically(step, lease=held.lease)


def _give_up(index: Index, write: Write, jobs: list[Job], cause: str) -> None:
    base = index.working_base(index.live_version())
    failure = Outcome(version=None, outcome="failed")
    ended = [job.but(state="failed", error=cause, **{job.awaits: failure}) for job in jobs]
    end_badly(index, write, base, ended)


def end_badly(index: Index, write: Write, base: Base | None, ended: list[Job]) -> None:
    """Record a failure or a rejection; a group first gets another try, batch by batch."""
    if not ended:
        return
    lane, catalog = ended[0].awaits, Catalog(index)
    learning = catalog.training_counts(batches_of(ended))
    if len(ended) > 1 and not ended[0].alone:
        again = {"state": "queued", "alone": True, "attempts": 0, "error": None, lane: None}
        save_jobs(index, write, [job.but(**again) for job in ended])
    elif lane == "quick" and learning and not (base and base.frozen):
        # A phase may learn what a head alone cannot.
        warning = JobWarning(code="no_quick_version", message=f"No quick version. {ended[0].error}")
        doubted = [job.but(warnings=[*job.warnings, warning]) for job in ended]
        save_jobs(index, write, [queued_for_phase(job).but(alone=True) for job in doubted])
    else:
        save_jobs(index, write, ended)
        shelve(write, catalog, index.live_version(), ended)


def queued_for_phase(job: Job) -> Job:
    return job.but(
        state="queued", awaits="full", progress=QUICK_SHARE, attempts=0, alone=False, error=None
    )


def succeeded(job: Job) -> Job:
    return job.but(state="succeeded", progress=1, error=None)
