from fastapi import APIRouter

from everclass_core.api.answers import Page, Status
from everclass_core.index.actions import control
from everclass_core.process.broker import wake_worker
from everclass_core.records.jobs import Job, Lane, Rebuild
from everclass_core.records.log import LogEntry
from everclass_serving.context import Ctx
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
def rebuild(context: Ctx, actor: Actor, body: Rebuild | None = None) -> Job:
    """Learn all images in use afresh, in the background and through the gate."""
    job = control.rebuild(context.index, body or Rebuild(), actor)
    wake_worker(context.celery, Lane.PHASE)
    return job


@router.get("/log")
def get_log(context: Ctx, paging: Paged) -> Page[LogEntry]:
    """Every upload, promotion and operator's action."""
    entries, cursor = paging.of(context.index.log)
    return Page(items=entries, next=cursor)
