"""One incremental step from end to end, and the state that is carried to the next."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from everclass_core.head import LinearHead
from everclass_training.learning.backbones.build import build_backbone
from everclass_training.learning.backbones.contract import Backbone
from everclass_training.learning.checkpoint import Checkpoint, tensors_of
from everclass_training.learning.cosine import CosineHead
from everclass_training.learning.herding import herd
from everclass_training.learning.inputs import Inputs, Rows
from everclass_training.learning.loop import seed_torch, train
from everclass_training.learning.losses import adaptive_weight
from everclass_training.learning.objective import Network, Objective, Teacher
from everclass_training.learning.progress import Report, silent
from everclass_training.learning.recipes import Recipe
from everclass_training.learning.served_head import class_means, fit_served_head


@dataclass(frozen=True)
class Learned:
    head: LinearHead
    exemplar_embeddings: Tensor  # in the order of the classes, and within each of its exemplars


@dataclass
class Learner:
    recipe: Recipe
    backbone: Backbone
    head: CosineHead
    device: torch.device
    phases: int = 0
    exemplars: dict[int, list[str]] = field(default_factory=dict)
    """Image keys in herding order, for each class id in the order of the head's rows."""

    @classmethod
    def start(cls, recipe: Recipe, device: torch.device, *, load_weights: bool = True) -> Self:
        seed_torch(recipe.seed)
        backbone = build_backbone(recipe.backbone, load_weights=load_weights).to(device)
        head = CosineHead(torch.empty(0, backbone.width, device=device), recipe.head.scale)
        return cls(recipe, backbone, head, device)

    def tensors(self) -> dict[str, Tensor]:
        """All that phases change; the trunk is not among them."""
        return tensors_of(Network(self.backbone.top, self.head))

    def restore(
        self, tensors: Mapping[str, Tensor], phases: int, exemplars: Mapping[int, list[str]]
    ) -> None:
        self.head = CosineHead(tensors["head.weight"].to(self.device), scale=1)
        Network(self.backbone.top, self.head).load_state_dict(tensors)
        self.phases, self.exemplars = phases, dict(exemplars)

    def keep_rows(self, rows: list[int]) -> None:
        """Forget the head's other rows, whose classes were removed or merged."""
        self.head = CosineHead(self.head.weight[rows], self.head.scale.item())

    def learn(
        self,
        images: Mapping[str, int],
        inputs: Inputs,
        report: Report = silent,
        checkpoint: Checkpoint | None = None,
    ) -> Learned:
        """Learn `images`, a class id for each key, from them and the exemplars alone."""
        replayed = {
            key: class_id
            for class_id, keys in self.exemplars.items()
            for key in keys
            if key not in images
        }
        samples = replayed | dict(images)
        changed = set(images.values())
        classes = [*self.exemplars, *sorted(changed - self.exemplars.keys())]
        row_of = {class_id: row for row, class_id in enumerate(classes)}
        targets = torch.tensor([row_of[class_id] for class_id in samples.values()])
        keys = list(samples)
        rows = inputs.rows(keys, report, need_pixels=self.recipe.augmentation.changes_pixels)

        self._incremental_phase(rows, targets, len(replayed), len(changed), report, checkpoint)
        embeddings = rows.embed(self.backbone.top, "herding", report)
        kept = self._choose_exemplars(embeddings, targets, {row_of[each] for each in changed})
        self.exemplars = {
            class_id: [keys[index] for index in indices]
            for class_id, indices in zip(classes, kept, strict=True)
        }
        chosen = torch.tensor([index for indices in kept for index in indices], dtype=torch.long)
        report("finetuning", 0, 1)
        seed_torch(self.recipe.seed, self.phases, 0)
        head = fit_served_head(
            self.recipe.head, self.head, embeddings, targets.to(self.device), chosen
        )
        self.phases += 1
        return Learned(head, embeddings[chosen].cpu())

    def _incremental_phase(
        self,
        rows: Rows,
        targets: Tensor,
        replayed: int,
        changed_classes: int,
        report: Report,
        checkpoint: Checkpoint | None,
    ) -> None:
        recipe, top, old_classes = self.recipe, self.backbone.top, len(self.exemplars)
        spec = recipe.distillation
        trains = (recipe.schedule.later_epochs if self.phases else recipe.schedule.first_epochs) > 0
        teacher = before = None
        if self.phases and trains:
            if spec.features and not (spec.attention or recipe.augmentation.changes_pixels):
                before = rows.embed(top, "preparing", report)
            old = copy.deepcopy(Network(top, self.head)).requires_grad_(False).eval()
            weight = adaptive_weight(spec.features, old_classes, changed_classes)
            teacher = Teacher(old, weight, before)
        self._add_rows(rows, targets, before, report)
        if not trains:
            return
        objective = Objective(recipe, Network(top, self.head), teacher, rows, targets, replayed)
        train(objective, recipe, self.phases, old_classes, report, checkpoint)
        if teacher and recipe.schedule.teacher_share:
            with torch.no_grad():
                for ours, old_value in zip(
                    top.parameters(), teacher.network.top.parameters(), strict=True
                ):
                    ours.lerp_(old_value, recipe.schedule.teacher_share)

    def _add_rows(
        self, rows: Rows, targets: Tensor, embeddings: Tensor | None, report: Report
    ) -> None:
        """A row for each new class: its mean embedding (imprinting), or random."""
        old_classes = len(self.head.weight)
        (indices,) = torch.where(targets >= old_classes)
        if not len(indices):
            return
        new_targets = targets[indices].to(self.device) - old_classes
        new_classes = int(new_targets.max()) + 1
        # An untrained backbone puts all classes in one direction: nothing to imprint.
        if self.recipe.head.imprint and (self.phases or self.recipe.backbone.pretrained):
            points = (
                rows.embed(self.backbone.top, "preparing", report, indices)
                if embeddings is None
                else embeddings[indices]
            )
            directions = class_means(F.normalize(points), new_targets, new_classes)
        else:
            seed_torch(self.recipe.seed, self.phases, 0)
            directions = torch.randn(new_classes, self.backbone.width)
        self.head = self.head.extended(directions)

    def _choose_exemplars(
        self, embeddings: Tensor, targets: Tensor, changed: set[int]
    ) -> list[list[int]]:
        """Sample indices for each row of the head. Classes with no new images keep their order."""
        classes = len(self.head.weight)
        quota = self.recipe.exemplars.quota(classes)
        points = embeddings.cpu().numpy()
        members: list[list[int]] = [[] for _ in range(classes)]
        for index, row in enumerate(targets.tolist()):
            members[row].append(index)
        if quota is not None:
            for row in changed:
                members[row] = [members[row][pick] for pick in herd(points[members[row]], quota)]
        return [indices[:quota] for indices in members]
