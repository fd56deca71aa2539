"""Holding a batch whose labels the stored images contradict, and an operator's answer to that.

A held job is `rejected` and its batch is set aside, so no version, refit or rebuild can learn it.
"""

from collections.abc import Mapping, Sequence

from everclass_core.errors import Conflict
from everclass_core.index.actions.effects import conclude
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.jobs import events, queue
from everclass_core.index.jobs.claims import Claim
from everclass_core.index.log import WORKER, record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.records.jobs import Dispute, Job

_PAIRS_NAMED = 5


def hold(index: Index, claim: Claim, disputes: Mapping[int, Sequence[Dispute]]) -> None:
    """Hold the jobs that `disputes` names, and queue the rest of the claim again."""

    def operation(tx: Transaction) -> None:
        for job in tx.jobs.many(disputes).values():
            if not queue.is_covered(tx, job):  # by a version that was promoted meanwhile
                pairs = tuple(disputes[job.id])
                queue.apply(tx, job.id, events.Held(pairs, _explain(job.id, pairs)))
                record(tx, WORKER, "dispute", f"Batch {job.batch}: {_name_pairs(pairs)}")
        queue.interrupt(tx, claim.lane)
        queue.requeue_unlearned(tx)

    index.transact(operation, lease=claim.lease)


def note_doubts(index: Index, claim: Claim, job: int, images: Sequence[str]) -> None:
    """Remember a job's doubtful photos, so that they add up with those of later batches."""
    event = events.Doubted(tuple(images))
    index.transact(lambda tx: queue.apply(tx, job, event), lease=claim.lease)


def confirm(index: Index, job_id: int, actor: str) -> Job:
    """Learn a held batch as it is labelled. Its disputed photos are not suspected again."""

    def operation(tx: Transaction) -> Job:
        job, batch = _held(tx, job_id)
        images = tx.images.many(key for each in job.disputes for key in each.images)
        tx.images.put(
            {
                key: image.but(confirmed_as=image.class_by_batch[batch])
                for key, image in images.items()
                if batch in image.class_by_batch
            }
        )
        queued = queue.apply(tx, job_id, events.Vouched())
        conclude(tx, actor, "confirm", f"Batch {batch}, as labelled", before=tx.current.get())
        return queued

    return index.transact(operation)


def relabel(index: Index, job_id: int, actor: str) -> Job:
    """Give a held batch's disputed photos the suggested labels, and queue it like any other."""

    def operation(tx: Transaction) -> Job:
        catalog, (job, batch) = Catalog(tx), _held(tx, job_id)
        for dispute in job.disputes:
            # Either class may have been merged or removed since, and any photo edited.
            given, suggested = map(
                catalog.successor, (dispute.class_id, dispute.suggested_class_id)
            )
            images = tx.images.many(dispute.images)
            moved = {
                key: image.but(class_by_batch=image.class_by_batch | {batch: suggested})
                for key, image in images.items()
                if given and image.class_by_batch.get(batch) == given != image.confirmed_as
            }
            if moved and suggested is None:
                raise Conflict(
                    "class_removed",
                    f"The class {dispute.suggested!r} has been removed: `everclass retry {job_id}` "
                    "checks the batch again.",
                )
            put_images(tx, moved, images)
        queued = queue.apply(tx, job_id, events.Requeued(covered=False))
        detail = f"Batch {batch}: {_name_pairs(job.disputes)}"
        conclude(tx, actor, "relabel", detail, before=tx.current.get())
        return queued

    return index.transact(operation)


def _held(tx: Transaction, job_id: int) -> tuple[Job, int]:
    job = tx.jobs[job_id]
    if not job.held or job.batch is None:
        raise Conflict("not_held", f"Job {job_id} is {job.state}, and not held for its labels.")
    return job, job.batch


def _name_pairs(disputes: Sequence[Dispute]) -> str:
    named = [f"{it.count} labelled {it.label!r} like {it.suggested!r}" for it in disputes]
    rest = [f"and {len(named) - _PAIRS_NAMED} more"] if len(named) > _PAIRS_NAMED else []
    return "; ".join(named[:_PAIRS_NAMED] + rest)


def _explain(job_id: int, disputes: Sequence[Dispute]) -> str:
    return (
        f"Its photos look like other classes than their labels say: {_name_pairs(disputes)}. "
        f"Nothing of it is learned until `everclass held relabel {job_id}` takes the suggested "
        f"labels, or `everclass held confirm {job_id}` keeps the given ones."
    )
