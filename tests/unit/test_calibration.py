import numpy as np
import pytest
from scipy.special import softmax

from everclass_core.inference.head import unit
from everclass_training.learning.heads import calibration
from everclass_training.learning.heads.discriminant import Discriminant, Sample
from everclass_training.learning.heads.occasions import on_another_occasion
from everclass_training.recipes.recipe import HeadSpec

WIDTH = 64


def cloud(centre, count, spread, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, WIDTH)) / WIDTH**0.5
    return unit(centre + spread * noise)


def axis(*numbers):
    return unit(np.eye(WIDTH)[list(numbers)].sum(axis=0))


def honest_answers(sharpness):
    random = np.random.default_rng(0)
    logits = sharpness * random.normal(size=(10_000, 5))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_the_temperature_undoes_a_known_sharpening():
    logits, truth = honest_answers(2)
    temperature, _ = calibration.fit_confidence(3 * logits, np.arange(5), truth)
    assert temperature == pytest.approx(3, 0.05)


def test_a_weak_model_gets_the_floor_that_makes_it_safe_and_a_strong_one_none():
    logits, truth = honest_answers(3)
    _, floor = calibration.fit_confidence(logits, np.arange(5), truth)
    right, accepted = logits.argmax(axis=1) == truth, softmax(logits, axis=1).max(axis=1) >= floor
    assert right.mean() < 0.8
    assert right[accepted].mean() == pytest.approx(0.98, abs=0.01)
    assert calibration.fit_confidence(10 * np.eye(5), np.arange(5), np.arange(5))[1] == 0


def test_one_near_tie_does_not_make_the_other_answers_certain():
    logits = np.float32([[10, 0]] * 15 + [[0.01, 0]])
    temperature, _ = calibration.fit_confidence(logits, np.arange(2), np.zeros(16, int))
    assert 0.95 < softmax(logits[0] / temperature)[0] < 0.98


def test_merged_rows_count_as_one_answer():
    logits, truth = np.log([[0.49, 0.49, 0.02]] * 50), np.zeros(50, int)
    assert calibration.fit_confidence(logits, np.array([0, 0, 1]), truth)[1] == 0


def test_photos_held_out_of_an_upload_tell_what_other_scenes_would_get():
    random = np.random.default_rng(0)
    centres = 0.35 * unit(random.normal(size=(20, WIDTH)))

    def photos(scenes, count):
        points = (centres[:, None] + scenes).repeat(count, axis=1).reshape(-1, WIDTH)
        points += 0.02 * random.normal(size=points.shape)
        return Sample(unit(points), np.arange(20).repeat(len(points) // 20), 20)

    scenes, later = (unit(random.normal(size=(20, count, WIDTH))) for count in (4, 20))
    learned, held_out, later = photos(scenes, 5), photos(scenes, 1), photos(later, 1)
    head, spec = Discriminant.fair(learned, 0.3, 20).head(), HeadSpec(shrinkage=0.3, scale=20)
    logits = head.logits(held_out.points)
    moved = on_another_occasion(logits, np.arange(20), held_out, learned, spec)
    flattered, foreseen = (
        (each.argmax(axis=1) == held_out.targets).mean() for each in (logits, moved)
    )
    true = (head.logits(later.points).argmax(axis=1) == later.targets).mean()
    assert flattered > true + 0.3
    assert foreseen == pytest.approx(true, abs=0.15)


def test_a_sample_without_some_points_is_that_of_the_rest():
    points, targets = cloud(axis(0), 40, 1), np.arange(40) % 4
    updated = Sample(points, targets, 4).without(dropped := np.array([0, 4, 5]))
    direct = Sample(np.delete(points, dropped, axis=0), np.delete(targets, dropped), 4)
    for name in "means", "scatter", "photos":
        np.testing.assert_allclose(getattr(updated, name), getattr(direct, name), atol=1e-5)


@pytest.mark.parametrize(("learned_spread", "later_spread"), [(1, 1), (0.4, 0.6), (0.01, 0.6)])
def test_later_photos_stay_known_and_unrelated_ones_do_not(learned_spread, later_spread):
    points = np.concatenate([cloud(axis(each), 20, learned_spread, each) for each in range(3)])
    threshold = calibration.plain_fence(Sample(points, np.repeat(range(3), 20), 3))
    mean = unit(points[:20].mean(axis=0))
    assert (cloud(axis(0), 200, later_spread, 7) @ mean < threshold).mean() < 0.05
    assert (cloud(axis(9), 200, later_spread, 8) @ mean < threshold).mean() > 0.95


def test_single_images_flag_nothing():
    assert calibration.plain_fence(Sample(np.stack([axis(0), axis(1)]), np.arange(2), 2)) == -1


def test_three_images_are_not_drowned_by_five_hundred():
    counts, centres = (500, 500, 3), (axis(0, 1), axis(0, 2), axis(0, 3))
    points = np.concatenate([cloud(centres[at], counts[at], 1.2, at) for at in range(3)])
    head = Discriminant.fit(points, np.repeat(range(3), counts), 3, 0.3, 20).head()
    assert (head.logits(cloud(centres[2], 200, 1.2, 9)).argmax(axis=1) == 2).mean() > 0.8
