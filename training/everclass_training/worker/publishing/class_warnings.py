"""Warnings about single classes, which overall accuracy and the gate would not notice."""

from collections import Counter
from collections.abc import Iterable, Mapping

from everclass_core.index.catalog.splits import HeldOut
from everclass_core.inference.readiness import class_scores, readiness_by_class
from everclass_core.records.catalog import Batch
from everclass_core.records.jobs import JobWarning
from everclass_core.records.scores import Evaluation
from everclass_core.records.versions import Base, Version
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import Model

_SHARP_FALL = 0.15
_MIN_IMAGES = 3  # fewer mistakes are no evidence
_CLASSES_EXPLAINED = 3


def unready_classes(
    predictor: Predictor, version: Version, evaluation: Evaluation, batches: Iterable[Batch]
) -> dict[int | None, list[JobWarning]]:
    """Warns each batch of the weak and the unproven among the classes that it teaches or tests."""
    scores = class_scores(predictor.blobs, evaluation.breakdown)
    judged = readiness_by_class(version, predictor.stored_head(version).support, scores)

    def warning(batch: Batch, state: str) -> JobWarning | None:
        own = {*batch.training_by_class, *batch.held_out_by_class}
        found = [c for c in version.classes if c.id in own and judged[c.id].state == state]
        told = [f"{c.label!r} is {state} ({judged[c.id].message})." for c in found]
        if (rest := len(told) - _CLASSES_EXPLAINED) > 0:
            told[_CLASSES_EXPLAINED:] = [f"And {rest} more: see `everclass classes`."]
        labels, message = [each.label for each in found], " ".join(told)
        return JobWarning(code=f"{state}_class", labels=labels, message=message) if found else None

    return {b.id: [*filter(None, (warning(b, "weak"), warning(b, "unproven")))] for b in batches}


def dropped_head(base: Base) -> list[JobWarning]:
    message = (
        f"The recipe's weights hold a trained head of {base.dropped_head} classes, which is not "
        "used: only uploaded classes are served, so upload photos of each that you need."
    )
    return [JobWarning(code="head_dropped", message=message)] if base.dropped_head else []


def fallen_classes(
    predictor: Predictor, candidate: Model, live: Model | None, images: Mapping[str, HeldOut]
) -> list[JobWarning]:
    if live is None:
        return []

    def right(model: Model) -> Counter[int]:
        answers = predictor.predict(model, images)
        return Counter(
            each.class_id for key, each in images.items() if answers[key] == each.class_id
        )

    n, before, after = (
        Counter(each.class_id for each in images.values()),
        right(live),
        right(candidate),
    )
    falls = {
        each: (before[each.id] - after[each.id]) / n[each.id]
        for each in live.version.classes
        if before[each.id] - after[each.id] >= max(_MIN_IMAGES, _SHARP_FALL * n[each.id])
    }
    worst = sorted(falls, key=lambda each: -falls[each])
    details = "; ".join(
        f"{c.label!r} from {before[c.id] / n[c.id]:.0%} to {after[c.id] / n[c.id]:.0%} of {n[c.id]}"
        for c in worst
    )
    message = (
        f"Accuracy on held-out images fell sharply: {details}. `everclass compare` shows more."
    )
    labels = [each.label for each in worst]
    return [JobWarning(code="class_fell", labels=labels, message=message)] if worst else []


def unpredicted_classes(
    predictor: Predictor, model: Model, held_out: Mapping[str, HeldOut], training: Mapping[str, int]
) -> list[JobWarning]:
    """A class with few held-out images is let off if one of its training images gets its label."""
    counts = Counter(each.class_id for each in held_out.values())
    missing = {each.id for each in model.version.classes}
    missing -= set(predictor.predict(model, held_out).values())
    own = [key for key, each in training.items() if each in missing and counts[each] < _MIN_IMAGES]
    missing -= {
        each for key, each in predictor.predict(model, own).items() if training[key] == each
    }
    labels = [each.label for each in model.version.classes if each.id in missing]
    message = (
        f"Never predicted for a held-out image: {', '.join(map(repr, labels))}. Upload more "
        "varied photos, or merge each into the class that it is taken for."
    )
    return [JobWarning(code="never_predicted", labels=labels, message=message)] if labels else []
