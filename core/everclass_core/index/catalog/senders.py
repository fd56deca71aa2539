"""An image that several batches sent: which of them decides its class and its role.

Every batch's request is kept, so the answer depends only on which batches are in use, and not on
the order in which they were withdrawn or brought back.
"""

from collections.abc import Collection
from typing import NamedTuple

from everclass_core.records.catalog import Source, StoredImage


class Use(NamedTuple):
    class_id: int
    held_out: Source | None  # None for training


Uses = dict[int, Use]
"""What an image is used for, by each batch that sent it and is not overruled."""


def requested_use(image: StoredImage, batch: int) -> Use:
    return Use(image.class_by_batch[batch], image.held_out_by_batch.get(batch, image.held_out))


def with_sender(image: StoredImage, batch: int, use: Use) -> StoredImage:
    other_role = {} if use.held_out == image.held_out else {batch: use.held_out}
    return image.but(
        class_by_batch=image.class_by_batch | {batch: use.class_id},
        held_out_by_batch=image.held_out_by_batch | other_role,
    )


def deciding_batch(image: StoredImage, in_use: Collection[int]) -> int | None:
    """The earliest sender in use, since a duplicate changes nothing.

    Senders disagree on the class only if one was retried after its images had come again under
    another label. That later label is a correction, so it wins.
    """
    if not in_use:
        return None
    class_id = image.class_by_batch[max(in_use)]
    return min(batch for batch in in_use if image.class_by_batch[batch] == class_id)


def actual_use(image: StoredImage, batch: int) -> Use | None:
    """What `batch` has the image for. None if it did not send it, or another batch overrules it."""
    if batch not in image.class_by_batch:
        return None
    own, decided = requested_use(image, batch), requested_use(image, image.counted_in or batch)
    agrees = own.class_id == decided.class_id and bool(own.held_out) == bool(decided.held_out)
    return decided if agrees else None


def uses_of(image: StoredImage) -> Uses:
    return {batch: use for batch in image.class_by_batch if (use := actual_use(image, batch))}


def taught_class(uses: Uses, batches: Collection[int]) -> int | None:
    """The class that one of `batches` teaches with an image, if any does."""
    for batch, use in uses.items():
        if batch in batches and not use.held_out:
            return use.class_id
    return None


def training_class(image: StoredImage, batches: Collection[int]) -> int | None:
    return taught_class(uses_of(image), batches)


def trainable_class(image: StoredImage, batch: int) -> int | None:
    """The class that a batch teaches with an image, even if another upload holds it out.

    Two overlapping uploads draw differently, and that is no reason to fit or train again.
    """
    if batch not in image.class_by_batch:
        return None
    own, decided = requested_use(image, batch), requested_use(image, image.counted_in or batch)
    overruled = own.class_id != decided.class_id or decided.held_out == "test"
    return None if own.held_out or overruled else own.class_id
