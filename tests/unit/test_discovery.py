import numpy as np

from everclass_core.inference.head import unit
from everclass_training.learning.analysis.discovery import NoveltySearch
from everclass_training.learning.analysis.wrong_labels import contradictions

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.normal(size=(12, 64))


def draw(classes, spread=0.4, shift=0):
    noise = np.random.default_rng([1, *classes]).normal(size=(len(classes), 64))
    return unit(CENTRES[classes] + spread * noise + shift)


def test_new_classes_lead_and_a_known_one_in_a_new_scene_is_not_called_new():
    known = np.repeat(np.arange(10), 20)
    traffic = [
        draw([10] * 12),
        draw([11] * 8),
        draw([3] * 15, 0.2, 0.6 * CENTRES[::-1].T[:, 0][::-1]),
    ]
    points = np.concatenate([*traffic, draw(list(range(10)) * 10)])
    found = NoveltySearch(draw(known), known).find_clusters(
        points, np.zeros(len(points)), min_size=3
    )
    assert [sorted(each.members) for each in found[:3]] == [
        [*range(12)],
        [*range(12, 20)],
        [*range(20, 35)],
    ]
    assert ([each.novelty >= 1 for each in found[:3]], found[2].nearest) == ([True, True, False], 3)


def test_a_wrong_label_cannot_vouch_for_itself_even_in_a_small_class():
    truth = np.repeat(np.arange(6), [4, 4, 4, 4, 4, 1])
    given = truth.copy()
    given[0] = 1
    rivals, margins = contradictions(draw(truth), given)
    assert (np.flatnonzero(margins > 0).tolist(), rivals[0]) == ([0], 0)
