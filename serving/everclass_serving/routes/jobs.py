from fastapi import APIRouter, BackgroundTasks

from everclass_core.api import Page
from everclass_core.broker import wake_worker
from everclass_core.index import jobs
from everclass_core.records import Job
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Number, Paged

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("")
def list_jobs(context: Ctx, paging: Paged) -> Page[Job]:
    """Jobs, oldest first. Each batch has one."""
    found, cursor = paging.of(context.index.jobs)
    context.switcher.catch_up()
    return Page(items=jobs.with_progress(context.index, found), next=cursor)


@router.get("/{id}")
def get_job(context: Ctx, id: Number) -> Job:
    """One job, with its progress and the version that it made."""
    job = context.index.jobs[id]
    context.switcher.catch_up()
    return jobs.with_progress(context.index, [job])[0]


@router.post("/{id}/cancel")
def cancel_job(context: Ctx, id: Number) -> Job:
    """Stop a job that has not ended. Its batch is kept, set aside."""
    return jobs.cancel(context.index, id)


@router.post("/{id}/retry")
def retry_job(context: Ctx, id: Number, afterwards: BackgroundTasks) -> Job:
    """Learn a batch that was set aside by a failure, the gate, a cancellation or a rollback."""
    afterwards.add_task(wake_worker, context.celery)
    return jobs.retry(context.index, id)
