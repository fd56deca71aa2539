"""Linear discriminant analysis with equal priors: a head in closed form. It imports no torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from everclass_core.inference.head import Floats, Indices, LinearHead, unit
from everclass_training.learning.heads.few_photos import distinct_photos, fair_rows, scarcity

_POINTS_AT_A_TIME = 2048
_POINTS_FOR_THE_LENGTH = 1024
_FOLDS = 3


def mean_by_class(points: Floats, targets: Indices, classes: int) -> Floats:
    counts = np.bincount(targets, minlength=classes)
    members = np.split(np.argsort(targets, kind="stable"), counts.cumsum()[:-1])
    sums = np.stack([points[each].sum(axis=0, dtype=np.float64) for each in members])
    return np.asarray(sums / counts.clip(min=1)[:, None], np.float32)


def folds(targets: Indices, among: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yields folds: the points to fit to, and those of `among` to try the fit on.

    No fold takes all of a class, so a class's only point is never tried.
    """
    among = among[np.bincount(targets)[targets[among]] > 1]
    among = among[np.argsort(targets[among], kind="stable")]
    for fold in range(min(_FOLDS, len(among))):
        tried = among[fold::_FOLDS]
        yield np.setdiff1d(np.arange(len(targets)), tried), tried


def _scatter(points: Floats, targets: Indices, means: Floats) -> NDArray[np.float64]:
    """Summed by parts, which need no second copy of the points and no float64 product."""
    total = np.zeros((points.shape[1], points.shape[1]))
    for start in range(0, len(points), _POINTS_AT_A_TIME):
        part = slice(start, start + _POINTS_AT_A_TIME)
        residuals = points[part] - means[targets[part]]
        total += residuals.T @ residuals
    return total


@dataclass(frozen=True)
class Sample:
    """Unit points with their classes, and what every fit to them needs, computed once."""

    points: Floats
    targets: Indices
    classes: int

    @cached_property
    def means(self) -> Floats:
        return mean_by_class(self.points, self.targets, self.classes)

    @cached_property
    def scatter(self) -> NDArray[np.float64]:
        return _scatter(self.points, self.targets, self.means)

    @cached_property
    def spectrum(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The variances within classes, and their axes."""
        return np.linalg.eigh(self.scatter / len(self.points))

    @cached_property
    def photos(self) -> Floats:
        return distinct_photos(self.points, self.targets, self.classes)

    def without(self, dropped: Indices) -> "Sample":
        """Updates only the classes that lose points. Each must keep one."""
        changed, kept = np.unique(self.targets[dropped]), np.ones(len(self.points), bool)
        kept[dropped] = False
        own = np.isin(self.targets, changed)
        before, after = (
            Sample(self.points[at], np.searchsorted(changed, self.targets[at]), len(changed))
            for at in (own, own & kept)
        )
        rest = Sample(self.points[kept], self.targets[kept], self.classes)
        means, photos = self.means.copy(), self.photos.copy()
        means[changed], photos[changed] = after.means, after.photos
        scatter = self.scatter - before.scatter + after.scatter
        vars(rest).update(means=means, photos=photos, scatter=scatter)
        return rest


@dataclass(frozen=True)
class Discriminant:
    """A layer on whitened points, where classes are round and points about unit length."""

    means: Floats
    centre: Floats
    whitening: Floats  # symmetric
    weight: Floats
    bias: Floats
    spread: float  # the squared distance that a later point is expected to have from its class

    @classmethod
    def fit(
        cls, points: Floats, targets: Indices, classes: int, shrinkage: float, scale: float
    ) -> Self:
        return cls.plain(Sample(points, targets, classes), shrinkage, scale)

    @classmethod
    def fit_fairly(
        cls, points: Floats, targets: Indices, classes: int, shrinkage: float, scale: float
    ) -> Self:
        return cls.fair(Sample(points, targets, classes), shrinkage, scale)

    @classmethod
    def plain(cls, sample: Sample, shrinkage: float, scale: float) -> Self:
        """The layer is −scale·|x − mean|²/2, less what all classes share."""
        points, classes, means = sample.points, sample.classes, sample.means
        variances, axes = sample.spectrum
        variances = variances.clip(min=0)  # of rounding
        # The floor keeps this defined when every class has one image.
        shrunk = (1 - shrinkage) * variances + shrinkage * max(variances.mean(), 1e-8)
        centre, whitening = means.mean(axis=0), (axes / np.sqrt(shrunk) @ axes.T).astype(np.float32)
        # The layer does not depend on this length, and whitening every point takes longest of all.
        some = points[:: math.ceil(len(points) / _POINTS_FOR_THE_LENGTH)]
        whitening /= (
            length := max(np.linalg.norm((some - centre) @ whitening, axis=1).mean(), 1e-6)
        )
        # Whitening flatters the points that it was fitted to. This is their leave-one-out spread.
        seen = (variances / shrunk).sum() / max(len(points) - classes, 1)
        spread = len(points) * seen / max(1 - (1 - shrinkage) * seen, 1e-3) / length**2
        rows = (means - centre) @ whitening
        squares = np.square(rows).sum(axis=1)
        # Few classes sit close together after whitening; this gives their logits a usual size.
        scale /= max(float(squares.mean()), 1e-6)
        return cls(means, centre, whitening, scale * rows, -scale * squares / 2, float(spread))

    @classmethod
    def fair(cls, sample: Sample, shrinkage: float, scale: float) -> Self:
        """As `plain`, without its bias against classes that have few photos."""
        plain, photos = cls.plain(sample, shrinkage, scale), sample.photos.clip(min=1)
        centre = np.average(plain.means, axis=0, weights=1 - 0.55 * scarcity(photos))
        rows, squares = fair_rows((plain.means - centre) @ plain.whitening, photos, plain.spread)
        scale /= max(float(np.square(rows).sum(axis=1).mean()), 1e-6)
        return replace(plain, centre=centre, weight=scale * rows, bias=-scale * squares / 2)

    def whiten(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.whitening

    def head(self) -> LinearHead:
        weight = self.weight @ self.whitening
        return LinearHead(weight, self.bias - weight @ self.centre, unit(self.means))
