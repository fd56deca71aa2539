"""Reading and writing job records."""

from collections.abc import Iterable

from everclass_core.index.catalog import Catalog
from everclass_core.index.store import Index, Write
from everclass_core.records import OPEN_STATES, Job, Lane, Progress, Version, now

QUICK_SHARE = 0.1
"""How much of a job's progress its quick version stands for."""


def save_jobs(index: Index, write: Write, jobs: Iterable[Job]) -> None:
    for job in jobs:
        is_open = job.state in OPEN_STATES
        queued_at = (job.queued_at or now()) if job.state in ("queued", "running") else None
        stamped = job.but(queued_at=queued_at, finished_at=None if is_open else now())
        index.jobs.put(write, {job.id: stamped})
        if not is_open:
            write.hincrby(index.totals_key, f"jobs:{job.state}")
        (write.sadd if is_open else write.srem)(index.open_jobs_key, job.id)
        (write.sadd if job.state == "ready" else write.srem)(index.ready_jobs_key, job.id)


def open_jobs(index: Index) -> list[Job]:
    """Oldest first."""
    return _members(index, index.open_jobs_key)


def ready_jobs(index: Index) -> list[Job]:
    return _members(index, index.ready_jobs_key)


def unfinished_jobs(index: Index) -> list[Job]:
    return open_jobs(index) + ready_jobs(index)


def _members(index: Index, key: str) -> list[Job]:
    return list(index.jobs.many(sorted(map(int, index.redis.smembers(key)))).values())


def batches_of(jobs: Iterable[Job]) -> list[int]:
    return [job.batch for job in jobs if job.batch is not None]


def with_progress(index: Index, job: Job) -> Job:
    if job.state != "running" or job.awaits == "feedback":
        return job
    progress = Progress(stage="starting", fraction=0)
    if text := index.redis.get(index.progress_key(job.awaits)):
        progress = Progress.model_validate_json(text)
    start, end = (0, QUICK_SHARE) if job.awaits == "quick" else (job.progress, 1)
    fraction = round(start + (end - start) * progress.fraction, 3)
    return job.but(stage=progress.stage, progress=fraction, seconds_left=progress.seconds_left)


def interrupt(index: Index, write: Write, lane: Lane) -> None:
    """An operator changed what the lane's work rests on: fence it off and queue its jobs."""
    write.delete(index.lease_key(lane))
    running = [job for job in open_jobs(index) if job.state == "running" and job.awaits == lane]
    save_jobs(index, write, [job.but(state="queued", attempts=0) for job in running])


def restart_rebuild(index: Index, write: Write) -> None:
    """A batch was set aside, and a rebuild that is running would still learn it."""
    if any(job.rebuild and job.state == "running" for job in open_jobs(index)):
        interrupt(index, write, "full")


def stop_jobs(index: Index, write: Write, ended: list[Job]) -> None:
    """Save jobs that an operator ended. Those that ran in a group with them start again."""
    for job in index.jobs.many(job.id for job in ended).values():
        if job.state == "running" and job.awaits != "feedback":
            interrupt(index, write, job.awaits)
    save_jobs(index, write, ended)


def cancelled(job: Job) -> Job:
    return job.but(state="cancelled", warnings=[w for w in job.warnings if w.code != "one_class"])


def shelve(write: Write, catalog: Catalog, live: Version | None, jobs: Iterable[Job]) -> None:
    """These jobs' batches will not be absorbed. What is live of them stays live."""
    for batch in batches_of(jobs):
        covered = live is not None and batch in live.covers
        catalog.set_states(write, [batch], "head-only" if covered else "aside")
