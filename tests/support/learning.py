"""Tiny recipes, and digits in the form that the learner takes."""

import numpy as np
import torch

from everclass_core.blobs.files import digest_of
from everclass_core.imaging.decoding import decode
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.inputs import Inputs
from everclass_training.learning.progress import silent
from everclass_training.recipes.recipe import load_recipe
from tests.support.pictures import digits

CPU = torch.device("cpu")

_SHORT = """
[schedule]
first_epochs = 8
later_epochs = 4
batch_size = 16
backbone_lr = 2e-3
head_lr = 2e-2
[exemplars]
per_class = 5
"""

TINY = {
    "vitil": f"""extends = "vitil-cifar"
[backbone]
image_size = 16
options = {{ stem_channels = [12, 24], stem_strides = [2, 2], depth = 1 }}
{_SHORT}""",
    "d3former": f"""extends = "d3former-cifar"
[backbone]
image_size = 16
options = {{ patch_size = 2, embed_dims = [24, 24, 24], depths = [1, 1, 1] }}
{_SHORT}""",
    "default": f"""extends = "default"
[backbone]
weights = "random"
image_size = 56
options = {{ embed_dim = 24, depth = 3, init_values = 1 }}
trained_blocks = 2
{_SHORT}""",
}

PLAIN_PIXELS = """[augmentation]
crop = "none"
flip = false
policy = "none"
erasing = 0
mix = "never"
"""


def recipe_file(folder, method, overrides=""):
    (folder / "tiny.toml").write_text(TINY[method])
    (folder / "recipe.toml").write_text(f'extends = "tiny.toml"\n{overrides}')
    return folder / "recipe.toml"


class Pupil:
    """A learner with its inputs, which notes every image that it reads."""

    def __init__(self, folder, method, overrides="", memory_budget=2**30):
        folder.mkdir(exist_ok=True)
        self.learner = Learner.start(load_recipe(str(recipe_file(folder, method, overrides))), CPU)
        self.read = []
        self._files = {}
        trunk = self.learner.backbone.trunk
        self.inputs = Inputs(self._read_pixels, trunk, CPU, folder / "cache", memory_budget)

    def _read_pixels(self, keys):
        self.read.extend(keys)
        size = self.learner.recipe.backbone.image_size
        return np.stack([decode(self._files[key], size) for key in keys])

    def images(self, classes, part=slice(None), split="train"):
        images = {}
        for digit in classes:
            for data in list(getattr(list(digits().values())[digit], split).values())[part]:
                self._files[digest_of(data)] = data
                images[digest_of(data)] = digit
        return images

    def learn(self, classes, part=slice(None), **options):
        self.learned = self.learner.learn(self.images(classes, part), self.inputs, **options)

    def accuracy(self, classes):
        truth = self.images(classes, split="test")
        rows = self.inputs.rows(list(truth), silent)
        logits = self.learned.head.logits(rows.embed(self.learner.backbone.top, "", silent).numpy())
        predicted = np.array(list(self.learner.exemplars))[logits.argmax(axis=1)]
        return (predicted == list(truth.values())).mean()
