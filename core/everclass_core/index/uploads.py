"""Taking uploaded images into the catalog."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from everclass_core.errors import Invalid
from everclass_core.index.catalog import Catalog
from everclass_core.index.jobs import save_jobs
from everclass_core.index.log import record
from everclass_core.index.store import Index, Write
from everclass_core.labels import label_identity
from everclass_core.records import (
    Batch,
    ImageClass,
    Job,
    JobWarning,
    Skipped,
    Source,
    Split,
    StoredImage,
)

HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 30
MIN_IMAGES_TO_HOLD_OUT = 5
MAX_STORED_SKIPS = 1000
_RECORDS_AT_A_TIME = 2000  # as objects, which take several times the memory of their JSON

_NOTHING_NEW = JobWarning(
    code="nothing_new", message="Every image was already here, so nothing is learned."
)


@dataclass(frozen=True, slots=True)
class Upload:
    """An image whose bytes are already in the blob store."""

    name: str
    label: str
    digest: str
    size: int = 0
    is_test: bool = False  # it lay in a test/ or val/ folder


def add_batch(
    index: Index, uploads: Sequence[Upload], skipped: Sequence[Skipped], split: Split, actor: str
) -> Batch:
    """Index the images, their new classes, the batch and its job, all in one step."""

    def step(write: Write) -> Batch:
        catalog = Catalog(index)
        sorter = Sorter(index, catalog, uploads)
        all_skipped = [*skipped, *sorter.conflicts]
        if not sorter.accepted and not sorter.duplicates:
            raise nothing_usable(all_skipped)
        own_tests = {
            each.id for it, each in sorter.accepted.values() if it.is_test or split == "test"
        }
        earlier = (catalog.batches[batch].tested for batch in catalog.in_use(catalog.batches))
        tested = own_tests | {catalog.successor(each) for ids in earlier for each in ids}
        empty = Batch(
            id=len(catalog.batches) + 1,
            job=len(index.jobs) + 1,
            split=split,
            tested=sorted(own_tests),
            skipped=all_skipped[:MAX_STORED_SKIPS],
        )
        batch = sorter.add_to(write, empty, _draw_roles(sorter, split, tested))
        warnings = [] if batch.accepted else [_NOTHING_NEW]
        save_jobs(index, write, [Job(id=batch.job, batch=batch.id, warnings=warnings)])
        detail = f"Batch {batch.id} ({split}), images: {batch.accepted}"
        record(index, write, actor, "upload", detail)
        return batch.but(skipped=all_skipped)

    return index.atomically(step)


def nothing_usable(skipped: Sequence[Skipped]) -> Invalid:
    shown = "; ".join(f"{each.name}: {each.reason}" for each in skipped[:5])
    rest = f"; and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    advice = "Send a zip or tar with a folder for each class, or images with ?label=."
    return Invalid("nothing_usable", f"The upload has no usable image. {shown + rest or advice}")


class Sorter:
    """Tells new images from duplicates and from those known under another label."""

    def __init__(self, index: Index, catalog: Catalog, uploads: Sequence[Upload]) -> None:
        self.stored = index.images.many(upload.digest for upload in uploads)
        self.accepted: dict[str, tuple[Upload, ImageClass]] = {}
        self.conflicts: list[Skipped] = []
        self.duplicates = 0
        self._catalog = catalog
        self._by_identity = catalog.by_identity()
        self._new_classes: list[ImageClass] = []
        self._class_of = {
            digest: catalog.classes[class_id]
            for digest, image in self.stored.items()
            if (class_id := catalog.class_in_use(image)) is not None
        }
        for upload in uploads:
            self._take(upload)

    def _take(self, upload: Upload) -> None:
        identity = label_identity(upload.label)
        known = self._class_of.get(upload.digest)
        if known is None:
            if identity not in self._by_identity:
                class_id = len(self._catalog.classes) + len(self._new_classes) + 1
                self._new_classes.append(ImageClass(id=class_id, label=upload.label))
                self._by_identity[identity] = self._new_classes[-1]
            self._class_of[upload.digest] = self._by_identity[identity]
            self.accepted[upload.digest] = (upload, self._by_identity[identity])
        elif known == self._by_identity.get(identity):
            self.duplicates += 1
        else:
            reason = f"conflict: the same image is labelled {known.label!r}, and keeps that label"
            self.conflicts.append(Skipped(name=upload.name, reason=reason))

    def add_to(self, write: Write, batch: Batch, roles: Mapping[str, Source]) -> Batch:
        """`roles` holds out images that come for the first time; the others keep their role."""
        roles_taken = (
            self.stored[digest].held_out if digest in self.stored else roles.get(digest)
            for digest in self.accepted
        )
        labels = Counter(image_class.label for _, image_class in self.accepted.values())
        grown = batch.but(
            accepted=batch.accepted + len(self.accepted),
            duplicates=batch.duplicates + self.duplicates,
            held_out=batch.held_out + sum(map(bool, roles_taken)),
            classes=dict(Counter(batch.classes) + labels),
        )
        for image_class in self._new_classes:
            self._catalog.put_class(write, image_class)
        self._catalog.put_batch(write, grown)
        remaining = iter(self.accepted)
        while digests := list(islice(remaining, _RECORDS_AT_A_TIME)):
            images = {each: self._record(each, batch.id, roles.get(each)) for each in digests}
            self._catalog.put_images(write, images, self.stored)
        return self._catalog.batches[batch.id]

    def _record(self, digest: str, batch: int, role: Source | None) -> StoredImage:
        upload, image_class = self.accepted[digest]
        first = StoredImage(name="", size=upload.size, held_out=role, class_by_batch={})
        image = self.stored.get(digest, first)
        uses = image.class_by_batch | {batch: image_class.id}
        return image.but(name=upload.name, class_by_batch=uses)


def _draw_roles(sorter: Sorter, split: Split, tested: set[int | None]) -> dict[str, Source]:
    roles: dict[str, Source] = {}
    untested = defaultdict(list)
    for digest, (upload, image_class) in sorter.accepted.items():
        if split == "test" or upload.is_test:
            roles[digest] = "test"
        elif digest not in sorter.stored and image_class.id not in tested:
            untested[image_class.id].append(digest)
    for digests in untested.values():
        if len(digests) >= MIN_IMAGES_TO_HOLD_OUT:
            count = min(MAX_HELD_OUT, round(HELD_OUT_SHARE * len(digests)))
            # Sorting by digest draws at random, yet the same files always give the same draw.
            roles |= dict.fromkeys(sorted(digests)[:count], "upload")
    return roles
