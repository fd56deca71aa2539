"""The head to serve: a starting point, then ViTIL's balanced finetune (Algorithm 1)."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from everclass_core.cache.arrays import Array
from everclass_core.inference.head import LinearHead
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.heads.few_photos import TOO_FEW_TO_TRAIN
from everclass_training.learning.phases.cosine import CosineHead
from everclass_training.learning.phases.loop import rate_factor
from everclass_training.recipes.recipe import HeadSpec

_BATCH_SIZE = 128


def fit_served_head(
    spec: HeadSpec, trained: CosineHead, embeddings: Tensor, targets: Tensor, exemplars: Tensor
) -> LinearHead:
    """Fits the head to serve.

    `embeddings` are the phase's images under the new backbone; `exemplars` picks rows of them.

    Unless the head starts from a closed form, the finetune changes `trained` in place.
    """
    points = F.normalize(embeddings.float())
    classes = len(trained.weight)
    if spec.start == "discriminant":
        return _finetuned_discriminant(spec, points, targets, classes, exemplars)
    head = trained
    if spec.start == "class-means":
        means = class_means(points[exemplars], targets[exemplars], classes)
        head = CosineHead(F.normalize(means), trained.scale.item())
    balanced_finetune(head, points[exemplars], targets[exemplars], spec)
    directions = F.normalize(class_means(points, targets, classes))
    weight, bias = head.scale * F.normalize(head.weight), points.new_zeros(classes)
    return LinearHead(_to_numpy(weight), _to_numpy(bias), _to_numpy(directions))


def class_means(points: Tensor, targets: Tensor, classes: int) -> Tensor:
    sums = points.new_zeros(classes, points.shape[1]).index_add_(0, targets, points)
    return sums / targets.bincount(minlength=classes).clamp(min=1).unsqueeze(1)


def balanced_finetune(
    head: CosineHead | nn.Linear, points: Tensor, targets: Tensor, spec: HeadSpec
) -> None:
    # A class may have fewer images than its quota, so equal counts cannot be taken for granted.
    balance = 1 / targets.bincount(minlength=len(head.weight)).clamp(min=1)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0, fused=True)
    batches = math.ceil(len(points) / _BATCH_SIZE)
    epochs = spec.finetune_epochs
    if spec.finetune_steps != "all" and epochs:
        epochs = min(epochs, math.ceil(spec.finetune_steps / batches))
    steps = epochs * batches
    for epoch in range(epochs):
        order = torch.randperm(len(points), device=points.device)
        for batch, indices in enumerate(order.tensor_split(batches)):
            factor = rate_factor(epoch * batches + batch, steps, warmup_share=0)
            optimizer.param_groups[0]["lr"] = spec.finetune_lr * factor
            F.cross_entropy(head(points[indices]), targets[indices], weight=balance).backward()
            optimizer.step()
            optimizer.zero_grad()


def _finetuned_discriminant(
    spec: HeadSpec, points: Tensor, targets: Tensor, classes: int, exemplars: Tensor
) -> LinearHead:
    """The finetune runs on whitened points, where one rate suits every direction."""
    fitted = Discriminant.fit_fairly(
        _to_numpy(points), _to_numpy(targets), classes, spec.shrinkage, spec.scale
    )
    if targets.bincount().min() <= TOO_FEW_TO_TRAIN:
        return fitted.head()  # the finetune would draw such a class in around its few photos
    layer = nn.Linear(points.shape[1], classes, device=points.device)
    layer.load_state_dict(
        {"weight": torch.tensor(fitted.weight), "bias": torch.tensor(fitted.bias)}
    )
    whitened = points.new_tensor(fitted.whiten(_to_numpy(points[exemplars])))
    balanced_finetune(layer, whitened, targets[exemplars], spec)
    return replace(fitted, weight=_to_numpy(layer.weight), bias=_to_numpy(layer.bias)).head()


def _to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()
