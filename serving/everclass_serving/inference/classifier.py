"""Classifying requests, from a bounded queue."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from everclass_core.api.answers import Classification, Guess, Metadata, Prediction
from everclass_core.errors import EverclassError, Overloaded
from everclass_core.inference.head import Floats
from everclass_core.inference.loading import LoadedModel
from everclass_core.records.versions import Version
from everclass_core.settings import Settings
from everclass_serving.inference.class_metadata import MetadataCopy
from everclass_serving.inference.observer import Observer, Offer
from everclass_serving.inference.queue import InferenceQueue, ModelOutput
from everclass_serving.inference.switcher import Switcher

NamedImage = tuple[str, bytes]

MAX_IMAGES = 1000
"""In one request."""


class Answer(NamedTuple):
    prediction: Prediction
    embedding: Floats


class Classifier:
    """Turns a request's images into predictions, all from one version."""

    def __init__(
        self,
        settings: Settings,
        switcher: Switcher,
        queue: InferenceQueue,
        metadata: MetadataCopy,
        observer: Observer,
    ) -> None:
        self._metadata = metadata
        self._observer = observer
        self._settings = settings
        self._switcher = switcher
        self._queue = queue
        self._requests = 0  # unanswered; only the event loop changes it

    async def classify(
        self, images: Sequence[NamedImage], top_k: int, wanted: int | None = None
    ) -> Classification:
        version, answers = await self.predict(images, top_k, await self._switcher.model_for(wanted))
        for (_, data), (prediction, embedding) in zip(images, answers, strict=True):
            self._observer.offer(Offer(data, embedding, prediction, version))
        return Classification(model_version=version.id, predictions=[a.prediction for a in answers])

    async def predict(
        self, images: Sequence[NamedImage], top_k: int, model: LoadedModel
    ) -> tuple[Version, list[Answer]]:
        if self._requests >= self._settings.max_waiting_requests:
            raise Overloaded("overloaded", "Too many requests are waiting: retry in a second.")
        answers: list[Answer] = []
        # A few at a time, so that a request of a thousand images lets others in between.
        step = self._queue.enough_for(model)
        self._requests += 1
        try:
            for start in range(0, len(images), step):
                answers += await self._side_by_side(model, images[start : start + step], top_k)
        finally:
            self._requests -= 1
        unknown = sum(each.prediction.unknown for each in answers)
        self._switcher.metrics.note_predictions(
            len(answers), unknown, sum(each.prediction.accepted for each in answers)
        )
        return model.version, answers

    async def _side_by_side(
        self, model: LoadedModel, images: Sequence[NamedImage], top_k: int
    ) -> list[Answer]:
        results = self._queue.put([model], [data for _, data in images])
        metadata = self._metadata.by_class
        answers = []
        try:
            for (name, _), result in zip(images, results, strict=True):
                output = await result  # in order, so the first bad image is named
                if isinstance(output, EverclassError):
                    raise type(output)(output.code, f"{name}: {output.message}.")
                if isinstance(output, Exception):
                    raise output
                prediction = _prediction(name, output[0][0], model, top_k, metadata)
                answers.append(Answer(prediction, output[0][0].embedding))
        finally:
            for result in results:
                result.cancel()
        return answers


def _prediction(
    name: str, output: ModelOutput, model: LoadedModel, top_k: int, metadata: Mapping[int, Metadata]
) -> Prediction:
    version, rows = model.version, np.argsort(-output.probabilities)[:top_k]
    top = [
        Guess(class_id=version.classes[row].id, label=version.classes[row].label, confidence=share)
        for row, share in zip(rows.tolist(), output.probabilities[rows].tolist(), strict=True)
    ]
    best, unknown = top[0], bool(output.familiarity < version.calibration.unknown_below)
    return Prediction(
        class_id=best.class_id,
        label=best.label,
        confidence=best.confidence,
        name=name,
        id=output.digest,
        top=top,
        unknown=unknown,
        familiarity=float(output.familiarity),
        accepted=not unknown and bool(model.head.confident(output.probabilities)),
        metadata=metadata.get(best.class_id, {}),
    )
