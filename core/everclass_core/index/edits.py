"""An operator's edits of classes, images and batches. Each is live when it returns."""

from collections.abc import Callable, Iterable

from everclass_core.errors import Conflict, Invalid, NotFound
from everclass_core.index.catalog import Catalog
from everclass_core.index.jobs import (
    cancelled,
    open_jobs,
    restart_rebuild,
    save_jobs,
    stop_jobs,
    unfinished_jobs,
)
from everclass_core.index.log import record
from everclass_core.index.restating import make_live
from everclass_core.index.store import Index, Write
from everclass_core.labels import label_identity
from everclass_core.records import ImageClass, StoredImage


def _edit(index: Index, actor: str, action: str, change: Callable[[Write, Catalog], str]) -> None:
    """`change` edits the catalog and says what it did."""

    def step(write: Write) -> None:
        catalog, live = Catalog(index), index.live_version()
        # The edit may give them their second class. First, so that `change` has the last word.
        waiting = [j for j in open_jobs(index) if (j.state, j.awaits) == ("waiting", "quick")]
        save_jobs(index, write, [job.but(state="queued") for job in waiting])
        detail = change(write, catalog)
        write.incr(index.revision_key)
        restated = make_live(index, write, catalog, live) if live else None
        made = restated.id if restated and restated != live else None
        record(index, write, actor, action, detail, made)

    index.atomically(step)


def rename_class(index: Index, class_id: int, label: str, actor: str) -> None:
    def change(write: Write, catalog: Catalog) -> str:
        renamed, identity = catalog.existing(class_id), label_identity(label)
        owner = catalog.by_identity().get(identity, renamed)
        if owner != renamed:
            if label_identity(owner.label) == identity:
                raise Conflict(
                    "label_taken",
                    f"Class {owner.id} is already called {owner.label!r}: choose another label, or "
                    f'merge the two (`everclass classes merge`, or POST {{"into": {owner.id}}} to '
                    f"/v1/classes/{class_id}/merge).",
                )
            catalog.put_class(write, owner.but(aliases=_without(owner.aliases, identity)))
        aliases = _without((*renamed.aliases, renamed.label), identity)
        catalog.put_class(write, renamed.but(label=label, aliases=aliases))
        return f"{renamed.label!r} to {label!r}"

    _edit(index, actor, "rename", change)


def merge_classes(index: Index, class_id: int, into: int, actor: str) -> None:
    def change(write: Write, catalog: Catalog) -> str:
        source, target = catalog.existing(class_id), catalog.existing(into)
        if source == target:
            raise Invalid("bad_request", "A class cannot be merged into itself: name another.")
        _move_class(index, write, catalog, source, target)
        aliases = (*target.aliases, source.label, *source.aliases)
        catalog.put_class(write, target.but(aliases=aliases))
        catalog.put_class(write, source.but(merged_into=target.id))
        return f"{source.label!r} into {target.label!r}"

    _edit(index, actor, "merge", change)


def remove_class(index: Index, class_id: int, actor: str) -> None:
    def change(write: Write, catalog: Catalog) -> str:
        removed = catalog.existing(class_id)
        _move_class(index, write, catalog, removed, None)
        catalog.put_class(write, removed.but(removed=True))
        return repr(removed.label)

    _edit(index, actor, "remove", change)


def relabel_image(index: Index, digest: str, label: str | None, actor: str) -> None:
    """Without a label, the image is deleted."""

    def change(write: Write, catalog: Catalog) -> str:
        image, live = stored_image(index, digest), index.live_version()
        target = None if label is None else known_class(catalog, label)
        uses = dict.fromkeys(image.class_by_batch, target.id) if target else {}
        catalog.put_images(write, {digest: image.but(class_by_batch=uses)}, {digest: image})
        if live and not image.held_out and image.class_by_batch.keys() & set(live.covers):
            write.set(index.refit_key, 1)
        return f"{image.name} ({digest[:12]})" + (f" to {target.label!r}" if target else "")

    _edit(index, actor, "delete" if label is None else "relabel", change)


def withdraw_batch(index: Index, batch: int, actor: str) -> None:
    def change(write: Write, catalog: Catalog) -> str:
        if index.batches[batch].pruned:
            raise Conflict(
                "pruned",
                "EVERCLASS_RETAIN=exemplars has deleted the images that would take this batch's "
                "place: roll back, or remove its classes.",
            )
        job = index.batches[batch].job
        catalog.set_states(write, [batch], "aside")
        restart_rebuild(index, write)
        stop_jobs(index, write, [cancelled(j) for j in unfinished_jobs(index) if j.id == job])
        return f"Batch {batch}"

    _edit(index, actor, "withdraw", change)


def stored_image(index: Index, digest: str) -> StoredImage:
    image = index.images.find(digest)
    if image is None or not image.class_by_batch:
        raise NotFound("not_found", "There is no such image: `everclass images list` gives ids.")
    return image


def known_class(catalog: Catalog, label: str) -> ImageClass:
    found = catalog.by_identity().get(label_identity(label))
    if found is None or not catalog.image_counts()[found.id]:
        raise Invalid(
            "unknown_label",
            f"No class is called {label!r}: fix the label, or upload it as a batch.",
        )
    return found


def _move_class(
    index: Index, write: Write, catalog: Catalog, source: ImageClass, target: ImageClass | None
) -> None:
    images = index.images.many(index.class_images(source.id))
    moved = {}
    for digest, image in images.items():
        others = {b: each for b, each in image.class_by_batch.items() if each != source.id}
        everywhere = dict.fromkeys(image.class_by_batch, target.id) if target else {}
        moved[digest] = image.but(class_by_batch=everywhere | others)
    catalog.put_images(write, moved, images)


def _without(labels: Iterable[str], identity: str) -> tuple[str, ...]:
    return tuple(label for label in labels if label_identity(label) != identity)
