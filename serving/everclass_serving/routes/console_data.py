"""What only the console asks for. These routes change with it, and are no part of the API."""

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response

from everclass_core.api.answers import Page
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import queue
from everclass_core.index.transactions.schema import State, Transaction
from everclass_core.index.versions.live import remap
from everclass_core.records.catalog import Skipped
from everclass_serving.context import Ctx
from everclass_serving.routes.classify import read_images
from everclass_serving.routes.common import Limit, Number, Paged
from everclass_serving.views.thumbnails import thumbnail
from everclass_serving.views.version_rows import VersionRow, version_rows

router = APIRouter(prefix="/v1/console")

_DECODING = CapacityLimiter(1)  # a large photo takes hundreds of megabytes
_MAX_VERSIONS_IN_A_PAGE = 50  # each may have a thousand classes to parse


@router.post("/thumbnail")
async def make_thumbnail(request: Request, context: Ctx) -> Response:
    """A thumbnail of a photo that a browser cannot show, such as HEIC. It is not kept."""
    ((_, data), *_), _ = await read_images(request, context)
    limit = context.settings.max_image_pixels
    jpeg = await to_thread.run_sync(lambda: thumbnail(data, max_pixels=limit), limiter=_DECODING)
    return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})


@router.get("/versions")
def list_versions(context: Ctx, paging: Paged) -> Page[VersionRow]:
    numbers, cursor = paging.numbers(len(context.index.versions))
    if rest := numbers[_MAX_VERSIONS_IN_A_PAGE:]:
        cursor = str(rest[0])
    return Page(items=version_rows(context.index, numbers[:_MAX_VERSIONS_IN_A_PAGE]), next=cursor)


@router.get("/batches/{id}/losses")
def list_losses(context: Ctx, id: Number) -> list[str]:
    """The live classes that withdrawing the batch would take away."""

    def without_it(tx: Transaction) -> list[str]:
        queue.set_aside(tx, id)
        if (live := tx.live_version()) is None:
            return []
        left = {each.id for each in remap(live, Catalog(tx)).classes}
        return [each.label for each in live.classes if each.id not in left]

    return context.index.read(without_it)


@router.get("/batches/{id}/duplicates")
def list_duplicates(
    context: Ctx, id: Number, cursor: str = "", limit: Limit = 100
) -> Page[Skipped]:
    """A batch's images that an earlier batch sent, under the names that they have there."""

    def read(state: State) -> Page[Skipped]:
        roles = (state.batch_images(id, held_out=role).all() for role in (False, True))
        digests = sorted(digest for role in roles for digest in role if digest > cursor)
        found = [
            Skipped(name=image.name, reason=f"batch {first} sent it first")
            for image in state.images.many(digests[:limit]).values()
            if (first := min(image.class_by_batch)) < id
        ]
        return Page(items=found, next=digests[limit - 1] if len(digests) > limit else None)

    return context.index.read(read)
