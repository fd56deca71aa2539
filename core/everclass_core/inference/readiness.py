"""Whether a class can be relied on, why, and what to do next."""

import math
from collections.abc import Mapping

from everclass_core.blobs.files import Blobs
from everclass_core.inference.head import Support
from everclass_core.records.readiness import Readiness, ReadinessState
from everclass_core.records.scores import Accuracy, Breakdown
from everclass_core.records.versions import Version

# The margins were chosen on the grocery validation photos. A top that was trained on a class
# sets even twins 2.5 apart.
_NARROW_MARGIN, _CLEAR_MARGIN = 1.0, 4.0
_ENOUGH_PHOTOS = 10
_ENOUGH_SCORED = 10
_WEAK_ACCURACY, _READY_ACCURACY = 0.8, 0.9
_MISTAKES_THAT_TELL = 3


def judge(
    photos: float | None, margin: float, rival: str | None, score: Accuracy | None
) -> Readiness:
    """Judges one class by its distinct photos, its margin (NaN if untried) and its score.

    Photos held out of an upload flatter, so a score on them can only count against a class.
    """
    count = None if photos is None else round(photos)
    facts = [] if count is None else [f"{count} distinct photo{'s' * (count != 1)}"]
    if rival and not margin >= _CLEAR_MARGIN:
        facts.append(f"close to {rival!r}")
    add = f"add about {max(_ENOUGH_PHOTOS + 2 - (count or 0), 5)} photos from other scenes"

    def verdict(state: ReadinessState, step: str = "") -> Readiness:
        reason = ", ".join(facts) or "no evidence yet"
        return Readiness(state=state, message=f"{reason}: {step}" if step else reason)

    if score:
        right = round(score.value * score.n)
        fails = score.value < _WEAK_ACCURACY and score.n - right >= _MISTAKES_THAT_TELL
        if fails or _decides(score):
            facts.insert(0, f"{right} of {score.n} checked photos right")
            if score.value >= _READY_ACCURACY:
                return verdict("ready")
            return verdict("weak" if fails else "unproven", add)
    if count is not None and count < _ENOUGH_PHOTOS:
        return verdict("weak" if margin < _NARROW_MARGIN else "unproven", add)
    if margin < _NARROW_MARGIN:
        return verdict("weak", "add photos that show the difference, or merge equal classes")
    if margin >= _CLEAR_MARGIN:
        facts.append("well apart from the other classes")
        return verdict("ready")
    return verdict("unproven", f"check it with {_ENOUGH_SCORED} test photos from another occasion")


def _decides(score: Accuracy | None) -> bool:
    return score is not None and score.source != "upload" and score.n >= _ENOUGH_SCORED


def never_answered(judged: Readiness, score: Accuracy | None, answers: int) -> Readiness:
    """Amends the verdict on a class that traffic never gets. Only a score then makes it ready."""
    fact = f"none of {answers:,} answers went to it"
    if judged.state == "ready" and not _decides(score):
        step = "if it is in the traffic, add photos taken as those are"
        return Readiness(state="unproven", message=f"{fact}: {step}")
    return judged.but(message=f"{fact}, {judged.message}")


def with_spot_checks(
    held_out: dict[int, Accuracy], spot_checks: Mapping[int, Accuracy]
) -> dict[int, Accuracy]:
    """Chooses each class's score: its spot checks, if they are enough or it has no other."""
    return {**spot_checks, **held_out, **{k: v for k, v in spot_checks.items() if _decides(v)}}


def class_scores(blobs: Blobs, breakdown: str | None) -> dict[int, Accuracy]:
    """Reads the accuracy of each class from an evaluation's breakdown."""
    classes = Breakdown.model_validate_json(blobs.get(breakdown)).classes if breakdown else []
    return {each.class_id: each.accuracy for each in classes}


def readiness_by_class(
    version: Version, support: Support | None, scores: Mapping[int, Accuracy]
) -> dict[int, Readiness]:
    """Judges each class of a version. `support` is its stored head's, and keys are class ids."""
    labels = {each.id: each.label for each in version.classes}
    if support is None:
        return {each: judge(None, math.nan, None, scores.get(each)) for each in labels}
    judged = {}
    # Of a merged class's rows, the one with the most photos comes last and stands for it.
    for row in support.photos.argsort(kind="stable").tolist():
        if (own := version.rows[row]) is not None:
            rival, margin = version.rows[support.rival[row]], float(support.margin[row])
            if rival is None or rival == own:  # the margin was to a class that is gone
                rival, margin = None, margin if margin >= _CLEAR_MARGIN else math.nan
            name = None if rival is None else labels[rival]
            judged[own] = judge(float(support.photos[row]), margin, name, scores.get(own))
    return judged
