"""A worker's hold on a group of jobs. Each lane has one lease, so one phase runs at a time."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import events, queue
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Lease, State, Transaction
from everclass_core.index.versions.freshness import is_behind, is_provisional
from everclass_core.records.jobs import Job, JobWarning, Lane, Outcome, PhasePlan

MAX_ATTEMPTS = 3

WarningsByBatch = Mapping[int | None, Sequence[JobWarning]]


@dataclass(frozen=True)
class Claim:
    """A worker's hold on a lane.

    In the head lane there may be no jobs, but a live version to bring up to the catalog.
    """

    lease: Lease
    jobs: list[Job]

    @property
    def lane(self) -> Lane:
        return self.lease.lane

    @property
    def batches(self) -> list[int]:
        return queue.batches_of(self.jobs)


def needs_worker(state: State, lane: Lane) -> bool:
    if not _is_free(state, lane):
        return False
    jobs = [job for job in queue.open_jobs(state) if job.awaits == lane]
    due = any(job.state != "waiting" or state.current.get() is not None for job in jobs)
    return due or (lane is Lane.HEAD and _has_own_work(state))


def is_idle(state: State) -> bool:
    """Whether no job and no edit waits for a worker."""
    return not is_behind(state) and all(job.state == "waiting" for job in queue.open_jobs(state))


def _has_own_work(state: State) -> bool:
    """What the head lane does without a job."""
    return is_behind(state) or (is_provisional(state) and is_idle(state))


def _is_free(state: State, lane: Lane) -> bool:
    if state.lease(lane).get():
        return False
    priority = state.priority_lease.get() if lane is Lane.HEAD else None
    return priority is None or priority != state.lease(Lane.PHASE).get()


def take_priority(index: Index, claim: Claim) -> None:
    """Holds back quick versions that keep overtaking a phase, until its lease ends."""
    index.transact(lambda tx: tx.priority_lease.set(claim.lease.token), lease=claim.lease)


def claim(index: Index, lane: Lane, lease_seconds: float) -> Claim | None:
    def operation(tx: Transaction) -> Claim | None:
        if not _is_free(tx, lane):
            return None
        jobs = [job for job in queue.open_jobs(tx) if job.awaits == lane]
        # Jobs that are running under no lease lost their worker. The same group runs again,
        # so that it finds its checkpoint.
        group = [job for job in jobs if job.state == "running"]
        if group and max(job.attempts for job in group) >= MAX_ATTEMPTS:
            cause = group[0].error or "the worker died; see whether it runs out of memory"
            record_failure(tx, group, f"Gave up after {MAX_ATTEMPTS} attempts: {cause}")
            return None
        if not group:
            group, waiting = _next_group(tx, jobs)
            for job in waiting:
                queue.apply(tx, job.id, events.OnlyOneClass())
        if not group and not (lane is Lane.HEAD and _has_own_work(tx)):
            return None
        lease = Lease(lane, uuid.uuid4().hex)
        tx.lease(lane).set(lease.token, seconds=lease_seconds)
        tx.progress(lane).delete()
        return Claim(lease, [queue.apply(tx, job.id, events.Claimed()) for job in group])

    return index.transact(operation) if needs_worker(index, lane) else None


def _next_group(state: State, jobs: list[Job]) -> tuple[list[Job], list[Job]]:
    """The jobs to run now, and those that must wait for a second class."""
    if rebuilds := [job for job in jobs if job.rebuild]:
        return rebuilds[:1], []  # first, because it absorbs what the others would
    catalog = Catalog(state)
    learning = [job for job in jobs if _has_images_to_learn(state, job)]
    scoring = [job for job in jobs if not _has_images_to_learn(state, job)]
    if not learning or (scoring and scoring[0].id < learning[0].id):
        return [job for job in scoring if not learning or job.id < learning[0].id], []
    has_model = state.current.get() is not None
    classes: set[int] = set()
    if learning[0].awaits == "quick" and not has_model:
        # Without a model these make no version by themselves, but join those that went ahead.
        ahead = [j for j in queue.unfinished_jobs(state) if j.awaits == "full" or j.quick]
        classes = catalog.taught_classes(queue.batches_of(ahead))
    group: list[Job] = []
    for job in learning:
        enough = has_model or len(classes) >= 2
        if group and enough and (job.alone or group[0].alone):
            break
        group.append(job)
        classes |= catalog.taught_classes(queue.batches_of([job]))
    return (group, []) if has_model or len(classes) >= 2 else (scoring, learning)


def _has_images_to_learn(state: State, job: Job) -> bool:
    return job.batch is not None and bool(state.batches[job.batch].training_by_class)


def note_checkpoint(index: Index, claim: Claim) -> None:
    _note(index, claim, events.Progressed())


def note_plan(index: Index, claim: Claim, plan: PhasePlan) -> None:
    _note(index, claim, events.Planned(plan))


def _note(index: Index, claim: Claim, event: events.Progressed | events.Planned) -> None:
    def operation(tx: Transaction) -> None:
        for job in claim.jobs:
            queue.apply(tx, job.id, event)

    index.transact(operation, lease=claim.lease)


def release(index: Index, claim: Claim, event: events.Progressed | events.AttemptFailed) -> None:
    """Leave the jobs for another attempt."""

    def operation(tx: Transaction) -> None:
        for job in claim.jobs:
            queue.apply(tx, job.id, event)
        tx.lease(claim.lane).delete()

    index.transact(operation, lease=claim.lease)


def finish(index: Index, claim: Claim, warnings: WarningsByBatch | None = None) -> None:
    """End a claim that makes no version: its jobs go on to a phase, or have nothing to learn."""

    def operation(tx: Transaction) -> None:
        for job in claim.jobs:
            needs_phase = claim.lane is Lane.HEAD and _has_images_to_learn(tx, job)
            own = tuple((warnings or {}).get(job.batch, ()))
            queue.apply(tx, job.id, events.StageDone(needs_phase, warnings=own))
        if claim.jobs:
            queue.requeue_unlearned(tx)
        tx.lease(claim.lane).delete()

    index.transact(operation, lease=claim.lease)


def fail(index: Index, claim: Claim, cause: str) -> None:
    def operation(tx: Transaction) -> None:
        if tx.current.get() is None and len(Catalog(tx).taught_classes(claim.batches)) < 2:
            queue.interrupt(tx, claim.lane)  # an edit took the second class away meanwhile
        else:
            record_failure(tx, claim.jobs, cause)
            tx.lease(claim.lane).delete()

    index.transact(operation, lease=claim.lease)


def record_failure(
    tx: Transaction,
    group: list[Job],
    cause: str,
    rejected_version: int | None = None,
    warnings: WarningsByBatch | None = None,
) -> None:
    base = tx.working_base(tx.live_version())
    outcome = Outcome(
        version=rejected_version, outcome="rejected" if rejected_version else "failed"
    )
    for job in group:
        has_phase = job.awaits == "quick" and not (base and base.frozen)
        event = events.StageFailed(
            outcome,
            cause,
            try_alone=len(group) > 1 and not group[0].alone,
            needs_phase=has_phase and _has_images_to_learn(tx, job),
            covered=queue.is_covered(tx, job),
            warnings=tuple((warnings or {}).get(job.batch, ())),
        )
        queue.apply(tx, job.id, event)
    queue.requeue_unlearned(tx)
