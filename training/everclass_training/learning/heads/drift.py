"""Drift compensation: what the new top would give for images that it has not run on.

It imports no torch.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from everclass_core.inference.head import Floats, Indices, unit
from everclass_training.recipes.recipe import Recipe

_RIDGE = 0.3  # of the sample's mean squared spread; chosen on the grocery training photos


@dataclass
class Embeddings:
    """Embeddings by image key, under one top."""

    computed: dict[str, Floats] = field(default_factory=dict)
    carried: dict[str, Floats] = field(default_factory=dict)  # estimates, from an earlier top

    def __contains__(self, key: str) -> bool:
        return key in self.computed or key in self.carried

    def stacked(self, keys: Iterable[str]) -> Floats:
        computed, carried = self.computed, self.carried
        return np.array([computed[key] if key in computed else carried[key] for key in keys])

    def only(self, keys: Iterable[str]) -> "Embeddings":
        kept = Embeddings()
        for key in keys:
            if key in self.computed:
                kept.computed[key] = self.computed[key]
            elif key in self.carried:
                kept.carried[key] = self.carried[key]
        return kept


def choose_probes(recipe: Recipe, phases: int, images: int, trained: Indices) -> Indices:
    """Exemplars that the phase has not seen, to show how such images have moved."""
    others, limit = np.setdiff1d(np.arange(images), trained), recipe.increment.embed
    if limit == "all":
        return others
    return np.sort(np.random.default_rng([recipe.seed, phases, 1]).permutation(others)[:limit])


def carry_over(sample_before: Floats, sample_after: Floats, others_before: Floats) -> Floats:
    """Unit embeddings, moved as a linear map says that was fitted to how the sample moved.

    The map predicts the movement and not the result, so that it leaves alone whatever the sample
    says nothing about.
    """
    before, others = unit(sample_before), unit(others_before)
    movement = unit(sample_after) - before
    centre, mean_movement = before.mean(axis=0), movement.mean(axis=0)
    centred = (before - centre).astype(np.float64)
    scatter = centred.T @ centred
    ridge = _RIDGE * max(np.trace(scatter), 1e-6) / len(before)
    slopes = np.linalg.solve(
        scatter + ridge * np.eye(len(scatter)), centred.T @ (movement - mean_movement)
    )
    return unit(others + mean_movement + (others - centre) @ slopes.astype(np.float32))
