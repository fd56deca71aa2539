"""The stored images on which a variant is judged: a fixed number, however many classes there are.

The choice changes little from one version to the next, so most of their work is done already.
"""

import itertools
import zlib
from collections.abc import Collection

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import requested_use
from everclass_core.index.transactions.schema import State
from everclass_core.records.versions import Version
from everclass_training.worker.variants.gate import SampledImage

_IMAGES, _OF_NEW_CLASSES = 64, 12
_READ_FOR_A_CLASS = 16  # at least; one in seven is usually held out


def sample(state: State, version: Version) -> dict[str, SampledImage]:
    new = _spread(state, version.new_class_ids, _OF_NEW_CLASSES)
    others = _spread(state, [each.id for each in version.classes], _IMAGES)
    return dict(itertools.islice((new | others).items(), _IMAGES))


def _spread(state: State, class_ids: Collection[int], count: int) -> dict[str, SampledImage]:
    """Draws images from each class in turn."""
    chosen = sorted(class_ids, key=lambda each: zlib.crc32(b"%d" % each))[:count]
    catalog, limit = Catalog(state), max(_READ_FOR_A_CLASS, 4 * count // len(chosen))
    turns = itertools.zip_longest(*(_images_of(catalog, each, limit) for each in chosen))
    return dict(itertools.islice(filter(None, itertools.chain.from_iterable(turns)), count))


def _images_of(catalog: Catalog, class_id: int, limit: int) -> list[tuple[str, SampledImage]]:
    """Lists a class's images, held-out ones first: little changes an answer on the others."""
    state, found = catalog.state, []
    for digest, image in state.images.many(state.class_images(class_id).page("", limit)).items():
        if (batch := catalog.batch_of(image)) and image.class_by_batch[batch] == class_id:
            found.append(
                (digest, SampledImage(class_id, bool(requested_use(image, batch).held_out)))
            )
    return sorted(found, key=lambda each: not each[1].held_out)
