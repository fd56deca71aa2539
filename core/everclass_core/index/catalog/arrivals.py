"""Images that arrive: which are new, which are duplicates, and which conflict with the catalog."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from everclass_core.errors import Unavailable
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import Use, with_sender
from everclass_core.index.catalog.writes import RECORDS_AT_A_TIME, put_images
from everclass_core.index.identity import Mark, has_passed
from everclass_core.index.stores.erasures import ERASED, Erasures
from everclass_core.index.transactions.schema import Transaction
from everclass_core.labels import label_identity
from everclass_core.records.catalog import Batch, ImageClass, Skipped, Source, StoredImage

_ERASED_MEANWHILE = "it was erased while it was being uploaded"


@dataclass(frozen=True, slots=True)
class Upload:
    """An image whose bytes are already in the blob store."""

    name: str
    label: str
    digest: str
    size: int = 0
    is_test: bool = False  # it lay in a test/ or val/ folder


class Arrivals:
    """Making one creates the classes that its images need. `add_to` stores the images."""

    def __init__(
        self, tx: Transaction, uploads: Sequence[Upload], since: Mark | None = None
    ) -> None:
        """Sorts the uploads. `since` is the moment before their blobs were written."""
        if since and not has_passed(tx, since):
            raise Unavailable("wrong_index", "Redis lost data during the upload: send it again.")
        erased = Erasures(tx).images(after=since.erasures) if since else set()
        self.stored = tx.images.many(upload.digest for upload in uploads)
        self.sent: dict[str, tuple[Upload, ImageClass]] = {}
        """Each image once, new or duplicate, without the conflicts."""
        self.conflicts: list[Skipped] = []
        self._tx, self._catalog = tx, Catalog(tx)
        self._by_identity = self._catalog.by_identity()
        self._resolved: dict[str, ImageClass] = {}
        self.present = {
            digest: batch
            for digest, image in self.stored.items()
            if (batch := self._catalog.batch_of(image)) is not None
        }
        """For those already in use, the batch that has them."""
        for upload in uploads:
            if upload.digest in erased:
                self.conflicts.append(Skipped(name=ERASED, reason=_ERASED_MEANWHILE))
            else:
                self._take(upload)
        self.accepted = sum(digest not in self.present for digest in self.sent)
        self.duplicates = len(uploads) - len(self.conflicts) - self.accepted

    def add_to(self, batch: Batch, held_out: Mapping[str, Source]) -> Batch:
        """Duplicates are stored too, so that they stay if the earlier batch is withdrawn."""
        new = [digest for digest in self.sent if digest not in self.present]
        labels = Counter(self.sent[digest][1].label for digest in new)
        grown = batch.but(
            accepted=batch.accepted + self.accepted,
            duplicates=batch.duplicates + self.duplicates,
            held_out=batch.held_out + sum(digest in held_out for digest in new),
            classes=dict(Counter(batch.classes) + labels),
        )
        self._tx.batches.put({batch.id: grown})
        remaining = iter(self.sent)
        while digests := list(islice(remaining, RECORDS_AT_A_TIME)):
            images = {each: self._record(each, batch.id, held_out.get(each)) for each in digests}
            put_images(self._tx, images, self.stored)
        return self._tx.batches[batch.id]

    def _take(self, upload: Upload) -> None:
        digest, identity = upload.digest, label_identity(upload.label)
        if digest in self.sent:
            known = self.sent[digest][1]
        elif digest in self.present:
            known = self._tx.classes[self.stored[digest].class_by_batch[self.present[digest]]]
        else:
            known = self._class_for(upload.label, identity)
        named = self._by_identity.get(identity)
        if named and named.id == known.id:
            self.sent.setdefault(digest, (upload, known))
        else:
            reason = f"conflict: the same image is labelled {known.label!r}, and keeps that label"
            self.conflicts.append(Skipped(name=upload.name, reason=reason, image=digest))

    def _class_for(self, label: str, identity: str) -> ImageClass:
        if identity not in self._resolved:
            found = self._by_identity.get(identity)
            if found is None:
                found = ImageClass(id=len(self._tx.classes) + 1, label=label)
            elif label_identity(found.label) == identity and not self._catalog.has_images(found.id):
                found = found.but(label=label)  # a withdrawn upload's spelling does not last
            if found != self._by_identity.get(identity):
                self._tx.classes.put({found.id: found})
            self._resolved[identity] = self._by_identity[identity] = found
        return self._resolved[identity]

    def _record(self, digest: str, batch: int, held_out: Source | None) -> StoredImage:
        upload, image_class = self.sent[digest]
        image = self.stored.get(digest)
        if image is None or not image.class_by_batch:
            classes = {batch: image_class.id}
            return StoredImage(
                name=upload.name, size=upload.size, held_out=held_out, class_by_batch=classes
            )
        named = image if digest in self.present else image.but(name=upload.name)
        return with_sender(named, batch, Use(image_class.id, held_out))
