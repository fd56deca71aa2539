import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from everclass_core.inference.head import unit
from everclass_training.learning.heads import discriminant
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.heads.served_head import fit_served_head
from everclass_training.learning.phases.cosine import CosineHead
from everclass_training.recipes.recipe import HeadSpec


def clouds(counts, spread=0.5):
    torch.manual_seed(0)
    targets = torch.repeat_interleave(torch.tensor(counts))
    means = torch.randn(len(counts), 6) + 1
    return means, means[targets] + spread * torch.randn(len(targets), 6) @ torch.rand(6, 6), targets


def fit(spec, weight, points, targets):
    return fit_served_head(spec, CosineHead(weight, 20), points, targets, torch.arange(len(points)))


def test_the_served_head_gives_the_trained_heads_logits():
    means, points, targets = clouds([5, 5, 5])
    served = fit(HeadSpec(), means, points, targets).logits(points.numpy())
    np.testing.assert_allclose(served, CosineHead(means, 20)(points).detach(), atol=1e-4)


def test_the_discriminant_agrees_with_scikit_learn():
    _, points, targets = clouds([50] * 4, spread=1.5)
    head = Discriminant.fit(unit(points.numpy()), targets.numpy(), 4, 0.3, 20).head()
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3)
    expected = reference.fit(unit(points.numpy()), targets).predict(unit(points.numpy()))
    assert (expected != targets.numpy()).any()
    assert head.logits(points.numpy()).argmax(axis=1).tolist() == expected.tolist()


def test_a_length_from_some_of_many_points_gives_the_same_head(monkeypatch):
    _, points, targets = clouds([9000, 3000, 50])
    points = unit(points.numpy())
    sampled = discriminant.Discriminant.fit(points, targets.numpy(), 3, 0.3, 20)
    monkeypatch.setattr(discriminant, "_POINTS_FOR_THE_LENGTH", len(points))
    whole = discriminant.Discriminant.fit(points, targets.numpy(), 3, 0.3, 20)
    np.testing.assert_allclose(
        sampled.head().logits(points), whole.head().logits(points), atol=1e-3
    )
    assert np.linalg.norm(sampled.whiten(points), axis=1).mean() == pytest.approx(1, abs=0.02)


def test_the_finetune_wins_back_a_class_that_the_head_neglects():
    means, points, targets = clouds([3, 200], spread=0.3)
    biased = torch.stack([-means[0], means[1]])

    def recall(epochs):
        head = fit(HeadSpec(finetune_epochs=epochs, finetune_lr=0.1), biased, points, targets)
        return (head.logits(points[:3].numpy()).argmax(axis=1) == 0).mean()

    assert (recall(0), recall(60)) == (0, 1)


def test_the_finetune_leaves_a_class_of_few_photos_as_its_quick_version_had_it():
    means, points, targets = clouds([30, 30, 2], spread=1.5)
    served = fit(HeadSpec(start="discriminant", finetune_epochs=20), means, points, targets)
    quick = discriminant.Discriminant.fit_fairly(unit(points.numpy()), targets.numpy(), 3, 0.3, 20)
    np.testing.assert_allclose(served.weight, quick.head().weight, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("start", ["discriminant", "class-means"])
def test_classes_of_one_image_each(start):
    means, points, targets = clouds([1, 1])
    head = fit(HeadSpec(start=start, finetune_epochs=5), -means, points, targets)
    assert head.logits(points.numpy()).argmax(axis=1).tolist() == [0, 1]
