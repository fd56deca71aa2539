"""Finding groups of unlabelled images that resemble each other more than any known class.

Distances are cosine distances after whitening by the known classes' shared covariance, which plays
down what varies within a class, such as light and background.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from everclass_core.inference.head import Floats, Indices, unit
from everclass_training.learning.heads.calibration import own_cosines
from everclass_training.learning.heads.discriminant import Discriminant, Sample, mean_by_class

MAX_CANDIDATES = 4000  # clustering is quadratic

# Chosen on the grocery training and validation photos, and on digits.
_SHRINKAGE = 0.3
_UNUSUAL = 1.5  # times the median distance of a known image from its class
_LINK = 1.05  # two images belong together up to this times their distance from the nearest class
# That counts up to a limit, or all that is very new would be one group. Loose classes raise it.
_FAR, _FAR_FOR_LOOSE_CLASSES = 0.45, 2.7
_OTHER_CLASSES, _OTHERS_FAR = 5, 0.9
_HALF_SIZE = 3  # a group of this size gets half of its novelty
_NEW_BETWEEN_CLASSES, _NEW_UNFAMILIARITY = 0.57, 1.2


@dataclass(frozen=True)
class Cluster:
    members: Indices  # the most typical first
    novelty: float  # from 1 up, it is likely a new class
    nearest: int  # a class's position


class NoveltySearch:
    """Finds clusters of embeddings that lie far from every known class."""

    def __init__(self, points: Floats, targets: Indices) -> None:
        """Takes points of unit length, of which each class from 0 up has some."""
        classes = int(targets.max()) + 1
        self._discriminant = Discriminant.fit(points, targets, classes, _SHRINKAGE, scale=1)
        self._points = self._whiten(points)
        self._means = unit(mean_by_class(self._points, targets, classes))
        own = own_cosines(Sample(self._points, targets, classes))
        self._usual_distance = max(float(np.median(1 - own)) if len(own) else 0, 1e-6)

    def find_clusters(self, points: Floats, unfamiliarity: Floats, min_size: int) -> list[Cluster]:
        """The most novel first. `unfamiliarity` is 1 at the version's `plain_fence`."""
        whitened = self._whiten(points)
        distances = 1 - (whitened @ self._means.T).max(axis=1)
        farthest = np.argsort(-distances, kind="stable")[:MAX_CANDIDATES]
        candidates = farthest[distances[farthest] > min(_UNUSUAL * self._usual_distance, _FAR)]
        if len(candidates) < min_size:
            return []
        far = max(_FAR, _FAR_FOR_LOOSE_CLASSES * self._usual_distance)
        reach = np.sqrt(np.minimum(distances[candidates], far))
        relative = (1 - whitened[candidates] @ whitened[candidates].T).clip(min=0)
        relative /= reach[:, None] * reach
        tree = linkage(squareform(relative, checks=False), "average")
        numbers = fcluster(tree, _LINK, "distance")
        (large,) = np.nonzero(np.bincount(numbers) >= min_size)
        found = [
            self._describe(candidates[numbers == each], whitened, unfamiliarity) for each in large
        ]
        return sorted(found, key=lambda cluster: -cluster.novelty)

    def _describe(self, members: Indices, whitened: Floats, unfamiliarity: Floats) -> Cluster:
        """A known class in a new scene is far from its images, but farther still from the next
        classes. A new class is about as far from all of them. With few classes that says little,
        so a group of plainly unknown images is new too."""
        points = whitened[members]
        to_classes = (1 - points @ self._means.T).mean(axis=0)
        to_images = (1 - (points @ self._points.T).max(axis=1)).mean()
        to_others = min(np.sort(to_classes)[1 : 1 + _OTHER_CLASSES].mean(), _OTHERS_FAR)
        between = to_images / max(to_others, 1e-6) / _NEW_BETWEEN_CLASSES
        unknown = np.median(unfamiliarity[members]) / _NEW_UNFAMILIARITY
        weight = len(members) / (len(members) + _HALF_SIZE)
        return Cluster(
            members=members[np.argsort(-points @ points.mean(axis=0), kind="stable")],
            novelty=float(weight * max(between, unknown)),
            nearest=int(to_classes.argmin()),
        )

    def _whiten(self, points: Floats) -> Floats:
        return unit(self._discriminant.whiten(points))
