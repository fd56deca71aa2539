"""The largest built-in backbone, whose download is too slow for the unit tests."""

import pytest

pytestmark = pytest.mark.deployment


def test_the_accurate_recipes_weights_fit_its_model():
    from everclass_training.learning.backbones.build import build_backbone
    from everclass_training.recipes.recipe import load_recipe

    weights = build_backbone(load_recipe("accurate").backbone).state_dict()
    scales = [each for name, each in weights.items() if name.endswith("ls1.gamma")]
    assert len(scales) == 12
    assert all(each.std() > 0 for each in scales)  # untrained, each is one constant
