"""Whether a candidate may replace the live version."""

import math
from collections.abc import Sequence

from everclass_training.learning.recipes import Precision

# Between unit embeddings: cosines of 0.9998, 0.9988 and 0.97.
MAX_EXPORT_ERROR: dict[Precision, float] = {"float32": 0.02, "float16": 0.05, "int8": 0.25}
_STANDARD_ERRORS = 2


def export_fault(export_error: float, precision: Precision = "float32") -> str | None:
    if export_error <= MAX_EXPORT_ERROR[precision]:
        return None
    advice = (
        "choose another backbone, or the versions of torch and ONNX Runtime that are pinned"
        if precision == "float32"
        else f'{precision} does not suit this backbone, so rebuild with precision = "float32"'
    )
    difference = f"embeddings differ by {export_error:.3f}"
    return f"The ONNX export disagrees with torch ({difference}): {advice}."


def accuracy_fault(
    live_right: Sequence[bool],
    candidate_right: Sequence[bool],
    max_forgetting: float,
    *,
    same_classes: bool,
) -> str | None:
    """Both models' results on the live version's held-out images; `max_forgetting` in points."""
    pairs = list(zip(live_right, candidate_right, strict=True))
    lost, gained = pairs.count((True, False)), pairs.count((False, True))
    # As in McNemar's test, only images on which the two differ carry noise.
    noise = _STANDARD_ERRORS * math.sqrt(lost + gained)
    allowed = 0 if same_classes else len(pairs) * max_forgetting / 100
    if lost - gained <= allowed + noise:
        return None
    limit = (
        "with no class added" if same_classes else f"over the limit of {max_forgetting:g} points"
    )
    return (
        f"Accuracy on the live classes fell from {sum(live_right) / len(pairs):.1%} to "
        f"{sum(candidate_right) / len(pairs):.1%} on {len(pairs)} held-out images, {limit}. "
        "Check the batch's labels and upload it again, or promote this version by hand."
    )
