import pytest
import timm
import torch
from safetensors.torch import save_file

from everclass_training.learning.backbones.weights import classes_in_head
from everclass_training.recipes.recipe import BackboneSpec


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("classes", [0, 7])
def test_a_trained_head_is_found_however_the_weights_were_saved(tmp_path, name, classes):
    state = timm.create_model(name, num_classes=classes).state_dict()
    save_file(state, tmp_path / "plain.safetensors")
    torch.save({"state_dict": {f"module.{k}": v for k, v in state.items()}}, tmp_path / "run.pth")
    for file in tmp_path.iterdir():
        assert classes_in_head(BackboneSpec(name=name, weights=str(file))) == classes


def test_nobody_expects_the_head_of_the_usual_pretrained_weights():
    assert classes_in_head(BackboneSpec(name="resnet18.a1_in1k", weights="pretrained")) == 0
