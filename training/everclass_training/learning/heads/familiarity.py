"""How well an image fits a known class, and from where it is unknown. It imports no torch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from everclass_core.inference.head import Floats, Indices, Whitened, unit
from everclass_training.learning.heads.discriminant import Discriminant, Sample, folds

# Chosen on the grocery training and validation photos, with 2 to 41 classes of 3 to 20 photos.
_MIN_SHRINKAGE = 0.02
_IMAGES_WEIGHT = 20  # against the width: the fewer images, the less their covariance is trusted
_SHARE_OF_TYPICAL = 0.4

_ENOUGH_COSINES = 300


def fit_whitened(sample: Sample) -> Whitened:
    count, width = sample.points.shape
    shrinkage = max(_MIN_SHRINKAGE, width / (width + _IMAGES_WEIGHT * count))
    fitted = Discriminant.plain(sample, shrinkage, scale=1)
    return Whitened(fitted.centre, fitted.whitening, unit(fitted.whiten(fitted.means)))


@dataclass(frozen=True)
class Trials:
    """Whitened cosines of some of the images, each measured by a fit without it.

    Whitening flatters the images that it was fitted to.
    """

    targets: Indices
    own: Floats  # to the image's class
    other: Floats  # to the nearest other class

    @classmethod
    def run(cls, sample: Sample) -> Self:
        points, targets = sample.points, sample.targets
        parts = [(targets[:0], points[:0, 0], points[:0, 0])]
        for kept, tried in folds(targets, np.arange(len(targets))):
            whitened = fit_whitened(Sample(points[kept], targets[kept], sample.classes))
            cosines = whitened.cosines(points[tried])
            own = cosines[at := (np.arange(len(tried)), targets[tried])]
            cosines[at] = -1
            parts.append((targets[tried], own, cosines.max(axis=1)))
            if sum(len(part[0]) for part in parts) >= _ENOUGH_COSINES:
                break
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def fence(self) -> float:
        """Well below the images' cosines to their own class; −1 if they give no measure."""
        if not len(self.own):
            return -1
        low, typical = np.quantile(self.own, [0.05, 0.5])
        # Later photos differ more than those of one upload do. Loose classes need more room still.
        return float(min(_SHARE_OF_TYPICAL * typical, low - (typical - low) / 2))

    def margins(self, classes: int) -> Floats:
        """Each class's mean lead, in standard deviations of a lead; NaN if it was not tried."""
        leads, counts = self.own - self.other, np.bincount(self.targets, minlength=classes)
        means = np.bincount(self.targets, leads, classes) / np.where(counts, counts, np.nan)
        freedom = len(leads) - np.count_nonzero(counts)
        variance = np.square(leads - means[self.targets]).sum() / freedom if freedom else np.nan
        return np.asarray(means / np.sqrt(variance + 1e-12), np.float32)
