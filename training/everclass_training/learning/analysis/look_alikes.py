"""Noticing a known class that is uploaded under a new name.

A classifier gives any image to some class, often with confidence, so its answers alone are no
evidence. The two classes' means must also lie together, by two measures.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everclass_core.inference.head import Floats, Indices, VersionHead
from everclass_training.learning.heads.discriminant import Discriminant

# `benchmarks/look_alikes.py --tuning` runs the trials on which these were chosen.
MIN_NEW_IMAGES = 4
MIN_KNOWN_IMAGES = 4
MAX_GAP_TO_SPREAD = 1.0  # the squared gap between the means, over the known class's variance
MAX_GAP_TO_OTHERS = 0.18  # and, after whitening, over the squared gap to the other classes
_SHRINKAGE = 0.3


@dataclass(frozen=True)
class LookAlike:
    position: int
    share: float  # of the new class's images, those that the live head gives to the known class


class LookAlikeSearch:
    """Finds the class of the live `head` that a new class looks like."""

    def __init__(self, head: VersionHead, points: Floats, targets: Indices) -> None:
        """Takes unit embeddings that stand for the head's classes. A target of −1 is none."""
        self._head, self._points, self._targets = head, points, targets

    def look_alike(self, points: Floats) -> LookAlike | None:
        """The known class that a new class's `points` seem to show, if there is one."""
        if len(points) < MIN_NEW_IMAGES:
            return None
        answers = self._head.best(points)
        position = int(np.bincount(answers).argmax())
        members = self._points[self._targets == position]
        if len(members) < MIN_KNOWN_IMAGES:
            return None
        if _gap(points, members) > MAX_GAP_TO_SPREAD * _variance(members):
            return None
        if not self._is_far_nearer_than_the_rest(points, members, position):
            return None
        return LookAlike(position, float((answers == position).mean()))

    def _is_far_nearer_than_the_rest(self, points: Floats, members: Floats, position: int) -> bool:
        """Against the geometric mean of two gaps: that to the next nearest class, since a new
        flavour lies about as close to each of its siblings; and the known class's usual one."""
        positions, fitted = self._discriminant
        if len(positions) < 2:
            return True
        new, known = fitted.whiten(points), fitted.whiten(members)
        others = fitted.whiten(fitted.means[positions != position])
        nearest = np.square(others - new.mean(axis=0)).sum(axis=1).min() - _variance(new) / len(new)
        usual = np.median(np.square(others - known.mean(axis=0)).sum(axis=1))
        return bool(_gap(new, known) <= MAX_GAP_TO_OTHERS * np.sqrt(max(nearest, 0) * usual))

    @cached_property
    def _discriminant(self) -> tuple[Indices, Discriminant]:
        """Fits the discriminant, which most uploads never need."""
        counted = self._targets >= 0
        positions, targets = np.unique(self._targets[counted], return_inverse=True)
        fitted = Discriminant.fit(self._points[counted], targets, len(positions), _SHRINKAGE, 1)
        return positions, fitted


def _variance(points: Floats) -> float:
    return float(points.var(axis=0, ddof=1).sum())


def _gap(one: Floats, other: Floats) -> float:
    """The squared distance between two means, less what the chance of sampling adds to it."""
    observed = float(np.square(one.mean(axis=0) - other.mean(axis=0)).sum())
    return observed - _variance(one) / len(one) - _variance(other) / len(other)
