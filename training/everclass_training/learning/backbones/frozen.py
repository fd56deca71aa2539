"""A backbone that is all trunk, so that its cache holds embeddings and not activations."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from everclass_training.learning.backbones.contract import Top


def split_nothing(model: Any, *, patch_mean: bool) -> tuple[nn.Module, Top]:
    return _WholeTrunk(model, patch_mean), _UnitLength()


class _WholeTrunk(nn.Module):
    def __init__(self, model: Any, patch_mean: bool) -> None:
        super().__init__()
        self.model = model
        # A model without a class token already pools by the mean. PiT and CrossViT have one, but
        # do not give it in one row with their patches.
        by_token = getattr(model, "global_pool", None) == "token"
        self.patch_mean = patch_mean and by_token and hasattr(model, "num_prefix_tokens")

    def forward(self, images: Tensor) -> Tensor:
        maps = self.model.forward_features(images)
        pooled: Tensor = self.model.forward_head(maps, pre_logits=True)
        if not self.patch_mean:
            return pooled
        return torch.cat([pooled, maps[:, self.model.num_prefix_tokens :].mean(dim=1)], dim=1)


class _UnitLength(Top):
    def maps(self, activations: Tensor) -> Tensor:
        return activations

    def pool(self, maps: Tensor) -> Tensor:
        return F.normalize(maps)
