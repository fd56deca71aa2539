"""The one training loop."""

import math

import numpy as np
import torch
from timm.layers.drop import DropPath
from torch import Tensor, nn

from everclass_core.errors import Invalid
from everclass_training.learning.phases.checkpoint import Checkpoint
from everclass_training.learning.phases.objective import Network, Objective
from everclass_training.learning.phases.validation import Validation
from everclass_training.learning.progress import Report
from everclass_training.recipes.recipe import Recipe

_MAX_WARMUP_SHARE = 0.2  # so that a shortened schedule is not all warm-up


def seed_torch(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def train(
    objective: Objective,
    recipe: Recipe,
    phase: int,
    old_classes: int,
    report: Report,
    checkpoint: Checkpoint | None,
    extra_epochs: int = 0,
) -> None:
    """Trains for the recipe's epochs.

    With `extra_epochs` and enough new images, the first half stays at the peak rate, and goes on
    for up to so many more while its validation improves. The second half trains on every image.
    """
    network, count, schedule = objective.student, objective.rows.count, recipe.schedule
    epochs = schedule.later_epochs if phase else schedule.first_epochs
    warmup_epochs = schedule.later_warmup_epochs if phase else schedule.first_warmup_epochs
    warmup = min(warmup_epochs / epochs, _MAX_WARMUP_SHARE)
    batches = math.ceil(count / schedule.batch_size)
    validation = Validation.set_aside(objective) if extra_epochs else None
    judged, scores = epochs // 2, validation.scores if validation else []
    if validation:
        fewer = math.ceil(len(validation.draw()) / schedule.batch_size)
        rates = [[(batch + 1) / fewer for batch in range(fewer)]]
        rates += [[1.0] * fewer] * (judged + extra_epochs - 1) + _rates(epochs - judged, batches, 0)
    else:
        rates = _rates(epochs, batches, warmup)
    steps = sum(map(len, rates))
    optimizer = _optimizer(network, recipe, phase)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    head_rows = network.head.weight.detach()
    # A class with no image here would only ever be pushed away.
    frozen = objective.targets.bincount(minlength=len(head_rows)) == 0
    frozen &= recipe.exemplars.quota(len(head_rows)) != 0  # plain finetuning is meant to forget
    frozen[: old_classes if recipe.head.freeze_old else 0] = True
    frozen_rows = frozen.nonzero().flatten().to(head_rows.device)
    frozen_values = head_rows[frozen_rows]
    pieces = 1

    done = checkpoint.restore(network, optimizer, scores) if checkpoint else 0
    step = sum(map(len, rates[:done]))
    for epoch, factors in enumerate(rates[done:], done):
        judge = validation if epoch < judged + extra_epochs else None
        if judge and epoch >= judged and not judge.improving:
            step += len(factors)
            continue
        seed_torch(recipe.seed, phase, epoch + 1)  # so a resumed phase draws the same numbers
        _set_training_mode(network, recipe, phase)
        total = torch.zeros((), device=objective.rows.device)
        order = (judge.draw() if judge else torch.randperm(count)).tensor_split(len(factors))
        for indices, factor in zip(objective.prepared(order), factors, strict=True):
            report("training", step, steps)
            step += 1
            for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
                group["lr"] = peak * factor
            loss, pieces = _backward(objective, indices, pieces)
            optimizer.step()
            head_rows[frozen_rows] = frozen_values
            total += loss
        if not total.isfinite():  # asked once an epoch, because asking stalls a GPU
            raise Invalid(
                "diverged", "The loss is not finite: lower the recipe's learning rates and retry."
            )
        if judge:
            judge.measure()
        if checkpoint:
            checkpoint.save(epoch + 1, network, optimizer, scores)
        report("training", step, steps, total.item() / len(factors))
    network.zero_grad()
    network.eval()


def _rates(epochs: int, batches: int, warmup_share: float) -> list[list[float]]:
    """The factor on the rate, for each batch of each epoch."""
    factors = [rate_factor(at, epochs * batches, warmup_share) for at in range(epochs * batches)]
    return [factors[at : at + batches] for at in range(0, len(factors), batches)]


def rate_factor(step: int, steps: int, warmup_share: float) -> float:
    """A linear warm-up, then half a cosine."""
    warmup = round(warmup_share * steps)
    if step < warmup:
        return (step + 1) / warmup
    return 0.5 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup)))


def _backward(objective: Objective, indices: Tensor, pieces: int) -> tuple[Tensor, int]:
    """Accumulate a batch's gradient, in more pieces whenever the device runs out of memory."""
    while True:
        objective.student.zero_grad()
        total = torch.zeros((), device=objective.rows.device)
        try:
            for piece in indices.tensor_split(min(pieces, len(indices))):
                loss = objective(piece) * (len(piece) / len(indices))
                loss.backward()
                total += loss.detach()
        except torch.OutOfMemoryError:
            if pieces >= len(indices):
                raise
            pieces *= 2
        else:
            return total, pieces


def _optimizer(network: Network, recipe: Recipe, phase: int) -> torch.optim.AdamW:
    schedule = recipe.schedule
    backbone_lr = schedule.backbone_lr * (schedule.later_lr_factor if phase else 1)
    groups = []
    for module, rate in ((network.top, backbone_lr), (network.head, schedule.head_lr)):
        decayed: list[Tensor] = []
        spared: list[Tensor] = []
        for name, parameter in module.named_parameters():
            if parameter.requires_grad:
                is_weight = parameter.ndim > 1 and not name.endswith(("pos_embed", "_token"))
                (decayed if is_weight else spared).append(parameter)
        groups.append({"params": decayed, "lr": rate, "weight_decay": schedule.weight_decay})
        groups.append({"params": spared, "lr": rate, "weight_decay": 0.0})
    return torch.optim.AdamW(groups, fused=True)


def _set_training_mode(network: Network, recipe: Recipe, phase: int) -> None:
    network.train()
    for module in network.modules():
        # A few photos of a few classes would ruin statistics gathered on millions.
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and recipe.backbone.pretrained:
            module.eval()
        if isinstance(module, DropPath) and phase and not recipe.augmentation.later_drop_path:
            module.eval()
