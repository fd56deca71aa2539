"""Finding test images that are copies of training images, resized or saved again.

Pixels decide, not embeddings: a good model puts different photos of a class close together.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from everclass_core.blobs.store import Store
from everclass_core.errors import Invalid
from everclass_core.imaging.decoding import decode
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.splits import is_learned
from everclass_core.index.jobs.claims import Claim
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.inference.head import Floats, unit
from everclass_core.records.jobs import JobWarning

_CELLS, _CELL_PIXELS = 16, 8
_SAME_PICTURE = 0.98  # a correlation; chosen on validation images of five kinds
_CODE = "near_duplicates"


def set_copies_apart(index: Index, blobs: Store, claim: Claim) -> None:
    """Takes copies out of every score, whichever came first, and warns the jobs that met them."""
    copies: dict[str, str] = {}
    sent, groups = index.read(lambda state: _select(state, claim.batches))
    for tests, learned in groups:
        patterns = np.stack([_pattern(blobs.find(each)) for each in learned])
        for each in tests:
            if (alike := patterns @ _pattern(blobs.find(each))).max() >= _SAME_PICTURE:
                copies[each] = learned[alike.argmax()]

    def operation(tx: Transaction) -> None:
        tx.raise_revision()
        tx.copies.add(f"{copy}:{original}" for copy, original in copies.items())
        for job in tx.jobs.many(each.id for each in claim.jobs).values():
            if own := [pair[0] for pair in copies.items() if sent[job.batch] & {*pair}]:
                others = [each for each in job.warnings if each.code != _CODE]
                tx.jobs.put({job.id: job.but(warnings=[*others, _warning(own)])})

    if copies:
        index.transact(operation, lease=claim.lease)


def _select(
    state: State, batches: Collection[int]
) -> tuple[dict[int | None, set[str]], list[tuple[list[str], list[str]]]]:
    """Each batch's images, and by class the test and training images to be compared."""
    catalog, sent, groups = Catalog(state), defaultdict[int | None, set[str]](set), []
    classes = {catalog.successor(id) for each in catalog.batches_in_use() for id in each.tested}
    own = state.batches.many(batches).values()
    classes &= {id for each in own for id in (*each.training_by_class, *each.held_out_by_class)}
    for batch in batches if classes else ():
        for role in (False, True):
            sent[batch].update(state.batch_images(batch, held_out=role).all())
    new = set[str]().union(*sent.values())
    for class_id in filter(None, classes):
        images = state.images.many(state.class_images(class_id).all())
        tests = {id for id, image in images.items() if catalog.is_test_image(image)}
        learned = {id for id, image in images.items() if is_learned(catalog, image)}
        groups += [(tests & new, learned), (tests - new, learned & new)]
    return sent, [
        (sorted(tests), sorted(learned)) for tests, learned in groups if tests and learned
    ]


def _pattern(data: bytes | None) -> Floats:
    """A small picture less its mean colour, of unit length. Zeros if it is flat, or lost."""
    cells = np.zeros((_CELLS, _CELLS, 3))
    with suppress(Invalid):
        pixels = decode(data or b"", _CELLS * _CELL_PIXELS)
        cells = pixels.reshape(_CELLS, _CELL_PIXELS, _CELLS, _CELL_PIXELS, 3).mean(axis=(1, 3))
    return unit((cells - cells.mean(axis=(0, 1))).astype(np.float32).ravel())


def _warning(copies: list[str]) -> JobWarning:
    message = (
        f"Test images that are near-duplicates of training images: {len(copies)}. They count in no "
        "score or promise. Test with photos from another occasion."
    )
    return JobWarning(code=_CODE, message=message, image=copies[0])
