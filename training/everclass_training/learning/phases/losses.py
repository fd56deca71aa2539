"""The terms of both papers' objectives, as means over samples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_ADAPTIVE_FACTOR = 10.0


def classification_loss(
    logits: Tensor, targets: Tensor, offsets: Tensor, label_smoothing: float
) -> Tensor:
    """Cross entropy on logits moved by `offsets` (D³Former Eq. 2). Targets may be soft."""
    return F.cross_entropy(logits + offsets, targets, label_smoothing=label_smoothing)


def prior_offsets(counts: Tensor, tau: float) -> Tensor:
    """τ·log π, where a class's prior π is its share of the phase's images."""
    counts = counts.float().clamp(min=1)
    return tau * (counts / counts.sum()).log()


def feature_distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """1 − cos between the two models' embeddings (ViTIL Eq. 2, D³Former Eq. 4)."""
    return (1 - F.cosine_similarity(student, teacher, dim=1)).sum() / max(1, len(student))


def adaptive_weight(base: float, old_classes: int, changed_classes: int) -> float:
    """λ = λ₀·√(old / new), as in LUCIR. The cap serves one new class among thousands."""
    return base * min(math.sqrt(old_classes / max(1, changed_classes)), MAX_ADAPTIVE_FACTOR)


def grad_cam(maps: Tensor, scores: Tensor, *, differentiable: bool, channels_last: bool) -> Tensor:
    """Where each image's true-class score comes from: (n, positions), scaled to [0, 1]."""
    (gradients,) = torch.autograd.grad(scores.sum(), maps, create_graph=differentiable)
    if channels_last:
        maps, gradients = maps.movedim(-1, 1), gradients.movedim(-1, 1)
    weights = gradients.float().flatten(2).mean(dim=2, keepdim=True)  # (n, channels, 1)
    heat = (weights * maps.float().flatten(2)).sum(dim=1).relu()
    heat = heat - heat.amin(dim=1, keepdim=True)
    return heat / (heat.amax(dim=1, keepdim=True) + 1e-7)


def attention_distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """L1 between the two models' Grad-CAMs (D³Former Eq. 5), as a mean over positions."""
    return (student - teacher).abs().sum() / max(1, student.numel())
