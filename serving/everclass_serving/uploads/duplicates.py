"""Naming the files of an upload that a batch only counts as duplicates."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from redis import RedisError

from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.transactions.index import Index
from everclass_core.records.catalog import Batch, Skipped

MAX_NAMED = 1000
_AT_A_TIME = 2000


def name_duplicates(index: Index, uploads: Sequence[Upload], batch: Batch) -> list[Skipped]:
    # The batch is stored by now, so its upload must not be reported as failed.
    with suppress(RedisError):
        return list(islice(_duplicates(index, uploads, batch), min(batch.duplicates, MAX_NAMED)))
    return []


def _duplicates(index: Index, uploads: Sequence[Upload], batch: Batch) -> Iterator[Skipped]:
    conflicts, first_names = {each.name for each in batch.skipped}, dict[str, str]()
    earlier = {each.id for each in index.batches.all() if each.state != "aside"} - {batch.id}
    for start in range(0, len(uploads), _AT_A_TIME):
        part = [each for each in uploads[start : start + _AT_A_TIME] if each.name not in conflicts]
        stored = index.images.many(each.digest for each in part)
        for upload in part:
            image = stored.get(upload.digest)
            if image and (senders := earlier.intersection(image.class_by_batch)):
                reason = f"the same as {image.name}, of batch {min(senders)}"
                yield Skipped(name=upload.name, reason=reason)
            elif upload.digest in first_names:
                yield Skipped(name=upload.name, reason=f"the same as {first_names[upload.digest]}")
            first_names.setdefault(upload.digest, upload.name)
