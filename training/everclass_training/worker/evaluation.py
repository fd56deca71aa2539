"""Scoring a version on held-out images, with the very graphs that are served."""

import json
from collections.abc import Mapping

from everclass_core.arrays import ArrayCache
from everclass_core.blobs import Blobs
from everclass_core.index.catalog import HeldOut
from everclass_core.records import Accuracies, Accuracy, Evaluation, Version
from everclass_core.runtime import ModelLoader
from everclass_core.settings import Settings
from everclass_training.learning.progress import Report, chunks
from everclass_training.worker.workspace import pixel_reader, trunk_cache

Predictions = dict[str, int]
"""A class id for each image digest."""


class Evaluator:
    def __init__(self, settings: Settings, blobs: Blobs, report: Report) -> None:
        self._settings = settings
        self._blobs = blobs
        self._report = report
        self._loader = ModelLoader(blobs, settings.device)

    def evaluate(
        self, version: Version, images: Mapping[str, HeldOut], earlier: Evaluation | None = None
    ) -> tuple[Evaluation, Predictions]:
        """Images that an `earlier` evaluation of this version answered are not run again."""
        predictions: Predictions = (
            json.loads(self._blobs.get(earlier.predictions)) if earlier else {}
        )
        missing = [digest for digest in images if digest not in predictions]
        if missing or earlier is None:  # a candidate must load even with nothing to score it on
            predictions |= self._predict(version, missing)
        new = version.new_class_ids
        old_images = {digest: each for digest, each in images.items() if each.class_id not in new}
        new_images = {digest: each for digest, each in images.items() if each.class_id in new}
        accuracy = Accuracies(
            all=_accuracy(images, predictions),
            old=_accuracy(old_images, predictions),
            new=_accuracy(new_images, predictions),
        )
        stored = self._blobs.put(json.dumps(predictions).encode())
        return Evaluation(accuracy=accuracy, predictions=stored), predictions

    def _predict(self, version: Version, digests: list[str]) -> Predictions:
        model = self._loader.load(version)
        read_pixels = pixel_reader(self._blobs, version.preprocessing.size)
        activations = ArrayCache(
            trunk_cache(self._settings, version.trunk_onnx) / "exported",
            lambda keys: model.trunk(read_pixels(keys)),
        )
        rows: list[int] = []
        for part in chunks(len(digests), 8, "evaluating", self._report):
            logits = model.head.logits(model.top(activations.read(digests[part])))
            rows.extend(logits.argmax(axis=1).tolist())
        return {key: version.classes[row].id for key, row in zip(digests, rows, strict=True)}


def _accuracy(images: Mapping[str, HeldOut], predictions: Predictions) -> Accuracy | None:
    if not images:
        return None
    right = sum(predictions[digest] == image.class_id for digest, image in images.items())
    optimistic = any(image.source == "upload" for image in images.values())
    return Accuracy(
        value=right / len(images), n=len(images), source="upload" if optimistic else "test"
    )
