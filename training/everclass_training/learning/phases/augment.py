"""Augmentation of whole batches, on the device that holds them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from everclass_training.learning.backbones.contract import to_images
from everclass_training.learning.phases.policies import batched_policy
from everclass_training.recipes.recipe import Augmentation


def augment_pixels(pixels: Tensor, spec: Augmentation) -> Tensor:
    """(n, size, size, 3) bytes to (n, 3, size, size) in [0, 1]."""
    if spec.policy != "none":
        policy = batched_policy(spec.policy, pixels.shape[1], pixels.device)
        pixels = policy(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    images = to_images(pixels)
    if spec.crop != "none" or spec.flip:
        images = _crop_and_flip(images, spec)
    return _erase(images, spec.erasing) if spec.erasing else images


def mix(images: Tensor, targets: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Mixup or CutMix, with even odds. The targets come back soft."""
    use_mixup = torch.rand(()) < 0.5
    method, alpha = (v2.MixUp, 0.8) if use_mixup else (v2.CutMix, 1.0)
    images, targets = method(alpha=alpha, num_classes=classes)(images, targets)
    return images, targets


def drop_tokens(tokens: Tensor, share: float, prefix: int) -> Tensor:
    """Keep the first `prefix` tokens and a random `share` of each image's others."""
    count, length, width = tokens.shape
    draws = torch.rand(count, length - prefix, device=tokens.device)
    kept = draws.topk(math.ceil(share * (length - prefix)), sorted=False).indices + prefix
    patches = tokens.gather(1, kept.unsqueeze(-1).expand(-1, -1, width))
    return torch.cat([tokens[:, :prefix], patches], dim=1)


def _crop_and_flip(images: Tensor, spec: Augmentation) -> Tensor:
    count, _, size, _ = images.shape
    sides = images.new_ones(count, 2)
    centres = images.new_zeros(count, 2)
    if spec.crop == "resized":
        sides, centres = _boxes(images, spec.min_crop_area, 1.0, max_aspect=4 / 3)
    elif spec.crop == "shift":  # by whole pixels, up to an eighth of the side
        centres = torch.randint_like(centres, -(size // 8), size // 8 + 1) * 2 / size
    if spec.flip:
        sides[:, 0] *= torch.randint_like(sides[:, 0], 2) * 2 - 1
    transforms = torch.cat([sides.diag_embed(), centres.unsqueeze(-1)], dim=2)
    grid = F.affine_grid(transforms, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _erase(images: Tensor, probability: float) -> Tensor:
    count, _, size, _ = images.shape
    sides, centres = _boxes(images, 0.02, 1 / 3, max_aspect=3.3)
    axis = torch.linspace(-1, 1, size, device=images.device)
    columns, rows = ((axis - centres.unsqueeze(-1)).abs() <= sides.unsqueeze(-1)).unbind(1)
    chosen = torch.rand(count, 1, 1, device=images.device) < probability
    erased = chosen & rows.unsqueeze(2) & columns.unsqueeze(1)  # (n, size, size)
    return torch.where(erased.unsqueeze(1), torch.rand_like(images), images)


def _boxes(
    images: Tensor, min_area: float, max_area: float, max_aspect: float
) -> tuple[Tensor, Tensor]:
    """A random box in each image: half sides and centres as (x, y), the image being [−1, 1]²."""
    area = images.new_empty(len(images)).uniform_(min_area, max_area)
    aspect = torch.empty_like(area).uniform_(-math.log(max_aspect), math.log(max_aspect)).exp()
    sides = torch.stack([area * aspect, area / aspect], dim=1).sqrt().clamp(max=1)
    return sides, (1 - sides) * torch.empty_like(sides).uniform_(-1, 1)
