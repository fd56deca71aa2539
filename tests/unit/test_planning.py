from collections import Counter

import numpy as np
import pytest

from everclass_core.inference.head import unit
from everclass_training.learning.heads.drift import carry_over
from everclass_training.learning.phases.planning import is_planned, plan_phase
from everclass_training.learning.phases.training_set import TrainingSet
from everclass_training.recipes.recipe import builtin_names, load_recipe

DEFAULT = load_recipe("default")
CENTRES = unit(np.random.default_rng(0).standard_normal((200, 32)))


def step(old_classes, new_centre, count=30):
    """Twenty exemplars of each old class, and images of one new class."""
    exemplars = {each: [f"{each}/{n}" for n in range(20)] for each in range(old_classes)}
    images = TrainingSet.of(exemplars, {f"new/{n}": old_classes for n in range(count)})
    centres = np.vstack([CENTRES[:old_classes], new_centre])[images.targets]
    return images, np.float32(
        centres + 0.03 * np.random.default_rng(1).standard_normal(centres.shape)
    )


@pytest.mark.parametrize(
    ("centre", "count", "phase", "reason"),
    [
        (CENTRES[-1], 30, "none", "all 30 new images right"),
        (CENTRES[-1], 6, "short", "too few images"),
        (CENTRES[3], 5, "none", "more than 5 photos"),
        (CENTRES[-1], 1, "none", "more than 5 photos"),
        (CENTRES[3], 30, "long", "of 30 new images wrong"),
    ],
)
def test_a_phase_is_as_long_as_the_new_class_is_hard(centre, count, phase, reason):
    plan = plan_phase(DEFAULT, 1, *step(10, centre, count))
    assert (plan.phase, reason in plan.reason, bool(plan.replay)) == (phase, True, phase != "none")
    epochs = plan.applied_to(DEFAULT).schedule.later_epochs
    assert (epochs > DEFAULT.schedule.later_epochs) == (phase == "long")


def test_replay_does_not_grow_with_the_classes_and_favours_the_twin():
    few, many = (plan_phase(DEFAULT, 1, *step(old, CENTRES[3])).replay for old in (15, 150))
    by_class = Counter(key.partition("/")[0] for key in many)
    assert len(few) == len(many) == len(set(many)) <= DEFAULT.increment.replay
    assert by_class["3"] >= 10
    assert len(by_class) > 30
    assert "new" not in by_class


def test_only_the_first_phase_the_papers_and_the_baselines_go_unplanned():
    images, _ = step(3, CENTRES[-1])
    assert is_planned(DEFAULT, 1, images)
    assert not is_planned(DEFAULT, 0, images)
    papers = [load_recipe(name) for name in builtin_names() if name.startswith(("vitil", "d3"))]
    joint = load_recipe({"exemplars": {"per_class": "all"}})
    assert not any(is_planned(recipe, 1, images) for recipe in [*papers, joint])
    assert not is_planned(DEFAULT, 1, TrainingSet.of({1: [], 2: []}, {"a": 3}))


def test_a_head_that_only_training_makes_always_gets_a_phase():
    recipe = load_recipe({"head": {"start": "trained"}})
    assert plan_phase(recipe, 1, *step(10, CENTRES[-1])).phase == "short"


def test_embeddings_are_carried_over_as_the_sample_moved():
    random = np.random.default_rng(0)
    after = unit(np.tanh(CENTRES @ (np.eye(32) + 0.1 * random.standard_normal((32, 32)))))
    carried = carry_over(CENTRES[:100], after[:100], CENTRES[100:])
    error, drift = (np.linalg.norm(each - after[100:], axis=1) for each in (carried, CENTRES[100:]))
    assert error.mean() < drift.mean() / 4


def test_nothing_is_carried_anywhere_if_the_sample_stayed():
    carried = carry_over(CENTRES[:1], CENTRES[:1], CENTRES[1:])
    np.testing.assert_allclose(carried, CENTRES[1:], atol=1e-6)
