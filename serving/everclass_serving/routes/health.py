from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from everclass_core.api.answers import ErrorBody, Status
from everclass_core.errors import Unavailable
from everclass_core.index.versions.freshness import pending_work
from everclass_core.inference.engine import engine_name
from everclass_core.process.machine import processor
from everclass_serving.context import Ctx
from everclass_serving.http.roles import caller_of
from everclass_serving.metrics.scrape import Scrape
from everclass_serving.routes.common import LISTING

router = APIRouter(tags=["health"])
status_router = APIRouter(tags=["health"])


@status_router.get("/status", dependencies=[LISTING])
def get_status(context: Ctx) -> Status:
    """What is live, what this process serves, and whether anything is there to learn."""
    if not context.is_default:
        context.switcher.catch_up()
        with suppress(Unavailable):  # `load_error` says why
            context.switcher.load()
    index, choice = context.index, context.switcher.choice
    model = choice.model if choice else None
    live, pending = index.read(lambda state: (state.current.get(), pending_work(state)))
    judged = context.assessor.live()
    return Status(
        live_version=live,
        serving_version=model.version.id if model else None,
        provider=model.trunk.provider if model else None,
        engine=engine_name() if model else None,
        processor=processor()[0] if model and not model.on_cuda else None,
        precision=choice.dtype if choice else None,
        precision_reason=choice.reason if choice else None,
        load_error=context.switcher.load_error,
        workers=len(index.heartbeats.living_workers()),
        open_jobs=len(index.open_jobs.all()),
        paused=index.paused(),
        pending=pending,
        weak_classes=judged.labels("weak") if judged else [],
        unproven_classes=judged.labels("unproven") if judged else [],
        unscored_classes=judged.unscored if judged else [],
        review_size=context.settings.review_size,
        recipes=index.recipes.all(),
    )


@router.get("/livez", response_class=PlainTextResponse)
async def is_alive() -> str:
    """200 while the process runs."""
    return "ok\n"


@router.get("/readyz", response_class=PlainTextResponse, responses={503: {"model": ErrorBody}})
async def is_ready(context: Ctx) -> str:
    """200 if the process serves a version, or there is none yet; else 503 with the cause."""
    if not context.switcher.ready:
        unread = "The live version cannot be read: check Redis, and the service's log."
        raise Unavailable("not_ready", context.switcher.load_error or unread)
    return "ok\n"


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[LISTING])
def get_metrics(request: Request, context: Ctx) -> PlainTextResponse:
    """The state and this replica's traffic, of the classifiers that the key knows.

    Without a key, only the default classifier is shown, and its classes go by number.
    """
    scrape = Scrape(context.hub, caller_of(request.scope))
    return PlainTextResponse(generate_latest(scrape), media_type=CONTENT_TYPE_LATEST)
