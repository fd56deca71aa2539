import pytest

from everclass_training.worker.publishing.gate import GateFacts, objection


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
    facts = GateFacts(
        live_right=live, candidate_right=candidate, adds_classes=not same_classes, max_forgetting=10
    )
    assert bool(objection(facts)) == rejected


@pytest.mark.parametrize(("error", "rejected"), [(1e-3, False), (0.1, True), (float("nan"), True)])
def test_an_export_must_agree_with_torch(error, rejected):
    assert bool(objection(GateFacts(export_error=error))) == rejected
