from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from everclass_core.api import Status
from everclass_core.index.jobs import open_jobs
from everclass_core.index.workers import living_workers
from everclass_serving.context import Ctx
from everclass_serving.metrics.process import process_registry
from everclass_serving.metrics.state import StateMetrics

router = APIRouter(tags=["health"])
status_router = APIRouter(tags=["health"])


@status_router.get("/status")
def get_status(context: Ctx) -> Status:
    """What is live, what this process serves, and whether anything is there to learn."""
    model = context.switcher.model
    return Status(
        live_version=context.index.current(),
        serving_version=model.version.id if model else None,
        provider=model.trunk.provider if model else None,
        load_error=context.switcher.load_error,
        workers=len(living_workers(context.index)),
        open_jobs=len(open_jobs(context.index)),
        paused=context.index.paused(),
    )


@router.get("/livez", response_class=PlainTextResponse)
async def is_alive() -> str:
    """200 while the process runs."""
    return "ok\n"


@router.get("/readyz", response_class=PlainTextResponse)
async def is_ready() -> str:
    """200 once the process takes requests, by when it has tried to load the live version."""
    return "ok\n"


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(context: Ctx) -> PlainTextResponse:
    """The classifier's state, and the traffic of all of this replica's processes."""
    text = generate_latest(StateMetrics(context.index)) + generate_latest(process_registry())
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)
