"""Expected values are worked out by hand from the papers' equations."""

import math

import pytest
import torch

from everclass_training.learning.phases import losses
from everclass_training.learning.phases.cosine import CosineHead


def test_the_cosine_head_ignores_lengths():
    head = CosineHead(torch.tensor([[2.0, 0], [3, 4]]), scale=10)
    assert head(torch.tensor([[0.0, 5]]))[0].tolist() == pytest.approx([0, 8])


def test_cross_entropy_with_label_smoothing():
    logits = torch.tensor([[math.log(3), 0]])  # probabilities 3/4 and 1/4
    loss = losses.classification_loss(logits, torch.tensor([0]), torch.zeros(2), 0.2)
    assert loss.item() == pytest.approx(-0.9 * math.log(3 / 4) - 0.1 * math.log(1 / 4))


@pytest.mark.parametrize(("tau", "probability"), [(0, 1 / 2), (0.5, 1 / 4), (1, 1 / 10)])
def test_logit_adjustment_asks_more_of_a_rare_class(tau, probability):
    offsets = losses.prior_offsets(torch.tensor([20, 180]), tau)
    loss = losses.classification_loss(torch.zeros(1, 2), torch.tensor([0]), offsets, 0)
    assert loss.item() == pytest.approx(-math.log(probability))


def test_feature_distillation_is_one_less_the_cosine():
    student = torch.tensor([[3.0, 4], [1, 0], [0, 2]])
    teacher = torch.tensor([[5.0, 0], [-7, 0], [0, 9]])
    assert losses.feature_distillation(student, teacher).item() == pytest.approx((0.4 + 2 + 0) / 3)


def test_a_batch_without_exemplars_adds_nothing():
    nothing = torch.empty(0, 4)
    assert losses.feature_distillation(nothing, nothing) == 0
    assert losses.attention_distillation(nothing, nothing) == 0


@pytest.mark.parametrize(("old", "new", "weight"), [(40, 10, 6), (4, 0, 6), (10_000, 1, 30)])
def test_lambda_adapts_within_bounds(old, new, weight):
    assert losses.adaptive_weight(3, old, new) == pytest.approx(weight)


@pytest.mark.parametrize("channels_last", [False, True])
def test_grad_cam_weighs_channels_by_their_gradient(channels_last):
    maps = torch.tensor([[[[1.0, 2], [3, 0]], [[0, 1], [1, 4]]]])
    maps = (maps.movedim(1, -1) if channels_last else maps).requires_grad_()
    pooled = maps.mean(dim=(1, 2) if channels_last else (2, 3))
    score = pooled @ torch.tensor([2.0, -1])  # 2·first − second = 2, 3, 5, −4
    heat = losses.grad_cam(maps, score, differentiable=True, channels_last=channels_last)
    assert heat[0].tolist() == pytest.approx([0.4, 0.6, 1, 0])
    other = torch.tensor([[0.0, 1, 1, 0.2]])
    assert losses.attention_distillation(heat, other).item() == pytest.approx(1 / 4)
