"""Choosing exemplars: Rebuffi et al., iCaRL, Algorithm 4."""

import numpy as np

from everclass_core.inference.head import Floats, unit


def herd(embeddings: Floats, quota: int) -> list[int]:
    """Rows in an order such that each prefix has a mean close to the class's."""
    points = unit(embeddings).astype(np.float64)
    mean = points.mean(axis=0)
    lengths = (points**2).sum(axis=1)
    total = np.zeros_like(mean)
    chosen: list[int] = []
    for count in range(1, min(quota, len(points)) + 1):
        # |count·mean − total − x|², less the part that is the same for every x
        distances = lengths - 2 * points @ (count * mean - total)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
        total += points[chosen[-1]]
    return chosen
