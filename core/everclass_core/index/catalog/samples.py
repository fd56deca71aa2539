"""The images that stand for each class today: exemplars, and whatever is not absorbed."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import taught_class
from everclass_core.index.catalog.splits import training_images
from everclass_core.records.versions import Base

Exemplars = dict[int, list[str]]
"""Image digests in herding order, by class id."""

_STAND_INS = 20


@dataclass(frozen=True)
class Samples:
    absorbed: set[int]
    exemplars: Exemplars  # for each class that has absorbed images
    unabsorbed: dict[str, int]
    edited: bool  # other than by renaming, merging or removing whole classes

    def for_head(self, catalog: Catalog) -> dict[str, int]:
        """The images that a head is fitted to. Without exemplars, a few others stand in for
        them."""
        return self.unabsorbed | {
            key: class_id
            for class_id, keys in self.exemplars.items()
            for key in keys or _absorbed_images(catalog, class_id, self.absorbed)[:_STAND_INS]
        }


def samples_of(
    catalog: Catalog, base: Base, stored: Mapping[int, list[str]], covers: list[int]
) -> Samples:
    """Chooses a base's samples. `stored` exemplars lost to edits are replaced, class by class."""
    absorbed = set(catalog.with_repeats(catalog.absorbed_by(base))) & set(covers)
    exemplars: Exemplars = {each: [] for each in sorted(catalog.taught_classes(absorbed))}
    uses = catalog.uses(key for keys in stored.values() for key in keys)
    rowless = exemplars.keys() - set(map(catalog.successor, stored))
    wanted = Counter(dict.fromkeys(rowless, _STAND_INS))
    edited = bool(rowless)
    for class_id, digests in stored.items():
        heir = catalog.successor(class_id)
        for digest in digests:
            if (present := taught_class(uses[digest], absorbed)) in exemplars:
                exemplars[present].append(digest)
                edited |= present != heir
            if heir in exemplars and present != heir:
                wanted[heir] += 1
                edited = True
    for class_id, count in wanted.items():
        taken = set(exemplars[class_id])
        spare = [key for key in _absorbed_images(catalog, class_id, absorbed) if key not in taken]
        exemplars[class_id] += spare[:count]
    unabsorbed = training_images(catalog, [b for b in covers if b not in absorbed], absorbed)
    return Samples(absorbed, exemplars, unabsorbed, edited)


def _absorbed_images(catalog: Catalog, class_id: int, absorbed: Collection[int]) -> list[str]:
    uses = catalog.uses(catalog.state.class_images(class_id).all())
    return [key for key, own in uses.items() if taught_class(own, absorbed) == class_id]
