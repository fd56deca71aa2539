"""The images that stand for each class today: exemplars, and whatever is not absorbed."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from everclass_core.index.catalog import Catalog, training_images
from everclass_core.index.store import Index
from everclass_core.records import Base, StoredImage

_STAND_INS = 20


@dataclass(frozen=True)
class Samples:
    absorbed: set[int]
    exemplars: dict[int, list[str]]  # for each class that has absorbed images
    unabsorbed: dict[str, int]
    edited: bool  # other than by renaming, merging or removing whole classes

    @property
    def suit_the_bases_head(self) -> bool:
        return not self.edited and not self.unabsorbed

    def for_head(self, index: Index) -> dict[str, int]:
        """Where a recipe keeps no exemplars, a few other images stand in for them."""
        return self.unabsorbed | {
            digest: class_id
            for class_id, digests in self.exemplars.items()
            for digest in digests or _absorbed_images(index, class_id, self.absorbed)[:_STAND_INS]
        }


def samples_of(
    index: Index, catalog: Catalog, base: Base, stored: Mapping[int, list[str]], covers: list[int]
) -> Samples:
    """`stored` are the base's exemplars. Those lost to edits are replaced, class by class."""
    absorbed = set(base.absorbed) & set(covers)
    exemplars: dict[int, list[str]] = {
        each: [] for each in catalog.training_counts(sorted(absorbed))
    }
    images = index.images.many(digest for digests in stored.values() for digest in digests)
    rowless = exemplars.keys() - set(map(catalog.successor, stored))
    wanted = Counter(dict.fromkeys(rowless, _STAND_INS))
    edited = bool(rowless)
    for class_id, digests in stored.items():
        heir = catalog.successor(class_id)
        for digest in digests:
            if (present := _class_in(images[digest], absorbed)) in exemplars:
                exemplars[present].append(digest)
                edited |= present != heir
            if heir in exemplars and present != heir:
                wanted[heir] += 1
                edited = True
    for class_id, count in wanted.items():
        taken = set(exemplars[class_id])
        spare = [key for key in _absorbed_images(index, class_id, absorbed) if key not in taken]
        exemplars[class_id] += spare[:count]
    unabsorbed = training_images(index, [b for b in covers if b not in absorbed], absorbed)
    return Samples(absorbed, exemplars, unabsorbed, edited)


def _class_in(image: StoredImage, batches: Collection[int]) -> int | None:
    return next((each for batch, each in image.class_by_batch.items() if batch in batches), None)


def _absorbed_images(index: Index, class_id: int, absorbed: Collection[int]) -> list[str]:
    images = index.images.many(index.class_images(class_id))
    return [
        digest
        for digest, image in images.items()
        if not image.held_out and _class_in(image, absorbed) == class_id
    ]
