"""What should be known: classes, images and the batches that brought them."""

from collections import Counter
from collections.abc import Iterable

from everclass_core.errors import Invalid, NotFound
from everclass_core.index.catalog.senders import Uses, deciding_batch, requested_use, uses_of
from everclass_core.index.catalog.uses import KnownUses
from everclass_core.index.transactions.schema import State
from everclass_core.labels import ByLabel
from everclass_core.records.catalog import Batch, ImageClass, StoredImage
from everclass_core.records.versions import Base

_IMAGES_AT_A_TIME = 8


class Catalog:
    """Questions about the catalog. It holds nothing itself, and reads only what one needs."""

    def __init__(self, state: State, known: KnownUses | None = None) -> None:
        self.state = state
        self._known = known
        self.classes = state.classes
        self.batches = state.batches

    def existing(self, class_id: int) -> ImageClass:
        found = self.classes.find(class_id)
        if found is None or not found.exists:
            raise NotFound("not_found", f"There is no class {class_id}: see `everclass classes`.")
        return found

    def by_identity(self) -> ByLabel[ImageClass]:
        """Classes by their labels and aliases."""
        classes = [each for each in self.classes.all() if each.exists]
        return ByLabel({label: each for each in classes for label in (each.label, *each.aliases)})

    def known_class(self, label: str) -> ImageClass:
        found = self.by_identity().get(label)
        if found is None or not self.has_images(found.id):
            raise Invalid(
                "unknown_label",
                f"No class is called {label!r}: fix the label, or upload it as a batch.",
            )
        return found

    def successor(self, class_id: int | None) -> int | None:
        """What became of a class: itself, the one that it was merged into, or nothing."""
        while class_id is not None and not self.classes[class_id].exists:
            class_id = self.classes[class_id].merged_into
        return class_id

    def stored_image(self, digest: str) -> StoredImage:
        image = self.state.images.find(digest)
        if image is None or not image.class_by_batch:
            raise NotFound(
                "not_found", "There is no such image: `everclass images list` gives ids."
            )
        return image

    def uses(self, digests: Iterable[str]) -> dict[str, Uses]:
        """The uses of those images that exist, in the order asked for."""
        if self._known:
            return self._known.read(self.state, digests)
        return {key: uses_of(image) for key, image in self.state.images.many(digests).items()}

    def sent(self, batches: Iterable[int], *, held_out: bool) -> dict[int, list[str]]:
        """Each batch's images in one role."""
        if self._known:
            return self._known.sent(self.state, batches, held_out)
        return {each: self.state.batch_images(each, held_out=held_out).all() for each in batches}

    def batch_of(self, image: StoredImage) -> int | None:
        """The batch that gives the image its class and role. None if no batch in use sent it."""
        return deciding_batch(image, self.in_use(image.class_by_batch))

    def class_in_use(self, image: StoredImage) -> int | None:
        batch = self.batch_of(image)
        return None if batch is None else image.class_by_batch[batch]

    def is_test_image(self, image: StoredImage) -> bool:
        batch = self.batch_of(image)
        return batch is not None and requested_use(image, batch).held_out == "test"

    def has_images(self, class_id: int) -> bool:
        """Whether any is in use. The first few nearly always tell, so no batch list is read."""
        members, after, limit = self.state.class_images(class_id), "", _IMAGES_AT_A_TIME
        while page := members.page(after, limit):
            if class_id in map(self.class_in_use, self.state.images.many(page).values()):
                return True
            after, limit = page[-1], 4 * limit
        return False

    def image_counts(self) -> Counter[int]:
        """Images in use, by class id."""
        counts: Counter[int] = Counter()
        for batch in self.batches_in_use():
            counts.update(batch.training_by_class)
            counts.update(batch.held_out_by_class)
        return counts

    def batches_in_use(self) -> list[Batch]:
        """The batches in use, oldest first."""
        return sorted((b for b in self.batches.all() if b.state != "aside"), key=lambda b: b.id)

    def in_use(self, batches: Iterable[int]) -> list[int]:
        return [each.id for each in self.batches.many(batches).values() if each.state != "aside"]

    def taught_classes(self, batches: Iterable[int]) -> set[int]:
        """The classes of which `batches` have training images."""
        return {
            class_id
            for batch in self.batches.many(batches).values()
            for class_id in (*batch.training_by_class, *batch.repeated_by_class)
        }

    def with_repeats(self, batches: Iterable[int]) -> list[int]:
        """A model that has learned `batches` has also learned those that merely repeat them."""
        found = list(batches)
        for repeat in sorted((b for b in self.batches.all() if b.repeats), key=lambda b: b.id):
            if repeat.id not in found and set(repeat.repeats) <= set(found):
                found.insert(max(map(found.index, repeat.repeats)) + 1, repeat.id)
        return found

    def remaining(self, batches: Iterable[int]) -> list[int]:
        """The batches still in use. One that repeats a batch set aside takes its place."""
        named = dict.fromkeys(batches)

        def stands_in(batch: int) -> bool:
            repeated = self.batches[batch].repeats
            return self.in_use(repeated) != repeated

        return [b for b in self.in_use(self.with_repeats(named)) if b in named or stands_in(b)]

    def absorbed_by(self, base: Base) -> list[int]:
        """The batches, in use or not, that no phase from `base` has to learn."""
        batches = self.batches.many(base.absorbed).values()
        return [batch.id for batch in batches if batch.grew_at <= base.revision]
