"""Noticing a known class that is uploaded under a new name."""

from dataclasses import dataclass

import numpy as np

from everclass_core.head import Floats, Indices, VersionHead, unit
from everclass_training.learning.calibration import own_cosines

# Chosen on the grocery validation photos.
MIN_CONFIDENCE = 0.8  # times the median on the known class's own images
MAX_DISTANCE = 2.5  # likewise
MIN_SHARE = 0.6


@dataclass(frozen=True)
class LookAlike:
    position: int
    share: float


def find_look_alike(
    head: VersionHead, points: Floats, known_points: Floats, known_targets: Indices
) -> LookAlike | None:
    """Whether the live `head` takes a new class's `points` for a class that it knows.

    A classifier gives any image to some class, so the image must also lie about as close to that
    class as its own images do.
    """
    probabilities = head.probabilities(points)
    position = int(np.bincount(probabilities.argmax(axis=1)).argmax())
    members = known_points[known_targets == position]
    if len(members) < 2:
        return None
    cosines = own_cosines(members, np.zeros(len(members), np.intp))
    close = 1 - points @ unit(members.mean(axis=0)) <= MAX_DISTANCE * np.median(1 - cosines)
    usual_confidence = np.median(head.probabilities(members)[:, position])
    share = float((close & (probabilities[:, position] > MIN_CONFIDENCE * usual_confidence)).mean())
    return LookAlike(position, share) if share >= MIN_SHARE else None
