import numpy as np
from sklearn.metrics import roc_auc_score

from everclass_core.inference.head import LinearHead, VersionHead, unit
from everclass_training.learning.heads.discriminant import Sample, mean_by_class
from everclass_training.learning.heads.safeguards import with_safeguards

WIDTH, CLASSES = 48, 6
RANDOM = np.random.default_rng(0)
CENTRES = unit(RANDOM.standard_normal((CLASSES, WIDTH)))
LIGHT = unit(RANDOM.standard_normal((3, WIDTH)))


def photos(centres, count, seed):
    """They vary much in three directions, as with light and background, and little in others."""
    random, targets = np.random.default_rng(seed), np.repeat(range(len(centres)), count)
    noise = 0.3 * random.standard_normal((len(targets), 3)) @ LIGHT
    noise += 0.02 * random.standard_normal(noise.shape)
    return unit(centres[targets] + noise), targets


def fitted(count=20, centres=CENTRES):
    points, targets = photos(centres, count, seed=1)
    means, rows = unit(mean_by_class(points, targets, CLASSES)), np.arange(CLASSES)
    layer = LinearHead(means, np.zeros(CLASSES), means)
    layer, calibration = with_safeguards(layer, Sample(points, targets, CLASSES), rows, 20)
    return VersionHead(LinearHead.from_bytes(layer.to_bytes()), rows, calibration.unknown_below)


def test_a_twin_is_told_from_its_known_class_better_than_by_the_plain_cosine():
    twins = CENTRES + 0.35 * unit(np.random.default_rng(2).standard_normal(CENTRES.shape))
    points = np.vstack([photos(CENTRES, 50, seed=3)[0], photos(twins, 50, seed=4)[0]])
    known, head = np.repeat([True, False], 300), fitted()
    plain = roc_auc_score(known, head.nearest_cosine(points))
    assert roc_auc_score(known, head.familiarity(points)) > plain + 0.1


def test_later_photos_of_known_classes_pass_and_unrelated_ones_do_not():
    unrelated = unit(np.random.default_rng(5).standard_normal((200, WIDTH)))
    for count in (3, 20):
        head = fitted(count)
        assert (
            head.familiarity(photos(CENTRES, 50, seed=3)[0]) < head.unknown_below
        ).mean() <= 0.01
        assert (head.familiarity(unrelated) < head.unknown_below).mean() > 0.8


def test_unrelated_pictures_are_unknown_beside_classes_that_are_hard_to_tell_apart():
    alike = unit(CENTRES[0] + 0.03 * CENTRES)
    head, unrelated = fitted(10, alike), unit(RANDOM.standard_normal((200, WIDTH)))
    assert (head.familiarity(unrelated) < head.unknown_below).mean() > 0.95
    assert (head.familiarity(photos(alike, 50, seed=3)[0]) < head.unknown_below).mean() < 0.03


def test_one_photo_a_class_flags_nothing():
    assert fitted(count=1).unknown_below == -1


def test_a_head_stored_without_whitening_keeps_its_plain_cosine():
    layer = LinearHead.from_bytes(LinearHead(CENTRES, np.zeros(CLASSES), CENTRES).to_bytes())
    points = photos(CENTRES, 2, seed=3)[0]
    familiarity = VersionHead(layer, np.arange(CLASSES), 0.5).familiarity(points)
    np.testing.assert_allclose(familiarity, (points @ CENTRES.T).max(axis=1), atol=1e-6)
