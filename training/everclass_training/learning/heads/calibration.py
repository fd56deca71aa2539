"""Honest confidence: a temperature and a floor, and how far a class's own images lie from it."""

import numpy as np

from everclass_core.inference.head import Floats, Indices, unit
from everclass_training.learning.heads.discriminant import Sample

_COLDEST, _HOTTEST = 0.1, 10.0
_BISECTIONS = 12
_PRECISION = 0.98  # the mean confidence of the accepted answers


def fit_confidence(logits: Floats, columns: Indices, truth: Indices) -> tuple[float, float]:
    """The likeliest temperature, and the confidence from which its answers are safe to accept.

    `columns` are the rows' classes. As in Platt's method, half an imagined mistake keeps a few
    right answers from promising certainty.
    """
    shifted, is_own = logits - logits.max(axis=1, keepdims=True), columns == truth[:, None]
    own, rival = (np.where(mask, shifted, -np.inf).max(axis=1) for mask in (is_own, ~is_own))
    doubt = 0.5 / (len(truth) + 1)
    observed, low, high = ((1 - doubt) * own + doubt * rival).mean(), _COLDEST, _HOTTEST
    for _ in range(_BISECTIONS):
        temperature = (low * high) ** 0.5
        odds = np.exp(shifted / np.float32(temperature))
        odds /= odds.sum(axis=1, keepdims=True)
        # What a merged class's rows give each other is no mistake.
        expected = (odds * np.where(is_own, own[:, None], shifted)).sum(axis=1).mean()
        low, high = (temperature, high) if expected > observed else (low, temperature)
    winning = columns == columns[logits.argmax(axis=1)][:, None]
    confidences = -np.sort(-(odds * winning).sum(axis=1))
    wanted = min(_PRECISION, 1 - 1.5 * doubt)  # few images alone are no reason to accept fewer
    unsafe = confidences[confidences.cumsum() < wanted * np.arange(1, len(truth) + 1)]
    return round(temperature, 3), round(float(unsafe.max(initial=0)), 3)


def own_cosines(sample: Sample) -> Floats:
    """Each point's cosine to the mean of the rest of its class. Lone points are left out."""
    points, targets = sample.points, sample.targets
    counts = np.bincount(targets, minlength=sample.classes)
    rest = (sample.means * counts[:, None].astype(np.float32))[targets]
    rest -= points
    lengths = np.sqrt(np.einsum("nw,nw->n", rest, rest)).clip(min=1e-12)
    cosines: Floats = np.einsum("nw,nw->n", rest, points) / lengths
    return cosines[counts[targets] > 1]


def plain_fence(sample: Sample) -> float:
    """A fence below the training images' cosines to their class; −1 if they give no measure."""
    cosines = own_cosines(sample)
    if not len(cosines):
        return -1
    low, typical = np.quantile(cosines, [0.05, 0.5])
    # A burst of near-identical photos would fence out every later one. So the fence is also at
    # least half way down to the mean cosine between two classes.
    means, classes = unit(sample.means), sample.classes
    between = (np.square(means.sum(axis=0)).sum() - classes) / (classes * (classes - 1))
    return round(float(min(low - (typical - low), (typical + between) / 2)), 4)
