"""The stored jobs. `apply` is the only way in which one, or its batch's state, changes."""

from collections.abc import Iterable

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.writes import set_batch_state
from everclass_core.index.jobs import events
from everclass_core.index.jobs.transitions import QUICK_SHARE, advance
from everclass_core.index.log import notify
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.jobs import OPEN_STATES, Job, Lane, Progress
from everclass_core.records.log import Notification
from everclass_core.records.record import utc_now

# What the webhook is told of a job that ended.
_TOLD = {"batch", "state", "held", "disputes", "quick", "full", "error"}
_PHOTOS = {"disputes": {"__all__": {"images"}}}


def add(tx: Transaction, job: Job) -> Job:
    job = job.but(queued_at=job.created_at if job.state == "queued" else None)
    tx.jobs.put({job.id: job})
    tx.open_jobs.add([job.id])
    return job


def apply(tx: Transaction, job_id: int, event: events.Event) -> Job:
    before = tx.jobs[job_id]
    job, batch_state = advance(before, event, utc_now())
    if job != before:
        tx.jobs.put({job.id: job})
    if job.held != before.held:
        (tx.held_jobs.add if job.held else tx.held_jobs.remove)([job.id])
    if job.state != before.state:
        (tx.open_jobs.add if job.state in OPEN_STATES else tx.open_jobs.remove)([job.id])
        (tx.ready_jobs.add if job.state == "ready" else tx.ready_jobs.remove)([job.id])
        if job.state not in OPEN_STATES:
            tx.totals.add(f"jobs:{job.state}")
            told = job.model_dump(mode="json", include=_TOLD, exclude=_PHOTOS)
            notify(tx, Notification(type="job.ended", data={"job": job.id} | told))
    if job.batch is not None and batch_state:
        set_batch_state(tx, job.batch, batch_state)
    return job


def intervene(tx: Transaction, job_id: int, event: events.Event) -> Job:
    """Applies an event from anyone but the job's own worker.

    If it stops a running job, that worker loses its lease, and the rest of the group starts again.
    """
    before, job = tx.jobs[job_id], apply(tx, job_id, event)
    if before.state == "running" and job.state != "running":
        interrupt(tx, Lane(before.awaits))
    return job


def interrupt(tx: Transaction, lane: Lane) -> None:
    tx.lease(lane).delete()
    for job in open_jobs(tx):
        if job.state == "running" and job.awaits == lane:
            apply(tx, job.id, events.Interrupted())


def set_aside(tx: Transaction, batch: int) -> None:
    intervene(tx, tx.batches[batch].job, events.SetAside())
    if any(job.rebuild and job.state == "running" for job in open_jobs(tx)):
        interrupt(tx, Lane.PHASE)  # or the rebuild would still learn the batch


def unlearned_batches(state: State) -> dict[int, bool]:
    """Active batches with training images that the live version has not fully learned, each with
    whether that version at least covers it."""
    catalog, live = Catalog(state), state.live_version()
    covered = learned = set(catalog.with_repeats(live.covers if live else []))
    if live and not (base := state.bases[live.base]).frozen:
        learned = covered.intersection(catalog.with_repeats(catalog.absorbed_by(base)))
    return {
        batch.id: batch.id in covered
        for batch in catalog.batches_in_use()
        if batch.state == "active" and batch.training_by_class and batch.id not in learned
    }


def requeue_unlearned(tx: Transaction) -> None:
    """A batch whose job has succeeded can take over images later, when another is set aside."""
    for batch, covered in unlearned_batches(tx).items():
        if (job := tx.jobs[tx.batches[batch].job]).state == "succeeded":
            apply(tx, job.id, events.Requeued(covered))


def is_covered(state: State, job: Job) -> bool:
    live = state.live_version()
    return live is not None and job.batch in live.covers


def open_jobs(state: State) -> list[Job]:
    """The open jobs, oldest first."""
    return list(state.jobs.many(state.open_jobs.all()).values())


def unfinished_jobs(state: State) -> list[Job]:
    return open_jobs(state) + list(state.jobs.many(state.ready_jobs.all()).values())


def batches_of(jobs: Iterable[Job]) -> list[int]:
    return [job.batch for job in jobs if job.batch is not None]


def with_progress(state: State, job: Job) -> Job:
    if job.state != "running":
        return job
    lane = Lane(job.awaits)
    progress = state.progress(lane).get() or Progress(stage="starting", fraction=0)
    start, end = (0, QUICK_SHARE) if lane is Lane.HEAD else (job.progress, 1)
    fraction = round(start + (end - start) * progress.fraction, 3)
    return job.but(stage=progress.stage, progress=fraction, seconds_left=progress.seconds_left)
