"""An instance's own blobs, which only the index that they belong to may write or delete.

The store carries a stamp: the mark of the last index that was copied into it. An index that has
not passed that mark is another instance's, an older copy, or one that Redis has lost.
"""

import time
from contextlib import suppress
from itertools import islice

from pydantic import ValidationError

from everclass_core.blobs.files import Blobs, Refused, digest_of
from everclass_core.errors import Invalid, Unavailable
from everclass_core.index.identity import Mark, has_passed, identify, mark_of
from everclass_core.index.transactions.index import Index
from everclass_core.index.versions.retention import model_blobs
from everclass_core.records.record import FORMAT
from everclass_core.settings import Settings

_STAMP = "instance.json"
_TRUSTED_SECONDS = 1  # or each image of an upload would cost another call to the bucket
_IMAGES_TRIED = 9
_ADOPT = "`everclass check --adopt` gives the store to this index, which deletes what it lacks"


class Mismatch(Unavailable):
    """The index and the store do not belong together."""


class Store(Blobs):
    def __init__(self, settings: Settings) -> None:
        if settings.blob_url is None:
            raise Invalid(
                "no_blob_store",
                "Set EVERCLASS_BLOB_URL to a folder or an s3:// bucket, or run `everclass up`.",
            )
        super().__init__(settings.blob_url, f"{settings.namespace}/{FORMAT}")
        self.index = Index(settings)
        self.unchecked = self.under(self.prefix)
        self._trusted_until = 0.0

    def put(self, data: bytes) -> str:
        """Writes a blob, and pins it against the collector."""
        self.verify_lately()
        self.index.pins.pin(digest_of(data))
        return super().put(data)

    def take(self, source: Blobs, digest: str) -> None:
        """Copies a blob from another store. In one folder, the copy takes no room."""
        data = source.get(digest)
        self.verify_lately()
        self.link(source, digest)
        self.put(data)

    def delete(self, digest: str) -> None:
        self.verify_lately()
        super().delete(digest)

    def find(self, digest: str) -> bytes | None:
        """A blob counts as lost only if this is the right store."""
        if (data := super().find(digest)) is None:
            self.verify()
        return data

    def verify(self) -> Mark:
        """Returns the store's stamp, or raises `Mismatch`."""
        self._trusted_until = 0
        self.index.check_exists()
        if (stamp := self.stamp()) is None and self._fits_the_index():
            self.set_stamp(self.index.transact(identify))
        # Read again, since another process may have stamped a new store and begun to fill it.
        if (stamp := stamp or self.stamp()) is None:
            raise _not_its_store() if len(self.index.bases) else _not_its_index(stamp, self.index)
        if not has_passed(self.index, stamp):
            raise _not_its_index(stamp, self.index)
        self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return stamp

    def verify_lately(self) -> None:
        if time.monotonic() > self._trusted_until:
            self.verify()

    def stamp(self) -> Mark | None:
        # A bucket may be made by its first write, or refuse to say that a key is missing.
        with suppress(Refused, ValidationError):
            return Mark.model_validate_json(self.read(_STAMP) or b"")
        return None

    def set_stamp(self, mark: Mark) -> None:
        self.write(_STAMP, mark.model_dump_json().encode())

    def _fits_the_index(self) -> bool:
        """Whether a store without a stamp has the index's images, or else nothing but its model."""
        index = self.index
        in_use = (digest for digest, image in index.images.scan() if image.class_by_batch)
        if tried := list(islice(in_use, _IMAGES_TRIED)):
            return 2 * sum(self.unchecked.find(each) is not None for each in tried) > len(tried)
        stored, known = set[str](), model_blobs(index)
        with suppress(Refused):
            stored = self.digests()
        return stored <= known | index.variants.blobs() and bool(stored) == bool(known)


def _not_its_store() -> Mismatch:
    return Mismatch(
        "wrong_store",
        "The blob store is not the one that this index describes, so nothing is written or "
        "deleted: mount its disk or fix EVERCLASS_BLOB_URL. If it is lost, run `everclass check "
        f"--repair --from BACKUP`. Otherwise {_ADOPT}.",
    )


def _not_its_index(stamp: Mark | None, index: Index) -> Mismatch:
    if not len(index.batches):
        fault = "Redis has no index for the files in the blob store"
    elif stamp is None:
        return _not_its_store()
    elif stamp.instance == mark_of(index).instance:
        fault = "The index in Redis lacks changes that the blob store has seen"
    else:
        fault = "The index in Redis and the blob store belong to different instances"
    return Mismatch(
        "wrong_index",
        f"{fault}, so nothing is written or deleted: check EVERCLASS_REDIS_URL and "
        "EVERCLASS_BLOB_URL. If Redis has lost data, `everclass restore` brings the index back "
        f"from the store. Otherwise {_ADOPT}.",
    )
