"""Warnings about new classes that the live version takes for a class that it knows."""

from collections import defaultdict

from everclass_core.index.jobs.claims import WarningsByBatch
from everclass_core.records.jobs import JobWarning
from everclass_training.learning.analysis.look_alikes import LookAlikeSearch
from everclass_training.worker.publishing.predictor import Predictor, positions
from everclass_training.worker.publishing.selection import FittingSet, NewClasses


def look_alike_warnings(
    predictor: Predictor, fitting: FittingSet, new: NewClasses | None
) -> WarningsByBatch:
    warnings: dict[int | None, list[JobWarning]] = defaultdict(list)
    if new is None or not new.members or not new.known_images:
        return warnings
    labels = {each.id: each.label for each in fitting.classes}
    known = LookAlikeSearch(
        predictor.head(new.live),
        predictor.points(fitting.base, new.known_images),
        positions(new.known_images.values(), new.live.classes),
    )
    for (batch, class_id), digests in sorted(new.members.items()):
        if found := known.look_alike(predictor.points(fitting.base, digests)):
            like = new.live.classes[found.position].label
            warnings[batch].append(_warning(labels[class_id], like, found.share, len(digests)))
    return warnings


def _warning(label: str, known: str, share: float, images: int) -> JobWarning:
    return JobWarning(
        code="look_alike",
        label=label,
        looks_like=known,
        share=round(share, 3),
        message=f"{label!r} may be the known class {known!r}: {round(share * images)} of its "
        f"{images} training images were taken for it, and lie among that class's own. Compare "
        "the photos, and merge the two if they show one thing.",
    )
