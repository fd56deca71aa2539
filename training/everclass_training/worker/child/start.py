"""Settles a recipe and, for a first version or a rebuild, exports the backbone to start from."""

import numpy as np
import safetensors.torch
import torch
from torch import nn

from everclass_core.blobs.store import Store
from everclass_core.errors import EverclassError, Invalid
from everclass_core.inference.engine import Engine
from everclass_core.records.versions import Base
from everclass_core.settings import GIB, Settings
from everclass_training.learning.backbones.build import outline_of
from everclass_training.learning.backbones.weights import classes_in_head
from everclass_training.learning.device import choose_device
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.checkpoint import tensors_of
from everclass_training.recipes.recipe import BackboneSpec, Recipe, load_recipe
from everclass_training.worker.child.export import export_error, export_top, export_trunk
from everclass_training.worker.child.messages import StartRequest, StartResult
from everclass_training.worker.settling import settle, start_on

_MAX_GRAPH_BYTES = 2 * GIB  # an ONNX graph is one protobuf message


def run_start(request: StartRequest, settings: Settings) -> StartResult:
    device = choose_device(settings.device)
    cuda = device.type == "cuda"
    if settled := settle(request, cuda=cuda):
        return settled
    recipe = load_recipe(request.recipe or "default", cuda=cuda)
    return start_on(_export(recipe, settings, device), recipe, request)


def _export(recipe: Recipe, settings: Settings, device: torch.device) -> Base:
    spec = recipe.backbone.as_exported
    if (outline := outline_of(spec)) is not None:  # before gigabytes are downloaded and loaded
        _check_size(spec, outline, "weights", graphs=2)
    learner, blobs = Learner.start(recipe, device), Store(settings)
    backbone, size = learner.backbone, spec.image_size
    _check_size(spec, backbone.trunk, "frozen blocks")
    _check_size(spec, backbone.top, "trained blocks")
    blocks = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
    cells = np.arange(size) * 4 // size
    pixels = np.ascontiguousarray(blocks[:, cells][:, :, cells])
    try:
        trunk, top = export_trunk(backbone, spec.precision), export_top(backbone, spec.precision)
        load = Engine(settings.device).load
        difference = export_error(backbone, pixels, load(trunk)(pixels), load(top))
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
        dropped_head=classes_in_head(spec),
    )


def _check_size(spec: BackboneSpec, module: nn.Module, what: str, graphs: int = 1) -> None:
    # A float16 or int8 graph is made from a float32 one in memory, which must fit too.
    size = 4 * sum(each.numel() for each in module.parameters())
    if size >= graphs * _MAX_GRAPH_BYTES:
        raise Invalid(
            "bad_recipe",
            f"The {what} of {spec.name} take {size / GIB:.1f} GiB, but a backbone is served as two "
            "ONNX graphs of under 2 GiB each: choose a smaller backbone.name"
            + ("." if graphs > 1 else ", or move the split with backbone.trained_blocks."),
        )
