"""An operator's hold on learning: pause, threshold, cancel, retry and rebuild."""

from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions.effects import conclude
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import events, queue
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.jobs import Job, Rebuild


def set_paused(index: Index, paused: bool, actor: str) -> None:
    """Pauses or resumes promotions. On resuming, what was held back goes through the gate again."""

    def operation(tx: Transaction) -> None:
        if tx.paused() == paused:
            return
        tx.pause.set(1) if paused else tx.pause.delete()
        record(tx, actor, "pause" if paused else "resume", "Automatic promotion")
        if paused:
            return
        for job in queue.unfinished_jobs(tx):
            held_back = job.quick is not None and job.quick.outcome == "ready"
            if job.state == "ready" or (job.state == "queued" and held_back):
                queue.apply(tx, job.id, events.Resumed(queue.is_covered(tx, job)))

    index.transact(operation)


def set_threshold(
    index: Index, precision: float | None, confidence: float | None, actor: str
) -> None:
    """A worker then works out the live version's threshold, as it does for each later one."""

    def operation(tx: Transaction) -> None:
        if (tx.precision.get(), tx.confidence.get()) != (precision, confidence):
            for stored, value in (tx.precision, precision), (tx.confidence, confidence):
                stored.delete() if value is None else stored.set(value)
            tx.raise_revision()
            plain = "The default floor" if confidence is None else f"Confidence {confidence}"
            record(tx, actor, "threshold", f"Precision {precision}" if precision else plain)

    index.transact(operation)


def cancel(index: Index, job_id: int, actor: str) -> Job:
    def operation(tx: Transaction) -> Job:
        job = tx.jobs[job_id]
        if not job.is_undecided:
            raise Conflict(
                "job_ended",
                f"Job {job_id} has ended ({job.state}). To undo it, withdraw its batch.",
            )
        cancelled = queue.intervene(tx, job_id, events.Cancelled(queue.is_covered(tx, job)))
        conclude(tx, actor, "cancel", f"Job {job_id}", before=tx.current.get())
        return cancelled

    return index.transact(operation)


def retry(index: Index, job_id: int, actor: str) -> Job:
    def operation(tx: Transaction) -> Job:
        job = tx.jobs[job_id]
        batch_state = None if job.batch is None else tx.batches[job.batch].state
        if batch_state is None:
            _check_can_rebuild(tx)
        elif batch_state == "active":
            raise Conflict(
                "batch_in_use",
                f"Batch {job.batch} is active: retry only one that is set aside or head-only.",
            )
        queued = queue.apply(tx, job_id, events.Requeued(covered=batch_state == "head-only"))
        conclude(tx, actor, "retry", f"Job {job_id}", before=tx.current.get())
        return queued

    return index.transact(operation)


def rebuild(index: Index, request: Rebuild, actor: str) -> Job:
    def operation(tx: Transaction) -> Job:
        if tx.current.get() is None:
            raise Conflict("no_model", "There is no model to rebuild: upload images first.")
        builtin = tx.recipes.all()
        if isinstance(request.recipe, str) and request.recipe not in builtin:
            raise Invalid(
                "bad_recipe",
                f"There is no recipe {request.recipe!r}: send a recipe's tables, or one of "
                f"{', '.join(builtin)}.",
            )
        _check_can_rebuild(tx)
        job = queue.add(tx, Job(id=len(tx.jobs) + 1, batch=None, rebuild=request, awaits="full"))
        record(tx, actor, "rebuild", f"Job {job.id}")
        return job

    return index.transact(operation)


def _check_can_rebuild(state: State) -> None:
    if any(batch.pruned for batch in Catalog(state).batches_in_use()):
        raise Conflict(
            "pruned",
            "EVERCLASS_RETAIN=exemplars has deleted images, so a rebuild would lose what they "
            "taught: upload all images to a new namespace instead.",
        )
    for job in queue.open_jobs(state):
        if job.rebuild:
            raise Conflict("rebuilding", f"Job {job.id} is rebuilding: wait for it, or cancel it.")
