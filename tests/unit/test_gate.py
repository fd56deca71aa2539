import pytest

from everclass_core.records.versions import Version, VersionClass
from everclass_training.worker.publishing.class_losses import class_losses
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


@pytest.mark.parametrize(
    ("wrong", "taken_for", "rejected"),
    [
        ([4, 8, 12], 2, [False, False, True]),
        ([8, 0, 8, 0, 8], 2, [False] * 5),  # what is regained does not count
        ([20], 3, [False]),  # a new class
    ],
)
def test_a_class_may_not_be_ruined_in_small_steps(wrong, taken_for, rejected):
    classes = [VersionClass(id=each, label=str(each), step=1) for each in (1, 2)]
    live, truth = Version.model_construct(classes=classes), dict.fromkeys(range(20), 1)
    before, verdicts = truth, []
    for count in wrong:
        after = truth | dict.fromkeys(range(count), taken_for)
        losses = class_losses(live, truth, before, after)
        verdicts.append(bool(objection(GateFacts(class_losses=losses))))
        live, before = live.but(class_losses={it.class_id: it.share for it in losses}), after
    assert verdicts == rejected
