"""ViTIL's transformer: Yu, Chen, Jin and Liu, arXiv:2112.06103, sections 4.2 and A.2."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import timm
from torch import Tensor, nn


class ConvStem(nn.Module):
    """3×3 convolutions in the place of a patch layer; the last one has the model's width."""

    def __init__(
        self, channels: Sequence[int], strides: Sequence[int], img_size: int, **_: Any
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs, stride in zip([3, *channels[:-1]], channels, strides, strict=True):
            self.layers.append(nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False))
            self.layers.extend([nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.num_patches = math.ceil(img_size / math.prod(strides)) ** 2

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.layers(images)
        return maps.flatten(2).transpose(1, 2)


def create_vitil(
    image_size: int,
    stem_channels: Sequence[int] = (24, 48, 96, 192),
    stem_strides: Sequence[int] = (2, 2, 2, 2),
    depth: int = 11,  # the stem also replaces ViT-Ti's first block
    **options: Any,
) -> Any:
    return timm.create_model(
        "vit_tiny_patch16_224",
        num_classes=0,
        img_size=image_size,
        patch_size=math.prod(stem_strides),
        embed_layer=partial(ConvStem, stem_channels, stem_strides),
        embed_dim=stem_channels[-1],
        depth=depth,
        **options,
    )
