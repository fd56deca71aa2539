import logging
from typing import IO, Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, BackgroundTasks, Query, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool

from everclass_core.api.answers import Page, WithdrawnBatch
from everclass_core.api.edits import Preview
from everclass_core.api.receipts import Receipt
from everclass_core.blobs.index_copy import save_copy_without_a_worker
from everclass_core.index.actions.edits import withdraw_batch
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.identity import Mark
from everclass_core.maintenance.erasure import receiving
from everclass_core.process.broker import wake_worker
from everclass_core.process.logs import log_context
from everclass_core.process.machine import return_freed_memory
from everclass_core.records.catalog import Batch, Split
from everclass_core.records.jobs import JobWarning
from everclass_serving.context import Ctx
from everclass_serving.routes.common import Actor, Number, Paged, file_body, follow_up
from everclass_serving.routes.previews import Previewed
from everclass_serving.uploads.body import parts_of
from everclass_serving.uploads.duplicates import name_duplicates
from everclass_serving.uploads.intake import Intake
from everclass_serving.uploads.spooling import spooled
from everclass_serving.uploads.staging import UPLOAD_ID, Staging

log = logging.getLogger(__name__)

router = APIRouter(prefix="/batches", tags=["batches"])

_AT_A_TIME = CapacityLimiter(4)  # more wait on disk, and leave the shared threads to other routes


def _option(description: str) -> Any:
    return Query(description=description, max_length=1024)


@router.post(
    "",
    status_code=202,
    responses={200: {"model": Receipt, "description": "A dry run."}},
    openapi_extra=file_body("application/zip", "application/x-tar"),
)
async def upload_batch(
    request: Request,
    response: Response,
    context: Ctx,
    actor: Actor,
    afterwards: BackgroundTasks,
    terms: Previewed,
    label: Annotated[str | None, Query(description="One label for every image.")] = None,
    split: Annotated[Split | None, Query(description="Test images only score.")] = None,
    label_column: Annotated[
        str | None, _option("The heading, or the number from 1, of the column of labels.")
    ] = None,
    labels_from: Annotated[
        str | None, _option("`folder`, `top-folder`, `path`, `name`, or a label file's name.")
    ] = None,
    encoding: Annotated[
        str | None, _option("Of names and label files that are not Unicode, such as `gbk`.")
    ] = None,
    literal_labels: Annotated[
        bool, Query(description="Take labels such as NA, -1 and a|b for classes.")
    ] = False,
    # The console's body, which it has sent ahead.
    staged: Annotated[str | None, Query(pattern=UPLOAD_ID, include_in_schema=False)] = None,
) -> Receipt:
    """Store a zip or tar of labelled images, or images with one label, and queue their job."""
    settings, dry_run = context.settings, terms.dry_run
    intake = Intake(
        settings,
        None if dry_run else context.blobs,
        label or None,
        split=split,
        encoding=encoding or None,
        label_column=label_column or None,
        labels_from=labels_from or None,
        literal_labels=literal_labels,
    )

    def store(body: IO[bytes], kind: str, began: Mark) -> Receipt:
        index, foreseen = context.index, dict[str, Any]()
        in_use = Catalog(index).image_counts()
        reached = {
            label: each.label
            for each in index.classes.all()
            if each.exists
            for label in (each.label,) * (in_use[each.id] > 0) + each.aliases
        }
        intake.take(lambda: parts_of(body, kind, context.spool_dir), reached)
        context.blobs.verify()  # its disk may have gone meanwhile

        def inspect(batch: Batch, warnings: list[JobWarning]) -> None:
            outcome = batch.split, batch.classes, batch.duplicates, len(batch.skipped)
            fingerprint = terms.agree(*outcome, [each.code for each in warnings])
            foreseen.update(job_warnings=warnings, expect=fingerprint if dry_run else None)

        read = intake.uploads, intake.skipped, split or "train"
        batch = add_batch(index, *read, actor, since=began, dry_run=dry_run, inspect=inspect)
        if not dry_run:
            wake_worker(context.celery)
        found, duplicates = intake.counts(), name_duplicates(index, intake.uploads, batch)
        intake.uploads.clear()
        return Receipt(
            **dict(batch.but(id=0, job=0) if dry_run else batch),
            **foreseen,
            dry_run=dry_run,
            found=found,
            duplicate_files=duplicates,
            sources=intake.sources,
            warnings=intake.warnings,
        )

    def store_staged(id: str) -> Receipt:
        with Staging(context).opened(id, once=not dry_run) as (body, envelope):
            return store(body, envelope.content_type, envelope.began)

    async with contextmanager_in_threadpool(receiving(context.blobs)) as began:
        if staged:
            receipt = await to_thread.run_sync(store_staged, staged, limiter=_AT_A_TIME)
        else:
            async with spooled(request, settings, context.spool_dir) as body:
                kind = request.headers.get("content-type", "")
                receipt = await to_thread.run_sync(store, body, kind, began, limiter=_AT_A_TIME)
    if dry_run:
        response.status_code = 200
    else:
        with log_context(job_ids=[receipt.job]):
            log.info("Batch %d: accepted %d images", receipt.id, receipt.accepted)
        afterwards.add_task(save_copy_without_a_worker, context.blobs)
    afterwards.add_task(return_freed_memory)
    return receipt


@router.get("")
def list_batches(context: Ctx, paging: Paged) -> Page[Batch]:
    """Every upload, and every group of feedback."""
    batches, cursor = paging.of(context.index.batches)
    return Page(items=batches, next=cursor)


@router.get("/{id}")
def get_batch(context: Ctx, id: Number) -> Batch:
    """One batch, with its state and its first 1,000 skipped files."""
    return context.index.batches[id]


@router.post("/{id}/withdraw")
def withdraw(context: Ctx, actor: Actor, id: Number, terms: Previewed) -> WithdrawnBatch | Preview:
    """Take one batch out of the model, except for images that another batch also sent.

    Retrying its job brings it back.
    """
    if isinstance(effect := withdraw_batch(context.index, id, actor, terms), Preview):
        return effect
    follow_up(context)
    return WithdrawnBatch(**dict(context.index.batches[id]), effect=effect)
