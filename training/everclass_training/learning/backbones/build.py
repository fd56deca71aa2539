"""From a recipe's `[backbone]` table to a trunk and a top."""

from collections.abc import Callable
from typing import Any

import timm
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
from everclass_training.learning.recipes import BackboneSpec

_PAPERS_MODELS: dict[str, Callable[..., Any]] = {"vitil": create_vitil, "nest": create_nest}


def build_backbone(spec: BackboneSpec, *, load_weights: bool = True) -> Backbone:
    """Without `load_weights` nothing is downloaded, for callers who hold the weights."""
    try:
        return _split(_create(spec, load_weights and spec.pretrained), spec)
    except (TypeError, ValueError, AssertionError) as error:
        raise Invalid(
            "bad_recipe", f"Fix backbone.options or backbone.image_size for {spec.name}: {error}"
        ) from error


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
    sized: dict[str, Any] = (
        {"img_size": spec.image_size} if config and config.fixed_input_size else {}
    )
    try:
        return timm.create_model(
            spec.name,
            pretrained=pretrained,
            pretrained_cfg_overlay=weight_source(spec) if pretrained else None,
            num_classes=0,
            **(sized | spec.options),
        )
    except (EverclassError, TypeError, AssertionError):
        raise
    except Exception as error:  # the hub client and the file readers raise many types
        if not pretrained:
            raise
        if spec.weights == "pretrained":
            raise Unavailable(
                "no_weights",
                f"Cannot download the weights of {spec.name} ({type(error).__name__}): check the "
                "connection to huggingface.co, or name a local file as backbone.weights in a "
                "recipe.",
            ) from error
        raise Invalid(
            "no_weights",
            f"{spec.weights} holds no weights for {spec.name} ({type(error).__name__}): fix "
            "backbone.weights or backbone.name.",
        ) from error
