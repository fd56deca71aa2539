"""Kept images that may be of a class, offered as "Is this one?"."""

import numpy as np
from fastapi import APIRouter

from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs.queue import open_jobs
from everclass_core.index.transactions.schema import State
from everclass_core.inference.candidates import rank_candidates
from everclass_core.inference.head import LinearHead, VersionHead
from everclass_core.records.review import REVIEW_IS_OFF, CandidatePage, ImageIds, Rejected
from everclass_core.records.versions import Version
from everclass_serving.context import Context, Ctx
from everclass_serving.evidence.assessor import NOT_LIVE
from everclass_serving.routes.common import LISTING, Limit, Number
from everclass_serving.routes.review import Position

router = APIRouter(prefix="/classes/{id}/candidates", tags=["review"])


@router.get("", dependencies=[LISTING])
def list_candidates(
    context: Ctx, id: Number, cursor: Position = 1, limit: Limit = 100
) -> CandidatePage:
    """Kept images, the likeliest to be of this class first. `POST /v1/review/label` says yes."""
    # This is read first, so that the version below is at least as new as it says.
    pending = context.index.read(lambda state: _awaits_version(state, id))
    context.review.expire()
    live, ids = context.assessor.live(), []
    if live and id in live.readiness:
        ids = _ranked(context, live.version, id)[cursor - 1 :]
        reason = "No kept image is left to ask about: more come as images are classified."
    else:
        reason = "No live version knows this class yet."
    return CandidatePage(
        items=[*context.index.review.many(ids[:limit]).values()],
        next=str(cursor + limit) if len(ids) > limit else None,
        readiness=live.readiness.get(id, NOT_LIVE) if live else NOT_LIVE,
        pending=pending,
        message=None if ids else reason if context.settings.review_size else REVIEW_IS_OFF,
    )


@router.post("/reject")
def reject_candidates(context: Ctx, id: Number, body: ImageIds) -> Rejected:
    """Say that kept images are not of this class. They stay kept, and other classes may ask."""
    context.index.read(lambda state: Catalog(state).existing(id))
    return Rejected(rejected=context.index.review.reject(body.images, id))


def _awaits_version(state: State, class_id: int) -> bool:
    catalog = Catalog(state)
    catalog.existing(class_id)
    batches = [job.batch for job in open_jobs(state) if job.batch and job.awaits == "quick"]
    return class_id in catalog.taught_classes(batches)


def _ranked(context: Context, version: Version, class_id: int) -> list[str]:
    queue = context.index.review
    ids = queue.not_rejected(class_id)
    # A phase moves embeddings little, so the earlier ones serve until a worker has renewed them.
    if not (points := queue.embeddings(version, ids, any_top=True)):
        return ids
    head = VersionHead.of(version, LinearHead.from_bytes(context.blobs.get(version.head)))
    position = [each.id for each in version.classes].index(class_id)
    order, embedded = rank_candidates(head, position, np.stack([*points.values()])), [*points]
    return [embedded[at] for at in order] + [each for each in ids if each not in points]
