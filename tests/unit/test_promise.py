import numpy as np
import pytest

from everclass_training.learning.heads.promise import make_promise


def promise(confidence, right, precision=0.99, unknown=None):
    unknown = np.zeros(len(right), bool) if unknown is None else unknown
    return make_promise(precision, np.float32(confidence), np.array(right, bool), unknown, "test")


def test_230_right_answers_promise_99_percent_and_229_do_not():
    verdicts = [promise(np.linspace(0.5, 1, n), [True] * n).verdict for n in (229, 230)]
    assert verdicts == ["too_few_images", "promised"]


def test_equal_confidences_are_accepted_together_or_not_at_all():
    assert promise([1] * 400, [True] * 350 + [False] * 50).verdict == "out_of_reach"


def test_unknown_images_are_not_accepted():
    found = promise([1] * 400, [True] * 300 + [False] * 100, unknown=np.arange(400) >= 300)
    assert (found.verdict, found.coverage) == ("promised", 0.75)


def test_nothing_is_promised_when_every_image_is_unknown():
    assert promise([1] * 400, [True] * 400, unknown=np.ones(400, bool)).verdict == "out_of_reach"


def thresholds(chance_of_being_right, images, precision):
    """Those of 1,000 simulated sets of images whose confidences are even over 0.5 to 1."""
    random = np.random.default_rng(0)
    for _ in range(1000):
        confidence = random.uniform(0.5, 1, images)
        right = random.random(images) < chance_of_being_right(confidence)
        yield promise(confidence, right, precision).accept_from


@pytest.mark.parametrize("images", [60, 300, 1000])
@pytest.mark.parametrize(
    "chance_of_being_right",
    [lambda c: c, lambda c: 0.945 + 0 * c, lambda c: 0.92 + 0.04 * c],
    ids=["calibrated", "always just short", "good enough only when sure"],
)
def test_a_promise_is_false_at_most_one_time_in_ten(chance_of_being_right, images):
    promised = filter(None, thresholds(chance_of_being_right, images, 0.95))
    # Each chance is linear, so its mean above a threshold is its value half way from there to 1.
    false = sum(chance_of_being_right((each + 1) / 2) < 0.95 for each in promised)
    assert false <= 100


def test_certainty_costs_little_coverage():
    calibrated = [each or 1 for each in thresholds(lambda c: c, 2000, 0.9)]
    assert np.median(calibrated) < 0.87  # 0.8 is the lowest threshold that is true
    with_wrong_labels = [each or 1 for each in thresholds(lambda c: 0.98, 1000, 0.95)]
    assert np.quantile(with_wrong_labels, 0.95) < 0.51
