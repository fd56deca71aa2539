from pathlib import Path

import pytest

from everclass_core.errors import Invalid
from everclass_training.recipes.recipe import builtin_names, load_recipe

EXAMPLES = sorted((Path(__file__).parents[2] / "benchmarks").rglob("*.toml"))


@pytest.mark.parametrize("cuda", [False, True])
def test_every_recipe_in_the_project_loads(cuda):
    for source in [*builtin_names(), *map(str, EXAMPLES)]:
        assert load_recipe(source, cuda=cuda).name == Path(source).stem


def test_a_file_overrides_default_key_by_key(tmp_path):
    (tmp_path / "mine.toml").write_text('[backbone]\nname = "resnet50"\nweights = "w.pt"')
    recipe = load_recipe(str(tmp_path / "mine.toml"))
    assert (recipe.backbone.name, recipe.backbone.weights) == ("resnet50", str(tmp_path / "w.pt"))
    assert recipe.schedule == load_recipe("default").schedule


def test_cuda_tables_apply_on_a_gpu_and_yield_to_a_file_that_extends_them(tmp_path):
    assert not load_recipe("default").augmentation.changes_pixels
    assert load_recipe("default", cuda=True).augmentation.changes_pixels
    (tmp_path / "mine.toml").write_text("[backbone]\ntrained_blocks = 1")
    assert load_recipe(str(tmp_path / "mine.toml"), cuda=True).backbone.trained_blocks == 1


def test_another_backbone_does_not_inherit_options(tmp_path):
    (tmp_path / "r.toml").write_text('extends = "d3former-cifar"\nbackbone.name = "resnet18"')
    assert load_recipe(str(tmp_path / "r.toml")).backbone.options == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[schedule]\nepoch = 3", "schedule.epoch"),
        ("[schedule]\nbatch_size = 0", "schedule.batch_size"),
        ("schedule = 3", "schedule"),
        ("[schedule", "Fix the TOML"),
        ('extends = "nothing"', "one of accurate, d3former"),
        ('extends = "mine.toml"', "extends itself"),
        ("[exemplars]\nper_class = 0", "finetune_epochs = 0"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(Invalid, match=message):
        load_recipe(str(tmp_path / "mine.toml"))
