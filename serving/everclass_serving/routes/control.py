from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request

from everclass_core.api.answers import Page, Status
from everclass_core.index.actions import control
from everclass_core.index.actions.keys import KEY_ACTIONS
from everclass_core.process.broker import wake_worker
from everclass_core.records.jobs import Job, Lane, Rebuild
from everclass_core.records.log import LogEntry
from everclass_serving.context import Ctx
from everclass_serving.http.roles import caller_of
from everclass_serving.routes.common import Actor, Paged, follow_up
from everclass_serving.routes.health import get_status

router = APIRouter(tags=["control"])


@router.post("/pause")
def pause(context: Ctx, actor: Actor) -> Status:
    """Learning goes on, but its versions wait to be promoted by hand."""
    control.set_paused(context.index, True, actor)
    return get_status(context)


@router.post("/resume")
def resume(context: Ctx, actor: Actor) -> Status:
    """Promote automatically again, starting with what the pause held back."""
    control.set_paused(context.index, False, actor)
    follow_up(context)
    return get_status(context)


@router.post("/rebuild", status_code=202)
def rebuild(request: Request, context: Ctx, actor: Actor, body: Rebuild | None = None) -> Job:
    """Learn all images in use afresh, in the background and through the gate."""
    if body and body.recipe and not caller_of(request.scope).is_owner:
        context.hub.classifiers.check_recipe(body.recipe)
    job = control.rebuild(context.index, body or Rebuild(), actor)
    wake_worker(context.celery, Lane.PHASE)
    return job


@router.get("/log")
def get_log(
    request: Request,
    context: Ctx,
    paging: Paged,
    key: Annotated[str | None, Query(description="A key's name.")] = None,
    action: Annotated[str | None, Query(description="Such as `feedback` or `rename`.")] = None,
    actor: Annotated[str | None, Query(description="A part of the actor.")] = None,
    image: Annotated[str | None, Query(description="An image's id, or its start.")] = None,
    since: Annotated[datetime | None, Query(description="UTC, unless it has an offset.")] = None,
    until: datetime | None = None,
) -> Page[LogEntry]:
    """Every upload, feedback, promotion and operator's action, or those that match all filters."""
    sees_keys = caller_of(request.scope).is_owner  # they may be other classifiers'
    since, until = (at and at.replace(tzinfo=at.tzinfo or UTC) for at in (since, until))

    def wanted(entry: LogEntry) -> bool:
        return (
            (sees_keys or entry.action not in KEY_ACTIONS)
            and (not key or entry.key == key)
            and (not action or entry.action == action)
            and (actor or "").casefold() in entry.actor.casefold()
            and (entry.image or "").startswith(image or "")
            and (since is None or since <= entry.at)
            and (until is None or entry.at < until)
        )

    entries, cursor = paging.matching(context.index.log, wanted)
    return Page(items=entries, next=cursor)
