"""A timm model either learns and is served, or is refused at the start with the reason."""

import pytest
import torch

from everclass_core.errors import Invalid
from everclass_training.learning.backbones.stages import ModelTop
from everclass_training.learning.progress import silent
from everclass_training.worker.child import start
from everclass_training.worker.child.messages import PhaseRequest, StartRequest
from everclass_training.worker.child.phase import run_phase
from tests.support.pictures import training_digits

TINY_PIT = {"name": "pit_ti_224", "image_size": 32, "options": {"depth": [1, 1, 1]}}
TINY_CROSSVIT = {
    "name": "crossvit_tiny_240",
    "image_size": 48,
    "options": {"depth": [[1, 1, 0]], "img_scale": [1, 2 / 3], "embed_dim": [24, 48]},
}


def start_with(settings, backbone):
    recipe = {
        "backbone": backbone | {"weights": "random"},
        "schedule": {"first_epochs": 1, "later_epochs": 1},
        "augmentation": {"flip": True},  # so that the teacher runs at every step, as on a GPU
        "increment": {"adaptive": False},
    }
    request = StartRequest(recipe=recipe, starts=[], present=None, in_use=False)
    return start.run_start(request, settings).start


@pytest.mark.parametrize("backbone", [TINY_PIT, TINY_CROSSVIT], ids=["pit", "crossvit"])
def test_two_phases_train_and_export(settings, blobs, backbone):
    base, exemplars = start_with(settings, backbone), {}
    for classes in ({"zero": 1, "one": 2}, {"two": 3}):
        files = training_digits(*classes)
        images = {blobs.put(data): classes[name.split("/")[0]] for name, data in files.items()}
        request = PhaseRequest(
            recipe=base.recipe, parent=base, exemplars=exemplars, images=images, absorbed=[1]
        )
        result = run_phase(request, settings, silent, lambda: None)
        assert result.base.top_onnx != base.top_onnx
        assert result.base.export_error < 0.01
        base, exemplars = result.base, result.exemplars
    assert base.classes == [1, 2, 3]


def test_a_model_too_large_for_any_split_is_refused_before_it_is_loaded(settings, monkeypatch):
    monkeypatch.delattr(start, "Learner")
    with pytest.raises(Invalid, match=r"take 6\.9 GiB.*under 2 GiB each"):
        start_with(settings, {"name": "vit_gigantic_patch14_clip_224"})


def test_a_split_that_leaves_one_graph_too_large_is_refused(settings, monkeypatch):
    monkeypatch.setattr(start, "_MAX_GRAPH_BYTES", 30 * 2**20)
    with pytest.raises(Invalid, match=r"trained blocks of resnet18.*backbone\.trained_blocks"):
        start_with(settings, {"name": "resnet18", "image_size": 32, "trained_blocks": 2})


def test_an_operation_that_onnx_lacks_is_named(settings, monkeypatch):
    pool = ModelTop.pool
    monkeypatch.setattr(ModelTop, "pool", lambda top, maps: torch.digamma(pool(top, maps) + 9))
    with pytest.raises(Invalid, match=r"test_resnet cannot be exported.*digamma"):
        start_with(settings, {"name": "test_resnet", "image_size": 32})
