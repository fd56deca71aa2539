"""Settles a recipe and, for a first version or a rebuild, exports the backbone to start from."""

import numpy as np
import safetensors.torch
import torch
from torch import nn

from everclass_core.blobs import Blobs, digest_of
from everclass_core.errors import Conflict, EverclassError, Invalid
from everclass_core.graph import Graph
from everclass_core.records import Base
from everclass_core.settings import GIB, Settings
from everclass_training.learning.backbones.build import outline_of
from everclass_training.learning.checkpoint import tensors_of
from everclass_training.learning.device import choose_device
from everclass_training.learning.learner import Learner
from everclass_training.learning.recipes import BackboneSpec, Recipe, load_recipe
from everclass_training.worker.child.export import export_error, export_top, export_trunk
from everclass_training.worker.child.messages import StartRequest, StartResult
from everclass_training.worker.recipe_tables import stored_tables, tables_for_both

_MAX_GRAPH_BYTES = 2 * GIB  # an ONNX graph is one protobuf message


def run_start(request: StartRequest, settings: Settings) -> StartResult:
    device = choose_device(settings.device)
    present = Recipe.model_validate(request.present.recipe) if request.present else None
    if request.recipe is None and request.present:
        return StartResult(recipe=stored_tables(request.present), start=None)

    source = request.recipe or "default"
    recipe, tables = load_recipe(source, cuda=device.type == "cuda"), tables_for_both(source)
    # State learned on a CPU may move to a GPU and back, although the recipe splits differently.
    backbones = [load_recipe(source, cuda=cuda).backbone.as_exported for cuda in (False, True)]
    if present and request.in_use:
        if present.backbone.as_exported in backbones and present.frozen == recipe.frozen:
            return StartResult(recipe=tables, start=None)
        raise Conflict(
            "other_backbone",
            f"The stored model has the backbone {_describe(present)}, but the recipe {source} has "
            f"{_describe(recipe)}: start without a recipe, then run `everclass rebuild --recipe "
            f"{source}`.",
        )

    for start in request.starts:
        earlier = Recipe.model_validate(start.recipe)
        if (earlier.backbone.as_exported, earlier.seed) == (
            recipe.backbone.as_exported,
            recipe.seed,
        ):
            break
    else:
        start = _export(recipe, settings, device)
    origin = digest_of(recipe.model_dump_json().encode())
    start = start.but(
        recipe=recipe.model_dump(), tables=tables, origin=origin, frozen=recipe.frozen
    )
    return StartResult(recipe=tables, start=start)


def _export(recipe: Recipe, settings: Settings, device: torch.device) -> Base:
    spec = recipe.backbone.as_exported
    if (outline := outline_of(spec)) is not None:  # before gigabytes are downloaded and loaded
        _check_size(spec, outline, "weights", graphs=2)
    learner, blobs = Learner.start(recipe, device), Blobs.of(settings)
    backbone, size = learner.backbone, spec.image_size
    _check_size(spec, backbone.trunk, "frozen blocks")
    _check_size(spec, backbone.top, "trained blocks")
    blocks = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
    cells = np.arange(size) * 4 // size
    pixels = np.ascontiguousarray(blocks[:, cells][:, :, cells])
    try:
        trunk, top = export_trunk(backbone, spec.precision), export_top(backbone, spec.precision)
        graphs = Graph(trunk, settings.device), Graph(top, settings.device)
        difference = export_error(backbone, *graphs, pixels)
    except (EverclassError, OSError, MemoryError):
        raise
    except Exception as error:  # the exporter's and ONNX Runtime's exceptions share no base class
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Invalid(
            "bad_recipe",
            f"{spec.name} cannot be exported to ONNX and run in {spec.precision} ({cause}): "
            "choose another backbone.name or backbone.precision.",
        ) from error
    return Base(
        recipe={},
        origin="",
        pretrained=recipe.backbone.pretrained,
        frozen=recipe.frozen,
        image_size=size,
        trunk_weights=blobs.put(safetensors.torch.save(tensors_of(backbone.trunk))),
        trunk_onnx=blobs.put(trunk),
        learner_weights=blobs.put(safetensors.torch.save(learner.tensors())),
        top_onnx=blobs.put(top),
        export_error=difference,
    )


def _check_size(spec: BackboneSpec, module: nn.Module, what: str, graphs: int = 1) -> None:
    # A float16 graph is made from a float32 one in memory, which must fit too.
    size = sum(each.numel() for each in module.parameters()) * (
        1 if spec.precision == "int8" else 4
    )
    if size >= graphs * _MAX_GRAPH_BYTES:
        raise Invalid(
            "bad_recipe",
            f"The {what} of {spec.name} take {size / GIB:.1f} GiB, but a backbone is served as two "
            "ONNX graphs of under 2 GiB each: choose a smaller backbone.name"
            + ("." if graphs > 1 else ", or move the split with backbone.trained_blocks."),
        )


def _describe(recipe: Recipe) -> str:
    details = recipe.backbone.model_dump(exclude={"name"}) | {"frozen": recipe.frozen}
    given = ", ".join(f"{key} {value}" for key, value in details.items() if value)
    return f"{recipe.backbone.name} ({given})"
