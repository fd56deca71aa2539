from typing import Annotated

from fastapi import APIRouter, Query

from everclass_core.api.answers import (
    ClassChange,
    ClassInfo,
    EditedClass,
    Effect,
    ImageInfo,
    MergeInto,
    Page,
)
from everclass_core.api.edits import Preview
from everclass_core.errors import Invalid
from everclass_core.index.actions import edits
from everclass_core.index.actions.effects import describe_effect
from everclass_core.index.actions.metadata import check_size, metadata_of, set_metadata
from everclass_core.index.actions.suspects import still_suspect
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.transactions.schema import State
from everclass_core.labels import clean_label
from everclass_core.records.catalog import ImageClass
from everclass_serving.context import Context, Ctx
from everclass_serving.evidence.assessor import NOT_LIVE, Assessment
from everclass_serving.routes.common import LISTING, Actor, Limit, Number, Paged, follow_up
from everclass_serving.routes.images import describe_images, live_exemplars
from everclass_serving.routes.previews import Previewed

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
def edit_class(
    context: Ctx, actor: Actor, id: Number, body: ClassChange, terms: Previewed
) -> EditedClass | Preview:
    """Rename a class, whose former label stays as an alias; or replace its metadata; or both."""
    index = context.index
    if body.label is None and body.metadata is None:
        raise Invalid("bad_request", "Send a `label`, or `metadata`, or both.")
    check_size(body.metadata or {}, get_class(context, id).label)
    if body.label is None:
        if terms.dry_run or terms.expect:
            raise Invalid("bad_request", "Only a rename has a preview: send a `label`.")
        effect: Effect | Preview = index.read(
            lambda state: describe_effect(state, state.current.get())
        )
    else:
        label = clean_label(body.label, context.settings.max_label_length)
        effect = edits.rename_class(index, id, label, actor, terms)
    if body.metadata is not None and not terms.dry_run:
        set_metadata(index, id, body.metadata, actor)
    return _edited(context, id, effect)


@router.delete("/{id}/aliases")
def remove_alias(
    context: Ctx,
    actor: Actor,
    id: Number,
    alias: Annotated[str, Query(description="A former label.", max_length=10_000)],
    terms: Previewed,
) -> EditedClass | Preview:
    """Free a former label, so that uploads under it no longer reach the class."""
    return _edited(context, id, edits.remove_alias(context.index, id, alias, actor, terms))


@router.post("/{id}/merge")
def merge_class(
    context: Ctx, actor: Actor, id: Number, body: MergeInto, terms: Previewed
) -> EditedClass | Preview:
    """Give this class's images and labels to another, for good. Answers with that one."""
    effect = edits.merge_classes(context.index, id, body.into, actor, terms)
    return _edited(context, body.into, effect)


@router.delete("/{id}")
def remove_class(context: Ctx, actor: Actor, id: Number, terms: Previewed) -> EditedClass | Preview:
    """Stop predicting a class, for good. A trained backbone keeps its traces until a rebuild."""
    removed = get_class(context, id).but(live=False, readiness=NOT_LIVE)
    if isinstance(effect := edits.remove_class(context.index, id, actor, terms), Preview):
        return effect
    follow_up(context)
    return EditedClass(**dict(removed), effect=effect)


@router.get("/{id}/images", dependencies=[LISTING])
def list_images(
    context: Ctx,
    id: Number,
    cursor: Annotated[str, Query(description="`next` of the page before.")] = "",
    limit: Limit = 100,
    exemplars: Annotated[bool, Query(description="Only those that phases replay.")] = False,
    suspects: Annotated[bool, Query(description="Also those with a suspect label.")] = True,
) -> Page[ImageInfo]:
    """A class's images, in the order of their ids."""
    ranking = None if suspects else context.index.suspects.get()

    def read(state: State) -> Page[ImageInfo]:
        Catalog(state).existing(id)
        kept = live_exemplars(state)
        suspicions = [each for each in ranking.suspicions if each.class_id == id] if ranking else []
        left_out = {each.id for each in still_suspect(state, suspicions)}
        found: list[ImageInfo] = []
        after, wanted = cursor, limit + 1
        # The class also lists the images of batches that are set aside, which fill no page.
        while len(found) <= limit and (digests := state.class_images(id).page(after, wanted)):
            after, wanted = digests[-1], 4 * wanted
            digests = [digest for digest in digests if digest not in left_out]
            if exemplars:
                digests = [digest for digest in digests if digest in kept]
            images = describe_images(state, state.images.many(digests), kept)
            found += [i for i in images if i.class_id == id and (i.exemplar or not exemplars)]
        return Page(items=found[:limit], next=found[limit - 1].id if len(found) > limit else None)

    return context.index.read(read)


def _edited(context: Context, id: int, effect: Effect | Preview) -> EditedClass | Preview:
    if isinstance(effect, Preview):
        return effect
    follow_up(context)
    return EditedClass(**dict(get_class(context, id)), effect=effect)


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
