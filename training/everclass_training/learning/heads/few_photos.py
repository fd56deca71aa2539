"""What a class's mean is worth if it rests on few photos, or on near-identical ones."""

import numpy as np
from numpy.typing import NDArray

from everclass_core.inference.head import Floats, Indices

PLENTY = 16
"""From so many distinct photos on, a class gets no help against the others."""
TOO_FEW_TO_TRAIN = 5
"""Training on so few photos learns their scenes by heart."""

# Chosen on the validation photos of groceries, signs and characters.
_GAIN = 0.45
_CLASSES_FOR_THE_GAIN = 40  # among fewer, it takes more from each of the others
_MAX_STRETCH = 2  # of a squared length
_OPPOSITE = -0.15  # the cosine between the ways from a grade to its two neighbours
_NOISE = 5
_SLACK = 0.15
_SAME_SCENE = 0.15  # of the usual squared distance between two photos of a class
_PHOTOS_COMPARED = 64
_CLASSES_AT_A_TIME = 1024


def distinct_photos(points: Floats, targets: Indices, classes: int) -> Floats:
    """Counts each class's photos, up to 64, with near-identical ones counted as one."""
    counts = np.bincount(targets, minlength=classes)
    members = np.split(np.argsort(targets, kind="stable"), counts.cumsum()[:-1])
    samples = (points[each[:: len(each) // _PHOTOS_COMPARED + 1]] for each in members)
    distances = [(2 - 2 * own @ own.T) * (1 - np.eye(len(own), dtype="f4")) for own in samples]
    spreads = [each.sum() / (each.size - len(each)) for each in distances if len(each) > 1]
    near = max(_SAME_SCENE * float(np.median(spreads or [0])), 1e-6)
    return np.array([(1 / (each < near).sum(axis=1)).sum() for each in distances], np.float32)


def scarcity(photos: Floats) -> Floats:
    """How far off a mean may be: 1 for one photo, falling to 0 for plenty."""
    root = PLENTY**-0.5
    return np.asarray((photos.clip(1, PLENTY) ** -0.5 - root) / (1 - root), np.float32)


def slack(photos: Floats, scale: float) -> Floats:
    """By how much a class's logit may still be too low, in a head whose logits are of `scale`."""
    return np.asarray(_SLACK * scale * scarcity(photos), np.float32)


def fair_rows(means: Floats, photos: Floats, spread: float) -> tuple[Floats, Floats]:
    """A nearest-mean layer's rows and squared lengths, from centred and whitened means.

    A mean holds its photos' scenes as well as their class, and the more so the fewer they are. Its
    length then says little, and a long one is far from every image of another scene. So all are
    brought towards the usual length. The mean of a few photos also points a little aside, so what
    an image has in common with it counts for more. Both changes fade where `spread`, a photo's
    squared distance from its class, is small beside that length.

    Among grades of one thing, length is what tells classes apart. There a mean is only forgiven the
    error that it is expected to have.
    """
    squares, errors = np.square(means).sum(axis=1).clip(min=1e-12), spread / photos
    usual = np.exp(np.average(np.log(squares), weights=photos))
    graded = _are_grades(means, np.where(photos >= 2, errors, 0))  # one photo cannot tell
    noise = ~graded * np.minimum(_NOISE * spread / squares, 1)
    stretch = np.minimum(usual / squares, _MAX_STRETCH) ** noise
    most = _GAIN * min(len(means) / _CLASSES_FOR_THE_GAIN, 1) ** 0.5
    gain = 1 + most * noise * scarcity(photos)
    return means * np.sqrt(stretch * gain)[:, None], squares * stretch - graded * errors


def _are_grades(means: Floats, errors: Floats) -> NDArray[np.bool_]:
    """Marks each class that lies between its two nearest ones, and those two."""
    graded, squares = np.zeros(len(means), bool), np.square(means).sum(axis=1)
    if len(means) < 3:
        return graded
    for start in range(0, len(means), _CLASSES_AT_A_TIME):
        own = np.arange(start, min(start + _CLASSES_AT_A_TIME, len(means)))
        distances = squares - 2 * means[own] @ means.T
        distances[own - start, own] = np.inf
        sides = distances.argpartition(1, axis=1)[:, :2]
        one, other = (means[each] - means[own] for each in sides.T)
        # Both ways start at the same mean, whose error makes them seem alike.
        product = (one * other).sum(axis=1) - errors[own]
        lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
        between = product < _OPPOSITE * lengths
        graded[own[between]] = graded[sides[between]] = True
    return graded
