"""Jobs as the API and operators see them."""

from collections.abc import Iterable
from typing import Literal

from everclass_core.errors import Conflict
from everclass_core.index.store import Index, Write
from everclass_core.records import OPEN_STATES, Job, Progress, now


def save_jobs(index: Index, write: Write, jobs: Iterable[Job]) -> None:
    for job in jobs:
        is_open = job.state in OPEN_STATES
        index.jobs.put(write, {job.id: job.but(finished_at=None if is_open else now())})
        (write.sadd if is_open else write.srem)(index.open_jobs_key, job.id)


def open_jobs(index: Index) -> list[Job]:
    """Oldest first."""
    ids = sorted(map(int, index.redis.smembers(index.open_jobs_key)))
    return list(index.jobs.many(ids).values())


def with_progress(index: Index, jobs: Iterable[Job]) -> list[Job]:
    text = index.redis.get(index.progress_key)
    progress = (
        Progress.model_validate_json(text) if text else Progress(stage="starting", fraction=0)
    )
    return [
        job.but(stage=progress.stage, progress=progress.fraction) if job.state == "running" else job
        for job in jobs
    ]


def set_batch_states(
    index: Index, write: Write, batches: Iterable[int], state: Literal["active", "aside"]
) -> None:
    found = index.batches.many(batches)
    index.batches.put(write, {key: batch.but(state=state) for key, batch in found.items()})


def interrupt_phase(index: Index, write: Write) -> None:
    """An operator changed what the running phase rests on: fence it off and queue its jobs."""
    write.incr(index.revision_key)
    write.delete(index.lease_key)
    running = [job for job in open_jobs(index) if job.state == "running"]
    save_jobs(index, write, [job.but(state="queued", attempts=0) for job in running])


def cancel(index: Index, job_id: int) -> Job:
    def step(write: Write) -> None:
        job = index.jobs[job_id]
        if job.state not in OPEN_STATES:
            raise Conflict(
                "job_ended", f"Job {job_id} has ended ({job.state}). To undo it, roll back."
            )
        if job.state == "running":
            interrupt_phase(index, write)
        save_jobs(index, write, [job.but(state="cancelled", warnings=[])])
        set_batch_states(index, write, [job.batch], "aside")

    index.atomically(step)
    return index.jobs[job_id]


def retry(index: Index, job_id: int) -> Job:
    def step(write: Write) -> Job:
        job = index.jobs[job_id]
        if index.batches[job.batch].state != "aside":
            raise Conflict(
                "batch_in_use",
                f"Batch {job.batch} is in use: retry only a job whose batch is set aside.",
            )
        fresh = Job(id=job.id, batch=job.batch, created_at=job.created_at)
        save_jobs(index, write, [fresh])
        set_batch_states(index, write, [job.batch], "active")
        return fresh

    return index.atomically(step)
