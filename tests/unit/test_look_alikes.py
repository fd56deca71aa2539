import numpy as np
import pytest

from everclass_core.inference.head import LinearHead, VersionHead, unit
from everclass_training.learning.analysis.look_alikes import LookAlike, LookAlikeSearch

AXES = np.eye(64, dtype=np.float32)


def photos(centre, count=20, spread=0.3, seed=0):
    return unit(centre + spread * np.random.default_rng(seed).normal(size=(count, 64)) / 8)


def knowing(centres, count=20, spread=0.3):
    means = unit(np.stack(centres))
    head = VersionHead(
        LinearHead(20 * means, np.zeros(len(means)), means), np.arange(len(means)), -1
    )
    points = [photos(each, count, spread, seed=1 + at) for at, each in enumerate(means)]
    return LookAlikeSearch(head, np.concatenate(points), np.repeat(range(len(means)), count))


def test_a_look_alike_must_be_close_and_not_merely_nearest():
    known = knowing(AXES[:2])
    assert known.look_alike(photos(AXES[1])) == LookAlike(position=1, share=1)
    assert known.look_alike(photos(unit(AXES[1] + 0.4 * AXES[5]))) is None


@pytest.mark.parametrize(("known", "new", "warns"), [(20, 3, False), (3, 20, False), (4, 4, True)])
def test_three_photos_on_either_side_are_no_evidence(known, new, warns):
    assert bool(knowing(AXES[:3], known).look_alike(photos(AXES[1], new))) is warns


def test_a_new_flavour_is_not_taken_for_one_of_its_siblings():
    first, second, third = (unit(AXES[0] + 0.3 * AXES[flavour]) for flavour in (10, 11, 12))
    known = knowing([first, second, AXES[1]], spread=0.6)
    assert known.look_alike(photos(second, spread=0.6)).position == 1
    assert known.look_alike(photos(third, spread=0.6)) is None


def test_images_of_no_live_class_and_classes_without_images_are_passed_over():
    head = VersionHead(LinearHead(20 * AXES[:3], np.zeros(3), AXES[:3]), np.arange(3), -1)
    points = np.concatenate([photos(AXES[2], seed=1), photos(AXES[2], seed=2)])
    known = LookAlikeSearch(head, points, np.repeat([-1, 2], 20))
    assert known.look_alike(photos(AXES[2])).position == 2
    assert known.look_alike(photos(AXES[0])) is None
