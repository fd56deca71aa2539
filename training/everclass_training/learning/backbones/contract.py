"""What every backbone is: a frozen trunk under a trained top."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_HALF_MAX = torch.finfo(torch.float16).max


def to_images(pixels: Tensor) -> Tensor:
    """(n, size, size, 3) bytes to (n, 3, size, size) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).float() / 255


class Trunk(nn.Module):
    """Normalisation and the frozen layers.

    It ends in float16, exported too, so that a cached activation is what serving computes.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, layers: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.layers = layers
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1))
        self.requires_grad_(False).eval()

    @property
    def worth_caching(self) -> bool:
        return any(True for _ in self.parameters())

    def forward(self, images: Tensor) -> Tensor:
        activations: Tensor = self.layers((images - self.mean) / self.std)
        return activations.clamp(-_HALF_MAX, _HALF_MAX).half()


class Top(nn.Module):
    """The trained blocks: from the trunk's activations to Grad-CAM's maps, and an embedding."""

    prefix_tokens: int | None = None
    """Where the activations are tokens that may be dropped: how many leading ones must stay."""

    channels_last = False

    def maps(self, activations: Tensor) -> Tensor:
        raise NotImplementedError

    def pool(self, maps: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, activations: Tensor) -> Tensor:
        return self.pool(self.maps(activations.float()))


class Backbone(nn.Module):
    def __init__(self, trunk: Trunk, top: Top, image_size: int) -> None:
        super().__init__()
        self.trunk = trunk
        self.top = top
        self.image_size = image_size
        self.eval()
        with torch.no_grad():
            blank = torch.zeros(1, image_size, image_size, 3, dtype=torch.uint8)
            self.width: int = self(blank).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        embeddings: Tensor = self.top(self.trunk(to_images(pixels)))
        return embeddings
