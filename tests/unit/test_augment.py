import pytest
import torch

from everclass_training.learning.backbones.contract import to_images
from everclass_training.learning.phases.augment import augment_pixels, drop_tokens, mix
from everclass_training.recipes.recipe import Augmentation


@pytest.fixture
def copies():
    torch.manual_seed(0)
    return torch.randint(256, (1, 16, 16, 3), dtype=torch.uint8).repeat(64, 1, 1, 1)


@pytest.mark.parametrize(
    "spec",
    [
        {"crop": "shift"},
        {"crop": "resized"},
        {"policy": "rand"},
        {"policy": "auto-cifar"},
        {"erasing": 1},
    ],
)
def test_copies_in_one_batch_come_out_differently(copies, spec):
    images = augment_pixels(copies, Augmentation(**spec))
    assert images.shape == (64, 3, 16, 16)
    assert 0 <= images.min() <= images.max() <= 1
    assert len(images.unique(dim=0)) > 1


def test_a_flip_is_an_exact_mirror_of_some_images(copies):
    images, original = augment_pixels(copies, Augmentation(flip=True)), to_images(copies)[0]
    same = sum(torch.allclose(image, original, atol=1e-5) for image in images)
    mirrored = sum(torch.allclose(image, original.flip(-1), atol=1e-5) for image in images)
    assert same + mirrored == 64
    assert min(same, mirrored) > 16


@pytest.mark.parametrize("seed", range(6))
def test_mixed_targets_follow_the_pixels(seed):
    torch.manual_seed(seed)
    black_and_white = torch.tensor([0.0, 1]).view(2, 1, 1, 1).repeat(1, 3, 16, 16)
    images, targets = mix(black_and_white, torch.tensor([0, 1]), classes=2)
    torch.testing.assert_close(images.mean(dim=(1, 2, 3)), targets[:, 1])


def test_dropping_tokens_keeps_the_class_token_and_repeats_none():
    kept = drop_tokens(torch.arange(21.0).view(1, 21, 1).repeat(8, 1, 1), 0.4, prefix=1)[..., 0]
    assert (kept[:, 0] == 0).all()
    assert [len(row.unique()) for row in kept] == [9] * 8
    assert len(kept.unique(dim=0)) == 8
