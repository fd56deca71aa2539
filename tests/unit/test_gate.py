import pytest

from everclass_training.worker.gate import accuracy_fault, export_fault


@pytest.mark.parametrize(
    ("kept", "lost", "gained", "same_classes", "rejected"),
    [
        (0, 0, 0, False, False),
        (910, 90, 0, False, False),  # 9 points
        (850, 150, 0, False, True),  # 15 points
        (17, 3, 0, False, False),  # 15 points, on too few images to tell
        (970, 30, 0, True, True),
        (945, 30, 25, True, False),
        (0, 20, 0, True, True),
    ],
)
def test_only_a_fall_beyond_noise_is_rejected(kept, lost, gained, same_classes, rejected):
    live = [True] * (kept + lost) + [False] * gained
    candidate = [True] * kept + [False] * lost + [True] * gained
    assert bool(accuracy_fault(live, candidate, 10, same_classes=same_classes)) == rejected


@pytest.mark.parametrize(("error", "rejected"), [(1e-3, False), (0.1, True), (float("nan"), True)])
def test_an_export_must_agree_with_torch(error, rejected):
    assert bool(export_fault(error)) == rejected
