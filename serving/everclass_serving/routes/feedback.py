from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Feedback, Guess, Prediction
from everclass_core.blobs.files import digest_of
from everclass_core.errors import Conflict, Invalid
from everclass_core.index.actions import feedback
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.splits import is_learned
from everclass_core.index.identity import Mark
from everclass_core.inference.loading import LoadedModel
from everclass_core.labels import clean_label
from everclass_core.maintenance.erasure import receiving
from everclass_core.records.scores import CheckedAnswer, GivenAnswer
from everclass_serving.context import Context, Ctx
from everclass_serving.http.access import is_manager
from everclass_serving.routes.classify import read_images
from everclass_serving.routes.common import Actor, file_body

router = APIRouter(tags=["feedback"])

Learn = Annotated[bool, Query(description="Also keep it, to be learned in a group.")]

_ANSWER = GivenAnswer.model_fields.keys() - {"model_version"}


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
    version: Annotated[
        int | None, Query(ge=1, le=10**9, description="The `model_version` that answered.")
    ] = None,
    spot_check: Annotated[bool, Query(description="It is one of `GET /v1/spot-checks`.")] = False,
) -> Feedback:
    """Score the answer that an image got. It counts once: more feedback corrects the earlier.

    The answer is known if the image is kept for review, or has had feedback. Otherwise `version`,
    or else the live one, answers again. An `unknown` answer is not right.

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
    index, (shown_name, data) = context.index, images[0]

    def recall() -> tuple[CheckedAnswer | None, GivenAnswer | None]:
        id = digest_of(data)
        if spot_check and id not in index.review.sampled_ids():
            raise Invalid("not_sampled", "That image was not drawn: see `everclass spot-checks`.")
        earlier = index.traffic.feedback_on(id)
        given = earlier or index.review.many([id]).get(id)
        return earlier, given if given and version in (None, given.model_version) else None

    earlier, given = await run_in_threadpool(recall)
    model = await context.switcher.model_for()
    if given and given.model_version != model.version.id:
        number, prediction = given.model_version, _as_given(context, given, shown_name)
    else:
        if version and version != model.version.id:
            model = await run_in_threadpool(_former_model, context, version)
        _, ((prediction, _),) = await context.classifier.predict(images, 5, model)
        number = model.version.id

    def take() -> Feedback:
        catalog, answered = Catalog(index), index.versions[number]
        true = index.read(lambda state: Catalog(state).known_class(label))
        stored = index.images.find(prediction.id)
        flatters = not earlier and stored and is_learned(catalog, stored)
        batch = feedback.correct(index, prediction.id, label, actor) if stored else None
        why_not = None if batch else "learn=false"
        if since and not batch:
            upload = Upload(name, label, context.blobs.put(data), len(data))
            group = context.settings.feedback_group
            batch, why_not = feedback.gather(index, upload, group, actor, since)
        right = not prediction.unknown and catalog.successor(prediction.class_id) == true.id
        if not flatters:
            checked = CheckedAnswer(
                **prediction.model_dump(include=_ANSWER),
                model_version=number,
                true_class_id=true.id,
                age="new" if true.id in answered.new_class_ids else "old",
                right=right,
            )
            # Spot checks measure a version on the classes that it had been taught.
            index.traffic.count_feedback(
                checked, spot_check=spot_check and true.id in answered.rows
            )
        if batch or (image and manages):
            context.review.forget([prediction.id])
        return Feedback(
            model_version=number,
            prediction=prediction,
            label=true.label,
            correct=right,
            batch=batch,
            not_stored=why_not,
        )

    return await run_in_threadpool(take)


def _as_given(context: Context, given: GivenAnswer, name: str) -> Prediction:
    best = Guess(class_id=given.class_id, label=given.label, confidence=given.confidence)
    metadata = context.metadata.by_class.get(given.class_id, {})
    return Prediction(**given.model_dump(include=_ANSWER), name=name, top=[best], metadata=metadata)


def _former_model(context: Context, number: int) -> LoadedModel:
    version = context.index.versions[number]
    if number in context.index.retired.all():
        raise Conflict("retired", f"Version {number} is no longer kept: name no version.")
    return context.switcher.load_aside(version)
