"""Which labels the other images contradict."""

import numpy as np

from everclass_core.inference.head import Floats, Indices
from everclass_training.learning.heads.discriminant import Discriminant

MIN_CLASS_SIZE = 3  # fewer images cannot outvote one
_FOLDS = 5
_SHRINKAGE, _SCALE = 0.3, 20
_POINTS_AT_A_TIME = 4096


def contradictions(points: Floats, targets: Indices) -> tuple[Indices, Floats]:
    """For each point, the likeliest other class, and the log odds of that against its own.

    Each is judged by a discriminant that was fitted without it. `points` have unit length, and must
    not come from a backbone that was trained on these labels.
    """
    sizes = np.bincount(targets)
    folds = np.empty(len(targets), np.intp)
    folds[np.argsort(targets, kind="stable")] = np.arange(len(targets)) % _FOLDS
    folds[sizes[targets] < MIN_CLASS_SIZE] = -1  # these are always fitted to, and never judged
    rivals, margins = targets.copy(), np.full(len(targets), -np.inf, np.float32)
    for fold in np.unique(folds[folds >= 0]):
        rest = folds != fold
        head = Discriminant.fit(points[rest], targets[rest], len(sizes), _SHRINKAGE, _SCALE).head()
        (judged,) = np.nonzero(~rest)
        for part in np.array_split(judged, 1 + len(judged) // _POINTS_AT_A_TIME):
            logits, own = head.logits(points[part]), (np.arange(len(part)), targets[part])
            for_own = logits[own]
            logits[own] = -np.inf
            rivals[part], margins[part] = logits.argmax(axis=1), logits.max(axis=1) - for_own
    return rivals, margins
