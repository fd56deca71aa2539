"""Classifying requests, from a bounded queue."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from everclass_core.api import Classification, Guess, Prediction
from everclass_core.errors import EverclassError, Overloaded, Unavailable
from everclass_core.head import Floats
from everclass_core.images import Pixels, decode
from everclass_core.records import Version
from everclass_core.settings import Settings
from everclass_serving.metrics.process import note_predictions
from everclass_serving.switcher import Switcher

NamedImage = tuple[str, bytes]
Answer = tuple[Version, list[Prediction]]

_IMAGES_AT_A_TIME = 8


class Classifier:
    def __init__(self, settings: Settings, switcher: Switcher) -> None:
        self._settings = settings
        self._switcher = switcher
        self._waiting = 0
        # One inference already uses every core; the second thread decodes meanwhile.
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="classify")
        self._inference = threading.Lock()

    async def classify(self, images: Sequence[NamedImage], top_k: int) -> Classification:
        version, predictions = await self.predict(images, top_k)
        return Classification(model_version=version.id, predictions=predictions)

    async def predict(self, images: Sequence[NamedImage], top_k: int) -> Answer:
        if self._waiting >= self._settings.max_waiting_requests:
            raise Overloaded("overloaded", "Too many requests are waiting: retry in a second.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(self._answer, images, top_k))
        finally:
            self._waiting -= 1

    def _answer(self, images: Sequence[NamedImage], top_k: int) -> Answer:
        if (model := self._switcher.model) is None:
            advice = "There is no model yet: upload images of two classes or more."
            raise Unavailable("no_model", self._switcher.load_error or advice)
        predictions = []
        for start in range(0, len(images), _IMAGES_AT_A_TIME):
            chunk = images[start : start + _IMAGES_AT_A_TIME]
            pixels = np.stack([self._decode(image, model.version) for image in chunk])
            with self._inference:
                embeddings = model.embed(pixels)
            scores = model.head.probabilities(embeddings), model.head.familiarity(embeddings)
            for (name, _), row, familiarity in zip(chunk, *scores, strict=True):
                predictions.append(_prediction(name, row, familiarity, model.version, top_k))
        note_predictions(len(predictions), unknown=sum(each.unknown for each in predictions))
        return model.version, predictions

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
