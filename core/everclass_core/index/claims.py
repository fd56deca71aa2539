"""A worker's hold on a group of jobs. One lease exists, so one phase runs at a time."""

import uuid
from dataclasses import dataclass
from typing import Any

from everclass_core.index.jobs import open_jobs, save_jobs, set_batch_states
from everclass_core.index.store import Index, Write
from everclass_core.records import Batch, Job, Progress, Version

MAX_ATTEMPTS = 3

_WAITING = "A classifier needs two classes: this batch is learned as soon as a second one arrives."


@dataclass(frozen=True)
class Claim:
    """The jobs, and the state that the work on them assumes."""

    lease: str
    jobs: list[Job]
    live: Version | None
    revision: int

    @property
    def batches(self) -> list[int]:
        return [job.batch for job in self.jobs]


def needs_worker(index: Index) -> bool:
    unleased = not index.redis.exists(index.lease_key)
    return unleased and any(job.state != "waiting" for job in open_jobs(index))


def claim(index: Index, lease_seconds: float) -> Claim | None:
    def step(write: Write) -> Claim | None:
        if index.redis.exists(index.lease_key):
            return None
        jobs = open_jobs(index)
        batches = index.batches.many(job.batch for job in jobs)
        live = index.live_version()
        # Jobs that are running under no lease lost their worker. The same group runs again,
        # so that it finds its checkpoint.
        group = [job for job in jobs if job.state == "running"]
        if group and max(job.attempts for job in group) >= MAX_ATTEMPTS:
            cause = group[0].error or "the worker died; see whether it runs out of memory"
            _give_up(index, write, group, f"Gave up after {MAX_ATTEMPTS} attempts: {cause}")
            return None
        if not group:
            group, waiting = _next_group(jobs, batches, has_model=live is not None)
            save_jobs(index, write, [j.but(state="waiting", warnings=[_WAITING]) for j in waiting])
        if not group:
            return None
        group = [
            job.but(
                state="running",
                attempts=job.attempts + 1,
                warnings=[warning for warning in job.warnings if warning != _WAITING],
            )
            for job in group
        ]
        save_jobs(index, write, group)
        lease = uuid.uuid4().hex
        write.set(index.lease_key, lease, px=round(lease_seconds * 1000))
        write.delete(index.progress_key)
        return Claim(lease, group, live, index.revision())

    return index.atomically(step)


def _next_group(
    jobs: list[Job], batches: dict[int, Batch], *, has_model: bool
) -> tuple[list[Job], list[Job]]:
    """The jobs to run now, and those that must wait for a second class."""
    learning = [job for job in jobs if batches[job.batch].training_classes]
    scoring = [job for job in jobs if not batches[job.batch].training_classes]
    if not learning or (scoring and scoring[0].id < learning[0].id):
        return [job for job in scoring if not learning or job.id < learning[0].id], []
    group: list[Job] = []
    classes: set[int] = set()
    for job in learning:
        enough = has_model or len(classes) >= 2
        if group and enough and (job.alone or group[0].alone):
            break
        group.append(job)
        classes.update(batches[job.batch].training_classes)
    return (group, []) if has_model or len(classes) >= 2 else (scoring, learning)


def renew(index: Index, held: Claim, lease_seconds: float, progress: Progress) -> None:
    def step(write: Write) -> None:
        write.pexpire(index.lease_key, round(lease_seconds * 1000))
        write.set(index.progress_key, progress.model_dump_json())

    index.while_leased(step, held.lease)


def note_checkpoint(index: Index, held: Claim) -> None:
    """Progress was made, so this attempt does not count toward giving up."""
    _update(index, held, release=False, attempts=0)


def release(index: Index, held: Claim, cause: str | None = None) -> None:
    """Leave the jobs for another attempt. Without a `cause`, this one does not count."""
    _update(index, held, release=True, **({"error": cause} if cause else {"attempts": 0}))


def _update(index: Index, held: Claim, *, release: bool, **changes: Any) -> None:
    def step(write: Write) -> None:
        jobs = index.jobs.many(job.id for job in held.jobs).values()
        save_jobs(index, write, [job.but(**changes) for job in jobs])
        if release:
            write.delete(index.lease_key)

    index.atomically(step, lease=held.lease)


def fail(index: Index, held: Claim, cause: str) -> None:
    def step(write: Write) -> None:
        _give_up(index, write, held.jobs, cause)
        write.delete(index.lease_key)

    index.atomically(step, lease=held.lease)


def _give_up(index: Index, write: Write, jobs: list[Job], cause: str) -> None:
    end_badly(index, write, [job.but(state="failed", error=cause) for job in jobs])


def end_badly(index: Index, write: Write, ended: list[Job]) -> None:
    """Record a failure or a rejection; a group first gets another try, batch by batch."""
    if len(ended) > 1 and not ended[0].alone:
        again = {"state": "queued", "alone": True, "attempts": 0, "error": None, "full": None}
        save_jobs(index, write, [job.but(**again) for job in ended])
    else:
        save_jobs(index, write, ended)
        set_batch_states(index, write, [job.batch for job in ended], "aside")
