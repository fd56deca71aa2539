"""What a class's mean is worth if it rests on few photos, or on near-identical ones."""

import numpy as np

from everclass_core.inference.head import Floats, Indices

PLENTY = 16
"""From so many distinct photos on, a class's mean is taken as it is."""
TOO_FEW_TO_TRAIN = 5
"""Training on so few photos learns their scenes by heart."""

# Chosen on the validation photos of groceries, signs and characters.
_GAIN = 0.35
_NOISE = 5
_SLACK = 0.15
_SAME_SCENE = 0.15  # of the usual squared distance between two photos of a class
_PHOTOS_COMPARED = 64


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

    The mean of a few photos holds their scenes as well as their class. It is therefore too long,
    which puts it far from every image, and it points a little aside. So it is cut towards the
    usual length, and what an image has in common with it counts for more. Both changes fade
    where `spread`, a photo's squared distance from its class, is small beside that length.
    """
    squares = np.square(means).sum(axis=1).clip(min=1e-12)
    usual = np.exp(np.average(np.log(squares), weights=photos))
    noise = np.minimum(_NOISE * spread / squares, 1)
    distrust = 1 - np.square((photos.clip(1, PLENTY) - 1) / (PLENTY - 1))
    cut = np.minimum(usual / squares, 1) ** (noise * distrust)
    gain = 1 + _GAIN * noise * scarcity(photos)
    return means * np.sqrt(cut * gain)[:, None], squares * cut
