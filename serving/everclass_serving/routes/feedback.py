from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Feedback
from everclass_core.errors import Invalid
from everclass_core.index.actions import feedback
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.identity import Mark
from everclass_core.labels import clean_label
from everclass_core.maintenance.erasure import receiving
from everclass_serving.context import Ctx
from everclass_serving.http.access import is_manager
from everclass_serving.routes.classify import read_images
from everclass_serving.routes.common import Actor, file_body

router = APIRouter(tags=["feedback"])

Learn = Annotated[bool, Query(description="Also keep it, to be learned in a group.")]


def _storing_since(context: Ctx, learn: Learn = True) -> Iterator[Mark | None]:
    """Marks the moment before an image is read, so that an erasure meanwhile holds."""
    with receiving(context.blobs) if learn else nullcontext() as began:
        yield began


@router.post("/feedback", openapi_extra=file_body("image/*", required=False))
async def give_feedback(
    request: Request,
    context: Ctx,
    actor: Actor,
    label: Annotated[str, Query(description="The image's true label, of a known class.")],
    since: Annotated[Mark | None, Depends(_storing_since, scope="function")],
    image: Annotated[
        str | None, Query(description="A kept image's id, in place of a body.")
    ] = None,
) -> Feedback:
    """Score the live version on one labelled image.

    A kept image leaves the queue. With the classify key it does so only by joining a batch, and its
    file's name is not told.
    """
    manages = is_manager(request)
    if image is None:
        images, _ = await read_images(request, context)
        name = images[0][0]
    else:
        kept, data = await run_in_threadpool(context.review.get, image)
        images, name = [(kept.name if manages else kept.id, data)], kept.name
    if len(images) > 1:
        raise Invalid("bad_request", "Send one image for each label, or upload them as a batch.")
    label = clean_label(label, context.settings.max_label_length)
    version, ((prediction, _),) = await context.classifier.predict(images, top_k=5)

    def take() -> Feedback:
        index, (_, data) = context.index, images[0]
        true = index.read(lambda state: Catalog(state).known_class(label))
        batch: int | None = None
        why_not: str | None = "learn=false"
        if since:
            upload = Upload(name, label, context.blobs.put(data), len(data))
            group = context.settings.feedback_group
            batch, why_not = feedback.gather(index, upload, group, actor, since)
        correct = prediction.class_id == true.id
        index.traffic.count_feedback(version, true.id, right=correct)
        if batch or (image and manages):
            context.review.forget([prediction.id])
        return Feedback(
            model_version=version.id,
            prediction=prediction,
            label=true.label,
            correct=correct,
            batch=batch,
            not_stored=why_not,
        )

    return await run_in_threadpool(take)
