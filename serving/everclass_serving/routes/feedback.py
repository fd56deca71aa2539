from collections.abc import Iterator
from contextlib import nullcontext
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Feedback, Guess, Prediction
from everclass_core.api.boxes import Box, parse_box
from everclass_core.blobs.files import digest_of
from everclass_core.errors import EverclassError, Invalid, TooLarge
from everclass_core.imaging.decoding import cut_out
from everclass_core.index.actions import feedback, trials
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.senders import training_class
from everclass_core.index.catalog.splits import is_learned
from everclass_core.index.identity import Mark
from everclass_core.index.stores.erasures import Erasures
from everclass_core.labels import clean_label
from everclass_core.maintenance.erasure import receiving
from everclass_core.records.catalog import StoredImage
from everclass_core.records.scores import CheckedAnswer, GivenAnswer
from everclass_serving.context import Context, Ctx
from everclass_serving.http.roles import caller_of
from everclass_serving.inference.classifier import NamedImage
from everclass_serving.inference.predictions import predict
from everclass_serving.inference.queue import Outputs
from everclass_serving.routes.classify import read_images
from everclass_serving.routes.common import Actor, file_body

router = APIRouter(tags=["feedback"])

Learn = Annotated[bool, Query(description="Also keep it, to be learned in a group.")]

_ANSWER = GivenAnswer.model_fields.keys() - {"model_version"}


class _Contest(NamedTuple):
    """Both answers to a photo during a trial."""

    trial: int
    live: Prediction
    tried: Prediction
    covers: set[int]  # the batches that either version has learned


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
    box: Annotated[
        str | None, Query(description="A region, which is cut out as an image of its own.")
    ] = None,
) -> Feedback:
    """Score the answer that an image got. It counts once: more feedback corrects the earlier.

    Its latest answer is known if it is kept for review, or has had feedback. Otherwise `version`,
    or else the live one, answers again. An `unknown` answer is not right.

    A kept image leaves the queue. With the classify key it does so only by joining a batch, and its
    file's name is not told.
    """
    manages, index = caller_of(request.scope).may("manage", context.name), context.index
    if image is None:
        images, _ = await read_images(request, context)
        name = images[0][0]
    elif box is None:
        kept, data = await run_in_threadpool(context.review.get, image)
        images, name = [(kept.name if manages else kept.id, data)], kept.name
    else:
        raise Invalid("bad_request", "With `box`, send the photo itself, and leave out `image`.")
    if len(images) > 1:
        raise Invalid("bad_request", "Send one image for each label, or upload them as a batch.")
    label = clean_label(label, context.settings.max_label_length)
    if box is not None:
        images = [await run_in_threadpool(_region, context, images[0], parse_box(box))]
        name = images[0][0]
    data = images[0][1]

    def recall() -> tuple[int, CheckedAnswer | None, GivenAnswer | None]:
        id, erasures = digest_of(data), since.erasures if since else len(Erasures(index))
        if spot_check and id not in index.review.sampled_ids():
            raise Invalid("not_sampled", "That image was not drawn: see `everclass spot-checks`.")
        earlier, kept = index.traffic.feedback_on(id), context.observer.last_answer(id)
        is_newer = kept and not (earlier and earlier.checked_at > kept.kept_at)
        known = filter(None, (kept, earlier) if is_newer else (earlier, kept))
        return (
            erasures,
            earlier,
            next((x for x in known if version in (None, x.model_version)), None),
        )

    erasures, earlier, given = await run_in_threadpool(recall)
    number, prediction, contest = await _answer(context, images[0], given, version)

    def take() -> Feedback:
        catalog, answered = Catalog(index), index.versions[number]
        true = index.read(lambda state: Catalog(state).known_class(label))
        stored = index.images.find(prediction.id)
        flatters = not earlier and stored and is_learned(catalog, stored)
        batch = feedback.correct(index, prediction.id, label, actor) if stored else None
        why_not = None if batch else "learn=false"
        if since and not batch:
            upload = Upload(name, label, context.blobs.put(data), len(data))
            group, said = context.settings.feedback_group, prediction.label
            batch, why_not = feedback.gather(index, upload, group, actor, since, answered=said)
        if not batch:
            feedback.note(index, actor, prediction.label, true.label)
        right = _is_right(catalog, prediction, true.id)
        if not flatters:
            checked = CheckedAnswer(
                **prediction.model_dump(include=_ANSWER),
                model_version=number,
                true_class_id=true.id,
                age="new" if true.id in answered.new_class_ids else "old",
                right=right,
            )
            if contest:
                checked = _with_pair(catalog, checked, contest, stored, earlier)
            # Spot checks measure a version on the classes that it had been taught.
            index.traffic.count_feedback(
                checked, spot_check=spot_check and true.id in answered.rows
            )
            if checked.id in Erasures(index).images(after=erasures):
                index.traffic.forget_feedback(checked.id)
            if contest and trials.end_if_worse(index):
                context.classifier.trials.catch_up()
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


def _region(context: Context, image: NamedImage, box: Box) -> NamedImage:
    name, data = image
    try:
        region = cut_out(data, box, context.settings.max_image_pixels)
    except EverclassError as error:
        raise type(error)(error.code, f"{name}: {error.message}.") from None
    if len(region) > context.settings.max_image_bytes:
        raise TooLarge("too_large", "As a PNG the region is over EVERCLASS_MAX_IMAGE_BYTES.")
    return f"{name}.{'-'.join(map(str, box))}.png", region


async def _answer(
    context: Context, image: NamedImage, given: GivenAnswer | None, version: int | None
) -> tuple[int, Prediction, _Contest | None]:
    """The version to be scored, with its answer; and during a trial, both versions' answers."""
    live, metadata = await context.switcher.model_for(), context.metadata.by_class
    rival = await context.classifier.trials.loaded_rival(live)
    models = {each.version.id: each for each in (live, *([rival.model] if rival else []))}
    number = given.model_version if given else version or live.version.id
    if number not in models and not given:
        models[number] = await context.switcher.model_for(number)
    answers: dict[int, Prediction] = {}

    def take(_: NamedImage, outputs: Outputs) -> None:
        for (own, model), (output,) in zip(models.items(), outputs, strict=True):
            answers[own] = predict(image[0], None, output, model, 5, metadata)

    if rival or number in models:
        await context.classifier.run([*models.values()], [image], take)
    if given and number not in models:
        best = Guess(class_id=given.class_id, label=given.label, confidence=given.confidence)
        own = {"name": image[0], "top": [best], "metadata": metadata.get(given.class_id, {})}
        answers[number] = Prediction(**given.model_dump(include=_ANSWER), **own)
    contest = rival and _Contest(
        rival.trial.id,
        answers[live.version.id],
        answers[rival.trial.version],
        {*live.version.covers, *rival.model.version.covers},
    )
    return number, answers[number], contest


def _with_pair(
    catalog: Catalog,
    checked: CheckedAnswer,
    contest: _Contest,
    stored: StoredImage | None,
    earlier: CheckedAnswer | None,
) -> CheckedAnswer:
    """Enters a photo in the trial. Once a version has learned it, only an earlier entry stands."""
    if stored and training_class(stored, contest.covers):
        if earlier and earlier.true_class_id == checked.true_class_id:
            return checked.but(trial=earlier.trial, pair=earlier.pair)
        return checked
    live, tried = (
        _is_right(catalog, x, checked.true_class_id) for x in (contest.live, contest.tried)
    )
    pair = ("both" if tried else "lost") if live else ("gained" if tried else "neither")
    return checked.but(trial=contest.trial, pair=pair)


def _is_right(catalog: Catalog, prediction: Prediction, class_id: int) -> bool:
    return not prediction.unknown and catalog.successor(prediction.class_id) == class_id
