"""Where starting weights come from: a revision on the hub, timm's own choice, or a file."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from everclass_core.errors import Invalid
from everclass_training.recipes.recipe import HUB_PREFIX, BackboneSpec

_AUTHORS_REPOSITORIES = {
    "vit_small_patch14_dinov2": "facebook/dinov2-small",
    "vit_base_patch14_dinov2": "facebook/dinov2-base",
}

# Kept out of the recipes, whose values identify the bases that are already stored.
_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}

_TRANSFORMERS_TO_TIMM = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def weight_source(spec: BackboneSpec, timms_repository: str | None) -> dict[str, Any] | None:
    """timm's `pretrained_cfg_overlay` for these weights; None leaves the choice to timm."""
    if spec.weights != "pretrained":
        path = _named_file(spec.weights)
    elif (usual := _AUTHORS_REPOSITORIES.get(spec.name, timms_repository or "")) in _REVISIONS:
        path = _download(usual, _REVISIONS[usual])
    else:
        return None
    if path.suffix == ".safetensors":
        state = load_file(path)
        if "embeddings.cls_token" in state:
            return {"state_dict": _from_transformers(state)}
    return {"file": str(path), "custom_load": path.suffix == ".npz"}


def classes_in_head(spec: BackboneSpec) -> int:
    """The classes of the trained head in weights that a recipe names, which are not served."""
    if spec.weights in ("pretrained", "random"):
        return 0
    path = _named_file(spec.weights)
    config = timm.get_pretrained_cfg(spec.name)
    state = np.load(path) if path.suffix == ".npz" else timm.models.load_state_dict(str(path))
    layers = (config.classifier if config else None) or ()
    # A bias has a number for each class, whichever way round its weights are stored.
    names = [f"{each}.bias" for each in ([layers] if isinstance(layers, str) else layers)]
    names += [name.replace(".bias", ".weight") for name in names] + ["head/bias"]
    return next((len(state[name]) for name in names if name in state), 0)


def _named_file(weights: str) -> Path:
    if weights.startswith(HUB_PREFIX):
        repository, _, revision = weights.removeprefix(HUB_PREFIX).partition("@")
        return _download(repository, revision or None)
    if not Path(weights).is_file():
        raise Invalid("no_weights", f"There is no weights file {weights}: fix backbone.weights.")
    return Path(weights)


def _download(repository: str, revision: str | None) -> Path:
    return Path(hf_hub_download(repository, "model.safetensors", revision=revision))


def _from_transformers(state: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in state.items():
        for theirs, ours in _TRANSFORMERS_TO_TIMM.items():
            key = key.replace(theirs, ours)
        renamed[key] = tensor
    renamed.pop("embeddings.mask_token", None)
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    return renamed
