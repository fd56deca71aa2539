"""Running a version on stored images, through their stored embeddings."""

from collections.abc import Collection, Iterable

import numpy as np

from everclass_core.inference.head import Floats, Indices, LinearHead, VersionHead, unit
from everclass_core.records.versions import Base, Version, VersionClass
from everclass_training.worker.lanes.heartbeat import Heartbeat
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.selection import Model

Predictions = dict[str, int]
"""A class id for each image digest."""


class Predictor:
    def __init__(self, embedder: Embedder, heartbeat: Heartbeat) -> None:
        self.blobs = embedder.blobs
        self._embedder = embedder
        self._heartbeat = heartbeat

    def points(
        self, base: Base, digests: Collection[str], stage: str = "embedding", *, exact: bool = False
    ) -> Floats:
        """Unit-length embeddings."""
        report, on_save = self._heartbeat.report, self._heartbeat.note_checkpoint
        return unit(self._embedder.embed(base, list(digests), stage, report, on_save, exact=exact))

    def not_computed(self, base: Base, digests: Iterable[str]) -> list[str]:
        computed = self._embedder.stored(base).computed
        return [digest for digest in dict.fromkeys(digests) if digest not in computed]

    def stored_head(self, version: Version) -> LinearHead:
        return LinearHead.from_bytes(self.blobs.get(version.head))

    def head(self, version: Version) -> VersionHead:
        return VersionHead.of(version, self.stored_head(version))

    def predict(self, model: Model, digests: Collection[str]) -> Predictions:
        if not digests:
            return {}
        best = self.head(model.version).best(self.points(model.base, digests, "evaluating"))
        classes = model.version.classes
        return {digest: classes[at].id for digest, at in zip(digests, best, strict=True)}

    def check_loads(self, version: Version) -> None:
        """Loads a version as the service will."""
        self._embedder.loader.load(version)


def positions(class_ids: Iterable[int], classes: list[VersionClass]) -> Indices:
    """−1 for a class that is not among `classes`."""
    position = {each.id: at for at, each in enumerate(classes)}
    return np.array([position.get(class_id, -1) for class_id in class_ids])
