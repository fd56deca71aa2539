"""What photos from another occasion would get. It imports no torch.

A photo that is held out of an upload has near twins among the learned ones, and so flatters. Each
class is therefore cut in two, along the direction in which its photos differ most, and a photo is
tried on a head that is fitted without its own half.
"""

import numpy as np
from numpy.typing import NDArray

from everclass_core.inference.head import Floats, Indices, VersionHead
from everclass_training.learning.heads.calibration import fit_confidence
from everclass_training.learning.heads.discriminant import Discriminant, Sample
from everclass_training.recipes.recipe import HeadSpec


def confidence_for(
    head: VersionHead,
    held_out: Sample,
    uploaded: NDArray[np.bool_],
    learned: Sample,
    spec: HeadSpec,
) -> tuple[float, float]:
    """Fits a temperature and a floor. Test images count as they are, unlike `uploaded` ones."""
    logits = head.layer.logits(held_out.points)
    if uploaded.any():
        own = Sample(held_out.points[uploaded], held_out.targets[uploaded], held_out.classes)
        logits[uploaded] = on_another_occasion(logits[uploaded], head.columns, own, learned, spec)
    return fit_confidence(logits, head.columns, held_out.targets)


def halves(points: Floats, targets: Indices, classes: Indices) -> Indices:
    """0 or 1 for each point of `classes`, and −1 for the others."""
    sides = np.full(len(points), -1)
    for each in classes:
        centred = points[own := np.flatnonzero(targets == each)]
        centred = centred - centred.mean(axis=0)
        along = centred[np.square(centred).sum(axis=1).argmax()]
        for _ in range(8):  # power iteration
            along = centred.T @ (centred @ along)
            along /= max(np.linalg.norm(along), 1e-12)
        sides[own] = (centred @ along).argsort().argsort() * 2 // len(own)
    return sides


def on_another_occasion(
    logits: Floats, columns: Indices, held_out: Sample, learned: Sample, spec: HeadSpec
) -> Floats:
    """Moves any head's `logits` as a discriminant's move. `columns` are its rows' classes."""

    def discriminant(sample: Sample) -> Floats:
        head = Discriminant.fair(sample, spec.shrinkage, spec.scale).head()
        return head.logits(held_out.points)[:, columns]

    (own,) = np.nonzero(np.isin(learned.targets, held_out.targets))
    targets = np.concatenate([learned.targets[own], held_out.targets])
    points = np.concatenate([learned.points[own], held_out.points])
    own_sides, sides = np.split(halves(points, targets, np.unique(targets)), [len(own)])
    whole, moved = discriminant(learned), logits.copy()
    scale = logits.std(axis=1).mean() / max(whole.std(axis=1).mean(), 1e-12)
    for side in np.unique(sides):
        remain = np.isin(learned.targets[own], learned.targets[own[own_sides != side]])
        if len(dropped := own[(own_sides == side) & remain]):
            change = discriminant(learned.without(dropped)) - whole
            moved[sides == side] += scale * change[sides == side]
    return moved
