"""Which images train and which are held out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import Use, Uses, requested_use, taught_class
from everclass_core.records.catalog import Source, StoredImage

HELD_OUT_SHARE = 0.15
MAX_HELD_OUT = 30
MIN_IMAGES_TO_HOLD_OUT = 6


@dataclass(frozen=True, slots=True)
class HeldOut:
    class_id: int
    source: Source


def held_out_quota(images: int) -> int:
    """How many of an upload's images of one class are held out, if it has no test images."""
    if images < MIN_IMAGES_TO_HOLD_OUT:
        return 0
    return min(MAX_HELD_OUT, round(HELD_OUT_SHARE * images))


def spare_test_images(catalog: Catalog) -> Counter[int]:
    """Counts by class the test images that have not yet stood in for a held-out share."""
    batches = catalog.batches_in_use()
    tested = {catalog.successor(each) for batch in batches for each in batch.tested}
    spare: Counter[int] = Counter()
    for batch in batches:
        own_tests = set(map(catalog.successor, batch.tested))
        for class_id in tested.intersection({*batch.training_by_class, *batch.held_out_by_class}):
            assert class_id is not None
            held_out = batch.held_out_by_class.get(class_id, 0)
            uploaded = batch.training_by_class.get(class_id, 0)
            uploaded += 0 if class_id in own_tests else held_out
            spare[class_id] += held_out - (0 if batch.feedback else held_out_quota(uploaded))
    return +spare


def training_images(
    catalog: Catalog, batches: Iterable[int], absorbed: Iterable[int] = ()
) -> dict[str, int]:
    """The class of each image to learn, less those that an absorbed batch already brought."""
    known = set(absorbed)
    return {
        digest: use.class_id
        for digest, uses, use in _uses(catalog, batches, held_out=False)
        if taught_class(uses, known) is None
    }


def held_out_images(
    catalog: Catalog, covers: Iterable[int], class_ids: Collection[int]
) -> dict[str, HeldOut]:
    """The images that can judge a version: test images, and its uploads' held-out shares."""
    covered, wanted = set(catalog.with_repeats(covers)), set(class_ids)
    batches = [
        batch.id
        for batch in catalog.batches_in_use()
        if batch.id in covered or not (batch.training_by_class or batch.repeated_by_class)
        if batch.held_out_by_class or not batch.feedback  # spares reading thousands of empty sets
    ]
    pairs = [each.split(":") for each in catalog.state.copies.all()]
    originals = catalog.state.images.many(original for _, original in pairs)
    learned = {digest for digest, image in originals.items() if is_learned(catalog, image)}
    copies = {copy for copy, original in pairs if original in learned}
    held_out = cache(HeldOut)  # most images share theirs
    return {
        digest: held_out(use.class_id, use.held_out)
        for digest, _, use in _uses(catalog, batches, held_out=True)
        if use.held_out and use.class_id in wanted and digest not in copies
    }


def is_learned(catalog: Catalog, image: StoredImage) -> bool:
    """Whether a batch in use has the image for training."""
    batch = catalog.batch_of(image)
    return batch is not None and not requested_use(image, batch).held_out


def for_scores(images: Mapping[str, HeldOut]) -> dict[str, HeldOut]:
    """Upload photos flatter, so a class is scored without them once it has as many test images."""
    counts = Counter((image.class_id, image.source) for image in images.values())
    if all(source != "test" for _, source in counts):
        return dict(images)
    return {
        digest: image
        for digest, image in images.items()
        if image.source == "test"
        or counts[image.class_id, "test"] < counts[image.class_id, "upload"]
    }


def _uses(
    catalog: Catalog, batches: Iterable[int], *, held_out: bool
) -> Iterator[tuple[str, Uses, Use]]:
    sent = catalog.sent(batches, held_out=held_out)
    uses = catalog.uses(digest for digests in sent.values() for digest in digests)
    for batch, digests in sent.items():
        for digest in digests:
            if (own := uses.get(digest)) and (use := own.get(batch)):
                yield digest, own, use
