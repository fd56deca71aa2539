"""Scores from a version's predictions on held-out images."""

from collections import defaultdict
from collections.abc import Mapping

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.records.scores import (
    Accuracies,
    Accuracy,
    Breakdown,
    ClassAccuracy,
    Confusion,
    Evaluation,
)
from everclass_core.records.versions import Version
from everclass_training.worker.publishing.predictor import Predictions, Predictor
from everclass_training.worker.publishing.selection import Model, ScoringSet

_MAX_CONFUSIONS = 50
_IMAGES_FOR_A_CONFUSION = 6
_LATEST_STEPS = 10
_WORST_CLASSES = 10


def evaluate(predictor: Predictor, model: Model, scoring: ScoringSet) -> Evaluation:
    version, images, baseline = model.version, scoring.images, scoring.baseline
    predictions = predictor.predict(model, images)
    details = breakdown(version, images, predictions)
    return Evaluation(
        accuracy=accuracies(version, images, predictions),
        by_step=by_step(version, images, predictions),
        worst=details.classes[:_WORST_CLASSES],
        baseline=baseline.version.id if baseline else None,
        forgetting=_forgetting(predictor, baseline, images, predictions) if baseline else None,
        breakdown=predictor.blobs.put(details.model_dump_json().encode()),
        revision=scoring.revision,
        fitted_to=version.covers,
    )


def accuracies(
    version: Version, images: Mapping[str, HeldOut], predictions: Predictions
) -> Accuracies:
    new = version.new_class_ids
    old_images = {digest: each for digest, each in images.items() if each.class_id not in new}
    new_images = {digest: each for digest, each in images.items() if each.class_id in new}
    groups = {"all": images, "old": old_images, "new": new_images}
    return Accuracies(
        **{name: _accuracy(each, predictions) for name, each in groups.items() if each}
    )


def by_step(
    version: Version, images: Mapping[str, HeldOut], predictions: Predictions
) -> dict[str, Accuracy]:
    steps = sorted({each.step for each in version.classes})
    shown = {steps[0], *steps[-_LATEST_STEPS:]}
    names = {
        each.id: str(each.step) if each.step in shown else "between" for each in version.classes
    }
    groups: dict[str, dict[str, HeldOut]] = defaultdict(dict)
    for digest, image in images.items():
        groups[names[image.class_id]][digest] = image
    return {name: _accuracy(own, predictions) for name, own in groups.items()}


def breakdown(
    version: Version, images: Mapping[str, HeldOut], predictions: Predictions
) -> Breakdown:
    labels = {each.id: each.label for each in version.classes}
    by_class: dict[int, dict[str, HeldOut]] = defaultdict(dict)
    mistakes = defaultdict(list)
    for digest, image in images.items():
        by_class[image.class_id][digest] = image
        if predictions[digest] != image.class_id:
            mistakes[image.class_id, predictions[digest]].append(digest)
    classes = [
        ClassAccuracy(class_id=each, label=labels[each], accuracy=_accuracy(own, predictions))
        for each, own in sorted(by_class.items())
    ]
    commonest = sorted(mistakes.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    confusions = [
        Confusion(
            class_id=true,
            label=labels[true],
            taken_for_id=given,
            taken_for=labels[given],
            count=len(digests),
            images=digests[:_IMAGES_FOR_A_CONFUSION],
        )
        for (true, given), digests in commonest[:_MAX_CONFUSIONS]
    ]
    return Breakdown(classes=sorted(classes, key=lambda c: c.accuracy.value), confusions=confusions)


def _forgetting(
    predictor: Predictor, baseline: Model, images: Mapping[str, HeldOut], predictions: Predictions
) -> float | None:
    """Measures forgetting on today's images, so that later test uploads do not pass for it."""
    known = {each.id for each in baseline.version.classes}
    own = {digest: image for digest, image in images.items() if image.class_id in known}
    before = predictor.predict(baseline, own)
    lost = [(before[k] == i.class_id) - (predictions[k] == i.class_id) for k, i in own.items()]
    return sum(lost) / len(lost) if lost else None


def _accuracy(images: Mapping[str, HeldOut], predictions: Predictions) -> Accuracy:
    right = sum(predictions[digest] == image.class_id for digest, image in images.items())
    n, uploads = len(images), sum(image.source == "upload" for image in images.values())
    return Accuracy(value=right / n, n=n, source="upload" if uploads else "test", n_upload=uploads)
