from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Query, Response

from everclass_core.api.answers import EditedImage, ImageInfo, NewLabel, Page
from everclass_core.api.edits import FoundImage, Preview
from everclass_core.api.erasure import ErasedImage
from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions import edits
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import requested_use
from everclass_core.index.transactions.schema import State
from everclass_core.labels import clean_label
from everclass_core.maintenance import erasure
from everclass_core.records.catalog import StoredImage
from everclass_serving.context import Ctx
from everclass_serving.routes.common import LISTING, Actor, Limit, follow_up
from everclass_serving.routes.previews import Previewed
from everclass_serving.uploads.staging import Staging
from everclass_serving.views.image_search import find_images
from everclass_serving.views.thumbnails import thumbnail

router = APIRouter(prefix="/images", tags=["images"])

_BYTES, _JPEG = "application/octet-stream", "image/jpeg"
# No browser or proxy may keep a copy, since an erasure could not reach it.
_NOT_KEPT = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@router.get("", dependencies=[LISTING])
def search_images(
    context: Ctx,
    q: Annotated[
        str,
        Query(description="Part of a name, or the start of an id.", min_length=1, max_length=1024),
    ],
    cursor: Annotated[str, Query(description="`next` of the page before.")] = "",
    limit: Limit = 100,
) -> Page[FoundImage]:
    """Images by name or id, also those that are set aside, deleted or kept for review."""
    found = find_images(context.index, q, cursor, limit + 1)
    return Page(items=found[:limit], next=found[limit - 1].id if found[limit:] else None)


@router.get("/{id}")
def get_image(context: Ctx, id: str) -> ImageInfo:
    """An image's name, class and role."""

    def read(state: State) -> list[ImageInfo]:
        return describe_images(state, {id: Catalog(state).stored_image(id)}, live_exemplars(state))

    if found := context.index.read(read):
        return found[0]
    raise Conflict(
        "set_aside", "The image's batch is set aside: retry its job, or upload it again."
    )


@router.get("/{id}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def get_file(context: Ctx, id: str) -> Response:
    """The bytes that were uploaded."""
    Catalog(context.index).stored_image(id)
    return Response(context.blobs.get(id), media_type=_BYTES, headers=_NOT_KEPT)


@router.get("/{id}/thumbnail", response_class=Response, responses={200: {"content": {_JPEG: {}}}})
def get_thumbnail(context: Ctx, id: str) -> Response:
    """An image's thumbnail, squashed to a square as the model sees it."""
    Catalog(context.index).stored_image(id)
    return Response(thumbnail(context.blobs.get(id)), media_type=_JPEG, headers=_NOT_KEPT)


@router.patch("/{id}")
def relabel_image(
    context: Ctx, actor: Actor, id: str, body: NewLabel, terms: Previewed
) -> EditedImage | Preview:
    """Move an image to another known class."""
    get_image(context, id)
    label = clean_label(body.label, context.settings.max_label_length)
    if isinstance(effect := edits.relabel_image(context.index, id, label, actor, terms), Preview):
        return effect
    follow_up(context)
    return EditedImage(**dict(get_image(context, id)), effect=effect)


@router.delete("/{id}")
def delete_image(
    context: Ctx,
    actor: Actor,
    id: str,
    terms: Previewed,
    erase: Annotated[bool, Query(description="Remove it from all that is stored, now.")] = False,
    retire: Annotated[
        bool, Query(description="With `erase`: retire the older versions that derive from it.")
    ] = False,
) -> EditedImage | ErasedImage | Preview:
    """Stop using an image. Without `erase`, its bytes are deleted after about a day."""
    if erase:
        if terms.dry_run or terms.expect:
            raise Invalid("bad_request", "An erasure has no preview: leave out `erase`.")
        stores = context.settings, context.index, context.blobs
        erased = erasure.erase(*stores, id, actor, retire=retire)
        Staging(context).discard()
        follow_up(context)
        return erased
    if retire:
        raise Invalid("bad_request", "`retire` is part of an erasure: give `erase` too.")
    deleted = get_image(context, id)
    if isinstance(effect := edits.relabel_image(context.index, id, None, actor, terms), Preview):
        return effect
    follow_up(context)
    return EditedImage(**dict(deleted), effect=effect)


def live_exemplars(state: State) -> set[str]:
    live = state.live_version()
    by_class = state.exemplars(state.bases[live.base]) if live else {}
    return {digest for digests in by_class.values() for digest in digests}


def describe_images(
    state: State, images: Mapping[str, StoredImage], exemplars: set[str]
) -> list[ImageInfo]:
    """Describes those of the images that are in use."""
    catalog = Catalog(state)
    return [
        ImageInfo(
            id=digest,
            name=image.name,
            class_id=(use := requested_use(image, batch)).class_id,
            label=state.classes[use.class_id].label,
            batch=batch,
            held_out=use.held_out,
            exemplar=digest in exemplars and not use.held_out,
        )
        for digest, image in images.items()
        if (batch := catalog.batch_of(image)) is not None
    ]
