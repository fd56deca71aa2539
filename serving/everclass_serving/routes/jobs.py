from typing import Annotated

import anyio
from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Page
from everclass_core.index.actions import control
from everclass_core.index.jobs.queue import with_progress
from everclass_core.records.jobs import Job
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, Number, Paged, follow_up

router = APIRouter(prefix="/jobs", tags=["jobs"])

_LOOK_SECONDS = 0.03


@router.get("")
def list_jobs(context: Ctx, paging: Paged) -> Page[Job]:
    """The jobs: one for each batch and each rebuild."""
    found, cursor = paging.of(context.index.jobs)
    context.switcher.catch_up()
    return Page(items=[with_progress(context.index, job) for job in found], next=cursor)


@router.get("/{id}")
async def get_job(
    context: Ctx,
    id: Number,
    wait: Annotated[
        float, Query(ge=0, le=5, description="Seconds to wait for its quick version or its end.")
    ] = 0,
) -> Job:
    """One job, with its progress and the version that it made."""
    jobs, deadline = context.index.jobs, anyio.current_time() + wait
    first = job = await run_in_threadpool(jobs.__getitem__, id)
    while (
        job.state in ("queued", "running")
        and job.quick == first.quick
        and anyio.current_time() < deadline
    ):
        await anyio.sleep(_LOOK_SECONDS)
        job = await run_in_threadpool(jobs.__getitem__, id)

    def once_served() -> Job:
        context.switcher.catch_up()
        return with_progress(context.index, job)

    return await run_in_threadpool(once_served)


@router.post("/{id}/cancel")
def cancel_job(context: Ctx, actor: Actor, id: Number) -> Job:
    """Stop a job that has not ended. A quick version that it has made stays live."""
    job = control.cancel(context.index, id, actor)
    follow_up(context)
    return job


@router.post("/{id}/retry")
def retry_job(context: Ctx, actor: Actor, id: Number) -> Job:
    """Learn a batch that is set aside or head-only, or run a rebuild again."""
    job = control.retry(context.index, id, actor)
    follow_up(context)
    return job
