"""Classified images that were kept, and groups of them."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Response

from everclass_core.api.answers import Page
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.log import record
from everclass_core.labels import clean_label
from everclass_core.maintenance.erasure import receiving
from everclass_core.process.broker import wake_worker
from everclass_core.records.catalog import Batch, Skipped
from everclass_core.records.review import Dismissed, GroupPage, ImageIds, KeptImage, LabelledImages
from everclass_core.review import not_kept
from everclass_serving.context import Context, Ctx
from everclass_serving.routes.common import LISTING, Actor, Limit
from everclass_serving.views.thumbnails import thumbnail

router = APIRouter(prefix="/review", tags=["review"])

_BYTES, _JPEG = "application/octet-stream", "image/jpeg"
_UNCACHED = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

Position = Annotated[int, Query(ge=1, le=10**9, description="`next` of the page before.")]


@router.get("", dependencies=[LISTING])
def list_kept(context: Ctx, cursor: Position = 1, limit: Limit = 100) -> Page[KeptImage]:
    """Kept images, the most worth a look first, each with the answer that it got."""
    context.review.expire()
    ids = context.index.review.ids(cursor - 1, limit + 1)
    images = context.index.review.many(ids[:limit])
    return Page(items=[*images.values()], next=str(cursor + limit) if len(ids) > limit else None)


@router.get("/groups", dependencies=[LISTING])
def list_groups(context: Ctx, cursor: Position = 1, limit: Limit = 100) -> GroupPage:
    """Kept images that resemble each other more than any known class; likely new classes first."""
    context.review.expire()
    groups, pending = context.review.groups()
    rest = groups[cursor - 1 :]
    following = str(cursor + limit) if len(rest) > limit else None
    return GroupPage(items=rest[:limit], next=following, pending=pending)


@router.post("/label", status_code=202)
def label_images(
    context: Ctx, actor: Actor, body: LabelledImages, afterwards: BackgroundTasks
) -> Batch:
    """Teach kept images as a batch. They leave the queue, and any that had left it are skipped."""
    label = clean_label(body.label, context.settings.max_label_length)
    confirmed = _is_unready(context, label) if body.confirmed is None else body.confirmed
    uploads, skipped = [], []
    with receiving(context.blobs) as began:
        for id in dict.fromkeys(body.images):
            if found := context.review.find(id):
                image, data = found
                uploads.append(Upload(image.name, label, context.blobs.put(data), len(data)))
            else:
                skipped.append(Skipped(name=id, reason="it is no longer kept for review"))
        if not uploads:
            raise not_kept(body.images[0])
        batch = add_batch(
            context.index, uploads, skipped, "train", actor, since=began, confirmed=confirmed
        )
    context.review.forget([each.digest for each in uploads], taught=True)
    afterwards.add_task(wake_worker, context.celery)
    return batch


def _is_unready(context: Context, label: str) -> bool:
    """Whether it names a live class that is not ready, whose own photos may look like another's."""
    known, live = Catalog(context.index).by_identity().get(label), context.assessor.live()
    readiness = live.readiness.get(known.id) if known and live else None
    return readiness is not None and readiness.state != "ready"


@router.post("/dismiss")
def dismiss_images(context: Ctx, actor: Actor, body: ImageIds) -> Dismissed:
    """Delete kept images without teaching them. The same files are not kept again."""
    context.index.review.bar(*context.index.review.many(body.images))
    if count := context.review.forget(body.images):
        context.index.transact(lambda tx: record(tx, actor, "dismiss", f"Kept images: {count}"))
    return Dismissed(dismissed=count)


@router.get("/{id}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def get_kept_file(context: Ctx, id: str) -> Response:
    """The bytes that were classified."""
    return Response(context.review.get(id)[1], media_type=_BYTES, headers=_UNCACHED)


@router.get("/{id}/thumbnail", response_class=Response, responses={200: {"content": {_JPEG: {}}}})
def get_kept_thumbnail(context: Ctx, id: str) -> Response:
    """A kept image's thumbnail, squashed to a square as the model sees it."""
    return Response(thumbnail(context.review.get(id)[1]), media_type=_JPEG, headers=_UNCACHED)
