"""A recipe as it is stored and sent: tables for both devices, of which each phase takes its own.

The worker that starts a model is not always the one that trains it. This imports no torch.
"""

from typing import Any

from everclass_core.records import Base
from everclass_training.learning.recipes import Recipe, load_recipe

Tables = dict[str, Any]

# Bases from before `Base.tables` hold only one device's values. These are the ones in which the
# built-in recipes of that time differed.
_FORMER_NAMES = ("default", "fast", "small")
_FORMER_CPU: Tables = {
    "schedule": {"first_epochs": 5, "later_epochs": 3},
    "augmentation": {"token_share": 0.4, "crop": "none", "min_crop_area": 0.08},
}
_FORMER_CUDA: Tables = {
    "schedule": {"first_epochs": 12, "later_epochs": 6},
    "augmentation": {"token_share": 0.6, "crop": "resized", "min_crop_area": 0.5},
}


def tables_for_both(source: str | Tables) -> Tables:
    """Complete, so that they outlive the recipe's file and a change of the built-in recipes."""
    on_cpu, on_cuda = (load_recipe(source, cuda=cuda).model_dump() for cuda in (False, True))
    return on_cpu | {"extends": None, "cuda": on_cuda}


def stored_tables(base: Base) -> Tables:
    if base.tables:
        return base.tables
    on_cpu, on_cuda = (_with(base.recipe, values) for values in (_FORMER_CPU, _FORMER_CUDA))
    if base.recipe.get("name") in _FORMER_NAMES and base.recipe in (on_cpu, on_cuda):
        return on_cpu | {"extends": None, "cuda": on_cuda}
    return base.recipe


def recipe_for_phase(tables: Tables, parent: Base, *, cuda: bool) -> Recipe:
    """The backbone stays the parent's, since its weights and embeddings are of that split."""
    recipe = load_recipe(tables | {"extends": None}, cuda=cuda)
    return Recipe.model_validate(recipe.model_dump() | {"backbone": parent.recipe["backbone"]})


def _with(recipe: Tables, values: Tables) -> Tables:
    return recipe | {table: recipe.get(table, {}) | keys for table, keys in values.items()}
