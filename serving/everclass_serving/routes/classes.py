from typing import Annotated

from fastapi import APIRouter, Query

from everclass_core.api.answers import (
    ClassChange,
    ClassInfo,
    EditedClass,
    ImageInfo,
    MergeInto,
    Page,
)
from everclass_core.errors import Invalid
from everclass_core.index.actions import edits
from everclass_core.index.actions.effects import describe_effect
from everclass_core.index.actions.metadata import check_size, metadata_of, set_metadata
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.schema import State
from everclass_core.labels import clean_label
from everclass_core.records.catalog import ImageClass
from everclass_serving.context import Ctx
from everclass_serving.evidence.assessor import NOT_LIVE, Assessment
from everclass_serving.routes.common import LISTING, Actor, Limit, Number, Paged, follow_up
from everclass_serving.routes.images import describe_images, live_exemplars

router = APIRouter(prefix="/classes", tags=["classes"])


@router.get("")
def list_classes(
    context: Ctx,
    paging: Paged,
    unused: Annotated[bool, Query(description="Also those with no image in use.")] = False,
) -> Page[ClassInfo]:
    """Classes that have images in a batch that is not set aside."""
    live = context.assessor.live()

    def read(state: State) -> Page[ClassInfo]:
        found, cursor = paging.of(state.classes)
        described = _describe(state, live, [each for each in found if each.exists])
        return Page(items=[each for each in described if each.images or unused], next=cursor)

    return context.index.read(read)


@router.get("/{id}")
def get_class(context: Ctx, id: Number) -> ClassInfo:
    """One class."""
    live = context.assessor.live()
    return context.index.read(lambda it: _describe(it, live, [Catalog(it).existing(id)])[0])


@router.patch("/{id}")
def edit_class(context: Ctx, actor: Actor, id: Number, body: ClassChange) -> EditedClass:
    """Rename a class, whose former label stays as an alias; or replace its metadata; or both."""
    index = context.index
    if body.label is None and body.metadata is None:
        raise Invalid("bad_request", "Send a `label`, or `metadata`, or both.")
    check_size(body.metadata or {}, get_class(context, id).label)
    if body.label is None:
        effect = index.read(lambda state: describe_effect(state, state.current.get()))
    else:
        label = clean_label(body.label, context.settings.max_label_length)
        effect = edits.rename_class(index, id, label, actor)
    if body.metadata is not None:
        set_metadata(index, id, body.metadata, actor)
    follow_up(context)
    return EditedClass(**dict(get_class(context, id)), effect=effect)


@router.post("/{id}/merge")
def merge_class(context: Ctx, actor: Actor, id: Number, body: MergeInto) -> EditedClass:
    """Give this class's images and labels to another, for good. Answers with that one."""
    effect = edits.merge_classes(context.index, id, body.into, actor)
    follow_up(context)
    return EditedClass(**dict(get_class(context, body.into)), effect=effect)


@router.delete("/{id}")
def remove_class(context: Ctx, actor: Actor, id: Number) -> EditedClass:
    """Stop predicting a class, for good. A trained backbone keeps its traces until a rebuild."""
    removed = get_class(context, id).but(live=False, readiness=NOT_LIVE)
    effect = edits.remove_class(context.index, id, actor)
    follow_up(context)
    return EditedClass(**dict(removed), effect=effect)


@router.get("/{id}/images", dependencies=[LISTING])
def list_images(
    context: Ctx,
    id: Number,
    cursor: Annotated[str, Query(description="`next` of the page before.")] = "",
    limit: Limit = 100,
    exemplars: Annotated[bool, Query(description="Only those that phases replay.")] = False,
) -> Page[ImageInfo]:
    """A class's images, in the order of their ids."""

    def read(state: State) -> Page[ImageInfo]:
        Catalog(state).existing(id)
        kept = live_exemplars(state)
        found: list[ImageInfo] = []
        after, wanted = cursor, limit + 1
        # The class also lists the images of batches that are set aside, which fill no page.
        while len(found) <= limit and (digests := state.class_images(id).page(after, wanted)):
            after, wanted = digests[-1], 4 * wanted
            if exemplars:
                digests = [digest for digest in digests if digest in kept]
            images = describe_images(state, state.images.many(digests), kept)
            found += [i for i in images if i.class_id == id and (i.exemplar or not exemplars)]
        return Page(items=found[:limit], next=found[limit - 1].id if len(found) > limit else None)

    return context.index.read(read)


def _describe(state: State, live: Assessment | None, found: list[ImageClass]) -> list[ClassInfo]:
    counts, readiness = Catalog(state).image_counts(), live.readiness if live else {}
    metadata = metadata_of(state, [each.id for each in found])
    return [
        ClassInfo(
            id=each.id,
            label=each.label,
            aliases=list(each.aliases),
            images=counts[each.id],
            live=each.id in readiness,
            readiness=readiness.get(each.id, NOT_LIVE),
            metadata=metadata.get(each.id, {}),
        )
        for each in found
    ]
