"""What should be known: classes, images and the batches that brought them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from everclass_core.errors import NotFound
from everclass_core.index.store import Index, Write
from everclass_core.labels import label_identity
from everclass_core.records import Batch, BatchState, ImageClass, Source, StoredImage


@dataclass(frozen=True, slots=True)
class HeldOut:
    class_id: int
    source: Source


class Catalog:
    """Classes and batches as read at one moment.

    A step's reads do not see its writes, so a step changes the catalog through this view, which
    shows what the step has done so far.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        # In this order, no batch can name a class that arrived between the two reads.
        self.batches = {each.id: each for each in index.batches.all()}
        self.classes = {each.id: each for each in index.classes.all()}

    def existing(self, class_id: int) -> ImageClass:
        found = self.classes.get(class_id)
        if found is None or not found.exists:
            raise NotFound("not_found", f"There is no class {class_id}: see `everclass classes`.")
        return found

    def by_identity(self) -> dict[str, ImageClass]:
        """Classes by `label_identity` of their labels and aliases."""
        return {
            label_identity(label): each
            for each in self.classes.values()
            if each.exists
            for label in (each.label, *each.aliases)
        }

    def successor(self, class_id: int | None) -> int | None:
        """What became of a class: itself, the one that it was merged into, or nothing."""
        while class_id is not None and not self.classes[class_id].exists:
            class_id = self.classes[class_id].merged_into
        return class_id

    def in_use(self, batches: Iterable[int]) -> list[int]:
        return [batch for batch in batches if self.batches[batch].state != "aside"]

    def class_in_use(self, image: StoredImage) -> int | None:
        batches = self.in_use(image.class_by_batch)
        return image.class_by_batch[max(batches)] if batches else None

    def training_counts(self, batches: Iterable[int]) -> Counter[int]:
        counts: Counter[int] = Counter()
        for batch in batches:
            counts.update(self.batches[batch].training_by_class)
        return counts

    def image_counts(self) -> Counter[int]:
        """Images in use, by class id."""
        counts = self.training_counts(used := self.in_use(self.batches))
        for batch in used:
            counts.update(self.batches[batch].held_out_by_class)
        return counts

    def put_class(self, write: Write, changed: ImageClass) -> None:
        self.classes[changed.id] = changed
        self._index.classes.put(write, {changed.id: changed})

    def put_batch(self, write: Write, changed: Batch) -> None:
        self.batches[changed.id] = changed
        self._index.batches.put(write, {changed.id: changed})

    def set_states(self, write: Write, batches: Iterable[int], state: BatchState) -> None:
        for batch in batches:
            if self.batches[batch].state != state:
                self.put_batch(write, self.batches[batch].but(state=state))

    def put_images(
        self, write: Write, images: Mapping[str, StoredImage], before: Mapping[str, StoredImage]
    ) -> None:
        """Store `images`, and keep their batches' counts and both kinds of lists in step."""
        index = self._index
        changes: dict[tuple[int, bool], Counter[int]] = defaultdict(Counter)
        left, joined = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        class_lists = set()
        for side, sign, members in ((before, -1, left), (images, 1, joined)):
            for digest in (each for each in images if each in side):
                held_out = side[digest].held_out is not None
                for batch, class_id in side[digest].class_by_batch.items():
                    changes[batch, held_out][class_id] += sign
                    members[index.batch_images_key(batch, held_out=held_out)].add(digest)
                    members[key := index.class_images_key(class_id)].add(digest)
                    class_lists.add(key)
        for key, digests in left.items():
            (write.zrem if key in class_lists else write.srem)(key, *digests)
        for key, digests in joined.items():
            if key in class_lists:
                write.zadd(key, dict.fromkeys(digests, 0))
            else:
                write.sadd(key, *digests)
        for (batch, held_out), change in changes.items():
            field = "held_out_by_class" if held_out else "training_by_class"
            counts = Counter(getattr(self.batches[batch], field)) + change
            self.put_batch(write, self.batches[batch].but(**{field: dict(sorted(counts.items()))}))
        index.images.put(write, images)


def training_images(
    index: Index, batches: Iterable[int], absorbed: Collection[int]
) -> dict[str, int]:
    """The class of each image to learn, less those that an absorbed batch already brought."""
    known = set(absorbed)
    return {
        digest: image.class_by_batch[batch]
        for batch in batches
        for digest, image in index.images.many(index.batch_images(batch, held_out=False)).items()
        if batch in image.class_by_batch and known.isdisjoint(image.class_by_batch)
    }


def held_out_images(
    index: Index, catalog: Catalog, covers: Collection[int], class_ids: Collection[int]
) -> dict[str, HeldOut]:
    """What scores a version: a class's test images or, lacking them, its share of the uploads."""
    unlearned = [each.id for each in catalog.batches.values() if not each.training_by_class]
    wanted = set(class_ids)
    found = {
        digest: HeldOut(image.class_by_batch[batch], image.held_out)
        for batch in sorted({*covers, *catalog.in_use(unlearned)})
        if catalog.batches[batch].held_out_by_class
        for digest, image in index.images.many(index.batch_images(batch, held_out=True)).items()
        if image.held_out and image.class_by_batch.get(batch) in wanted
    }
    tested = {image.class_id for image in found.values() if image.source == "test"}
    return {
        digest: image
        for digest, image in found.items()
        if image.source == "test" or image.class_id not in tested
    }
