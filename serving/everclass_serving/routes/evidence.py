"""Scoring any kept version, alone or against another, and the answers given in production."""

from typing import IO, Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, BackgroundTasks, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.evidence import Evidence, SpotChecks
from everclass_core.errors import Invalid
from everclass_core.index.actions.uploads import nothing_usable
from everclass_core.process.machine import return_freed_memory
from everclass_serving.context import Ctx
from everclass_serving.evidence.spot_checks import production_accuracy
from everclass_serving.routes.common import LISTING, Number, file_body
from everclass_serving.uploads.body import parts_of
from everclass_serving.uploads.intake import Intake
from everclass_serving.uploads.spooling import Scratch, spooled

router = APIRouter(tags=["evidence"])

_ONE_AT_A_TIME = CapacityLimiter(1)  # each may load two models
_ASKED_AT_A_TIME = 100

AsForUploads = Annotated[str | None, Query(description="As for an upload.", max_length=1024)]


@router.get("/spot-checks", dependencies=[LISTING])
def get_spot_checks(context: Ctx) -> SpotChecks:
    """Accuracy in production, and random kept images to label with `POST /v1/feedback`."""
    context.review.expire()
    index = context.index
    sampled = index.review.sampled_ids()
    # In the order of their digests, so that the first few are a fair draw too.
    waiting = sorted(set(sampled) - index.traffic.with_feedback(sampled))[:_ASKED_AT_A_TIME]
    found = production_accuracy(index, index.live_version())
    return found.but(images=[*index.review.many(waiting).values()])


@router.get("/models/{version}/compare")
async def compare_models(
    context: Ctx,
    version: Number,
    afterwards: BackgroundTasks,
    against: Annotated[int | None, Query(ge=1, description="Else the live version.")] = None,
    without: Annotated[
        list[int] | None, Query(description="Ids of classes that `version` is not to answer.")
    ] = None,
) -> Evidence:
    """Two versions on the held-out images, and their disagreement on kept traffic."""

    def compare() -> Evidence:
        other = against or context.index.current.get() or version
        return context.examiner.on_held_out(
            context.examiner.labelled([version, other], without or ())
        )

    afterwards.add_task(return_freed_memory)
    return await to_thread.run_sync(compare, limiter=_ONE_AT_A_TIME)


@router.post(
    "/models/{version}/evaluate", openapi_extra=file_body("application/zip", "application/x-tar")
)
async def evaluate_model(
    request: Request,
    context: Ctx,
    version: Number,
    afterwards: BackgroundTasks,
    against: Annotated[int | None, Query(ge=1, description="A version to compare with.")] = None,
    label: AsForUploads = None,
    label_column: AsForUploads = None,
    labels_from: AsForUploads = None,
    encoding: AsForUploads = None,
    literal_labels: Annotated[bool, Query(description="As for an upload.")] = False,
) -> Evidence:
    """Score a version on labelled images, sent as for an upload. None of them is stored."""
    versions = [version, against] if against else [version]
    labelled = await run_in_threadpool(context.examiner.labelled, versions)

    def evaluate(body: IO[bytes]) -> Evidence:
        with Scratch(context.spool_dir) as scratch:
            intake = Intake(
                context.settings,
                scratch,
                label or None,
                split="test",
                encoding=encoding or None,
                label_column=label_column or None,
                labels_from=labels_from or None,
                literal_labels=literal_labels,
            )
            content_type = request.headers.get("content-type", "")
            intake.take(lambda: parts_of(body, content_type, context.spool_dir))
            if not intake.uploads:
                raise nothing_usable(intake.skipped)
            found = context.examiner.on_uploads(labelled, intake.uploads, scratch.find)
        if found.scores.accuracy is None:
            raise Invalid("unknown_label", f"No image can be scored. {' '.join(found.notes)}")
        notes = [*found.notes, *(each.message for each in intake.warnings)]
        return found.but(skipped=[*intake.skipped, *found.skipped], notes=notes)

    afterwards.add_task(return_freed_memory)
    async with spooled(request, context.settings, context.spool_dir) as body:
        return await to_thread.run_sync(evaluate, body, limiter=_ONE_AT_A_TIME)
