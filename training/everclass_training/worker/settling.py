"""Deciding what a worker's recipe means for the stored model. This imports no torch."""

from everclass_core.blobs.files import digest_of
from everclass_core.errors import Conflict
from everclass_core.index.upgrades import stored_tables
from everclass_core.records.versions import Base
from everclass_training.recipes.recipe import Recipe, load_recipe
from everclass_training.recipes.tables import tables_for_both
from everclass_training.worker.child.messages import StartRequest, StartResult


def settle(request: StartRequest, *, cuda: bool) -> StartResult | None:
    """Answers from what is stored, or gives None if a backbone must be exported first."""
    if request.recipe is None and request.present:
        return StartResult(recipe=stored_tables(request.present), start=None)
    source = request.recipe or "default"
    recipe = load_recipe(source, cuda=cuda)
    if request.present and request.in_use:
        present = Recipe.model_validate(request.present.recipe)
        # State learned on a CPU may move to a GPU and back, although the recipe splits differently.
        backbones = [load_recipe(source, cuda=each).backbone.as_exported for each in (False, True)]
        if present.backbone.as_exported in backbones and present.frozen == recipe.frozen:
            return StartResult(recipe=tables_for_both(source), start=None)
        raise Conflict(
            "other_backbone",
            f"The stored model has the backbone {_describe(present)}, but the recipe {source} has "
            f"{_describe(recipe)}: start without a recipe, then run `everclass rebuild --recipe "
            f"{source}`.",
        )
    for start in request.starts:
        stored = Recipe.model_validate(start.recipe)
        if (stored.backbone.as_exported, stored.seed) == (recipe.backbone.as_exported, recipe.seed):
            return start_on(start, recipe, request)
    return None


def start_on(exported: Base, recipe: Recipe, request: StartRequest) -> StartResult:
    """Makes an exported backbone the start of the request's recipe."""
    tables = tables_for_both(request.recipe or "default")
    origin = digest_of(recipe.model_dump_json().encode())
    start = exported.but(
        recipe=recipe.model_dump(), tables=tables, origin=origin, frozen=recipe.frozen
    )
    return StartResult(recipe=tables, start=start)


def _describe(recipe: Recipe) -> str:
    details = recipe.backbone.model_dump(exclude={"name"}) | {"frozen": recipe.frozen}
    given = ", ".join(f"{key} {value}" for key, value in details.items() if value)
    return f"{recipe.backbone.name} ({given})"
