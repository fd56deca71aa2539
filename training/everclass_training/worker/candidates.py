"""From a base to a candidate: a head for today's catalog, calibrated and scored."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial

import numpy as np

from everclass_core.head import Floats, Indices, LinearHead, VersionHead, unit
from everclass_core.index.catalog import HeldOut, held_out_images
from everclass_core.index.publishing import Candidate, Snapshot
from everclass_core.index.restating import restate, too_few_classes
from everclass_core.index.store import Index
from everclass_core.records import (
    Base,
    Calibration,
    Evaluation,
    Preprocessing,
    Version,
    VersionClass,
)
from everclass_training.learning import calibration
from everclass_training.learning.discriminant import Discriminant
from everclass_training.learning.recipes import HeadSpec
from everclass_training.worker.embeddings import Embedder
from everclass_training.worker.evaluation import Predictions, accuracies, breakdown, by_step
from everclass_training.worker.keeper import LeaseKeeper
from everclass_training.worker.samples import samples_of

Exemplars = dict[int, list[str]]

_WORST_CLASSES = 10


class Candidates:
    """Works from one snapshot of the catalog."""

    def __init__(self, index: Index, embedder: Embedder, keeper: LeaseKeeper) -> None:
        self.now = Snapshot.of(index)
        self._index = index
        self._embedder = embedder
        self._blobs = embedder.blobs
        self._keeper = keeper
        self._held_out = cache(partial(held_out_images, index, self.now.catalog))
        self.fitted_to: dict[str, int] = {}
        """The class of each image that stood for it in the last candidate."""

    def make(self, base: Base, exemplars: Exemplars, covers: list[int]) -> Candidate:
        samples = samples_of(self._index, self.now.catalog, base, exemplars, covers)
        images = self.fitted_to = samples.for_head(self._index)
        classes = self._classes(images.values())
        points, targets = self.points(base, images), positions(images.values(), classes)
        rows: list[int | None] = [each.id for each in classes]
        if base.head and samples.suit_the_bases_head:
            head, heirs = base.head, map(self.now.catalog.successor, base.classes)
            rows = [heir if heir in samples.exemplars else None for heir in heirs]
        else:
            spec = HeadSpec.model_validate(base.recipe["head"])
            fitted = Discriminant.fit(points, targets, len(classes), spec.shrinkage, spec.scale)
            head = self._blobs.put(fitted.head().to_bytes())
        version = Version(
            kind="quick",
            trunk_onnx=base.trunk_onnx,
            top_onnx=base.top_onnx,
            head=head,
            rows=rows,
            preprocessing=Preprocessing(size=base.image_size),
            classes=classes,
            covers=covers,
        )
        calibrated = Calibration(
            temperature=self._temperature(base, version),
            unknown_below=calibration.unknown_threshold(points, targets),
        )
        version = version.but(calibration=calibrated)
        self._embedder.loader.load(version)  # as the service will
        return Candidate(base, exemplars, version, self.evaluate(base, version))

    def evaluate(self, base: Base, version: Version) -> Evaluation:
        images = self.held_out(version)
        predictions = self.predict(base, version, images)
        details, baseline = breakdown(version, images, predictions), self._baseline(version)
        return Evaluation(
            accuracy=accuracies(version, images, predictions),
            by_step=by_step(version, images, predictions),
            worst=details.classes[:_WORST_CLASSES],
            baseline=baseline.id if baseline else None,
            forgetting=self._forgetting(baseline, images, predictions) if baseline else None,
            breakdown=self._blobs.put(details.model_dump_json().encode()),
            revision=self.now.revision,
        )

    def held_out(self, version: Version) -> dict[str, HeldOut]:
        return self._held_out(tuple(version.covers), tuple(each.id for each in version.classes))

    def predict(self, base: Base, version: Version, images: Mapping[str, HeldOut]) -> Predictions:
        if not images:
            return {}
        best = self.head(version).best(self.points(base, images, "evaluating"))
        return {digest: version.classes[at].id for digest, at in zip(images, best, strict=True)}

    def head(self, version: Version) -> VersionHead:
        return VersionHead.of(version, LinearHead.from_bytes(self._blobs.get(version.head)))

    def points(self, base: Base, digests: Collection[str], stage: str = "embedding") -> Floats:
        report, on_save = self._keeper.report, self._keeper.note_checkpoint
        return unit(self._embedder.embed(base, list(digests), stage, report, on_save))

    def _baseline(self, version: Version) -> Version | None:
        """The last live version that knew only the first step, if `version` knows more."""
        live = self.now.live
        if live is None or len(version.new_class_ids) == len(version.classes):
            return None
        if len(live.new_class_ids) == len(live.classes):
            return live
        number = self._index.evaluations[live.id].baseline
        return (
            self._index.versions[number] if number and not self._index.is_retired(number) else None
        )

    def _forgetting(
        self, baseline: Version, images: Mapping[str, HeldOut], predictions: Predictions
    ) -> float | None:
        """Both on today's images, so that later test uploads do not pass for forgetting."""
        first = restate(baseline, self.now.catalog)
        known = {each.id for each in first.classes}
        own = {digest: image for digest, image in images.items() if image.class_id in known}
        before = self.predict(self._index.bases[first.base], first, own)
        lost = [(before[k] == i.class_id) - (predictions[k] == i.class_id) for k, i in own.items()]
        return sum(lost) / len(lost) if lost else None

    def _classes(self, class_ids: Iterable[int]) -> list[VersionClass]:
        live, known = self.now.live, self.now.catalog.classes
        steps = {each.id: each.step for each in live.classes} if live else {}
        next_step = max(steps.values(), default=0) + 1
        classes = [
            VersionClass(id=each, label=known[each].label, step=steps.get(each, next_step))
            for each in sorted(set(class_ids))
        ]
        if len(classes) < 2:
            self.now.check(self._index)
            raise too_few_classes()
        return classes

    def _temperature(self, base: Base, version: Version) -> float:
        if not (images := self.held_out(version)):
            return 1
        head, answers = self.head(version), self.predict(base, version, images)
        accuracy = calibration.expected_accuracy(
            right=np.array([answers[digest] == each.class_id for digest, each in images.items()]),
            from_uploads=np.array([each.source == "upload" for each in images.values()]),
        )
        logits = head.layer.logits(self.points(base, images, "evaluating"))
        return calibration.fit_temperature(logits, head.columns, accuracy)


def positions(class_ids: Iterable[int], classes: list[VersionClass]) -> Indices:
    """−1 for a class that is not among `classes`."""
    position = {each.id: at for at, each in enumerate(classes)}
    return np.array([position.get(class_id, -1) for class_id in class_ids])
