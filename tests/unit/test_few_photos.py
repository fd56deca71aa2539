"""Classes of a few photos: their head, what is accepted, their readiness and their candidates."""

import math

import numpy as np
import pytest

from everclass_core.inference.candidates import rank_candidates
from everclass_core.inference.head import LinearHead, VersionHead, unit
from everclass_core.inference.readiness import judge, readiness_by_class
from everclass_core.records.scores import Accuracy
from everclass_core.records.versions import Preprocessing, Promise, Version, VersionClass
from everclass_training.learning.heads.discriminant import Discriminant, Sample
from everclass_training.learning.heads.few_photos import distinct_photos
from everclass_training.learning.heads.safeguards import with_safeguards

WIDTH, CLASSES = 96, 8
CENTRES = unit(np.random.default_rng(0).standard_normal((CLASSES, WIDTH)))
CENTRES[-1] = unit(CENTRES[0] + 0.9 * CENTRES[-1])  # the last class resembles the first


def photos(counts, seed=1, centres=CENTRES, spread=0.1):
    targets = np.repeat(range(len(counts)), counts)
    noise = np.random.default_rng(seed).standard_normal((len(targets), WIDTH))
    return unit(centres[targets] + spread * noise), targets


LATER, TRUTH = photos([100] * CLASSES, seed=0)


def fitted(last, fit=Discriminant.fit_fairly, **options):
    """A version and its stored head, from 20 photos of every class but the last."""
    (points, targets), rows = photos([20] * 7 + [last], **options), np.arange(CLASSES)
    layer = fit(points, targets, CLASSES, 0.3, 20).head()
    layer, calibration = with_safeguards(layer, Sample(points, targets, CLASSES), rows, 20)
    version = Version(
        trunk_onnx="", top_onnx="", head="", covers=[], preprocessing=Preprocessing(size=8),
        rows=rows.tolist(), calibration=calibration,
        classes=[VersionClass(id=row, label=f"class {row}", step=1) for row in range(CLASSES)],
    )  # fmt: skip
    return version, LinearHead.from_bytes(layer.to_bytes())


def without_the_first_class(version, heir):
    return version.but(rows=[heir, *version.rows[1:]], classes=version.classes[1:])


def test_a_class_of_one_photo_wins_its_images_and_leaves_the_others_theirs():
    def recalls(fit):
        heads = (VersionHead.of(*fitted(1, fit, seed=seed)) for seed in range(1, 6))
        right = np.array([head.best(LATER) == TRUTH for head in heads])
        return right[:, TRUTH == 7].mean(), right[:, TRUTH < 7].mean()

    (plain_new, plain_old), (new, old) = map(recalls, (Discriminant.fit, Discriminant.fit_fairly))
    assert new > plain_new + 0.3
    assert old > plain_old - 0.01


@pytest.mark.parametrize("spread", [0.01, 0.06, 0.1])
@pytest.mark.parametrize(("count", "others"), [(3, 0), (5, 0), (5, 3)])
@pytest.mark.parametrize("each", [10, 30])
def test_grades_that_lie_between_others_keep_their_images(each, count, others, spread):
    grades = CENTRES[0] + (0.4 * np.arange(count)[:, None] - 0.6) * CENTRES[1]
    centres = unit(np.vstack([grades, CENTRES[0] + CENTRES[2 : 2 + others]]))
    learned = photos([each] * len(centres), centres=centres, spread=spread)
    later, truth = photos([300] * len(centres), seed=0, centres=centres, spread=spread)
    plain, fair = (
        (fit(*learned, len(centres), 0.3, 20).head().logits(later).argmax(axis=1) == truth).mean()
        for fit in (Discriminant.fit, Discriminant.fit_fairly)
    )
    assert fair > plain - (0.02 if each > 16 else 0.04)


def test_a_burst_counts_as_one_photo():
    points, targets = photos([20, 1, 3])
    burst = photos([30], centres=points[-1:], spread=0.01)[0]
    counts = distinct_photos(np.vstack([points, burst]), np.append(targets, [2] * 30), 3)
    np.testing.assert_allclose(counts, [20, 1, 3], atol=1e-3)


@pytest.mark.parametrize(("last", "accepted"), [(20, True), (1, False)])
def test_an_unproven_rival_raises_the_floor(last, accepted):
    head, answers = VersionHead.of(*fitted(last)), np.zeros((3, CLASSES), np.float32)
    answers[:, [0, 1, 7]] = [0.9, 0, 0.1], [0.9, 0.1, 0], [0.6, 0.4, 0]
    assert head.confident(answers).tolist() == [accepted, True, False]


def test_an_operators_threshold_replaces_the_floor_and_an_old_head_has_none():
    (version, layer), answer = fitted(1), np.float32([0.6, 0, 0, 0, 0, 0, 0, 0.4])
    promise = Promise(
        precision=0.5,
        verdict="promised",
        accept_from=0.55,
        coverage=1,
        n=99,
        source="test",
        message="",
    )
    promised = version.but(calibration=version.calibration.but(promise=promise))
    old = LinearHead.from_bytes(LinearHead(layer.weight, layer.bias, layer.means).to_bytes())
    heads = (version, layer), (promised, layer), (version, old)
    assert [VersionHead.of(*each).confident(answer) for each in heads] == [False, True, True]


def test_candidates_come_first_though_a_rival_wins_them():
    head = VersionHead.of(*fitted(1, Discriminant.fit))
    first = rank_candidates(head, 7, LATER)[:40]
    assert (head.best(LATER) == 7).sum() < 30
    assert (TRUTH[first] == 7).mean() > 0.8


def test_candidates_of_a_merged_class_come_from_both_of_its_rows():
    version, layer = fitted(20)
    head = VersionHead.of(without_the_first_class(version, heir=3), layer)
    assert np.isin(TRUTH[rank_candidates(head, 2, LATER)[:200]], [0, 3]).mean() > 0.9


def test_readiness_follows_photos_and_rivals():
    version, layer = fitted(3)
    judged = readiness_by_class(version, layer.support, {})
    assert (judged[3].state, judged[7].state != "ready") == ("ready", True)
    assert judged[7].message.startswith("3 distinct photos, close to 'class 0': add about 9")

    version, layer = fitted(20, centres=CENTRES[[*range(7), 0]])
    twins = readiness_by_class(version, layer.support, {})
    assert [twins[each].state for each in (0, 3, 7)] == ["weak", "ready", "weak"]
    for heir in (None, 7):
        alone = readiness_by_class(without_the_first_class(version, heir), layer.support, {})
        assert (0 in alone, alone[7].state, "close" in alone[7].message) == (
            False,
            "unproven",
            False,
        )


@pytest.mark.parametrize(
    ("count", "margin", "score", "state"),
    [
        (1, math.nan, None, "unproven"),
        (1, math.nan, (1.0, 20, "test"), "ready"),
        (1, math.nan, (1.0, 20, "upload"), "unproven"),
        (1, math.nan, (1.0, 3, "test"), "unproven"),
        (20, 9, (0.5, 2, "upload"), "ready"),
        (20, 9, (0.0, 3, "upload"), "weak"),
        (20, 9, (0.85, 20, "test"), "unproven"),
        (20, 9, (0.6, 20, "feedback"), "weak"),
        (None, math.nan, None, "unproven"),
    ],
)
def test_only_independent_scores_prove_a_class(count, margin, score, state):
    accuracy = score and Accuracy(value=score[0], n=score[1], source=score[2])
    assert judge(count, margin, None, accuracy).state == state
