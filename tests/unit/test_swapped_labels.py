import numpy as np

from everclass_core.inference.head import unit
from everclass_training.learning.analysis.swapped_labels import KnownPhotos, LabelledPoints

AXES = np.eye(32, dtype=np.float32)


def around(centre, label, count, seed=0):
    noise = np.random.default_rng([label, count, seed]).normal(0, 0.08, (count, 32))
    return LabelledPoints(unit(unit(centre) + noise), np.full(count, label))


def joined(*parts):
    return LabelledPoints(*map(np.concatenate, zip(*parts, strict=True)))


KNOWN = KnownPhotos(joined(*(around(AXES[each], each, 20) for each in (1, 2, 3, 4))))


def pairs(found):
    return {(each.given, each.suggested, len(each.members)) for each in found.swaps}


def test_corrections_near_a_border_or_in_a_new_scene_pass():
    for centre in (AXES[1] + 1.05 * AXES[2], AXES[1] + 1.5 * AXES[2] + 6 * AXES[9]):
        sent = around(centre, 1, 100)
        mistakes = sent.take(KNOWN.check(sent).doubted)
        assert len(mistakes.classes) > 30
        assert KNOWN.check(mistakes).swaps == []


def test_one_label_may_hide_two_classes_beside_its_own():
    sent = joined(around(AXES[1], 1, 5), around(AXES[2], 1, 9), around(AXES[3], 1, 6))
    assert pairs(KNOWN.check(sent)) == {(1, 2, 9), (1, 3, 6)}


def test_a_shift_is_held_even_with_one_photo_a_class():
    sent = joined(*(around(AXES[each], each % 4 + 1, 1) for each in (1, 2, 3, 4)))
    assert pairs(KNOWN.check(sent)) == {(2, 1, 1), (3, 2, 1), (4, 3, 1), (1, 4, 1)}


def test_a_few_slips_in_a_large_batch_are_left_to_the_suspects():
    found = KNOWN.check(joined(around(AXES[1], 1, 200), around(AXES[2], 1, 5)))
    assert (found.swaps, sorted(found.doubted)) == ([], [*range(200, 205)])
