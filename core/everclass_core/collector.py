"""Deleting the blobs that nothing kept refers to."""

from everclass_core.blobs import Blobs
from everclass_core.index import pins, retention
from everclass_core.index.jobs import open_jobs
from everclass_core.index.store import Index
from everclass_core.records import now
from everclass_core.settings import Settings


def collect(settings: Settings, index: Index, blobs: Blobs) -> int:
    """Returns how many blobs it deleted. One run notes a blob, and a later one deletes it."""
    if not len(index.batches):
        return 0  # an empty index beside a full store is more likely a mistake than garbage
    retention.retire_versions(index, settings.keep_versions)
    if settings.retain == "exemplars":
        retention.keep_only_exemplars(index)
    # The margin covers an upload that is not indexed yet. A running job may also hold what it has
    # written, or what was in use when it began, however long it takes.
    running = (job.queued_at for job in open_jobs(index) if job.state == "running")
    began = min(filter(None, running), default=now()).timestamp()
    horizon = min(began, now().timestamp() - settings.collect_after_seconds)
    stored = blobs.digests()
    unused = stored - retention.needed_blobs(index) - _embeddings_in_use(index)
    pins.note_unused(index, unused, now().timestamp())
    deleted = 0
    for digest in unused:
        if pins.claim_unused(index, digest, horizon):
            try:
                blobs.delete(digest)
            finally:
                pins.release_claim(index, digest)
            deleted += 1
    return deleted


def _embeddings_in_use(index: Index) -> set[str]:
    every = {index.embeddings_key(base) for base in index.bases.all()}
    kept = {index.embeddings_key(base) for base in retention.kept_bases(index)}
    for key in every - kept:
        index.redis.delete(key)
    return {shard for key in kept for shard in index.redis.smembers(key)}
