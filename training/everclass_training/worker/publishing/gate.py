"""Whether a candidate may replace the live version: a list of checks, each of which may object."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from everclass_core.index.catalog.splits import HeldOut
from everclass_training.worker.publishing.class_losses import ClassLoss
from everclass_training.worker.publishing.predictor import Predictor
from everclass_training.worker.publishing.selection import Model

# Between unit embeddings: cosines of 0.9998, 0.9988 and 0.97.
MAX_EXPORT_ERROR = {"float32": 0.02, "float16": 0.05, "int8": 0.25}
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class GateFacts:
    export_error: float = 0  # of a base that is not live yet
    dtype: str = "float32"
    live_right: Sequence[bool] = ()  # for each of the live version's held-out images
    candidate_right: Sequence[bool] = ()
    adds_classes: bool = True
    max_forgetting: float = 0  # in points
    class_losses: Sequence[ClassLoss] = ()


Check = Callable[[GateFacts], str | None]
"""Gives its reason to reject, if it has one."""


def export_agrees_with_torch(facts: GateFacts) -> str | None:
    if facts.export_error <= MAX_EXPORT_ERROR[facts.dtype]:
        return None
    advice = (
        "choose another backbone, or the versions of torch and ONNX Runtime that are pinned"
        if facts.dtype == "float32"
        else f'{facts.dtype} does not suit this backbone, so rebuild with precision = "float32"'
    )
    difference = f"embeddings differ by {facts.export_error:.3f}"
    return f"The ONNX export disagrees with torch ({difference}): {advice}."


def no_worse_unless_it_adds_classes(facts: GateFacts) -> str | None:
    return None if facts.adds_classes else _fall_beyond(0, "with no class added", facts)


def forgets_within_the_limit(facts: GateFacts) -> str | None:
    points = facts.max_forgetting
    return _fall_beyond(points, f"over the limit of {points:g} points", facts)


def ruins_no_class(facts: GateFacts) -> str | None:
    ruined = "; ".join(
        f"{each.label!r} has lost {each.share:.0%} of {each.photos} photos, most now to "
        f"{each.taken_for!r}"
        for each in facts.class_losses
        if each.is_ruin
    )
    advice = "Check the labels of the latest batches, or promote this version by hand."
    return f"With this and earlier versions, {ruined}. {advice}" if ruined else None


CHECKS: list[Check] = [
    export_agrees_with_torch,
    no_worse_unless_it_adds_classes,
    forgets_within_the_limit,
    ruins_no_class,
]


def objection(facts: GateFacts) -> str | None:
    """The first check's that has one."""
    return next(filter(None, (check(facts) for check in CHECKS)), None)


def gather_facts(
    predictor: Predictor,
    candidate: Model,
    live: Model | None,
    images: Mapping[str, HeldOut],
    max_forgetting: float,
    class_losses: Sequence[ClassLoss],
) -> GateFacts:
    def right(model: Model) -> list[bool]:
        answers = predictor.predict(model, images)
        return [answers[digest] == image.class_id for digest, image in images.items()]

    base = candidate.base
    return GateFacts(
        export_error=0 if live and live.base.id == base.id else base.export_error,
        dtype=base.dtype,
        live_right=right(live) if live else (),
        candidate_right=right(candidate),
        adds_classes=live is None or len(candidate.version.classes) != len(live.version.classes),
        max_forgetting=max_forgetting,
        class_losses=class_losses,
    )


def falls_beyond(points: float, lost: int, gained: int, images: int) -> bool:
    """Whether accuracy falls by over `points`. As in McNemar's test, only differences are noisy."""
    return lost - gained > images * points / 100 + STANDARD_ERRORS * math.sqrt(lost + gained)


def _fall_beyond(points: float, limit: str, facts: GateFacts) -> str | None:
    pairs = list(zip(facts.live_right, facts.candidate_right, strict=True))
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    if not falls_beyond(points, lost, gained, len(pairs)):
        return None
    before, after = (sum(each) / len(pairs) for each in zip(*pairs, strict=True))
    return (
        f"Accuracy on the live classes fell from {before:.1%} to {after:.1%} on {len(pairs)} "
        f"held-out images, {limit}. Check the batch's labels and upload it again, or promote this "
        "version by hand."
    )
