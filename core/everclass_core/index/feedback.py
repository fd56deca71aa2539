"""Labelled images from production: they score the live version, and are learned in groups."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from everclass_core.index.catalog import Catalog
from everclass_core.index.edits import known_class
from everclass_core.index.jobs import open_jobs, save_jobs
from everclass_core.index.store import Index, Write
from everclass_core.index.uploads import Sorter, Upload
from everclass_core.records import Accuracies, Accuracy, Batch, Job, Version, now


def count_answer(index: Index, version: Version, class_id: int, *, right: bool) -> None:
    age = "new" if class_id in version.new_class_ids else "old"
    index.redis.hincrby(index.feedback_key(version.id), f"{age}:{'right' if right else 'wrong'}")


def feedback_accuracies(index: Index, versions: Iterable[int]) -> list[Accuracies]:
    reads = index.redis.pipeline(transaction=False)
    for version in versions:
        reads.hgetall(index.feedback_key(version))
    return [_accuracies(counts) for counts in reads.execute()]


def _accuracies(counts: Mapping[str, str]) -> Accuracies:
    def accuracy(*ages: str) -> Accuracy | None:
        right, wrong = (
            sum(int(counts.get(f"{age}:{answer}", 0)) for age in ages)
            for answer in ("right", "wrong")
        )
        n = right + wrong
        return Accuracy(value=right / n, n=n, source="feedback") if n else None

    return Accuracies(all=accuracy("old", "new"), old=accuracy("old"), new=accuracy("new"))


def gather(index: Index, upload: Upload, group_size: int) -> tuple[int | None, str | None]:
    """Add an image to the open feedback batch. Returns that batch, or else why it was left out."""

    def step(write: Write) -> tuple[int | None, str | None]:
        catalog = Catalog(index)
        known_class(catalog, upload.label)
        sorter = Sorter(index, catalog, [upload])
        if not sorter.accepted:
            conflict = sorter.conflicts[0].reason if sorter.conflicts else None
            return None, conflict or "duplicate: the image is already here"
        job = _gathering(index) or Job(
            id=len(index.jobs) + 1,
            batch=len(catalog.batches) + 1,
            state="waiting",
            awaits="feedback",
        )
        assert job.batch is not None
        empty = Batch(id=job.batch, job=job.id, split="train", feedback=True)
        batch = sorter.add_to(write, catalog.batches.get(job.batch, empty), roles={})
        save_jobs(index, write, [_closed(job) if batch.accepted >= group_size else job])
        return batch.id, None

    return index.atomically(step)


def close_overdue(index: Index, wait_seconds: float) -> None:
    """A trickle of feedback is learned too, although it never fills a group."""

    def overdue() -> list[Job]:
        job = _gathering(index)
        return [job] if job and now() - job.created_at > timedelta(seconds=wait_seconds) else []

    if overdue():
        index.atomically(lambda write: save_jobs(index, write, map(_closed, overdue())))


def _gathering(index: Index) -> Job | None:
    return next((job for job in open_jobs(index) if job.awaits == "feedback"), None)


def _closed(job: Job) -> Job:
    return job.but(state="queued", awaits="quick")
