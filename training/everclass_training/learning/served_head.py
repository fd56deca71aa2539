"""The head to serve: a starting point, then ViTIL's balanced finetune (Algorithm 1)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from everclass_core.head import LinearHead
from everclass_training.learning.cosine import CosineHead
from everclass_training.learning.loop import rate_factor
from everclass_training.learning.recipes import HeadSpec

_BATCH_SIZE = 128


def fit_served_head(
    spec: HeadSpec, trained: CosineHead, embeddings: Tensor, targets: Tensor, exemplars: Tensor
) -> LinearHead:
    """`embeddings` are the phase's images under the new backbone; `exemplars` picks rows of them.

    Unless the head starts from a closed form, the finetune changes `trained` in place.
    """
    points = F.normalize(embeddings.float())
    classes = len(trained.weight)
    if spec.start == "discriminant":
        centre, whitening = _whiten(points, targets, classes, spec.shrinkage)
        points = (points - centre) @ whitening
        layer = _nearest_mean_layer(class_means(points, targets, classes), spec.scale)
        balanced_finetune(layer, points[exemplars], targets[exemplars], spec)
        weight = layer.weight @ whitening
        return _to_numpy(weight, layer.bias - weight @ centre)
    head = trained
    if spec.start == "class-means":
        means = class_means(points[exemplars], targets[exemplars], classes)
        head = CosineHead(F.normalize(means), trained.scale.item())
    balanced_finetune(head, points[exemplars], targets[exemplars], spec)
    return _to_numpy(head.scale * F.normalize(head.weight), points.new_zeros(classes))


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
    steps = spec.finetune_epochs * batches
    for epoch in range(spec.finetune_epochs):
        order = torch.randperm(len(points), device=points.device)
        for batch, indices in enumerate(order.tensor_split(batches)):
            factor = rate_factor(epoch * batches + batch, steps, warmup_share=0)
            optimizer.param_groups[0]["lr"] = spec.finetune_lr * factor
            F.cross_entropy(head(points[indices]), targets[indices], weight=balance).backward()
            optimizer.step()
            optimizer.zero_grad()


def _whiten(
    points: Tensor, targets: Tensor, classes: int, shrinkage: float
) -> tuple[Tensor, Tensor]:
    """The centre and the symmetric map that make classes round and points about unit length."""
    means = class_means(points, targets, classes)
    residuals = (points - means[targets]).double()
    variances, axes = torch.linalg.eigh(residuals.T @ residuals / len(points))
    # The floor keeps this defined when every class has one image.
    shrunk = (1 - shrinkage) * variances + shrinkage * variances.mean().clamp(min=1e-8)
    centre, whitening = means.mean(dim=0), (axes * shrunk.rsqrt() @ axes.T).float()
    return centre, whitening / ((points - centre) @ whitening).norm(dim=1).mean().clamp(min=1e-6)


def _nearest_mean_layer(means: Tensor, scale: float) -> nn.Linear:
    """−scale·|x − mean|²/2, less what all classes share. On whitened points this is LDA."""
    layer = nn.Linear(means.shape[1], len(means), device=means.device)
    squares = means.square().sum(dim=1)
    # Few classes sit close together after whitening; this keeps their logits a cosine head's size.
    scale /= max(squares.mean().item(), 1e-6)
    layer.load_state_dict({"weight": scale * means, "bias": -scale * squares / 2})
    return layer


def _to_numpy(weight: Tensor, bias: Tensor) -> LinearHead:
    return LinearHead(weight.detach().cpu().numpy(), bias.detach().cpu().numpy())
