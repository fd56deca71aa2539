"""What should be known: classes, images and the batches that brought them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from everclass_core.errors import Invalid
from everclass_core.index.jobs import save_jobs
from everclass_core.index.store import Index, Write
from everclass_core.labels import label_identity
from everclass_core.records import Batch, ImageClass, Job, Skipped, Source, Split, StoredImage

HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 30
MIN_IMAGES_TO_HOLD_OUT = 5
MAX_STORED_SKIPS = 1000


@dataclass(frozen=True, slots=True)
class Upload:
    """An image whose bytes are already in the blob store."""

    name: str
    label: str
    digest: str


@dataclass(frozen=True, slots=True)
class HeldOut:
    class_id: int
    source: Source


def add_batch(
    index: Index, uploads: Sequence[Upload], skipped: Sequence[Skipped], split: Split
) -> Batch:
    """Index the images, their new classes, the batch and its job, all in one step."""

    def step(write: Write) -> Batch:
        earlier = index.batches.all()
        active = {batch.id for batch in earlier if batch.state == "active"}
        stored = index.images.many(upload.digest for upload in uploads)
        sorter = _Sorter(index.classes.all(), stored, active)
        for upload in uploads:
            sorter.take(upload)
        all_skipped = [*skipped, *sorter.conflicts]
        if not sorter.accepted and not sorter.duplicates:
            raise nothing_usable(all_skipped)

        batch_id = len(earlier) + 1
        tested = {
            class_id
            for batch in earlier
            if batch.split == "test" and batch.id in active
            for class_id in batch.class_ids.values()
        }
        roles = _roles(sorter.accepted, stored, split, tested)
        images = {}
        for digest, (name, image_class) in sorter.accepted.items():
            uses = stored[digest].class_by_batch if digest in stored else {}
            images[digest] = StoredImage(
                name=name, held_out=roles[digest], class_by_batch=uses | {batch_id: image_class.id}
            )
        training = {digest for digest, role in roles.items() if role is None}
        counts = Counter(image_class for _, image_class in sorter.accepted.values())
        batch = Batch(
            id=batch_id,
            job=len(index.jobs) + 1,
            split=split,
            accepted=len(images),
            duplicates=sorter.duplicates,
            held_out=len(images) - len(training),
            classes={each.label: count for each, count in counts.items()},
            class_ids={each.label: each.id for each in counts},
            training_classes=sorted({sorter.accepted[digest][1].id for digest in training}),
            skipped=all_skipped[:MAX_STORED_SKIPS],
        )
        index.classes.put(write, {each.id: each for each in counts})
        index.images.put(write, images)
        index.put_batch_images(write, batch_id, training, held_out=False)
        index.put_batch_images(write, batch_id, images.keys() - training, held_out=True)
        index.batches.put(write, {batch_id: batch})
        warnings = [] if images else ["Every image was already here, so nothing is learned."]
        save_jobs(index, write, [Job(id=batch.job, batch=batch_id, warnings=warnings)])
        return batch.but(skipped=all_skipped)

    return index.atomically(step)


def nothing_usable(skipped: Sequence[Skipped]) -> Invalid:
    shown = "; ".join(f"{each.name}: {each.reason}" for each in skipped[:5])
    rest = f"; and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    advice = "Send a zip or tar with a folder for each class, or images with ?label=."
    return Invalid("nothing_usable", f"The upload has no usable image. {shown + rest or advice}")


class _Sorter:
    """Tells new images from duplicates and from those known under another label."""

    def __init__(
        self, classes: list[ImageClass], stored: dict[str, StoredImage], active: set[int]
    ) -> None:
        self._by_identity = {label_identity(each.label): each for each in classes}
        by_id = {each.id: each for each in classes}
        self._class_of = {
            digest: by_id[class_id]
            for digest, image in stored.items()
            for batch, class_id in image.class_by_batch.items()
            if batch in active
        }
        self.accepted: dict[str, tuple[str, ImageClass]] = {}
        self.conflicts: list[Skipped] = []
        self.duplicates = 0

    def take(self, upload: Upload) -> None:
        identity = label_identity(upload.label)
        known = self._class_of.get(upload.digest)
        if known is None:
            if identity not in self._by_identity:
                class_id = len(self._by_identity) + 1
                self._by_identity[identity] = ImageClass(id=class_id, label=upload.label)
            self._class_of[upload.digest] = self._by_identity[identity]
            self.accepted[upload.digest] = (upload.name, self._by_identity[identity])
        elif known == self._by_identity.get(identity):
            self.duplicates += 1
        else:
            reason = f"conflict: the same image is labelled {known.label!r}, and keeps that label"
            self.conflicts.append(Skipped(name=upload.name, reason=reason))


def _roles(
    accepted: dict[str, tuple[str, ImageClass]],
    stored: dict[str, StoredImage],
    split: Split,
    tested: set[int],
) -> dict[str, Source | None]:
    roles: dict[str, Source | None] = {}
    fresh = defaultdict(list)
    for digest, (_, image_class) in accepted.items():
        if digest in stored:
            roles[digest] = stored[digest].held_out
        elif split == "test":
            roles[digest] = "test"
        else:
            fresh[image_class.id].append(digest)
    for class_id, digests in fresh.items():
        hold = class_id not in tested and len(digests) >= MIN_IMAGES_TO_HOLD_OUT
        count = min(MAX_HELD_OUT, round(HELD_OUT_SHARE * len(digests))) if hold else 0
        # Sorting by digest draws at random, yet the same files always give the same draw.
        for position, digest in enumerate(sorted(digests)):
            roles[digest] = "upload" if position < count else None
    return roles


def training_images(
    index: Index, batches: Iterable[int], absorbed: Collection[int]
) -> dict[str, int]:
    """The class of each image to learn, less those that an absorbed batch already brought."""
    known = set(absorbed)
    return {
        digest: image.class_by_batch[batch]
        for batch in batches
        for digest, image in index.images.many(index.batch_images(batch, held_out=False)).items()
        if known.isdisjoint(image.class_by_batch)
    }


def held_out_images(
    index: Index, covers: Collection[int], class_ids: Collection[int]
) -> dict[str, HeldOut]:
    """What scores a version: a class's test images or, lacking them, its share of the uploads."""
    unlearned = [
        batch.id
        for batch in index.batches.all()
        if batch.state == "active" and not batch.training_classes
    ]
    wanted = set(class_ids)
    found = {
        digest: HeldOut(image.class_by_batch[batch], image.held_out)
        for batch in sorted({*covers, *unlearned})
        for digest, image in index.images.many(index.batch_images(batch, held_out=True)).items()
        if image.held_out and image.class_by_batch[batch] in wanted
    }
    tested = {image.class_id for image in found.values() if image.source == "test"}
    return {
        digest: image
        for digest, image in found.items()
        if image.source == "test" or image.class_id not in tested
    }


def image_counts(index: Index) -> Counter[int]:
    """Images of active batches, by class id."""
    counts: Counter[int] = Counter()
    for batch in index.batches.all():
        if batch.state == "active":
            counts.update({batch.class_ids[label]: n for label, n in batch.classes.items()})
    return counts
