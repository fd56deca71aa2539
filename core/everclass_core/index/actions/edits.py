"""An operator's edits of classes, images and batches."""

from collections.abc import Callable, Iterable

from everclass_core.api.answers import Effect
from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions.effects import conclude
from everclass_core.index.actions.metadata import put_metadata
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.jobs import queue
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import Transaction
from everclass_core.labels import label_identity, label_look
from everclass_core.records.catalog import ImageClass


def _edit(index: Index, actor: str, action: str, change: Callable[[Transaction], str]) -> Effect:
    """Runs and logs an edit. `change` edits the catalog and says what it did."""

    def operation(tx: Transaction) -> Effect:
        tx.raise_revision()
        return conclude(tx, actor, action, change(tx), before=tx.current.get())

    return index.transact(operation)


def rename_class(index: Index, class_id: int, label: str, actor: str) -> Effect:
    def change(tx: Transaction) -> str:
        catalog, identity = Catalog(tx), label_identity(label)
        renamed = catalog.existing(class_id)
        owner, detail = (
            catalog.by_identity().get(identity, renamed),
            f"{renamed.label!r} to {label!r}",
        )
        if owner != renamed and label_look(owner.label) != label_look(label):
            _put(tx, owner.but(aliases=_without(owner.aliases, identity)))
        elif owner != renamed and not catalog.has_images(owner.id):
            # A retry may bring that class back, and must not then mix it into this one.
            _put(tx, owner := owner.but(label=_free_label(catalog, owner)))
            detail += f"; the unused class of that name is now {owner.label!r}"
        elif owner != renamed:
            raise Conflict(
                "label_taken",
                f"Class {owner.id} is already called {owner.label!r}: choose another label, or "
                f'merge the two (`everclass classes merge`, or POST {{"into": {owner.id}}} to '
                f"/v1/classes/{class_id}/merge).",
            )
        aliases = _without((*renamed.aliases, renamed.label), identity)
        _put(tx, renamed.but(label=label, aliases=aliases))
        return detail

    return _edit(index, actor, "rename", change)


def merge_classes(index: Index, class_id: int, into: int, actor: str) -> Effect:
    def change(tx: Transaction) -> str:
        source, target = Catalog(tx).existing(class_id), Catalog(tx).existing(into)
        if source == target:
            raise Invalid("bad_request", "A class cannot be merged into itself: name another.")
        _put(tx, target.but(aliases=(*target.aliases, source.label, *source.aliases)))
        _put(tx, source.but(merged_into=target.id))
        _move_images(tx, source, target)
        if inherited := tx.metadata.find(source.id):
            own = tx.metadata.find(target.id) or inherited
            put_metadata(tx, {target.id: inherited.values | own.values})
        return f"{source.label!r} into {target.label!r}"

    return _edit(index, actor, "merge", change)


def remove_class(index: Index, class_id: int, actor: str) -> Effect:
    def change(tx: Transaction) -> str:
        removed = Catalog(tx).existing(class_id)
        _put(tx, removed.but(removed=True))
        _move_images(tx, removed, None)
        return repr(removed.label)

    return _edit(index, actor, "remove", change)


def relabel_image(index: Index, digest: str, label: str | None, actor: str) -> Effect:
    """Gives an image another label or, without one, deletes it."""

    def operation(tx: Transaction) -> Effect:
        tx.raise_revision()
        image = Catalog(tx).stored_image(digest)
        target = None if label is None else Catalog(tx).known_class(label)
        classes = dict.fromkeys(image.class_by_batch, target.id) if target else {}
        edited = image.but(class_by_batch=classes, confirmed_as=target.id if target else None)
        put_images(tx, {digest: edited}, {digest: image})
        action, ending = ("relabel", f" to {target.label!r}") if target else ("delete", "")
        detail = f"{image.name} ({digest[:12]}){ending}"
        return conclude(tx, actor, action, detail, tx.current.get(), image=digest, name=image.name)

    return index.transact(operation)


def withdraw_batch(index: Index, batch: int, actor: str) -> Effect:
    def change(tx: Transaction) -> str:
        if tx.batches[batch].pruned:
            raise Conflict(
                "pruned",
                "EVERCLASS_RETAIN=exemplars has deleted the images that would take this batch's "
                "place: roll back, or remove its classes.",
            )
        queue.set_aside(tx, batch)
        return f"Batch {batch}"

    return _edit(index, actor, "withdraw", change)


def _put(tx: Transaction, changed: ImageClass) -> None:
    tx.classes.put({changed.id: changed})


def _move_images(tx: Transaction, source: ImageClass, target: ImageClass | None) -> None:
    images = tx.images.many(tx.class_images(source.id).all())
    moved = {}
    for digest, image in images.items():
        others = {b: each for b, each in image.class_by_batch.items() if each != source.id}
        everywhere = dict.fromkeys(image.class_by_batch, target.id) if target else {}
        moved[digest] = image.but(class_by_batch=everywhere | others)
    put_images(tx, moved, images)


def _free_label(catalog: Catalog, displaced: ImageClass) -> str:
    label, taken = displaced.label, catalog.by_identity()
    while label_identity(label) in taken:
        label += f" ({displaced.id})"
    return label


def _without(labels: Iterable[str], identity: str) -> tuple[str, ...]:
    return tuple(label for label in labels if label_identity(label) != identity)
