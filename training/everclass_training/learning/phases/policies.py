"""torchvision's AutoAugment and RandAugment for a whole batch, with a draw for each image.

The draws are made on the CPU, which so knows without asking the device which images get which
kind of operation. Each kind then runs once, on all of its images.
"""

from collections import Counter
from functools import cache
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import AutoAugmentPolicy, v2

POLICIES = {
    "auto-imagenet": v2.AutoAugment(AutoAugmentPolicy.IMAGENET),
    "auto-cifar": v2.AutoAugment(AutoAugmentPolicy.CIFAR10),
    "rand": v2.RandAugment(),
}
_AUTO_MAGNITUDES = 10

# A curve gives each level another, and a warp each position. Both are looked up in a table.
_CURVES = ("Identity", "Brightness", "Posterize", "Solarize", "Invert")
_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_KINDS = ("curve", "warp", "AutoContrast", "Equalize", "Color", "Contrast", "Sharpness")


class Operation(NamedTuple):
    name: str = "Identity"
    magnitude: float = 0

    @property
    def kind(self) -> str:
        return "curve" if self.name in _CURVES else "warp" if self.name in _WARPS else self.name

    def __call__(self, image: Tensor) -> Tensor:
        """Applies torchvision's own code."""
        policy = POLICIES["rand"]
        result: Tensor = policy._apply_image_or_video_transform(
            image, self.name, self.magnitude, policy.interpolation, policy._fill
        )
        return result


def chances(name: str, size: int) -> dict[tuple[Operation, ...], float]:
    """Lists every pair of operations that a policy may apply, with its probability."""
    policy = POLICIES[name]
    space = policy._AUGMENTATION_SPACE

    def outcomes(operation: str, chance: float, level: int) -> list[tuple[Operation, float]]:
        scale, signed = space[operation]
        magnitudes = scale(getattr(policy, "num_magnitude_bins", _AUTO_MAGNITUDES), size, size)
        magnitude = 0 if magnitudes is None else float(magnitudes[level])
        signs = (1, -1) if signed else (1,)
        applied = [(Operation(operation, sign * magnitude), chance / len(signs)) for sign in signs]
        return [*applied, (Operation(), 1 - chance)]

    if name == "rand":
        rules = list(product([(each, 1, policy.magnitude) for each in space], repeat=2))
    else:
        rules = policy._policies
    found: dict[tuple[Operation, ...], float] = {}
    for first, second in rules:
        for (one, p), (other, q) in product(outcomes(*first), outcomes(*second)):
            if p * q:
                found[one, other] = found.get((one, other), 0) + p * q / len(rules)
    return found


class BatchedPolicy:
    """A policy's tables, for square images of one size on one device."""

    def __init__(self, name: str, size: int, device: torch.device) -> None:
        pairs = chances(name, size)
        known = {each for pair in pairs for each in pair}
        self.operations = sorted(known, key=lambda each: (_KINDS.index(each.kind), each))
        self._pairs = torch.tensor([[*map(self.operations.index, pair)] for pair in pairs])
        self._chances = torch.tensor([*pairs.values()])

        def table(kind: str, image: Tensor) -> Tensor:
            rows = [each(image) if each.kind == kind else image for each in self.operations]
            return torch.stack(rows).flatten(2)

        levels = torch.arange(256, dtype=torch.uint8).view(1, 16, 16)
        positions = torch.arange(1.0, size * size + 1).view(1, size, size)  # 0 is outside
        self._curves = table("curve", levels).squeeze(1).to(device)
        self._sources = table("warp", positions).long().to(device)
        self._factors = torch.tensor([1 + each.magnitude for each in self.operations]).to(device)
        self._luma = torch.tensor([0.2989, 0.587, 0.114]).view(3, 1, 1).to(device)

    def __call__(self, images: Tensor) -> Tensor:
        """Augments (n, 3, size, size) bytes."""
        drawn = self._chances.multinomial(len(images), replacement=True)
        return self.apply(images, self._pairs[drawn])

    def apply(self, images: Tensor, chosen: Tensor) -> Tensor:
        """Gives each image in turn the `operations` that its row of `chosen` numbers."""
        place = torch.arange(len(images))  # where each image now is
        for column in chosen.T:
            numbers, order = column.sort()
            sent = torch.stack([place[order], numbers]).to(images.device, non_blocking=True)
            counts = Counter(self.operations[each].kind for each in numbers.tolist())
            sizes, place = [*counts.values()], order.argsort()
            parts = images[sent[0]].split(sizes), sent[1].view(-1, 1, 1, 1).split(sizes)
            images = torch.cat([*map(self._run, counts, *parts)])
        return images[place.to(images.device, non_blocking=True)]

    def _run(self, kind: str, images: Tensor, numbers: Tensor) -> Tensor:
        if kind == "curve":
            return self._curves[numbers, images.long()]
        if kind == "warp":
            sources = self._sources[numbers.flatten()].expand(-1, 3, -1)
            return F.pad(images.flatten(2), (1, 0)).gather(2, sources).view(images.shape)
        if kind in ("AutoContrast", "Equalize"):
            return Operation(kind)(images)
        # The others move an image towards a duller one, or away from it.
        images = images.float()
        if kind == "Sharpness":
            dull = images.clone()
            inner = dull[..., 1:-1, 1:-1]
            inner.lerp_(F.avg_pool2d(images, 3, stride=1), 9 / 13).round_()
        else:
            dull = (images * self._luma).sum(dim=1, keepdim=True).floor_()
            dull = dull.mean(dim=(2, 3), keepdim=True) if kind == "Contrast" else dull
        return dull.lerp(images, self._factors[numbers]).clamp_(0, 255).byte()


batched_policy = cache(BatchedPolicy)
