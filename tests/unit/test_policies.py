from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from everclass_training.learning.phases.augment import augment_pixels
from everclass_training.learning.phases.policies import POLICIES, BatchedPolicy, Operation
from everclass_training.recipes.recipe import Augmentation

SIZE, CPU = 24, torch.device("cpu")

pytestmark = pytest.mark.parametrize("name", POLICIES)


def pictures(count):
    """Each with a range of its own, so that statistics taken over the batch would show."""
    torch.manual_seed(0)
    low, width = torch.rand(2, count, 3, 1, 1) * 127
    return (low + width * torch.rand(count, 3, SIZE, SIZE) ** 2).byte()


def test_each_image_of_a_batch_gets_its_operation_as_torchvision_computes_it(name):
    policy = BatchedPolicy(name, SIZE, CPU)
    images = pictures(3 * len(policy.operations))
    chosen = torch.randperm(len(images)) % len(policy.operations)
    results = policy.apply(images, chosen.unsqueeze(1))
    for image, result, number in zip(images, results, chosen, strict=True):
        operation = policy.operations[number]
        rounding = operation.name in ("Color", "Contrast", "Sharpness")
        difference = (result.float() - operation(image)).abs()
        assert difference.max() <= rounding, operation
        assert difference.mean() < 0.25, operation


def test_two_operations_are_applied_in_turn_and_images_keep_their_places(name):
    policy, images = BatchedPolicy(name, SIZE, CPU), pictures(64)
    chosen = torch.randint(len(policy.operations), (len(images), 2))
    in_turn = policy.apply(policy.apply(images, chosen[:, :1]), chosen[:, 1:])
    assert torch.equal(policy.apply(images, chosen), in_turn)


def test_operations_are_drawn_as_often_as_torchvision_draws_them(name, monkeypatch):
    policy, (image,), applied = BatchedPolicy(name, SIZE, CPU), pictures(1), []

    def record(image, name, magnitude, **_):
        applied.append(Operation(name, magnitude))
        return image

    def effective(operations):
        return tuple(each for each in operations if each != Operation())

    monkeypatch.setattr(POLICIES[name], "_apply_image_or_video_transform", record)
    theirs, ours = Counter(), Counter()
    for _ in range(3000):
        applied.clear()
        POLICIES[name](image)
        theirs[effective(applied)] += 1
    monkeypatch.setattr(policy, "apply", lambda images, chosen: chosen.tolist())
    for pair in policy(torch.empty(100_000)):
        ours[effective(policy.operations[each] for each in pair)] += 1

    assert theirs.keys() <= ours.keys()
    expected = {pair: count * theirs.total() / ours.total() for pair, count in ours.items()}
    chi_square = sum((theirs[pair] - count) ** 2 / count for pair, count in expected.items())
    assert chi_square < len(expected) + 5 * (2 * len(expected)) ** 0.5


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.count, self.waits = 0, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_meta and not func.is_view:
            self.count += 1
            given = args[1] if func is torch.ops.aten.index.Tensor else args[:1]
            from_host = any(isinstance(each, torch.Tensor) and each.is_cpu for each in given)
            if from_host and not (kwargs or {}).get("non_blocking"):
                self.waits.append(func)
        return result


def test_a_batch_takes_few_launches_and_never_waits_for_the_device(name):
    # A tensor on the meta device has no values, so reading one is an error.
    pixels = torch.empty(1024, SIZE, SIZE, 3, dtype=torch.uint8, device="meta")
    spec = Augmentation(policy=name)
    augment_pixels(pixels, spec)  # sends the tables
    with Launches() as launches:
        augment_pixels(pixels, spec)
    assert 20 < launches.count < 150
    assert not launches.waits
