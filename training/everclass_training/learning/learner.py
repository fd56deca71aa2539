"""One incremental step from end to end, and the state that is carried to the next."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from everclass_core.inference.head import Floats, LinearHead
from everclass_training.learning.backbones.build import build_backbone
from everclass_training.learning.backbones.contract import Backbone
from everclass_training.learning.heads.drift import Embeddings, carry_over, choose_probes
from everclass_training.learning.heads.served_head import class_means, fit_served_head
from everclass_training.learning.phases.arithmetic import unfuse_attention, uses_bfloat16
from everclass_training.learning.phases.checkpoint import Checkpoint, tensors_of
from everclass_training.learning.phases.cosine import CosineHead
from everclass_training.learning.phases.inputs import Inputs, Rows
from everclass_training.learning.phases.loop import seed_torch, train
from everclass_training.learning.phases.losses import adaptive_weight
from everclass_training.learning.phases.objective import Network, Objective, Teacher
from everclass_training.learning.phases.planning import Plan, is_planned, plan_phase, quick_head
from everclass_training.learning.phases.training_set import TrainingSet
from everclass_training.learning.progress import Report, silent
from everclass_training.recipes.recipe import Recipe


@dataclass(frozen=True)
class Learned:
    head: LinearHead
    embeddings: Embeddings  # of the exemplars and the new images, under the new top
    plan: Plan | None


@dataclass
class Learner:
    recipe: Recipe
    backbone: Backbone
    head: CosineHead
    device: torch.device
    phases: int = 0
    exemplars: dict[int, list[str]] = field(default_factory=dict)
    """Image keys in herding order, for each class id in the order of the head's rows.

    The last classes have no row yet if they came without a phase.
    """
    embeddings: Embeddings = field(default_factory=Embeddings)
    """Whichever are known under the present top; a step computes the others that it needs."""

    @classmethod
    def start(cls, recipe: Recipe, device: torch.device, *, load_weights: bool = True) -> Self:
        seed_torch(recipe.seed)
        backbone = build_backbone(recipe.backbone, load_weights=load_weights).to(device)
        head = CosineHead(torch.empty(0, backbone.width, device=device), recipe.head.scale)
        learner = cls(recipe, backbone, head, device)
        if learner.bfloat16 and device.type == "cpu":
            unfuse_attention(backbone)  # the fused kernel does not use AMD's bfloat16 instructions
        return learner

    @property
    def bfloat16(self) -> bool:
        return uses_bfloat16(self.device, on_cpu=self.recipe.schedule.bfloat16)

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that phases change; the trunk's are not among them."""
        return tensors_of(Network(self.backbone.top, self.head))

    def restore(
        self, tensors: Mapping[str, Tensor], phases: int, exemplars: Mapping[int, list[str]]
    ) -> None:
        self.head = CosineHead(tensors["head.weight"].to(self.device), scale=1)
        Network(self.backbone.top, self.head).load_state_dict(tensors)
        self.phases, self.exemplars, self.embeddings = phases, dict(exemplars), Embeddings()

    def keep_rows(self, rows: list[int]) -> None:
        """Forget the head's other rows, whose classes were removed or merged."""
        self.head = CosineHead(self.head.weight[rows], self.head.scale.item())

    def embed(self, keys: Sequence[str], inputs: Inputs, stage: str, report: Report) -> Floats:
        rows = inputs.rows(keys, report, bfloat16=self.bfloat16)
        return rows.embed(self.backbone.top, stage, report).cpu().numpy()

    def learn(
        self,
        images: Mapping[str, int],
        inputs: Inputs,
        report: Report = silent,
        checkpoint: Checkpoint | None = None,
        plan: Plan | None = None,
    ) -> Learned:
        """Learn `images`, a class id for each key, from them and the exemplars alone.

        Without `plan` it makes its own, if the recipe leaves anything to choose.
        """
        step = TrainingSet.of(self.exemplars, images)
        if plan or is_planned(self.recipe, self.phases, step):
            self._compute([key for key in step.keys if key not in self.embeddings], inputs, report)
            before = self.embeddings.stacked(step.keys)
            plan = plan or plan_phase(self.recipe, self.phases, step, before)
            if plan.phase != "none":
                self._planned_phase(step, plan, inputs, report, checkpoint)
        else:
            self._whole_phase(step, inputs, report, checkpoint)

        known, points = self.embeddings.only(step.keys), self.embeddings.stacked(step.keys)
        kept = step.choose_exemplars(points, self.recipe.exemplars)
        self.exemplars = step.named(kept)
        self.embeddings = known.only(key for keys in self.exemplars.values() for key in keys)
        if plan and plan.phase == "none":
            head = quick_head(self.recipe, points, step.targets, len(step.classes))
            return Learned(head, known, plan)
        report("finetuning", 0, 1)
        seed_torch(self.recipe.seed, self.phases, 0)
        head = fit_served_head(
            self.recipe.head,
            self.head,
            torch.from_numpy(points).to(self.device),
            torch.from_numpy(step.targets).to(self.device),
            torch.tensor([index for indices in kept for index in indices], dtype=torch.long),
        )
        self.phases += 1
        return Learned(head, known, plan)

    def _whole_phase(
        self, step: TrainingSet, inputs: Inputs, report: Report, checkpoint: Checkpoint | None
    ) -> None:
        """The papers' phase: it replays every exemplar, and embeds them all again."""
        recipe, top = self.recipe, self.backbone.top
        rows, targets = self._rows(step.keys, inputs, report), torch.from_numpy(step.targets)
        trains = (recipe.schedule.later_epochs if self.phases else recipe.schedule.first_epochs) > 0
        before = None
        if self.phases and trains and self._teacher_is_constant:
            before = rows.embed(top, "preparing", report)
        (rowless,) = torch.where(targets >= len(self.head.weight))
        points = None
        if len(rowless) and self._imprints:
            keys = [step.keys[at] for at in rowless.tolist()]
            if before is not None:
                points = before[rowless]
            elif self.embeddings.computed.keys() >= {*keys}:  # as a quick version leaves them
                points = torch.from_numpy(self.embeddings.stacked(keys)).to(self.device)
            else:
                points = rows.embed(top, "preparing", report, rowless)
        teacher = self._teacher(step, before) if self.phases and trains else None
        self._add_rows(targets[rowless], points)
        if trains:
            self._train(recipe, teacher, rows, targets, step.exemplar_count, report, checkpoint)
        after = rows.embed(top, "herding", report).cpu().numpy()
        self.embeddings = Embeddings(dict(zip(step.keys, after, strict=True)))

    def _planned_phase(
        self,
        step: TrainingSet,
        plan: Plan,
        inputs: Inputs,
        report: Report,
        checkpoint: Checkpoint | None,
    ) -> None:
        """Runs a phase whose top sees only the new images, those that it replays, and some
        probes."""
        keys = [*plan.replay, *step.keys[step.exemplar_count :]]
        self._compute([key for key in keys if key not in self.embeddings.computed], inputs, report)
        before = self.embeddings.stacked(step.keys)
        position = {key: at for at, key in enumerate(step.keys)}
        trained = np.array([position[key] for key in keys])
        rows, targets = self._rows(keys, inputs, report), torch.from_numpy(step.targets)
        wanted = torch.from_numpy(before[trained]).to(self.device)
        teacher = self._teacher(step, wanted if self._teacher_is_constant else None)
        (rowless,) = np.nonzero(step.targets >= len(self.head.weight))
        points = torch.from_numpy(before[rowless]).to(self.device)
        self._add_rows(targets[rowless], points if self._imprints else None)
        recipe = plan.applied_to(self.recipe)
        if recipe.schedule.later_epochs:
            extra = recipe.increment.long_extra_epochs if plan.phase == "long" else 0
            self._train(
                recipe, teacher, rows, targets[trained], len(plan.replay), report, checkpoint, extra
            )

        after = rows.embed(self.backbone.top, "herding", report).cpu().numpy()
        self.embeddings = Embeddings(dict(zip(keys, after, strict=True)))
        del rows  # before the probes' are read
        probes = choose_probes(self.recipe, self.phases, len(step.keys), trained)
        self._compute([step.keys[at] for at in probes], inputs, report, "herding")
        sample = np.concatenate([trained, probes])
        if len(others := np.setdiff1d(np.arange(len(step.keys)), sample)):
            moved = self.embeddings.stacked(step.keys[at] for at in sample)
            carried = carry_over(before[sample], moved, before[others])
            self.embeddings.carried.update(
                zip((step.keys[at] for at in others), carried, strict=True)
            )

    def _train(
        self,
        recipe: Recipe,
        teacher: Teacher | None,
        rows: Rows,
        targets: Tensor,
        replayed: int,
        report: Report,
        checkpoint: Checkpoint | None,
        extra_epochs: int = 0,
    ) -> None:
        top = self.backbone.top
        objective = Objective(recipe, Network(top, self.head), teacher, rows, targets, replayed)
        train(objective, recipe, self.phases, len(self.exemplars), report, checkpoint, extra_epochs)
        if teacher and recipe.schedule.teacher_share:
            with torch.no_grad():
                for ours, old_value in zip(
                    top.parameters(), teacher.network.top.parameters(), strict=True
                ):
                    ours.lerp_(old_value, recipe.schedule.teacher_share)

    def _rows(self, keys: Sequence[str], inputs: Inputs, report: Report) -> Rows:
        need_pixels = self.recipe.augmentation.changes_pixels
        return inputs.rows(keys, report, need_pixels=need_pixels, bfloat16=self.bfloat16)

    def _compute(
        self, keys: list[str], inputs: Inputs, report: Report, stage: str = "preparing"
    ) -> None:
        if keys:
            embeddings = self._rows(keys, inputs, report).embed(self.backbone.top, stage, report)
            self.embeddings.computed.update(zip(keys, embeddings.cpu().numpy(), strict=True))

    @property
    def _teacher_is_constant(self) -> bool:
        """Whether its embeddings, computed once, are all that distillation needs of it."""
        spec = self.recipe.distillation
        return spec.features > 0 and not (spec.attention or self.recipe.augmentation.changes_pixels)

    def _teacher(self, step: TrainingSet, embeddings: Tensor | None) -> Teacher:
        old = copy.deepcopy(Network(self.backbone.top, self.head)).requires_grad_(False).eval()
        base = self.recipe.distillation.features
        return Teacher(
            old, adaptive_weight(base, len(self.exemplars), len(step.changed)), embeddings
        )

    @property
    def _imprints(self) -> bool:
        # An untrained backbone puts all classes in one direction: nothing to imprint.
        return self.recipe.head.imprint and bool(self.phases or self.recipe.backbone.pretrained)

    def _add_rows(self, targets: Tensor, points: Tensor | None) -> None:
        """A row for each class that has none: the mean of its `points` (imprinting), or random."""
        if not len(targets):
            return
        new_targets = targets.to(self.device) - len(self.head.weight)
        new_classes = int(new_targets.max()) + 1
        if points is None:
            seed_torch(self.recipe.seed, self.phases, 0)
            directions = torch.randn(new_classes, self.backbone.width)
        else:
            directions = class_means(F.normalize(points), new_targets, new_classes)
        self.head = self.head.extended(directions)
