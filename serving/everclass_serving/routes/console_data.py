"""What only the console asks for. These routes change with it, and are no part of the API."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Request, Response

from everclass_core.api.answers import Page
from everclass_core.index.actions.edits import versions_in_use
from everclass_core.index.stores.erasures import Erasures
from everclass_core.index.transactions.schema import State
from everclass_core.index.versions.influence import influence_of
from everclass_core.records.catalog import Skipped
from everclass_core.records.jobs import JobWarning
from everclass_core.records.keys import Role
from everclass_core.records.record import Record
from everclass_core.records.review import ImageIds
from everclass_serving.context import Ctx
from everclass_serving.http.roles import caller_of
from everclass_serving.routes.classify import read_images
from everclass_serving.routes.common import LISTING, Limit, Number, Paged
from everclass_serving.uploads.staging import UPLOAD_ID, Staging
from everclass_serving.views.job_warnings import Warnings
from everclass_serving.views.thumbnails import thumbnail
from everclass_serving.views.version_rows import VersionRow, version_rows

router = APIRouter(prefix="/v1/console")

_DECODING = CapacityLimiter(1)  # a large photo takes hundreds of megabytes
_MAX_VERSIONS_IN_A_PAGE = 50  # each may have a thousand classes to parse


class Access(Record):
    key: str | None
    role: Role | None
    owner: bool
    classifier: str


class Changes(Record):
    """Counts that rise when what the console shows may have gone out of date."""

    log: int
    revision: int
    erasures: int
    erased: list[str]  # since the count that was sent


class Derived(Record):
    """The kept versions that may derive from an erased image."""

    versions: list[int]
    retirable: list[int]
    needs_rebuild: bool


@router.get("/caller")
async def get_caller(request: Request) -> Access:
    caller = caller_of(request.scope)
    return Access(
        key=caller.name,
        role=caller.role,
        owner=caller.is_owner,
        classifier=request.scope["classifier"],
    )


@router.get("/changes")
def get_changes(context: Ctx, erasures: Annotated[int | None, Query(ge=0)] = None) -> Changes:
    def read(state: State) -> Changes:
        count = len(stored := Erasures(state))
        since = stored.records.many(range((count if erasures is None else erasures) + 1, count + 1))
        erased = [each.image for each in since.values()]
        return Changes(log=len(state.log), revision=state.revision(), erasures=count, erased=erased)

    return context.index.read(read)


@router.post("/gone")
def list_gone(context: Ctx, body: ImageIds) -> list[str]:
    """Those of the images that are no longer kept for review."""
    kept = context.index.review.many(body.images)
    return [each for each in body.images if each not in kept]


@router.post("/uploads")
async def stage_upload(request: Request, context: Ctx) -> str:
    """Keeps a body for `POST /v1/batches?staged=ID`, so that a preview costs no second sending."""
    return await Staging(context).receive(request)


@router.delete("/uploads/{id}")
def discard_upload(context: Ctx, id: Annotated[str, Path(pattern=UPLOAD_ID)]) -> str:
    Staging(context).discard(id)
    return id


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


@router.get("/derived", dependencies=[LISTING])
def get_derived(context: Ctx) -> Derived:
    def read(state: State) -> Derived:
        influence, live = influence_of(state), state.current.get()
        versions = {*influence.trained, *influence.fitted}
        return Derived(
            versions=sorted(versions),
            retirable=sorted(versions.difference(versions_in_use(state))),
            needs_rebuild=live in influence.trained,
        )

    return context.index.read(read)


@router.get("/warnings")
def list_warnings(context: Ctx, paging: Paged) -> Page[tuple[int, list[JobWarning]]]:
    """For each job, the warnings whose cause has not been cured."""
    live = context.assessor.live()

    def read(state: State) -> Page[tuple[int, list[JobWarning]]]:
        (jobs, cursor), warnings = (
            paging.of(state.jobs),
            Warnings(state, live.readiness if live else {}),
        )
        return Page(items=[(job.id, warnings.standing(job)) for job in jobs], next=cursor)

    return context.index.read(read)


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
