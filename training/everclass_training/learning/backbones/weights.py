"""Where starting weights come from: timm's hub entry, the DINOv2 authors' own, or a file."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor

from everclass_core.errors import Invalid
from everclass_training.learning.recipes import BackboneSpec

_AUTHORS_REPOSITORIES = {"vit_small_patch14_dinov2": "facebook/dinov2-small"}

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


def weight_source(spec: BackboneSpec) -> dict[str, Any] | None:
    """timm's `pretrained_cfg_overlay` for these weights; None leaves the choice to timm."""
    if spec.weights != "pretrained":
        path = Path(spec.weights)
        if not path.is_file():
            raise Invalid("no_weights", f"There is no weights file {path}: fix backbone.weights.")
    elif repository := _AUTHORS_REPOSITORIES.get(spec.name):
        path = Path(hf_hub_download(repository, "model.safetensors"))
    else:
        return None
    if path.suffix == ".safetensors":
        state = load_file(path)
        if "embeddings.cls_token" in state:
            return {"state_dict": _from_transformers(state)}
    return {"file": str(path), "custom_load": path.suffix == ".npz"}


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
