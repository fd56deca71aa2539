import numpy as np
import pytest

from everclass_core.inference.head import unit
from everclass_training.learning.heads import calibration
from everclass_training.learning.heads.discriminant import Discriminant

WIDTH = 64


def cloud(centre, count, spread, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, WIDTH)) / WIDTH**0.5
    return unit(centre + spread * noise)


def axis(*numbers):
    return unit(np.eye(WIDTH)[list(numbers)].sum(axis=0))


def test_mistakes_on_upload_photos_count_twice():
    right = np.array([True] * 7 + [False])
    assert calibration.expected_accuracy(right, np.zeros(8, bool)) == 8 / 10
    assert calibration.expected_accuracy(right, np.ones(8, bool)) == 8 / 11


def test_the_temperature_undoes_a_known_sharpening():
    random = np.random.default_rng(0)
    honest = 2 * random.normal(size=(20_000, 5))
    truth = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    accuracy = (honest.argmax(axis=1) == truth).mean()
    assert calibration.fit_temperature(3 * honest, np.arange(5), accuracy) == pytest.approx(3, 0.05)


def test_merged_rows_count_as_one_answer():
    logits = np.log([[0.4, 0.4, 0.2]])
    assert calibration.fit_temperature(logits, np.array([0, 0, 1]), 0.8) == pytest.approx(1, 0.01)


@pytest.mark.parametrize(("learned_spread", "later_spread"), [(1, 1), (0.4, 0.6), (0.01, 0.6)])
def test_later_photos_stay_known_and_unrelated_ones_do_not(learned_spread, later_spread):
    points = np.concatenate([cloud(axis(each), 20, learned_spread, each) for each in range(3)])
    threshold = calibration.plain_fence(points, np.repeat(range(3), 20))
    mean = unit(points[:20].mean(axis=0))
    assert (cloud(axis(0), 200, later_spread, 7) @ mean < threshold).mean() < 0.05
    assert (cloud(axis(9), 200, later_spread, 8) @ mean < threshold).mean() > 0.95


def test_single_images_flag_nothing():
    assert calibration.plain_fence(np.stack([axis(0), axis(1)]), np.arange(2)) == -1


def test_three_images_are_not_drowned_by_five_hundred():
    counts, centres = (500, 500, 3), (axis(0, 1), axis(0, 2), axis(0, 3))
    points = np.concatenate([cloud(centres[at], counts[at], 1.2, at) for at in range(3)])
    head = Discriminant.fit(points, np.repeat(range(3), counts), 3, 0.3, 20).head()
    assert (head.logits(cloud(centres[2], 200, 1.2, 9)).argmax(axis=1) == 2).mean() > 0.8
