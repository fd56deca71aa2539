"""Erasing an image from everything that an instance stores.

One transaction takes it out of the index and records the erasure. Deleting the files can then be
repeated, so a worker finishes whatever a kill leaves undone.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from redis import RedisError

from everclass_core.api.erasure import ErasedImage, Remainder
from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.shard_files import remove_from_shards
from everclass_core.blobs.store import Store
from everclass_core.cache.work_files import forget_images
from everclass_core.errors import NotFound, Unavailable
from everclass_core.imaging.decoding import is_image
from everclass_core.index.actions.erasure import forget_image
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.identity import Mark, mark_of
from everclass_core.index.stores.erasures import Erasure, Erasures
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.transactions.server_files import rewrite_server_files
from everclass_core.index.versions import retention
from everclass_core.index.versions.influence import influence_of
from everclass_core.records.jobs import Lane
from everclass_core.records.record import utc_now
from everclass_core.records.scores import Breakdown
from everclass_core.review import Review
from everclass_core.settings import Settings

_ERASED = ["file name", "thumbnails", "cached activations", "feedback"]
_IN_THE_STORE = ["bytes", "embeddings", "review copies"]
_IN_A_BUCKET = (
    "Its bytes and embeddings are deleted from the bucket, whose own files may hold them for "
    "longer: Compose's store compacts them away within 20 minutes, and a bucket that keeps older "
    "versions of objects needs a rule that expires them."
)


def erase(
    settings: Settings, index: Index, blobs: Store, digest: str, actor: str, *, retire: bool = False
) -> ErasedImage:
    """Erases an image. Doing so again is harmless, and tells what derives from it by then.

    `retire` gives up the versions that do, except the live one and those of unfinished jobs.
    """
    blobs.verify()
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise _no_such_image()
    index.review.bar(digest)  # first, since it may be on its way into the queue
    if not _has_been_here(index, blobs, digest):
        rewrite_server_files(index)  # an earlier release did not note what left the queue
        raise _no_such_image()

    def retire_derived(tx: Transaction) -> list[int]:
        influence = influence_of(tx, digest)
        numbers = {*influence.trained, *influence.fitted} - retention.versions_of_jobs(tx)
        return retention.retire(tx, numbers, actor)

    # An upload that begins after the erasure must not write the blob before it is deleted.
    index.pins.claim(digest)
    try:
        erasure, effect = index.transact(lambda tx: forget_image(tx, digest, actor))
    except Exception:
        index.pins.release_claim(digest)
        raise
    in_redis_files = _delete_files(settings, index, blobs, erasure)
    retired = index.transact(retire_derived) if retire else []
    remains = index.read(lambda state: _models_that_remain(state, digest))
    if in_redis_files:
        message = (
            f"Redis's files may still hold its name ({in_redis_files}): run BGREWRITEAOF and "
            "BGSAVE on each server, or ask its host to."
        )
        remains.append(Remainder(kind="redis_files", message=message))
    if not blobs.is_folder:
        remains.append(Remainder(kind="bucket", message=_IN_A_BUCKET))
    message = "Earlier backups hold it: back up to the same place again, or delete them."
    remains.append(Remainder(kind="backups", message=message))
    erased = _IN_THE_STORE + _ERASED if blobs.is_folder else _ERASED
    return ErasedImage(id=digest, erased=erased, remains=remains, retired=retired, effect=effect)


def finish_erasures(settings: Settings, index: Index, blobs: Store) -> None:
    """Finishes those that were cut short, and those after which a job may have written."""
    erasures = Erasures(index)
    for erasure in erasures.records.many(erasures.unfinished.all()).values():
        if not _is_recent(settings, erasure) and not (erasure.swept and _is_raced(index, erasure)):
            _delete_files(settings, index, blobs, erasure)


@contextmanager
def receiving(blobs: Store) -> Iterator[Mark]:
    """Encloses the storing of images. Gives the moment at which that began, for `Arrivals`, which
    leaves out what has been erased since; and deletes any such blob that was written late."""
    blobs.verify()
    began = blobs.index.read(mark_of)
    try:
        yield began
    finally:
        with suppress(RedisError, Unavailable):  # the collector then deletes them
            for digest in Erasures(blobs.index).images(after=began.erasures):
                blobs.delete(digest)


def _no_such_image() -> NotFound:
    return NotFound("not_found", "There is no such image: `everclass images list` gives ids.")


def _has_been_here(index: Index, blobs: Store, digest: str) -> bool:
    """A blob outside the catalog counts too, unless it is part of a model."""
    if index.images.find(digest) or index.traffic.feedback_on(digest):
        return True
    if data := blobs.find(digest):
        return is_image(data)
    erased = (each.image for each in Erasures(index).records.all())
    return index.review.was_kept(digest) or digest in erased


def _delete_files(settings: Settings, index: Index, blobs: Store, erasure: Erasure) -> str | None:
    """Returns why Redis's files may still hold the name, if they may."""
    erasures, digest = Erasures(index), erasure.image
    is_last = not erasure.leases or not (_is_recent(settings, erasure) or _is_raced(index, erasure))
    blobs.verify()
    if digest in erasures.images(after=erasure.id - 1):
        # Each store that keeps something of an image forgets it here.
        if not erasure.swept:  # later, the blob may be that of a new upload
            blobs.delete(digest)
            blobs.remove_unfinished_writes(digest)
        Review(settings, index).erase(digest)
        index.traffic.forget_feedback(digest)
        forget_images(settings, {digest})
    index.pins.release_claim(digest)
    # Two erasures may rewrite one blob at once, and neither may bring back the other's image.
    seen = None
    while seen != len(erasures):
        seen = len(erasures)
        remove_from_shards(index, blobs, images := erasures.images())
        _remove_from_breakdowns(index, blobs, images)
    in_redis_files = rewrite_server_files(index)

    def note(tx: Transaction) -> None:
        Erasures(tx).records.put({erasure.id: erasure.but(swept=True)})
        Erasures(tx).unfinished.remove([erasure.id] if is_last else [])

    index.transact(note)
    save_copy(blobs)
    return in_redis_files


def _is_recent(settings: Settings, erasure: Erasure) -> bool:
    """Whether an erasure's request, or a phase that it stopped, may still be at work."""
    return abs(utc_now() - erasure.at) < timedelta(seconds=settings.lease_seconds)


def _is_raced(state: State, erasure: Erasure) -> bool:
    return any(state.lease(lane).get() in erasure.leases for lane in Lane)


def _remove_from_breakdowns(index: Index, blobs: Store, images: set[str]) -> None:
    """A breakdown has only ids, so the collector may take its time over the former one."""
    evaluations = index.evaluations.many(each.id for each in retention.kept_versions(index))
    for blob in {each.breakdown for each in evaluations.values() if each.breakdown}:
        stored = Breakdown.model_validate_json(blobs.find(blob) or "{}")
        confusions = [
            each.but(images=[digest for digest in each.images if digest not in images])
            for each in stored.confusions
        ]
        if confusions != stored.confusions:
            cleaned = blobs.put(stored.but(confusions=confusions).model_dump_json().encode())
            retention.replace_breakdown(index, blob, cleaned)


def _models_that_remain(state: State, digest: str) -> list[Remainder]:
    influence, live = influence_of(state, digest), state.current.get()
    catalog, remains = Catalog(state), []
    if live in influence.trained:
        way_out = (
            "upload the other images to a new namespace, since EVERCLASS_RETAIN=exemplars rules "
            "out a rebuild"
            if any(batch.pruned for batch in catalog.batches_in_use())
            else "run `everclass rebuild`"
        )
        message = f"The live version's top may have been trained on it: {way_out}."
        remains.append(Remainder(kind="trained_top", versions=[live], message=message))
    if live and len(catalog.taught_classes(catalog.remaining(state.versions[live].covers))) < 2:
        message = "The live head cannot be refitted with only one class left: upload another."
        remains.append(Remainder(kind="live_head", versions=[live], message=message))
    # The live version is among them until its refit, and is an older one from then on.
    if older := sorted({*influence.fitted, *(each for each in influence.trained if each != live)}):
        message = (
            f"Kept versions ({', '.join(map(str, older))}), and any exports of them, may derive "
            "from it: once they are neither live nor on trial and no job is unfinished, retire "
            f"them with `everclass images delete {digest} --erase --retire`."
        )
        remains.append(Remainder(kind="older_versions", versions=older, message=message))
    return remains
