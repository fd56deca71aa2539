"""Deleting the blobs that nothing kept refers to."""

from functools import partial

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Store
from everclass_core.index.jobs.queue import open_jobs
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions import retention
from everclass_core.records.record import utc_now
from everclass_core.records.variants import graphs_in, graphs_key
from everclass_core.settings import Settings

_SECONDS_FOR_RETIRED = 30  # for a load or an export that began before its version was retired
_NEWEST_VARIANTS = 3

_sizes: dict[str, int] = {}


def collect(settings: Settings, index: Index, blobs: Store) -> int:
    """Returns how many blobs it deleted. One run notes a blob, and a later one deletes it."""
    if not len(index.batches):
        return 0  # a restore may be filling the store
    deleted = collect_versions(settings, index, blobs)
    if settings.retain == "exemplars":
        retention.keep_only_exemplars(index)
    blobs.remove_unfinished_writes()
    index.traffic.prune_feedback()
    # The margin covers an upload that is not indexed yet.
    horizon = _horizon(index, settings.collect_after_seconds)
    stored = blobs.digests()
    bases = index.bases.all()  # first, so that one published meanwhile does not lose its shards
    embeddings = index.shards.keep_only(retention.kept_bases(index), among=bases)
    unused = stored - retention.needed_blobs(index) - embeddings - index.variants.blobs()
    index.pins.note_unused(unused, utc_now().timestamp())
    return deleted + _delete(index, blobs, unused, horizon)


def collect_versions(settings: Settings, index: Index, blobs: Store) -> int:
    """The part that reads no image's record and lists no blob, and so can run every minute."""
    blobs.verify()
    limits = settings.keep_versions, settings.keep_bytes
    freed = retention.retire_versions(index, *limits, partial(_size_of, blobs))
    freed |= _discard_old_variants(index)
    index.pins.note_freed(freed, utc_now().timestamp())
    horizon = _horizon(index, min(_SECONDS_FOR_RETIRED, settings.collect_after_seconds))
    unused = index.pins.freed() - retention.model_blobs(index) - index.variants.blobs()
    return _delete(index, blobs, unused, horizon)


def _discard_old_variants(index: Index) -> set[str]:
    """A version that comes back gets its variant again. Returns the blobs that this frees."""
    variants, live = index.variants.all(), index.live_version()  # before the versions are read
    kept = dict.fromkeys(map(graphs_key, reversed(retention.kept_versions(index))))
    wanted = {*list(kept)[:_NEWEST_VARIANTS], graphs_key(live) if live else ""}
    index.variants.discard(old := {key for key in variants if graphs_in(key) not in wanted})
    freed = {blob for key in old for blob in variants[key].blobs}
    return freed and freed - index.variants.blobs() - retention.model_blobs(index)


def _size_of(blobs: Blobs, digest: str) -> int:
    if not _sizes.get(digest):
        _sizes[digest] = len(blobs.find(digest) or b"")
    return _sizes[digest]


def _horizon(index: Index, seconds: float) -> float:
    """A running job may hold what it has written, or what was in use when it began."""
    running = (job.queued_at for job in open_jobs(index) if job.state == "running")
    began = min(filter(None, running), default=utc_now()).timestamp()
    return min(began, utc_now().timestamp() - seconds)


def _delete(index: Index, blobs: Store, unused: set[str], horizon: float) -> int:
    deleted = 0
    if unused:
        save_copy(blobs)  # so that the store's copy of the index needs none of them either
    for digest in unused:
        if index.pins.claim_unused(digest, horizon):
            try:
                blobs.delete(digest)
                index.shards.note_deleted(digest)
            finally:
                index.pins.release_claim(digest)
            deleted += 1
    return deleted
