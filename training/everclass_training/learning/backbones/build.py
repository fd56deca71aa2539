"""From a recipe's `[backbone]` table to a trunk and a top."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from everclass_core.errors import EverclassError, Invalid, Unavailable
from everclass_training.learning.backbones.contract import Backbone, Top, Trunk
from everclass_training.learning.backbones.frozen import split_nothing
from everclass_training.learning.backbones.nest import create_nest
from everclass_training.learning.backbones.stages import ModelTop, split_stages
from everclass_training.learning.backbones.tokens import split_transformer
from everclass_training.learning.backbones.vitil import create_vitil
from everclass_training.learning.backbones.weights import weight_source
from everclass_training.recipes.recipe import BackboneSpec, names_a_file

_PAPERS_MODELS: dict[str, Callable[..., Any]] = {"vitil": create_vitil, "nest": create_nest}


def build_backbone(spec: BackboneSpec, *, load_weights: bool = True) -> Backbone:
    """Builds a backbone. Without `load_weights` nothing is downloaded."""
    try:
        if not load_weights:
            return copy.deepcopy(_untrained(spec.model_dump_json(), torch.initial_seed()))
        return _split(_create(spec, spec.pretrained), spec)
    except (TypeError, ValueError, AssertionError) as error:
        raise _does_not_run(spec, error) from error
    except (RuntimeError, AttributeError) as error:
        if not load_weights:  # this model has run before, so the recipe is not at fault
            raise
        raise _does_not_run(spec, error) from error


@functools.lru_cache(maxsize=1)
def _untrained(spec_as_json: str, _seed: int) -> Backbone:
    """Kept, since drawing its weights takes longer than copying them. It leaves the random state
    alone, so that nothing depends on whether it was there."""
    spec = BackboneSpec.model_validate_json(spec_as_json)
    with torch.random.fork_rng(devices=[]):
        return _split(_create(spec, pretrained=False), spec)


def outline_of(spec: BackboneSpec) -> nn.Module | None:
    """The model with shapes but no values, which takes no memory; None if it cannot be made so."""
    try:
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            model: nn.Module = _create(spec, pretrained=False)
    except Exception:  # building it for real will tell whether anything is wrong
        return None
    return model


def _does_not_run(spec: BackboneSpec, error: Exception) -> Invalid:
    config = timm.get_pretrained_cfg(spec.name)
    size = config.input_size[-1] if config else spec.image_size
    made_for = "" if size == spec.image_size else f", which is made for image_size = {size}"
    cause = " ".join(str(error).split())[:300] or type(error).__name__
    return Invalid(
        "bad_recipe",
        f"Fix backbone.options or backbone.image_size for {spec.name}{made_for}: {cause}",
    )


def _split(model: Any, spec: BackboneSpec) -> Backbone:
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    frozen: nn.Module
    top: Top
    if spec.trained_blocks == "all":
        frozen, top = nn.Identity(), ModelTop(model)
    elif spec.trained_blocks == 0:
        frozen, top = split_nothing(model, patch_mean=spec.patch_mean)
    elif type(model) is VisionTransformer:
        frozen, top = split_transformer(model, spec.trained_blocks)
    else:
        frozen, top = split_stages(model, spec.trained_blocks, spec.image_size)
    return Backbone(Trunk(frozen, mean, std), top, spec.image_size)


def _create(spec: BackboneSpec, pretrained: bool) -> Any:
    if create := _PAPERS_MODELS.get(spec.name):
        if pretrained:
            raise Invalid("bad_recipe", f'{spec.name} needs backbone.weights = "random".')
        return create(spec.image_size, **spec.options)
    try:
        config = timm.get_pretrained_cfg(spec.name, allow_unregistered=False)
    except RuntimeError:
        raise Invalid(
            "bad_recipe",
            f"timm has no model {spec.name!r}: set backbone.name to one of timm.list_models().",
        ) from None
    if pretrained and spec.weights == "pretrained" and not (config and config.has_weights):
        raise Invalid(
            "no_weights",
            f'timm has no pretrained weights for {spec.name}: set backbone.weights to "random" or '
            "to a file.",
        )
    repository = config.hf_hub_id if config and "pretrained_cfg" not in spec.options else None
    sized: dict[str, Any] = (
        {"img_size": spec.image_size} if config and config.fixed_input_size else {}
    )
    try:
        return timm.create_model(
            spec.name,
            pretrained=pretrained,
            pretrained_cfg_overlay=weight_source(spec, repository) if pretrained else None,
            num_classes=0,
            **(sized | spec.options),
        )
    except (EverclassError, TypeError, AssertionError):
        raise
    except Exception as error:  # the hub client and the file readers raise many types
        if not pretrained:
            raise
        if not names_a_file(spec.weights):
            if "size mismatch" in str(error):  # they arrived, and were made for other options
                raise
            raise Unavailable(
                "no_weights",
                f"Cannot download the weights of {spec.name} ({type(error).__name__}): check the "
                "connection to huggingface.co and the recipe's backbone.weights, which may also "
                "name a local file.",
            ) from error
        raise Invalid(
            "no_weights",
            f"{spec.weights} holds no weights for {spec.name} ({type(error).__name__}): fix "
            "backbone.weights or backbone.name.",
        ) from error
