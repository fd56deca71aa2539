"""Running a version on stored images, through their stored embeddings."""

from collections.abc import Collection, Iterable

import numpy as np

from everclass_core.inference.head import Floats, Indices, LinearHead, VersionHead
from everclass_core.records.versions import Base, Version, VersionClass
from everclass_training.worker.lanes.heartbeat import Heartbeat
from everclass_training.worker.publishing.embeddings import Embedder
from everclass_training.worker.publishing.selection import Model

Predictions = dict[str, int]
"""A class id for each image digest."""


class Predictor:
    """Serves one job, in which it runs a head on an image only once."""

    def __init__(self, embedder: Embedder, heartbeat: Heartbeat) -> None:
        self.blobs = embedder.blobs
        self._embedder = embedder
        self._heartbeat = heartbeat
        self._heads: dict[str, LinearHead] = {}
        self._answers: dict[object, Predictions] = {}

    def points(
        self, base: Base, digests: Collection[str], stage: str = "embedding", *, exact: bool = False
    ) -> Floats:
        """Unit-length embeddings."""
        if exact:
            self._answers.clear()  # some may rest on estimates
        report, on_save = self._heartbeat.report, self._heartbeat.note_checkpoint
        rows = self._embedder.embed(base, list(digests), stage, report, on_save, exact=exact)
        rows /= np.sqrt(np.einsum("nw,nw->n", rows, rows)).clip(min=1e-12)[:, None]
        return rows.astype(np.float32, copy=False)

    def not_computed(self, base: Base, digests: Iterable[str]) -> list[str]:
        computed = self._embedder.stored(base).computed
        return [digest for digest in dict.fromkeys(digests) if digest not in computed]

    def stored_head(self, version: Version) -> LinearHead:
        if version.head not in self._heads:
            self._heads[version.head] = LinearHead.from_bytes(self.blobs.get(version.head))
        return self._heads[version.head]

    def head(self, version: Version) -> VersionHead:
        return VersionHead.of(version, self.stored_head(version))

    def predict(self, model: Model, digests: Collection[str]) -> Predictions:
        version, rows = model.version, [each for each in model.version.rows if each is not None]
        # A temperature changes no answer, except where a merged class sums its rows.
        temperature = version.calibration.temperature if len(rows) > len(version.classes) else 1
        known = self._answers.setdefault(
            (version.top_onnx, version.head, temperature, *version.rows), {}
        )
        if missing := [digest for digest in digests if digest not in known]:
            best = self.head(version).best(self.points(model.base, missing, "evaluating"))
            class_ids = np.array([each.id for each in version.classes])
            known.update(zip(missing, class_ids[best].tolist(), strict=True))
        return {digest: known[digest] for digest in digests}

    def check_loads(self, version: Version) -> None:
        """Loads a version as the service will."""
        loader = self._embedder.loader
        loader.trunk(version.trunk_onnx)  # which keeps them for the next job
        loader.top(version.top_onnx)
        loader.load(version)


def positions(class_ids: Iterable[int], classes: list[VersionClass]) -> Indices:
    """−1 for a class that is not among `classes`."""
    position = {each.id: at for at, each in enumerate(classes)}
    return np.array([position.get(class_id, -1) for class_id in class_ids])
