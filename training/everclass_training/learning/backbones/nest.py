"""D³Former's backbone: NesT (Zhang et al., 2022), whose timm presets cannot be resized."""

from typing import Any

import torch.nn.functional as F
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.nest import Attention, Nest
from torch import Tensor, nn

_NEST_TINY: dict[str, Any] = {
    "embed_dims": (96, 192, 384),
    "num_heads": (3, 6, 12),
    "depths": (2, 2, 8),
    "drop_path_rate": 0.1,
}


def create_nest(image_size: int, **options: Any) -> Any:
    model: Any = Nest(img_size=image_size, num_classes=0, **(_NEST_TINY | options))
    model.pretrained_cfg = {"mean": IMAGENET_DEFAULT_MEAN, "std": IMAGENET_DEFAULT_STD}
    for layer in list(model.modules()):
        if isinstance(getattr(layer, "attn", None), Attention):
            layer.attn = _FoldedAttention(layer.attn)
    return model


class _FoldedAttention(nn.Module):
    """timm's attention with the image's blocks folded into the batch.

    Fused attention kernels take four dimensions, and timm's NesT gives them five.
    """

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.heads = attention.num_heads
        self.qkv = attention.qkv
        self.proj = attention.proj

    def forward(self, tokens: Tensor) -> Tensor:  # (n, blocks, tokens, width)
        joined = self.qkv(tokens.flatten(0, 1)).unflatten(-1, (3, self.heads, -1))
        mixed = F.scaled_dot_product_attention(*joined.permute(2, 0, 3, 1, 4).unbind(0))
        output: Tensor = self.proj(mixed.permute(0, 2, 3, 1).reshape(tokens.shape))
        return output
