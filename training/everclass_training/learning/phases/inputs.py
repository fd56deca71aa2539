"""What a phase reads at each step: the trunk's cached activations if it may, else pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from everclass_core.cache.arrays import Array, ArrayCache, Compute
from everclass_core.imaging.decoding import Pixels
from everclass_training.learning.backbones.contract import Top, Trunk, to_images
from everclass_training.learning.device import chunk_size
from everclass_training.learning.progress import Report, chunks

ReadPixels = Callable[[Sequence[str]], Pixels]


@dataclass(frozen=True)
class Rows:
    """One row for each image, wherever they are held."""

    count: int
    take: Callable[[Tensor], Tensor]  # indices on the CPU to rows on the device
    are_pixels: bool
    trunk: Trunk
    device: torch.device
    bfloat16: bool = False

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def activations(self, indices: Tensor) -> Tensor:
        rows = self.take(indices)
        activations: Tensor = self.trunk(to_images(rows)) if self.are_pixels else rows
        return activations

    @torch.no_grad()
    def embed(self, top: Top, stage: str, report: Report, indices: Tensor | None = None) -> Tensor:
        """Embeddings without augmentation, on the device."""
        indices = torch.arange(self.count) if indices is None else indices
        top.eval()
        parts = chunks(len(indices), chunk_size(self.device), stage, report)
        with self.autocast():
            return torch.cat([top(self.activations(indices[part])).float() for part in parts])


class Inputs:
    """Reads images for one trunk; `folder` must be that trunk's own."""

    def __init__(
        self,
        read_pixels: ReadPixels,
        trunk: Trunk,
        device: torch.device,
        folder: Path,
        memory_budget: int,
        run_trunk: Compute | None = None,
        *,
        trunk_in_bfloat16: bool = False,
    ) -> None:
        """Takes the images' sources. `run_trunk` computes missing activations in place of
        `trunk`."""
        self._read_pixels = read_pixels
        self._trunk = trunk
        self._device = device
        self._memory_budget = memory_budget
        self._trunk_in_bfloat16 = trunk_in_bfloat16
        self._pixels = ArrayCache(folder / "pixels", read_pixels)
        self._activations = ArrayCache(folder / "activations", run_trunk or self._run_trunk)

    def rows(
        self,
        keys: Sequence[str],
        report: Report,
        *,
        need_pixels: bool = False,
        bfloat16: bool = False,
    ) -> Rows:
        """Held on the device if they fit the budget, else read from disk at each step."""
        are_pixels = need_pixels or not self._trunk.worth_caching
        cache = self._pixels if are_pixels else self._activations
        first = torch.from_numpy(cache.read(keys[:1]))
        parts = chunks(len(keys), chunk_size(self._device), "reading", report)
        if first.nbytes * len(keys) > self._memory_budget:
            for part in parts:
                cache.read(keys[part])

            def take(indices: Tensor) -> Tensor:
                rows = cache.read([keys[index] for index in indices.tolist()])
                return torch.from_numpy(rows).to(self._device)

        else:
            read = self._read_pixels if are_pixels else cache.read
            held = first.new_empty((len(keys), *first.shape[1:]), device=self._device)
            for part in parts:
                held[part] = torch.from_numpy(read(keys[part]))

            def take(indices: Tensor) -> Tensor:
                return held[indices.to(self._device, non_blocking=True)]

        return Rows(len(keys), take, are_pixels, self._trunk, self._device, bfloat16)

    @torch.no_grad()
    def _run_trunk(self, keys: Sequence[str]) -> Array:
        pixels = torch.from_numpy(self._read_pixels(keys)).to(self._device)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._trunk_in_bfloat16):
            activations: Array = self._trunk(to_images(pixels)).cpu().numpy()
        return activations
