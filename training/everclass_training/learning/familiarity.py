"""How well an image fits a known class, and from where it is unknown. It imports no torch."""

import numpy as np

from everclass_core.head import Floats, Indices, Whitened, unit
from everclass_training.learning.calibration import plain_fence
from everclass_training.learning.discriminant import Discriminant, folds

# Chosen on the grocery training and validation photos, with 2 to 41 classes of 3 to 20 photos.
_MIN_SHRINKAGE = 0.02
_IMAGES_WEIGHT = 20  # against the width: the fewer images, the less their covariance is trusted
_SHARE_OF_TYPICAL = 0.4

_ENOUGH_COSINES = 300


def fit_whitened(points: Floats, targets: Indices, classes: int) -> Whitened:
    """`points` have unit length."""
    count, width = points.shape
    shrinkage = max(_MIN_SHRINKAGE, width / (width + _IMAGES_WEIGHT * count))
    fitted = Discriminant.fit(points, targets, classes, shrinkage, scale=1)
    return Whitened(fitted.centre, fitted.whitening, unit(fitted.whiten(fitted.means)))


def unknown_threshold(points: Floats, targets: Indices, classes: int) -> float:
    """A fence well below the images' cosines to their own class; −1 if they give no measure.

    Whitening flatters the images that it was fitted to, so each is measured by a fit without it.
    """
    cosines: list[float] = []
    for kept, tried in folds(targets, np.arange(len(targets))):
        whitened = fit_whitened(points[kept], targets[kept], classes)
        cosines += whitened.cosines(points[tried])[np.arange(len(tried)), targets[tried]].tolist()
        if len(cosines) >= _ENOUGH_COSINES:
            break
    if not cosines:
        return -1
    low, typical = np.quantile(cosines, [0.05, 0.5])
    # Later photos differ more than those of one upload do. Loose classes need more room still.
    whitened_fence = min(_SHARE_OF_TYPICAL * typical, low - (typical - low) / 2)
    return round(float(min(whitened_fence, plain_fence(points, targets))), 4)
