"""A recipe as it is stored and sent: tables for both devices, of which each phase takes its own.

The worker that starts a model is not always the one that trains it. This imports no torch.
"""

from typing import Any

from everclass_core.records.versions import Base
from everclass_training.recipes.recipe import Recipe, load_recipe

Tables = dict[str, Any]


def tables_for_both(source: str | Tables) -> Tables:
    """Spells a recipe out, so that it outlives its file and a change of the built-in recipes."""
    on_cpu, on_cuda = (load_recipe(source, cuda=cuda).model_dump() for cuda in (False, True))
    return on_cpu | {"extends": None, "cuda": on_cuda}


def recipe_for_phase(tables: Tables, parent: Base, *, cuda: bool) -> Recipe:
    """Takes this device's tables, with the parent's backbone, whose split its weights have."""
    recipe = load_recipe(tables | {"extends": None}, cuda=cuda)
    return Recipe.model_validate(recipe.model_dump() | {"backbone": parent.recipe["backbone"]})
