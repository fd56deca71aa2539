"""The loss of one batch: ViTIL's Eq. 2 and D³Former's Eq. 6, whichever parts the recipe has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from everclass_core.errors import Invalid
from everclass_training.learning.backbones.contract import Top
from everclass_training.learning.device import chunk_size
from everclass_training.learning.phases import losses
from everclass_training.learning.phases.augment import augment_pixels, drop_tokens, mix
from everclass_training.learning.phases.cosine import CosineHead
from everclass_training.learning.phases.inputs import Rows
from everclass_training.recipes.recipe import Recipe

_PIXELS_AHEAD = 2**17  # for each image of a chunk: on a GPU, 16,384 of CIFAR's images in all


class Network(nn.Module):
    """The parts that a phase changes."""

    def __init__(self, top: Top, head: CosineHead) -> None:
        super().__init__()
        self.top = top
        self.head = head

    def grad_cam(self, maps: Tensor, targets: Tensor, *, differentiable: bool) -> Tensor:
        if maps.ndim != 4:
            raise Invalid(
                "bad_recipe",
                "Grad-CAM needs a backbone with spatial feature maps, such as NesT or ResNet: "
                "set distillation.attention = 0.",
            )
        scores = self.head(self.top.pool(maps)).gather(1, targets.unsqueeze(1))
        return losses.grad_cam(
            maps, scores, differentiable=differentiable, channels_last=self.top.channels_last
        )


@dataclass(frozen=True)
class Teacher:
    """The network as the last phase left it."""

    network: Network
    feature_weight: float
    embeddings: Tensor | None  # of every row, where augmentation leaves the pixels alone


class Objective:
    """The first `replayed` rows are exemplars, and the others new images."""

    def __init__(
        self,
        recipe: Recipe,
        student: Network,
        teacher: Teacher | None,
        rows: Rows,
        targets: Tensor,
        replayed: int,
    ) -> None:
        self.student = student
        self.rows = rows
        self._augmentation = recipe.augmentation
        self._distillation = recipe.distillation
        self._teacher = teacher
        self.targets = targets
        self.replayed = replayed
        self._classes = len(student.head.weight)
        self._mixes = recipe.augmentation.mix in ("always", "first" if teacher is None else "")
        counts = targets.bincount(minlength=self._classes)
        self._offsets = losses.prior_offsets(counts, recipe.head.logit_adjustment).to(rows.device)
        self._maps = student.top.maps
        if recipe.schedule.compile:
            self._maps = torch.compile(self._maps)
        self._image_size = recipe.backbone.image_size
        self._augmented: Tensor | None = None
        self._places = torch.zeros(rows.count, dtype=torch.long)  # of each row, in those

    def prepared(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        """Yields the batches. Small images are augmented many batches at a time, since launching
        their kernels takes longer than running them."""
        room = _PIXELS_AHEAD * chunk_size(self.rows.device) // self._image_size**2
        together = room // len(batches[0])
        if together < 2 or not self.rows.are_pixels:
            yield from batches
            return
        for start in range(0, len(batches), together):
            indices = torch.cat([*batches[start : start + together]])
            self._places[indices] = torch.arange(len(indices))
            self._augmented = augment_pixels(self.rows.take(indices), self._augmentation)
            yield from batches[start : start + together]
            self._augmented = None

    def _images(self, indices: Tensor) -> Tensor:
        if self._augmented is None:
            return augment_pixels(self.rows.take(indices), self._augmentation)
        return self._augmented[self._places[indices].to(self.rows.device, non_blocking=True)]

    def __call__(self, indices: Tensor) -> Tensor:
        device, top = self.rows.device, self.student.top
        targets = soft_targets = self.targets[indices].to(device, non_blocking=True)
        if self.rows.are_pixels:
            images = self._images(indices)
            if self._mixes:
                images, soft_targets = mix(images, targets, self._classes)
            with self.rows.autocast():
                activations = self.rows.trunk(images)
        else:
            activations = self.rows.take(indices)
        seen = activations
        if top.prefix_tokens is not None and self._augmentation.token_share < 1:
            seen = drop_tokens(activations, self._augmentation.token_share, top.prefix_tokens)
        with self.rows.autocast():
            maps = self._maps(seen.float())
            embeddings = top.pool(maps).float()
        loss = losses.classification_loss(
            self.student.head(embeddings),
            soft_targets,
            self._offsets,
            self._augmentation.label_smoothing,
        )
        if self._teacher is None:
            return loss
        return loss + self._distil(self._teacher, indices, activations, maps, embeddings, targets)

    def _distil(
        self,
        teacher: Teacher,
        indices: Tensor,
        activations: Tensor,
        maps: Tensor,
        embeddings: Tensor,
        targets: Tensor,
    ) -> Tensor:
        spec, old = self._distillation, teacher.network
        loss = embeddings.new_zeros(())
        everything = torch.arange(len(indices))
        exemplars = everything[indices < self.replayed]
        on_all = spec.features > 0 and spec.features_on == "all"
        taught = everything if on_all else exemplars
        if not len(taught) or not (spec.features or spec.attention):
            return loss
        # Indices that are left on the CPU would each wait for the device to finish.
        rows, taught, exemplars = (
            each.to(self.rows.device, non_blocking=True)
            for each in (indices[taught], taught, exemplars)
        )
        if teacher.embeddings is not None:
            wanted = teacher.embeddings[rows]
        else:
            with torch.no_grad(), self.rows.autocast():
                old_maps = old.top.maps(activations[taught].float()).float()
                wanted = old.top.pool(old_maps).float()
            if spec.attention and len(exemplars):
                old_maps = old_maps[exemplars] if on_all else old_maps
                truth = targets[exemplars]
                old_heat = old.grad_cam(old_maps.requires_grad_(), truth, differentiable=False)
                heat = self.student.grad_cam(maps[exemplars].float(), truth, differentiable=True)
                loss = spec.attention * losses.attention_distillation(heat, old_heat.detach())
        drift = losses.feature_distillation(embeddings[taught], wanted)
        return loss + teacher.feature_weight * drift
