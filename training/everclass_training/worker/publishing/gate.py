"""Whether a candidate may replace the live version: a list of checks, each of which may object."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from everclass_core.index.catalog.splits import HeldOut
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import Model

# Between unit embeddings: cosines of 0.9998, 0.9988 and 0.97.
MAX_EXPORT_ERROR = {"float32": 0.02, "float16": 0.05, "int8": 0.25}
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Evidence:
    export_error: float = 0  # of a base that is not live yet
    precision: str = "float32"
    live_right: Sequence[bool] = ()  # for each of the live version's held-out images
    candidate_right: Sequence[bool] = ()
    adds_classes: bool = True
    max_forgetting: float = 0  # in points


Check = Callable[[Evidence], str | None]
"""Gives its reason to reject, if it has one."""


def export_agrees_with_torch(evidence: Evidence) -> str | None:
    if evidence.export_error <= MAX_EXPORT_ERROR[evidence.precision]:
        return None
    advice = (
        "choose another backbone, or the versions of torch and ONNX Runtime that are pinned"
        if evidence.precision == "float32"
        else f"{evidence.precision} does not suit this backbone, so rebuild with precision = "
        '"float32"'
    )
    difference = f"embeddings differ by {evidence.export_error:.3f}"
    return f"The ONNX export disagrees with torch ({difference}): {advice}."


def no_worse_unless_it_adds_classes(evidence: Evidence) -> str | None:
    return None if evidence.adds_classes else _fall_beyond(0, "with no class added", evidence)


def forgets_within_the_limit(evidence: Evidence) -> str | None:
    points = evidence.max_forgetting
    return _fall_beyond(points, f"over the limit of {points:g} points", evidence)


CHECKS: list[Check] = [
    export_agrees_with_torch,
    no_worse_unless_it_adds_classes,
    forgets_within_the_limit,
]


def objection(evidence: Evidence) -> str | None:
    """The first check's that has one."""
    return next(filter(None, (check(evidence) for check in CHECKS)), None)


def gather_evidence(
    predictor: Predictor,
    candidate: Model,
    live: Model | None,
    images: Mapping[str, HeldOut],
    max_forgetting: float,
) -> Evidence:
    def right(model: Model) -> list[bool]:
        answers = predictor.predict(model, images)
        return [answers[digest] == image.class_id for digest, image in images.items()]

    base = candidate.base
    return Evidence(
        export_error=0 if live and live.base.id == base.id else base.export_error,
        precision=base.precision,
        live_right=right(live) if live else (),
        candidate_right=right(candidate),
        adds_classes=live is None or len(candidate.version.classes) != len(live.version.classes),
        max_forgetting=max_forgetting,
    )


def falls_beyond(points: float, lost: int, gained: int, images: int) -> bool:
    """As in McNemar's test, only images on which two models differ carry noise."""
    return lost - gained > images * points / 100 + STANDARD_ERRORS * math.sqrt(lost + gained)


def _fall_beyond(points: float, limit: str, evidence: Evidence) -> str | None:
    pairs = list(zip(evidence.live_right, evidence.candidate_right, strict=True))
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    if not falls_beyond(points, lost, gained, len(pairs)):
        return None
    before, after = (sum(each) / len(pairs) for each in zip(*pairs, strict=True))
    return (
        f"Accuracy on the live classes fell from {before:.1%} to {after:.1%} on {len(pairs)} "
        f"held-out images, {limit}. Check the batch's labels and upload it again, or promote this "
        "version by hand."
    )
