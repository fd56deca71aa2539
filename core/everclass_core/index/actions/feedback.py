"""Labelled images from production, gathered into batches.

Each reads only its own image, its class and the open batch, so its cost does not grow with the
images or the batches that came before it.
"""

from datetime import timedelta

from everclass_core.index.actions.effects import conclude
from everclass_core.index.catalog.arrivals import Arrivals, Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.identity import Mark
from everclass_core.index.jobs import events, queue
from everclass_core.index.log import record
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.records.catalog import Batch
from everclass_core.records.jobs import Job
from everclass_core.records.record import utc_now


def gather(
    index: Index,
    upload: Upload,
    group_size: int,
    actor: str = "unknown",
    since: Mark | None = None,
    answered: str | None = None,
) -> tuple[int | None, str | None]:
    """Add an image to the open feedback batch. Returns that batch, or else why it was left out.

    `answered` is the label that the model gave it.
    """

    def operation(tx: Transaction) -> tuple[int | None, str | None]:
        label = Catalog(tx).known_class(upload.label).label
        arrivals = Arrivals(tx, [upload], since)
        if not arrivals.accepted:
            conflict = arrivals.conflicts[0].reason if arrivals.conflicts else None
            return None, conflict or "duplicate: the image is already here"
        batch = _open_batch(tx)
        batch = arrivals.add_to(batch, held_out={})
        detail, old = f"Batch {batch.id}, as {label!r}", {"label": answered}
        record(tx, actor, "feedback", detail, image=upload.digest, old=old, new={"label": label})
        if batch.accepted >= group_size:
            queue.apply(tx, batch.job, events.GroupClosed())
        return batch.id, None

    return index.transact(operation)


def note(index: Index, actor: str, answered: str, label: str) -> None:
    """Logs feedback that stored no image, and so does not name one."""
    detail, old, new = f"Not kept, as {label!r}", {"label": answered}, {"label": label}
    index.transact(lambda tx: record(tx, actor, "feedback", detail, old=old, new=new))


def correct(index: Index, digest: str, label: str, actor: str) -> int | None:
    """Relabels an image that only feedback has labelled. Returns its batch if that changed it."""

    def operation(tx: Transaction) -> int | None:
        catalog, image = Catalog(tx), tx.images.find(digest)
        if image is None or image.confirmed_as or (batch := catalog.batch_of(image)) is None:
            return None
        true, senders = catalog.known_class(label), tx.batches.many(image.class_by_batch)
        if image.class_by_batch[batch] == true.id or not all(b.feedback for b in senders.values()):
            return None
        tx.raise_revision()
        edited = image.but(class_by_batch=dict.fromkeys(senders, true.id))
        put_images(tx, {digest: edited}, {digest: image})
        detail = f"Image {digest[:12]} of batch {batch}, corrected to {true.label!r}"
        conclude(tx, actor, "feedback", detail, before=tx.current.get(), image=digest)
        return batch

    return index.transact(operation)


def close_overdue(index: Index, wait_seconds: float) -> None:
    """A trickle of feedback is learned too, although it never fills a group."""

    def operation(tx: Transaction) -> None:
        job = _gathering(tx)
        if job and utc_now() - job.created_at > timedelta(seconds=wait_seconds):
            queue.apply(tx, job.id, events.GroupClosed())

    index.transact(operation)


def _open_batch(tx: Transaction) -> Batch:
    if (job := _gathering(tx)) and job.batch:
        return tx.batches[job.batch]
    batch = Batch(id=len(tx.batches) + 1, job=len(tx.jobs) + 1, split="train", feedback=True)
    queue.add(tx, Job(id=batch.job, batch=batch.id, state="waiting", awaits="feedback"))
    return batch


def _gathering(state: State) -> Job | None:
    return next((job for job in queue.open_jobs(state) if job.awaits == "feedback"), None)
