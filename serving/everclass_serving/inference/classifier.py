"""Classifying a request: which models answer it, and what is made of their outputs."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from fastapi.concurrency import run_in_threadpool

from everclass_core.api.answers import Classification, Prediction, SimilarImage
from everclass_core.api.boxes import Box
from everclass_core.errors import EverclassError, Invalid, Overloaded, TooLarge
from everclass_core.imaging.decoding import Pixels, decode_regions
from everclass_core.index.stores.review import embedding_space
from everclass_core.inference.head import Floats, Indices, unit
from everclass_core.inference.loading import LoadedModel
from everclass_serving.inference.class_names import ClassNames
from everclass_serving.inference.fan_out import ModelOutput
from everclass_serving.inference.neighbours import Neighbours
from everclass_serving.inference.observer import Offer
from everclass_serving.inference.predictions import Assortment, predict
from everclass_serving.inference.question import Question
from everclass_serving.inference.queue import Outputs, Shadow
from everclass_serving.inference.trial_runner import Rival, TrialRunner

if TYPE_CHECKING:
    from everclass_serving.context import Context

NamedImage = tuple[str, bytes]

MAX_IMAGES = 1000
"""In one request. Each of an image's boxes counts as one."""


@dataclass(slots=True)
class Part:
    """One classifier's part in a request. One model answers all of it."""

    classifier: "Classifier"
    model: LoadedModel
    live: LoadedModel | None = None  # it and `rival` are set during a trial
    rival: Rival | None = None
    assortment: Assortment | None = None
    predictions: list[Prediction] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)

    def shadow(self, position: int, *, whole: bool) -> Shadow | None:
        """The trial's other model, to be run beside this one."""
        if not (live := self.live) or not (rival := self.rival):
            return None

        def report(_: int, given: list[ModelOutput], other: list[ModelOutput]) -> None:
            sides = (given, other) if self.model is live else (other, given)
            pairs = [*zip(*sides, strict=True)]
            self.classifier.trials.compare(rival, live.version, pairs, whole=whole)

        return Shadow(rival.model if self.model is live else live, report, position)


class Classifier:
    def __init__(self, context: "Context") -> None:
        index, blobs, keeps = context.index, context.blobs, bool(context.settings.review_size)
        self.trials = TrialRunner(index, blobs, context.switcher, keeps=keeps)
        self._context = context
        self._names = ClassNames(index)
        self._neighbours = Neighbours(index, blobs)
        self._requests = 0  # unanswered; only the event loop changes it

    def catch_up(self) -> None:
        self._names.catch_up()
        self.trials.catch_up()

    def flush(self) -> None:
        self._neighbours.forget_if_idle()
        self.trials.flush()

    async def classify(self, images: Sequence[NamedImage], top_k: int) -> Classification:
        return (await self.answer([await self.part()], images, Question(top_k=top_k)))[0]

    async def part(self, version: int | None = None, labels: Collection[str] = ()) -> Part:
        """Chooses the model: that of `version`, or else the live one or a canary."""
        part = Part(self, await self._context.switcher.model_for(version))
        positions: Indices | None = None
        if labels:
            positions = await self._names.positions(labels, part.model.version)
        if version is None and (rival := self.trials.rival(part.model)):
            part.live, part.rival = part.model, rival
            if self.trials.draws(rival.trial):
                own = self._names.find(labels, rival.model.version) if labels else None
                if own is None or len(own):
                    part.model, positions = rival.model, own
        if positions is not None:
            if not len(positions):
                message = f"Version {part.model.version.id} has learned none of those classes."
                raise Invalid("unknown_label", f"{message} See `everclass models`.")
            part.assortment = Assortment(positions, part.model.head.among(positions))
        return part

    async def answer(
        self,
        parts: Sequence[Part],
        images: Sequence[NamedImage],
        question: Question,
        boxes: Sequence[Box] = (),
    ) -> list[Classification]:
        """Gives each part's answer, from one pass of each trunk."""

        def take(image: NamedImage, outputs: Outputs) -> None:
            for part, regions in zip(parts, outputs, strict=True):
                for box, output in zip_longest(boxes, regions):
                    part.classifier._add(part, image, box, output, question.top_k)

        shadows = [x for at, part in enumerate(parts) if (x := part.shadow(at, whole=not boxes))]
        await self.run([part.model for part in parts], images, take, boxes, shadows)
        return [await part.classifier._conclude(part, question) for part in parts]

    async def run(
        self,
        models: Sequence[LoadedModel],
        images: Sequence[NamedImage],
        take: Callable[[NamedImage, Outputs], None],
        boxes: Sequence[Box] = (),
        shadows: Sequence[Shadow] = (),
    ) -> None:
        """Hands `take` each image's outputs, in order, so that the first bad image is named."""
        if self._requests >= self._context.settings.max_waiting_requests:
            raise Overloaded("overloaded", "Too many requests are waiting: retry in a second.")
        queue, results = self._context.hub.queue, []
        read = partial(_regions, boxes) if boxes else None
        # A few at a time, so that a request of a thousand images lets others in between.
        step = max(1, queue.enough_for(models[0]) // max(1, len(boxes)))
        self._requests += 1
        try:
            for start in range(0, len(images), step):
                some = images[start : start + step]
                results = queue.put(models, [data for _, data in some], read, shadows)
                for image, result in zip(some, results, strict=True):
                    outputs = await result
                    if isinstance(outputs, EverclassError):
                        raise type(outputs)(outputs.code, f"{image[0]}: {outputs.message}.")
                    if isinstance(outputs, Exception):
                        raise outputs
                    take(image, outputs)
        finally:
            self._requests -= 1
            for result in results:
                result.cancel()

    def _add(
        self, part: Part, image: NamedImage, box: Box | None, output: ModelOutput, top_k: int
    ) -> None:
        (name, data), model, metadata = image, part.model, self._context.metadata.by_class
        given = whole = predict(name, box, output, model, top_k, metadata, part.assortment)
        if part.assortment:  # what is counted and kept says what the model makes of the image
            whole = predict(name, box, output, model, 1, metadata)
        part.predictions.append(given)
        part.offers.append(Offer(data, output.embedding, whole, model.version))

    async def _similar(
        self, model: LoadedModel, embeddings: Sequence[Floats]
    ) -> list[list[SimilarImage]]:
        search = await run_in_threadpool(self._neighbours.search, model.version)
        found, more = [], dict[str, Floats]()

        def take(image: NamedImage, outputs: Outputs) -> None:
            more[image[0]] = outputs[0][0].embedding

        for embedding in embeddings:
            others = await run_in_threadpool(search.shortlist, embedding)
            with suppress(TooLarge):  # the limit on pixels has been lowered since its upload
                await self.run([model], [each for each in others if each[0] not in more], take)
            found.append(await run_in_threadpool(search.nearest, embedding, more))
        return found

    async def _conclude(self, part: Part, question: Question) -> Classification:
        version, predictions, space = part.model.version, part.predictions, None
        if question.explain:
            similar = await self._similar(part.model, [each.embedding for each in part.offers])
            predictions = [p.but(similar=s) for p, s in zip(predictions, similar, strict=True)]
        if question.embedding:
            rows = (unit(each.embedding).tolist() for each in part.offers)
            predictions = [p.but(embedding=row) for p, row in zip(predictions, rows, strict=True)]
            space = embedding_space(version)
        for offer in part.offers:
            self._context.observer.offer(offer)
        if part.rival and part.model is not part.live:
            self.trials.count_answered(part.rival.trial, len(predictions))
        unknown, accepted = (
            sum(each.unknown for each in predictions),
            sum(each.accepted for each in predictions),
        )
        self._context.metrics.note_predictions(len(predictions), unknown, accepted)
        return Classification(
            model_version=version.id, predictions=predictions, embedding_space=space
        )


def _regions(boxes: Sequence[Box], data: bytes, size: int, max_pixels: int) -> list[Pixels]:
    return [*decode_regions(data, size, boxes, max_pixels)]
