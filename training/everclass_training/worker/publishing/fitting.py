"""Giving a base a head for today's catalog, and calibrating it."""

from collections.abc import Mapping

import numpy as np

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.inference.head import LinearHead
from everclass_core.records.versions import Preprocessing, Version
from everclass_training.learning.heads.discriminant import Discriminant, Sample
from everclass_training.learning.heads.occasions import confidence_for
from everclass_training.learning.heads.promise import images_needed, make_promise
from everclass_training.learning.heads.safeguards import with_safeguards
from everclass_training.recipes.recipe import HeadSpec
from everclass_training.worker.publishing.predictor import Predictor, positions
from everclass_training.worker.publishing.selection import FittingSet, Model, ScoringSet

_CLASSES_NAMED = 5
_CLASSES_TRIED, _IMAGES_TRIED = 100, 500  # for a temperature


def fit(predictor: Predictor, selected: FittingSet) -> Model:
    """The base's own head if it still fits, else a discriminant; and its safeguards."""
    base, classes = selected.base, selected.classes
    points = predictor.points(base, selected.images)
    sample = Sample(points, positions(selected.images.values(), classes), len(classes))
    rows, spec = selected.own_rows, HeadSpec.model_validate(base.recipe["head"])
    if base.head is None or rows is None:
        head = Discriminant.fair(sample, spec.shrinkage, spec.scale).head()
        rows = [each.id for each in classes]
    else:
        head = LinearHead.from_bytes(predictor.blobs.get(base.head))
    row_targets = positions((each or -1 for each in rows), classes)
    head, uncalibrated = with_safeguards(head, sample, row_targets, spec.scale)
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
    return Model(base, version, sample)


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
    untested = [repr(each.label) for each in model.version.classes if each.id not in tested]
    if promise.accept_from and untested:
        rest = len(untested) - _CLASSES_NAMED
        names = ", ".join(untested[:_CLASSES_NAMED]) + f" and {rest} more" * (rest > 0)
        caveat = f" Classes that have no held-out image, and so are not covered: {names}."
        promise = promise.but(message=promise.message + caveat)
    return _calibrated(model, promise=promise)


def _calibrated(model: Model, **changes: object) -> Model:
    return Model(
        model.base, model.version.but(calibration=model.version.calibration.but(**changes))
    )


def _with_temperature(predictor: Predictor, model: Model, images: Mapping[str, HeldOut]) -> Model:
    if not images or model.sample is None:
        return model
    some = _some_of(images)
    points = predictor.points(model.base, some, "evaluating")
    truth = positions((each.class_id for each in some.values()), model.version.classes)
    temperature, safe_from = confidence_for(
        predictor.head(model.version),
        Sample(points, truth, model.sample.classes),
        np.array([each.source == "upload" for each in some.values()]),
        model.sample,
        HeadSpec.model_validate(model.base.recipe["head"]),
    )
    return _calibrated(model, temperature=temperature, safe_from=safe_from)


def _some_of(images: Mapping[str, HeldOut]) -> dict[str, HeldOut]:
    """Digests are hashes, so the first are a fair sample."""
    keys = sorted(images)
    classes = {*[*dict.fromkeys(images[key].class_id for key in keys)][:_CLASSES_TRIED]}
    keys = [key for key in keys if images[key].class_id in classes]
    return {key: images[key] for key in keys[:_IMAGES_TRIED]}


def have_same_head(predictor: Predictor, one: Version, other: Version) -> bool:
    """Up to rounding, which differs between processors."""
    if one.rows != other.rows:
        return False
    a, b = predictor.stored_head(one), predictor.stored_head(other)
    pairs = (a.weight, b.weight), (a.bias, b.bias), (a.means, b.means)
    return all(np.allclose(*pair, rtol=1e-4, atol=1e-4) for pair in pairs)
