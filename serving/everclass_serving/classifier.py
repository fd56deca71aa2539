"""Classifying requests, from a bounded queue."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from everclass_core.api import Classification, Guess, Prediction
from everclass_core.errors import EverclassError, Overloaded, Unavailable
from everclass_core.head import Floats
from everclass_core.images import Pixels, decode
from everclass_core.records import Version
from everclass_core.runtime import Model
from everclass_core.settings import Settings
from everclass_serving.metrics.process import note_predictions
from everclass_serving.scheduling import Scheduler
from everclass_serving.switcher import Switcher

NamedImage = tuple[str, bytes]
Answer = tuple[Version, list[Prediction]]

_MIN_IMAGES_AT_A_TIME = 8


class Classifier:
    def __init__(self, settings: Settings, switcher: Switcher, scheduler: Scheduler) -> None:
        self._settings = settings
        self._switcher = switcher
        self._scheduler = scheduler
        self._threads = ThreadPoolExecutor(scheduler.threads, thread_name_prefix="classify")
        self._requests = self._images = 0  # unanswered; only the event loop changes them

    async def classify(self, images: Sequence[NamedImage], top_k: int) -> Classification:
        version, predictions = await self.predict(images, top_k)
        return Classification(model_version=version.id, predictions=predictions)

    async def predict(self, images: Sequence[NamedImage], top_k: int) -> Answer:
        if self._requests >= self._settings.max_waiting_requests:
            raise Overloaded("overloaded", "Too many requests are waiting: retry in a second.")
        if (model := self._switcher.model) is None:
            advice = "There is no model yet: upload images of two classes or more."
            raise Unavailable("no_model", self._switcher.load_error or advice)
        predictions: list[Prediction] = []
        # A few at a time, so that a request of a thousand images lets others in between.
        step = max(_MIN_IMAGES_AT_A_TIME, self._scheduler.threads)
        self._requests += 1
        try:
            for start in range(0, len(images), step):
                predictions += await self._side_by_side(model, images[start : start + step], top_k)
        finally:
            self._requests -= 1
        note_predictions(len(predictions), unknown=sum(each.unknown for each in predictions))
        return model.version, predictions

    async def _side_by_side(
        self, model: Model, images: Sequence[NamedImage], top_k: int
    ) -> list[Prediction]:
        loop = asyncio.get_running_loop()
        self._images += len(images)
        answers = [
            loop.run_in_executor(self._threads, self._answer, model, image, top_k)
            for image in images
        ]
        try:
            return [await answer for answer in answers]  # in order, so the first bad image is named
        finally:
            self._images -= len(images)
            for answer in answers:
                if not answer.cancel() and not answer.cancelled():
                    answer.exception()  # or asyncio would log it as overlooked

    def _answer(self, model: Model, image: NamedImage, top_k: int) -> Prediction:
        pixels = self._decode(image, model.version)
        embedding = self._scheduler.embed(model, pixels, self._images)
        scores = model.head.probabilities(embedding)[0], model.head.familiarity(embedding)[0]
        return _prediction(image[0], *scores, model.version, top_k)

    def _decode(self, image: NamedImage, version: Version) -> Pixels:
        name, data = image
        try:
            return decode(data, version.preprocessing.size, self._settings.max_image_pixels)
        except EverclassError as error:
            raise type(error)(error.code, f"{name}: {error.message}.") from error


def _prediction(
    name: str, probabilities: Floats, familiarity: float, version: Version, top_k: int
) -> Prediction:
    top = [
        Guess(
            class_id=version.classes[row].id,
            label=version.classes[row].label,
            confidence=float(probabilities[row]),
        )
        for row in np.argsort(-probabilities)[:top_k]
    ]
    unknown = bool(familiarity < version.calibration.unknown_below)
    return Prediction(
        name=name, top=top, unknown=unknown, familiarity=float(familiarity), **dict(top[0])
    )
