"""Honest confidence: a temperature, and how far a class's own images lie from it."""

import numpy as np
from numpy.typing import NDArray

from everclass_core.inference.head import Floats, Indices, unit
from everclass_training.learning.heads.discriminant import mean_by_class

_COLDEST, _HOTTEST = 0.1, 10.0
_BISECTIONS = 12


def expected_accuracy(right: NDArray[np.bool_], from_uploads: NDArray[np.bool_]) -> float:
    """Laplace's rule, so that a few right answers promise no certainty.

    Photos held out of an upload nearly repeat those learned, so a mistake on one counts twice.
    """
    mistakes = (~right).sum() + (~right & from_uploads).sum()
    return float((right.sum() + 1) / (right.sum() + mistakes + 2))


def fit_temperature(logits: Floats, columns: Indices, accuracy: float) -> float:
    """The temperature at which the mean confidence is `accuracy`. `columns` are rows' classes.

    Likelihood would not do: held-out photos are often all right, and it then has no optimum.
    """
    shifted = logits - logits.max(axis=1, keepdims=True)
    winning = columns == columns[logits.argmax(axis=1)][:, None]
    low, high = _COLDEST, _HOTTEST
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        odds = np.exp(shifted / np.float32(middle))
        confidence = ((odds * winning).sum(axis=1) / odds.sum(axis=1)).mean()
        low, high = (middle, high) if confidence > accuracy else (low, middle)
    return round(float((low * high) ** 0.5), 3)


def own_cosines(points: Floats, targets: Indices) -> Floats:
    """Each point's cosine to the mean of the rest of its class. Lone points are left out."""
    counts = np.bincount(targets)
    sums = mean_by_class(points, targets, len(counts)) * counts[:, None].astype(np.float32)
    rest = sums[targets]
    rest -= points
    lengths = np.sqrt(np.einsum("nw,nw->n", rest, rest)).clip(min=1e-12)
    cosines: Floats = np.einsum("nw,nw->n", rest, points) / lengths
    return cosines[counts[targets] > 1]


def plain_fence(points: Floats, targets: Indices) -> float:
    """A fence below the training images' cosines to their class; −1 if they give no measure."""
    cosines = own_cosines(points, targets)
    if not len(cosines):
        return -1
    low, typical = np.quantile(cosines, [0.05, 0.5])
    # A burst of near-identical photos would fence out every later one. So the fence is also at
    # least half way down to the mean cosine between two classes.
    means = unit(mean_by_class(points, targets, classes := int(targets.max()) + 1))
    between = (np.square(means.sum(axis=0)).sum() - classes) / (classes * (classes - 1))
    return round(float(min(low - (typical - low), (typical + between) / 2)), 4)
