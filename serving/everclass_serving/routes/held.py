"""Batches that are held because their labels look swapped."""

from fastapi import APIRouter

from everclass_core.api.answers import Page
from everclass_core.index.actions import holding
from everclass_core.index.transactions.schema import State
from everclass_core.records.jobs import Job
from everclass_serving.context import Ctx
from everclass_serving.routes.common import LISTING, Actor, Limit, Number, follow_up
from everclass_serving.routes.review import Position

router = APIRouter(prefix="/held", tags=["jobs"])


@router.get("", dependencies=[LISTING])
def list_held(context: Ctx, cursor: Position = 1, limit: Limit = 100) -> Page[Job]:
    """Held jobs, oldest first. Their `disputes` name the pairs of classes and the photos."""

    def read(state: State) -> Page[Job]:
        rest = sorted(each for each in state.held_jobs.all() if each >= cursor)
        following = str(rest[limit]) if len(rest) > limit else None
        return Page(items=[*state.jobs.many(rest[:limit]).values()], next=following)

    return context.index.read(read)


@router.post("/{id}/confirm")
def confirm_held(context: Ctx, actor: Actor, id: Number) -> Job:
    """Learn a held job's batch as it is labelled, whatever that costs the disputed classes."""
    job = holding.confirm(context.index, id, actor)
    follow_up(context)
    return job


@router.post("/{id}/relabel")
def relabel_held(context: Ctx, actor: Actor, id: Number) -> Job:
    """Give a held job's disputed photos the suggested labels, and learn its batch."""
    job = holding.relabel(context.index, id, actor)
    follow_up(context)
    return job
