from typing import Annotated

from fastapi import APIRouter, Query

from everclass_core.api import ClassInfo, ImageInfo, MergeInto, NewLabel, Page
from everclass_core.index import edits
from everclass_core.index.catalog import Catalog
from everclass_core.index.store import Index
from everclass_core.labels import clean_label
from everclass_core.records import ImageClass
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, Limit, Number, Paged, follow_up
from everclass_serving.routes.images import describe_images, live_exemplars

router = APIRouter(prefix="/classes", tags=["classes"])


@router.get("")
def list_classes(context: Ctx, paging: Paged) -> Page[ClassInfo]:
    """Classes that have images in a batch that is not set aside."""
    found, cursor = paging.of(context.index.classes)
    return Page(items=[c for c in _describe(context.index, found) if c.images], next=cursor)


@router.get("/{id}")
def get_class(context: Ctx, id: Number) -> ClassInfo:
    """One class."""
    return _describe(context.index, [Catalog(context.index).existing(id)])[0]


@router.patch("/{id}")
def rename_class(context: Ctx, actor: Actor, id: Number, body: NewLabel) -> ClassInfo:
    """Rename a class. Its former label stays as an alias."""
    label = clean_label(body.label, context.settings.max_label_length)
    edits.rename_class(context.index, id, label, actor)
    follow_up(context)
    return get_class(context, id)


@router.post("/{id}/merge")
def merge_class(context: Ctx, actor: Actor, id: Number, body: MergeInto) -> ClassInfo:
    """Give this class's images and labels to another, for good. Answers with that one."""
    edits.merge_classes(context.index, id, body.into, actor)
    follow_up(context)
    return get_class(context, body.into)


@router.delete("/{id}")
def remove_class(context: Ctx, actor: Actor, id: Number) -> ClassInfo:
    """Stop predicting a class, for good. A trained backbone keeps its traces until a rebuild."""
    removed = get_class(context, id)
    edits.remove_class(context.index, id, actor)
    follow_up(context)
    return removed.but(live=False)


@router.get("/{id}/images")
def list_images(
    context: Ctx,
    id: Number,
    cursor: Annotated[str, Query(description="`next` of the page before.")] = "",
    limit: Limit = 100,
    exemplars: Annotated[bool, Query(description="Only those that phases replay.")] = False,
) -> Page[ImageInfo]:
    """A class's images, in the order of their ids."""
    index = context.index
    kept = live_exemplars(index)
    digests = index.class_images(id, cursor, -1 if exemplars else limit + 1)
    if exemplars:
        digests = [digest for digest in digests if digest in kept]
    stored = index.images.many(digests[:limit])
    catalog = Catalog(index)  # after the images, so that it has every batch that they name
    catalog.existing(id)
    images = describe_images(catalog, stored, kept)
    return Page(
        items=[image for image in images if image.class_id == id],
        next=digests[limit - 1] if len(digests) > limit else None,
    )


def _describe(index: Index, found: list[ImageClass]) -> list[ClassInfo]:
    counts, live = Catalog(index).image_counts(), index.live_version()
    predicted = {each.id for each in live.classes} if live else set()
    return [
        ClassInfo(
            id=each.id,
            label=each.label,
            aliases=list(each.aliases),
            images=counts[each.id],
            live=each.id in predicted,
        )
        for each in found
    ]
