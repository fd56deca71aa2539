"""Writing images and batches, with every list, count and revision that follows from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import actual_use, requested_use, trainable_class
from everclass_core.index.transactions.schema import Transaction
from everclass_core.records.catalog import BatchState, StoredImage

RECORDS_AT_A_TIME = 2000  # as objects, which take several times the memory of their JSON

Images = Mapping[str, StoredImage]


def put_images(tx: Transaction, images: Images, before: Images, *, is_edit: bool = True) -> None:
    """Stores images, and updates their batches' counts.

    `before` has the stored records of those that are not new.

    Without `is_edit`, no head that was fitted to them becomes out of date.
    """
    catalog = Catalog(tx)
    after = {digest: _with_decider(catalog, image) for digest, image in images.items()}
    before = {digest: before[digest] for digest in after if digest in before}
    _update_lists(tx, before, after)
    _update_counts(tx, before, after)
    if is_edit:
        _note_edits(tx, before, after)
    tx.images.put(after)


def set_batch_state(tx: Transaction, batch: int, state: BatchState) -> None:
    """Stores a batch's state. Only `jobs.queue.apply` may, from the job's transition."""
    former = tx.batches[batch]
    if former.state == state:
        return
    tx.batches.put({batch: former.but(state=state)})
    if "aside" not in (former.state, state):
        return
    tx.raise_revision()
    digests = [
        each for role in (False, True) for each in tx.batch_images(batch, held_out=role).all()
    ]
    for at in range(0, len(digests), RECORDS_AT_A_TIME):
        images = tx.images.many(digests[at : at + RECORDS_AT_A_TIME])
        shared = {digest: each for digest, each in images.items() if len(each.class_by_batch) > 1}
        put_images(tx, shared, shared)


def _with_decider(catalog: Catalog, image: StoredImage) -> StoredImage:
    decider = catalog.batch_of(image) if len(image.class_by_batch) > 1 else None
    return image if decider == image.counted_in else image.but(counted_in=decider)


def _update_lists(tx: Transaction, before: Images, after: Images) -> None:
    old, new = _listings(before), _listings(after)
    for key in old.keys() | new.keys():
        number, held_out = key
        members = (
            tx.class_images(number)
            if held_out is None
            else tx.batch_images(number, held_out=held_out)
        )
        members.remove(old[key] - new[key])
        members.add(new[key] - old[key])


def _listings(images: Images) -> dict[tuple[int, bool | None], set[str]]:
    """Digests by (batch, whether it holds them out), and by (class, None)."""
    listed: dict[tuple[int, bool | None], set[str]] = defaultdict(set)
    for digest, image in images.items():
        for batch in image.class_by_batch:
            use = requested_use(image, batch)
            listed[batch, bool(use.held_out)].add(digest)
            listed[use.class_id, None].add(digest)
    return listed


def _update_counts(tx: Transaction, before: Images, after: Images) -> None:
    changes: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
    for images, sign in ((before, -1), (after, 1)):
        for image in images.values():
            for batch, field, class_id in _counted_under(image):
                changes[batch, field][class_id] += sign
    for (batch, field), change in changes.items():
        if any(change.values()):
            counts = Counter(getattr(tx.batches[batch], field)) + change
            tx.batches.put({batch: tx.batches[batch].but(**{field: dict(sorted(counts.items()))})})


def _counted_under(image: StoredImage) -> Iterator[tuple[int, str, int]]:
    """Yields each batch, field of `Batch` and class whose count includes the image."""
    for batch in image.class_by_batch:
        if (use := actual_use(image, batch)) is None:
            continue
        if image.counted_in in (None, batch):
            yield batch, "held_out_by_class" if use.held_out else "training_by_class", use.class_id
        elif not use.held_out:
            yield batch, "repeated_by_class", use.class_id


def _note_edits(tx: Transaction, before: Images, after: Images) -> None:
    """Merging or removing a whole class is no edit: a version's rows follow it without a refit."""
    catalog, edited, grown = Catalog(tx), set(), set()
    for digest, image in before.items():
        for batch in image.class_by_batch:
            was, now = trainable_class(image, batch), trainable_class(after[digest], batch)
            if catalog.successor(was) != now:
                edited.add(batch)
                if was is None:
                    grown.add(batch)
    for batch in edited:
        revision = tx.raise_revision()
        growth = {"grew_at": revision, "repeats": []} if batch in grown else {}
        tx.batches.put({batch: tx.batches[batch].but(edited_at=revision, **growth)})
