"""Giving a base a head for today's catalog, and calibrating it."""

from collections.abc import Mapping

import numpy as np

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.inference.head import LinearHead
from everclass_core.records.versions import Preprocessing, Version
from everclass_training.learning.heads import calibration
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.heads.promise import images_needed, make_promise
from everclass_training.learning.heads.safeguards import with_safeguards
from everclass_training.recipes.recipe import HeadSpec
from everclass_training.worker.publishing.predictor import Predictor, positions
from everclass_training.worker.publishing.selection import FittingSet, Model, ScoringSet


def fit(predictor: Predictor, selected: FittingSet) -> Model:
    """The base's own head if it still fits, else a discriminant; and its safeguards."""
    base, classes = selected.base, selected.classes
    points = predictor.points(base, selected.images)
    targets = positions(selected.images.values(), classes)
    rows, spec = selected.own_rows, HeadSpec.model_validate(base.recipe["head"])
    if base.head is None or rows is None:
        head = Discriminant.fit_fairly(
            points, targets, len(classes), spec.shrinkage, spec.scale
        ).head()
        rows = [each.id for each in classes]
    else:
        head = LinearHead.from_bytes(predictor.blobs.get(base.head))
    row_targets = positions((each or -1 for each in rows), classes)
    head, uncalibrated = with_safeguards(head, points, targets, row_targets, spec.scale)
    version = Version(
        kind="quick",
        trunk_onnx=base.trunk_onnx,
        top_onnx=base.top_onnx,
        head=predictor.blobs.put(head.to_bytes()),
        rows=rows,
        calibration=uncalibrated,
        preprocessing=Preprocessing(size=base.image_size),
        classes=classes,
        covers=selected.covers,
    )
    predictor.check_loads(version)
    return Model(base, version)


def calibrate(predictor: Predictor, model: Model, scoring: ScoringSet) -> Model:
    return with_promise(predictor, _with_temperature(predictor, model, scoring.images), scoring)


def with_promise(predictor: Predictor, model: Model, scoring: ScoringSet) -> Model:
    """Gives a version the operator's threshold: a plain floor, one for a precision, or none."""
    model = _calibrated(model, promise=None, floor=scoring.confidence)
    if scoring.precision is None:
        return model
    tests = {key: each for key, each in scoring.images.items() if each.source == "test"}
    images = tests if len(tests) >= images_needed(scoring.precision) else scoring.images
    head = predictor.head(model.version)
    points = head.layer.means[:0]
    if images:
        points = predictor.points(model.base, images, "evaluating")
    probabilities = head.probabilities(points)
    truth = positions((each.class_id for each in images.values()), model.version.classes)
    promise = make_promise(
        scoring.precision,
        confidence=probabilities.max(axis=1),
        right=probabilities.argmax(axis=1) == truth,
        unknown=head.familiarity(points) < head.unknown_below,
        source="upload" if any(each.source == "upload" for each in images.values()) else "test",
        floor=head.accept_from,
    )
    tested = {each.class_id for each in images.values()}
    if promise.accept_from and (untested := len(model.version.classes) - len(tested)):
        caveat = f" Classes that have no held-out image, and so are not covered: {untested}."
        promise = promise.but(message=promise.message + caveat)
    return _calibrated(model, promise=promise)


def _calibrated(model: Model, **changes: object) -> Model:
    return Model(
        model.base, model.version.but(calibration=model.version.calibration.but(**changes))
    )


def _with_temperature(predictor: Predictor, model: Model, images: Mapping[str, HeldOut]) -> Model:
    if not images:
        return model
    head, answers = predictor.head(model.version), predictor.predict(model, images)
    accuracy = calibration.expected_accuracy(
        right=np.array([answers[digest] == each.class_id for digest, each in images.items()]),
        from_uploads=np.array([each.source == "upload" for each in images.values()]),
    )
    logits = head.layer.logits(predictor.points(model.base, images, "evaluating"))
    temperature = calibration.fit_temperature(logits, head.columns, accuracy)
    return _calibrated(model, temperature=temperature)


def have_same_head(predictor: Predictor, one: Version, other: Version) -> bool:
    """Up to rounding, which differs between processors."""
    if one.rows != other.rows:
        return False
    a, b = predictor.stored_head(one), predictor.stored_head(other)
    pairs = (a.weight, b.weight), (a.bias, b.bias), (a.means, b.means)
    return all(np.allclose(*pair, rtol=1e-4, atol=1e-4) for pair in pairs)
