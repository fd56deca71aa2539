"""A worker's start: settle the recipe, and export base 0 if there is none for its backbone."""

import safetensors.torch

from everclass_core.blobs import Blobs
from everclass_core.errors import Conflict
from everclass_core.records import Base
from everclass_core.settings import Settings
from everclass_training.learning.checkpoint import tensors_of
from everclass_training.learning.device import choose_device
from everclass_training.learning.learner import Learner
from everclass_training.learning.recipes import BackboneSpec, Recipe, load_recipe
from everclass_training.worker.export import export_top, export_trunk
from everclass_training.worker.messages import StartRequest, StartResult


def run_start(request: StartRequest, settings: Settings) -> StartResult:
    device = choose_device(settings.device)
    stored = Recipe.model_validate(request.stored.recipe) if request.stored else None
    if settings.recipe is None and stored:
        return StartResult(recipe=stored.model_dump(), new_start=None)

    source = settings.recipe or "default"
    recipe = load_recipe(source, cuda=device.type == "cuda")
    # State learned on a CPU may move to a GPU and back, although the recipe splits differently.
    backbones = [load_recipe(source, cuda=cuda).backbone for cuda in (False, True)]
    if stored and stored.backbone in backbones:
        return StartResult(recipe=recipe.model_dump(), new_start=None)
    if stored and request.stored and request.stored.phases:
        raise Conflict(
            "other_backbone",
            f"The stored model has the backbone {_describe(stored.backbone)}, but the recipe "
            f"{source} has {_describe(recipe.backbone)}: start without a recipe to keep the model, "
            "or rebuild it by uploading the images to a new data folder or namespace.",
        )

    learner, blobs = Learner.start(recipe, device), Blobs(settings)
    base = Base(
        recipe=recipe.model_dump(),
        image_size=recipe.backbone.image_size,
        trunk_weights=blobs.put(safetensors.torch.save(tensors_of(learner.backbone.trunk))),
        trunk_onnx=blobs.put(export_trunk(learner.backbone)),
        learner_weights=blobs.put(safetensors.torch.save(learner.tensors())),
        top_onnx=blobs.put(export_top(learner.backbone)),
    )
    return StartResult(recipe=recipe.model_dump(), new_start=base)


def _describe(spec: BackboneSpec) -> str:
    details = spec.model_dump(exclude={"name"})
    return f"{spec.name} ({', '.join(f'{key} {value}' for key, value in details.items() if value)})"
