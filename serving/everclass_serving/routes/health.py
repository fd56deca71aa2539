from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from redis import RedisError

from everclass_core.api import Status
from everclass_core.index.feedback import feedback_accuracy
from everclass_core.index.jobs import open_jobs
from everclass_core.index.store import Index
from everclass_core.index.workers import living_workers
from everclass_serving.context import Ctx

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
    """The live version and its accuracy, for Prometheus."""
    return PlainTextResponse(
        generate_latest(_LiveVersion(context.index)), media_type=CONTENT_TYPE_LATEST
    )


class _LiveVersion:
    """Reads the index at each scrape, so that every process gives the same figures."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def collect(self) -> list[GaugeMetricFamily]:
        version = GaugeMetricFamily("everclass_model_version", "The live version.")
        accuracy = GaugeMetricFamily(
            "everclass_accuracy", "Held-out accuracy of the live version.", labels=["classes"]
        )
        images = GaugeMetricFamily(
            "everclass_accuracy_images",
            "Images that each accuracy rests on. An upload source makes it optimistic.",
            labels=["classes", "source"],
        )
        live = GaugeMetricFamily(
            "everclass_feedback_accuracy", "The live version's, on feedback.", labels=["classes"]
        )
        with suppress(RedisError):
            if (current := self._index.current()) is not None:
                version.add_metric([], current)
                for classes, score in self._index.evaluations[current].accuracy:
                    if score is not None:
                        accuracy.add_metric([classes], score.value)
                        images.add_metric([classes, score.source], score.n)
                for classes, score in feedback_accuracy(self._index, current):
                    if score is not None:
                        live.add_metric([classes], score.value)
                        images.add_metric([classes, score.source], score.n)
        return [version, accuracy, live, images]
