"""Every built-in recipe learns on a pretend GPU, with no tensor left on the wrong device."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from everclass_core.blobs.files import digest_of
from everclass_core.imaging.decoding import decode
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.checkpoint import Checkpoint
from everclass_training.learning.phases.inputs import Inputs
from everclass_training.recipes.recipe import builtin_names, load_recipe
from tests.support.pictures import digits
from tests.support.pretend_gpu import GPU, WrongDevice, pretend_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")

NARROW = {
    "vitil": {"stem_channels": [12, 24], "stem_strides": [2, 2], "depth": 1},
    "nest": {"patch_size": 2, "embed_dims": [24, 24, 24], "depths": [1, 1, 1]},
    "resnet18.a1_in1k": {"channels": [8, 8, 8, 8]},
}


def shrunk(name, cuda):
    """The recipe's method whole, on a tiny network and for two epochs at most."""
    tables = load_recipe(name, cuda=cuda).model_dump()
    backbone, schedule = tables["backbone"], tables["schedule"]
    if options := NARROW.get(backbone["name"]):
        backbone |= {"image_size": 16, "options": options}
    else:
        options = {"embed_dim": 24, "num_heads": 2, "depth": 3}
        backbone |= {"image_size": 42, "options": options}
        if backbone["trained_blocks"] != "all":
            backbone["trained_blocks"] = min(backbone["trained_blocks"], 2)
    backbone["weights"] = "random"
    schedule |= {key: min(schedule[key], 2) for key in ("first_epochs", "later_epochs")}
    if tables["increment"]["replay"] != "all":  # so that some exemplars are carried over
        tables["increment"] |= {"replay": 8, "embed": 4}
    return load_recipe(tables | {"extends": None})


class Course:
    def __init__(self, recipe, folder, memory_budget=2**30):
        self.learner, self._files = Learner.start(recipe, GPU), {}

        def read_pixels(keys):
            return np.stack([decode(self._files[key], recipe.backbone.image_size) for key in keys])

        self._inputs = Inputs(read_pixels, self.learner.backbone.trunk, GPU, folder, memory_budget)

    def learn(self, classes, part=slice(8), **options):
        images = {}
        for digit in classes:
            for data in list(list(digits().values())[digit].train.values())[part]:
                self._files[digest_of(data)], images[digest_of(data)] = data, digit
        return self.learner.learn(images, self._inputs, **options)


# A recipe as it is for the CPU may meet a GPU too, and it reads cached activations.
@pytest.mark.parametrize(
    ("name", "cuda", "memory_budget"),
    [
        (name, cuda, memory_budget)
        for name in builtin_names()
        for cuda, memory_budget in ((True, 2**30), (False, 2**30), (False, 0))
        if cuda or load_recipe(name) != load_recipe(name, cuda=True)
    ],
)
def test_new_classes_and_new_images_are_learned_on_the_device(tmp_path, name, cuda, memory_budget):
    recipe = shrunk(name, cuda)
    with pretend_gpu():
        course = Course(recipe, tmp_path, memory_budget)
        before = [each.detach().clone() for each in course.learner.backbone.top.parameters()]
        course.learn([0, 1, 2])
        course.learn([3, 4])
        head = course.learn([0, 5], slice(8, 16)).head
        after = list(course.learner.backbone.top.parameters())
        assert {each.device for each in [*after, course.learner.head.weight]} == {GPU}
        assert all(map(torch.equal, before, after)) == recipe.frozen
    assert len(head.weight) == 6
    assert np.isfinite(head.weight).all()


def test_a_checkpoint_returns_to_the_device(tmp_path):
    class Stopped(Exception):
        pass

    def stop():
        raise Stopped

    recipe, path = shrunk("vitil-cifar", cuda=True), tmp_path / "checkpoint.safetensors"
    with pretend_gpu():
        whole = Course(recipe, tmp_path).learn([0, 1]).head
        with pytest.raises(Stopped):
            Course(recipe, tmp_path).learn([0, 1], checkpoint=Checkpoint(path, 0, stop))
        saves = []
        checkpoint = Checkpoint(path, 0, lambda: saves.append(1))
        resumed = Course(recipe, tmp_path).learn([0, 1], checkpoint=checkpoint).head
    assert len(saves) == 1
    np.testing.assert_array_equal(resumed.weight, whole.weight)


MISTAKES = {
    "sum": lambda there, here: there + here,
    "join": lambda there, here: torch.cat([there, here]),
    "layer": lambda there, here: torch.nn.Linear(2, 2)(there),
    "copied layer": lambda there, here: copy.deepcopy(torch.nn.Linear(2, 2).to(GPU))(here),
    "targets": lambda there, here: F.cross_entropy(there, torch.tensor([0, 1])),
    "numpy": lambda there, here: there[0].detach().numpy(),
    "asarray": lambda there, here: np.asarray(there),
    "indices": lambda there, here: here[there[0].long()],
    "values": lambda there, here: there.__setitem__(torch.tensor([0, 1]), here),
    "total": lambda there, here: torch.zeros(()).add_(there.sum()),
    "moved back": lambda there, here: there.cpu() @ there,
    "generator": lambda there, here: torch.rand(2, device=GPU, generator=torch.Generator()),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_pretend_gpu_refuses_what_cuda_refuses(mistake):
    with pretend_gpu(), pytest.raises(WrongDevice):
        MISTAKES[mistake](torch.ones(2, 2, device=GPU), torch.ones(2, 2))


def test_the_pretend_gpu_allows_scalars_indices_and_copies_from_the_cpu():
    with pretend_gpu():
        here = torch.ones(2)
        there = here.to(GPU)
        there[:1] = 2 * here[:1]
        result = there[torch.tensor([1, 0])] * torch.tensor(3)
        assert (result.device, here.device.type) == (GPU, "cpu")
        assert (result.cpu().numpy().tolist(), here.tolist()) == ([3, 6], [1, 1])
