"""Tells a batch with swapped labels from one that corrects the model. It imports no torch.

Both contradict the model. But a photo that the model gets wrong lies near the border between two
classes or far from both, while a photo under another's label lies among that class's own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from everclass_core.inference.head import Floats, Indices, unit
from everclass_training.learning.heads.discriminant import Discriminant

MIN_KNOWN = 5  # a class with fewer photos is too vague to be contradicted, or to be suggested
_MIN_PHOTOS = 4
_MIN_SHARE = 0.1  # of all photos under their labels; fewer do little harm, and become suspects
# A photo's depth is the log of how much nearer it is to another class than to its label's.
# A group of n is damning if it has on average _DEPTH + _NOISE / sqrt(n) of the depth of the other
# class's own photos. The model's mistakes have about 0.1.
_DEPTH, _NOISE = 0.15, 0.15
_CLEAR = 0.3  # the depth from which one photo speaks for itself
_SHRINKAGE, _NEIGHBOURS, _SAMPLE = 0.3, 3, 10
_POINTS_AT_A_TIME = 1024


class LabelledPoints(NamedTuple):
    points: Floats  # of unit length
    classes: Indices

    def take(self, positions: Sequence[int] | Indices) -> "LabelledPoints":
        return LabelledPoints(self.points[positions], self.classes[positions])


@dataclass(frozen=True)
class Swap:
    given: int
    suggested: int
    members: Indices  # positions among the sent points, the clearest case first


@dataclass(frozen=True)
class LabelCheck:
    swaps: list[Swap]
    doubted: Indices  # the sent points that look like another class, the clearest case first


class KnownPhotos:
    """The photos whose labels are trusted, of two classes or more."""

    def __init__(self, known: LabelledPoints) -> None:
        self._classes, targets = np.unique(known.classes, return_inverse=True)
        self._sizes = np.bincount(targets)
        self._space = Discriminant.fit(known.points, targets, len(self._sizes), _SHRINKAGE, 1)
        self._means = unit(self._space.whiten(self._space.means))
        points = unit(self._space.whiten(known.points))
        self._members = np.split(points[np.argsort(targets)], self._sizes.cumsum()[:-1])
        self._typical: dict[int, Floats] = {}

    def check(self, sent: LabelledPoints, earlier: LabelledPoints | None = None) -> LabelCheck:
        """Checks a batch's labels. `earlier` batches' doubted photos add to the evidence."""
        count, both = len(sent.classes), [sent, earlier] if earlier else [sent]
        given = np.searchsorted(self._classes, np.concatenate([each.classes for each in both]))
        points = unit(self._space.whiten(np.concatenate([each.points for each in both])))
        parts = np.array_split(points, 1 + len(points) // _POINTS_AT_A_TIME)
        distances = np.concatenate([self._distances(part) for part in parts])
        best = distances.argmin(axis=1)
        depths = distances[np.arange(len(given)), given] - distances.min(axis=1)
        shares = self._shares(depths, given, best)
        order = np.argsort(-depths[:count], kind="stable")
        doubted, swaps = order[depths[order] > 0], []

        damned = np.zeros(len(given), bool)
        for group, total in self._groups(given, best, doubted):
            enough = len(group) >= max(_MIN_PHOTOS, _MIN_SHARE * total)
            if enough and shares[group].mean() > _DEPTH + _NOISE / np.sqrt(len(group)):
                damned[group] = True
        if damned.any():
            suggested = np.where(damned | (depths > _CLEAR), best, given)[:count]
            suggested = _by_folder(given[:count], suggested, distances[:count])
            moved = order[suggested[order] != given[order]]
            for label, other in dict.fromkeys(zip(given[moved], suggested[moved], strict=True)):
                members = moved[(given[moved] == label) & (suggested[moved] == other)]
                swaps.append(Swap(int(self._classes[label]), int(self._classes[other]), members))
        return LabelCheck(sorted(swaps, key=lambda each: -len(each.members)), doubted)

    def _distances(self, whitened: Floats) -> Floats:
        """Log distances to each class: half from its mean, and half from its nearest photos."""
        nearest = [
            np.sort(whitened @ own.T)[:, -_NEIGHBOURS:].mean(axis=1) for own in self._members
        ]
        cosines = whitened @ self._means.T, np.stack(nearest, axis=1)
        return np.asarray(sum(np.log(np.maximum(1 - each, 1e-4)) for each in cosines) / 2)

    def _shares(self, depths: Floats, given: Indices, best: Indices) -> Floats:
        """Each depth as a share of that which the other class's own photos would have."""
        shares = depths.copy()
        for other in np.unique(best[depths > 0]):
            if other not in self._typical:
                distances = self._distances(self._members[other][:_SAMPLE]).mean(axis=0)
                self._typical[other] = np.maximum(distances - distances[other], 1)
            shares[best == other] /= self._typical[other][given[best == other]]
        return shares

    def _groups(
        self, given: Indices, best: Indices, doubted: Indices
    ) -> Iterator[tuple[Indices, int]]:
        """The contradicted photos of the batch, of each label, and of each pair of classes.

        With each group comes the number of photos among which it could do harm.
        """
        yield doubted, len(given)
        for label in np.unique(given[doubted]):
            total = self._sizes[label] + np.sum(given == label)
            (group,) = np.nonzero((given == label) & (best != label))
            yield group, total
            for other in np.unique(best[np.intersect1d(group, doubted)]):
                pair = (given == label) & (best == other) | (given == other) & (best == label)
                yield group[best[group] == other], total
                yield np.flatnonzero(pair), total


def _by_folder(given: Indices, suggested: Indices, distances: Floats) -> Indices:
    """Sends a likely misnamed folder's photos to one class, unless they are clearly of another.

    A folder is likely misnamed where most of its photos look like other classes.
    """
    suggested = suggested.copy()
    for label in np.unique(given):
        (folder,) = np.nonzero(given == label)
        own = distances[folder]
        if np.mean(own.argmin(axis=1) != label) > 0.5:
            likeliest = own.mean(axis=0).argmin()
            suggested[folder[own[:, likeliest] - own.min(axis=1) < _CLEAR]] = likeliest
    return suggested
