"""Linear discriminant analysis with equal priors: a head in closed form. It imports no torch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from everclass_core.head import Floats, Indices, LinearHead, unit


def mean_by_class(points: Floats, targets: Indices, classes: int) -> Floats:
    sums = np.zeros((classes, points.shape[1]))
    np.add.at(sums, targets, points)
    counts = np.bincount(targets, minlength=classes).clip(min=1)
    return np.asarray(sums / counts[:, None], np.float32)


@dataclass(frozen=True)
class Discriminant:
    """A layer on whitened points, where classes are round and points about unit length."""

    means: Floats
    centre: Floats
    whitening: Floats  # symmetric
    weight: Floats
    bias: Floats

    @classmethod
    def fit(
        cls, points: Floats, targets: Indices, classes: int, shrinkage: float, scale: float
    ) -> Self:
        """`points` have unit length. The layer is −scale·|x − mean|²/2, less what all share."""
        means = mean_by_class(points, targets, classes)
        residuals = (points - means[targets]).astype(np.float64)
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(points))
        # The floor keeps this defined when every class has one image.
        shrunk = (1 - shrinkage) * variances + shrinkage * max(variances.mean(), 1e-8)
        centre, whitening = means.mean(axis=0), (axes / np.sqrt(shrunk) @ axes.T).astype(np.float32)
        whitening /= max(np.linalg.norm((points - centre) @ whitening, axis=1).mean(), 1e-6)
        rows = (means - centre) @ whitening
        squares = np.square(rows).sum(axis=1)
        # Few classes sit close together after whitening; this gives their logits a usual size.
        scale /= max(float(squares.mean()), 1e-6)
        return cls(means, centre, whitening, scale * rows, -scale * squares / 2)

    def whiten(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.whitening

    def head(self) -> LinearHead:
        weight = self.weight @ self.whitening
        return LinearHead(weight, self.bias - weight @ self.centre, unit(self.means))
