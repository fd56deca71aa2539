import re

import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from everclass_core.errors import Invalid, Unavailable
from everclass_training.learning.backbones import weights
from everclass_training.learning.backbones.build import build_backbone, outline_of
from everclass_training.learning.backbones.contract import to_images
from everclass_training.learning.backbones.nest import create_nest
from everclass_training.recipes.recipe import BackboneSpec, builtin_names, load_recipe


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


@pytest.mark.parametrize(
    ("name", "size", "cached"),
    [
        ("test_vit", 160, True),
        ("test_vit2", 160, True),  # register tokens and mean pooling
        ("test_resnet", 64, True),
        ("test_efficientnet", 64, True),
        ("test_convnext", 64, True),
        ("mobilenetv3_small_050", 64, True),  # has layers after its pooling
        ("deit_tiny_distilled_patch16_224", 32, False),
        ("pit_ti_224", 64, False),  # timm does not group its layers
        ("crossvit_tiny_240", 240, False),  # two branches
    ],
)
def test_trunk_and_top_together_are_the_timm_model(tmp_path, name, size, cached):
    sized = {"img_size": size} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    model = timm.create_model(name, **sized).eval()
    for parameter in model.parameters():  # so that no block starts as an identity
        parameter.data += 0.05 * torch.randn_like(parameter)
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    spec = BackboneSpec(name=name, weights=str(tmp_path / "weights.safetensors"), image_size=size)
    backbone = build_backbone(spec)

    pixels = torch.randint(256, (3, size, size, 3), dtype=torch.uint8)
    normalised = (to_images(pixels) - backbone.trunk.mean) / backbone.trunk.std
    expected = model.forward_head(model.forward_features(normalised), pre_logits=True)
    assert (backbone(pixels) - expected).norm() < 2e-3 * expected.norm()
    assert backbone.trunk.worth_caching == cached
    trained = count(each for each in backbone.parameters() if each.requires_grad)
    assert 0 < trained < count(backbone.parameters())


@pytest.mark.parametrize(
    ("recipe", "head_rows", "millions"),
    [("vitil", 1000, 5.31), ("vitil-cifar", 0, 0.47), ("d3former-cifar", 100, 6.2)],
)
def test_parameter_counts_are_the_papers(recipe, head_rows, millions):
    backbone = build_backbone(load_recipe(recipe).backbone)
    total = count(backbone.parameters()) + head_rows * backbone.width
    assert total / 1e6 == pytest.approx(millions, rel=0.015)


def test_our_nest_computes_what_timms_does():
    ours, theirs = create_nest(64).eval(), timm.create_model("nest_tiny", img_size=64).eval()
    theirs.reset_classifier(0)
    ours.load_state_dict(theirs.state_dict())
    images = torch.rand(2, 3, 64, 64)
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=0)


def test_the_stride_one_stem_gives_four_times_the_tokens():
    spec = load_recipe("vitil").backbone.model_copy(
        update={"options": {"stem_strides": [1, 2, 2, 2], "depth": 1}}
    )
    assert build_backbone(spec).top.maps(torch.zeros(1, 3, 224, 224)).shape == (1, 785, 192)


@pytest.mark.parametrize(
    ("spec", "remedy"),
    [
        ({"name": "no_such_model"}, "timm.list_models"),
        ({"name": "test_vit", "weights": "missing.pt"}, "fix backbone.weights"),
        ({"name": "test_vit", "weights": __file__}, "holds no weights"),
        ({"name": "test_vit", "weights": "random", "options": {"x": 1}}, "backbone.options"),
        ({"name": "crossvit_tiny_240", "weights": "random"}, "made for image_size = 240"),
        ({"name": "resnet18.a1_in1k", "options": {"channels": [8, 8, 8, 8]}}, "size mismatch"),
        ({"name": "vit_base_patch16_plus_240"}, "no pretrained weights"),
    ],
)
def test_a_bad_backbone_gets_a_remedy(spec, remedy):
    with pytest.raises(Invalid, match=remedy):
        build_backbone(BackboneSpec(**spec))


def test_pit_trains_exactly_its_last_blocks():
    top = build_backbone(BackboneSpec(name="pit_ti_224", weights="random", image_size=64)).top
    trained = {name for name, each in top.model.named_parameters() if each.requires_grad}
    layers = {re.match(r".*blocks\.\d+|\w+", name)[0] for name in trained}
    assert layers == {"transformers.2.blocks.2", "transformers.2.blocks.3", "norm"}


@pytest.mark.parametrize(("name", "size"), [("pit_ti_224", 64), ("crossvit_tiny_240", 240)])
def test_the_frozen_recipe_takes_a_model_that_hides_its_patches(name, size):
    changes = {"name": name, "image_size": size, "weights": "random"}
    backbone = build_backbone(load_recipe("frozen").backbone.model_copy(update=changes))
    assert backbone.width == backbone.trunk.layers.model.num_features


@pytest.fixture
def downloads(monkeypatch):
    asked = []

    def download(repository, file, revision):
        asked.append((repository, revision))
        return hf_hub_download(repository, file, revision=revision)

    monkeypatch.setattr(weights, "hf_hub_download", download)
    return asked


def test_each_built_in_recipe_names_a_fixed_revision_that_has_weights_of_its_size(monkeypatch):
    def look_up(repository, file, revision):
        assert re.fullmatch("[0-9a-f]{40}", revision)
        sizes.append(hf_hub_download(repository, file, revision=revision, dry_run=True).file_size)
        raise OSError("not downloaded")

    sizes, specs = [], [load_recipe(name).backbone for name in builtin_names()]
    pretrained = {spec.name: spec for spec in specs if spec.pretrained}.values()
    monkeypatch.setattr(weights, "hf_hub_download", look_up)
    for spec in pretrained:
        with pytest.raises(Unavailable, match="Cannot download"):
            build_backbone(spec)
    # A file may also hold a classifier, or position embeddings for larger images.
    expected = [4 * count(outline_of(spec).parameters()) for spec in pretrained]
    assert (len(sizes), sizes) == (3, pytest.approx(expected, rel=0.06))


def test_a_recipe_can_name_a_revision(downloads, tmp_path):
    usual = build_backbone(load_recipe("small").backbone).state_dict()
    (tmp_path / "pinned.toml").write_text(
        'extends = "small"\nbackbone.weights = "hf-hub:{}@{}"'.format(*downloads[0])
    )
    named = build_backbone(load_recipe(str(tmp_path / "pinned.toml")).backbone).state_dict()
    assert downloads[1] == downloads[0]
    torch.testing.assert_close(named, usual)
