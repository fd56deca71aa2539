"""An operator's edits of classes, images and batches."""

from collections.abc import Iterable

from everclass_core.api.answers import Effect
from everclass_core.api.edits import Preview
from everclass_core.errors import Conflict, Invalid, NotFound
from everclass_core.index.actions.metadata import put_metadata
from everclass_core.index.actions.previews import AT_ONCE, Change, Terms, edit, images
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.writes import put_images
from everclass_core.index.jobs import queue
from everclass_core.index.transactions.index import Index
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions import retention
from everclass_core.labels import label_identity, label_look
from everclass_core.records.catalog import ImageClass


def rename_class(
    index: Index, class_id: int, label: str, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    def change(tx: Transaction) -> Change:
        catalog, identity = Catalog(tx), label_identity(label)
        renamed = catalog.existing(class_id)
        owner, detail = (
            catalog.by_identity().get(identity, renamed),
            f"{renamed.label!r} to {label!r}",
        )
        losses = []
        if owner != renamed and label_look(owner.label) != label_look(label):
            _put(tx, owner.but(aliases=_without(owner.aliases, label)))
            detail += f", which was an alias of {owner.label!r}"
            losses.append(
                f"{label!r} is a former name of {owner.label!r}. Uploads and feedback under it "
                "will reach this class instead."
            )
        elif owner != renamed and not catalog.has_images(owner.id):
            # A retry may bring that class back, and must not then mix it into this one.
            _put(tx, owner := owner.but(label=_free_label(catalog, owner)))
            detail += f"; the unused class of that name is now {owner.label!r}"
            losses.append(f"The unused class of that name will be called {owner.label!r}.")
        elif owner != renamed:
            raise Conflict(
                "label_taken",
                f"Class {owner.id} is already called {owner.label!r}: choose another label, or "
                f'merge the two (`everclass classes merge`, or POST {{"into": {owner.id}}} to '
                f"/v1/classes/{class_id}/merge).",
            )
        aliases = _without((*renamed.aliases, renamed.label), label)
        _put(tx, renamed.but(label=label, aliases=aliases))
        return Change(detail, losses)

    return edit(index, actor, "rename", change, terms)


def remove_alias(
    index: Index, class_id: int, alias: str, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    def change(tx: Transaction) -> Change:
        owner = Catalog(tx).existing(class_id)
        if (aliases := _without(owner.aliases, alias)) == owner.aliases:
            advice = "see `everclass classes`"
            raise NotFound("not_found", f"{owner.label!r} has no alias {alias!r}: {advice}.")
        _put(tx, owner.but(aliases=aliases))
        loss = (
            f"Uploads under {alias!r} will make a new class, and no longer reach {owner.label!r}."
        )
        return Change(f"{alias!r} of {owner.label!r}", [loss])

    return edit(index, actor, "remove-alias", change, terms)


def merge_classes(
    index: Index, class_id: int, into: int, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    def change(tx: Transaction) -> Change:
        source, target = Catalog(tx).existing(class_id), Catalog(tx).existing(into)
        if source == target:
            raise Invalid("bad_request", "A class cannot be merged into itself: name another.")
        _put(tx, target.but(aliases=(*target.aliases, source.label, *source.aliases)))
        _put(tx, source.but(merged_into=target.id))
        _move_images(tx, source, target)
        losses = [
            f"{source.label!r} and {target.label!r} become one class for good: a rollback does "
            "not part them."
        ]
        if inherited := tx.metadata.find(source.id):
            own = tx.metadata.find(target.id) or inherited
            put_metadata(tx, {target.id: inherited.values | own.values})
            if keys := [k for k, v in inherited.values.items() if own.values.get(k, v) != v]:
                losses.append(f"{source.label!r} loses its metadata for {', '.join(keys)}.")
        return Change(f"{source.label!r} into {target.label!r}", losses)

    return edit(index, actor, "merge", change, terms)


def remove_class(
    index: Index, class_id: int, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    def change(tx: Transaction) -> Change:
        catalog = Catalog(tx)
        removed = catalog.existing(class_id)
        withdrawn = len(tx.class_images(class_id).all()) - catalog.image_counts()[class_id]
        _put(tx, removed.but(removed=True))
        _move_images(tx, removed, None)
        loss = f"It has {images(withdrawn)} in batches that are set aside, which no retry restores."
        return Change(repr(removed.label), [loss] * (withdrawn > 0))

    return edit(index, actor, "remove", change, terms)


def relabel_image(
    index: Index, digest: str, label: str | None, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    """Gives an image another label or, without one, deletes it."""

    def change(tx: Transaction) -> Change:
        image = Catalog(tx).stored_image(digest)
        target = None if label is None else Catalog(tx).known_class(label)
        classes = dict.fromkeys(image.class_by_batch, target.id) if target else {}
        edited = image.but(class_by_batch=classes, confirmed_as=target.id if target else None)
        put_images(tx, {digest: edited}, {digest: image})
        detail = f"{image.name} ({digest[:12]})"
        if target:
            return Change(f"{detail} to {target.label!r}", [], digest, image.name)
        former = tx.classes[image.class_by_batch[max(image.class_by_batch)]].label
        loss = f"It is labelled {former!r}, and can come back only by a new upload."
        return Change(detail, [loss], digest, image.name)

    return edit(index, actor, "delete" if label is None else "relabel", change, terms)


def versions_in_use(state: State) -> set[int | None]:
    trial = state.running_trial()
    return {
        state.current.get(),
        trial.version if trial else None,
        *retention.versions_of_jobs(state),
    }


def retire_versions(index: Index, numbers: Iterable[int], actor: str) -> None:
    """Gives up versions, whose weights a worker then deletes."""
    wanted = set(numbers)

    def operation(tx: Transaction) -> None:
        needed = versions_in_use(tx)
        for number in sorted(wanted):
            if tx.versions[number].id in needed:
                raise Conflict(
                    "version_in_use",
                    f"Version {number} is live, on trial or an unfinished job's, so none was "
                    "retired: leave it out.",
                )
        retention.retire(tx, wanted, actor)

    index.transact(operation)


def withdraw_batch(
    index: Index, batch: int, actor: str, terms: Terms = AT_ONCE
) -> Effect | Preview:
    def change(tx: Transaction) -> Change:
        if tx.batches[batch].pruned:
            raise Conflict(
                "pruned",
                "EVERCLASS_RETAIN=exemplars has deleted the images that would take this batch's "
                "place: roll back, or remove its classes.",
            )
        queue.set_aside(tx, batch)
        return Change(f"Batch {batch}")

    return edit(index, actor, "withdraw", change, terms)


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


def _without(labels: Iterable[str], unwanted: str) -> tuple[str, ...]:
    return tuple(label for label in labels if label_look(label) != label_look(unwanted))
