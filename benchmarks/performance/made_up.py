"""Photos and weights for a machine without a network. They say nothing of accuracy."""

import json
from pathlib import Path

import numpy as np
import timm
from PIL import Image
from safetensors.torch import save_file

from everclass_core.imaging.patterns import pattern
from everclass_training.learning.phases.loop import seed_torch
from everclass_training.recipes.recipe import builtin_names, load_recipe

_CLASSES, _PHOTOS_OF_A_CLASS = 13, 16
_SCENE, _SIDE = 480, 348  # as large as a grocery photo


def made_up_photos(folder: Path) -> Path:
    """Writes a data folder, in which a class's photos are crops of one pattern."""
    random, labels = np.random.default_rng(0), [f"pattern {n}" for n in range(_CLASSES)]
    for number, label in enumerate(labels):
        scene = pattern(number, _SCENE)
        (own := folder / "train" / label).mkdir(parents=True)
        for name, (y, x) in enumerate(
            random.integers(_SCENE - _SIDE, size=(_PHOTOS_OF_A_CLASS, 2))
        ):
            Image.fromarray(scene[y : y + _SIDE, x : x + _SIDE]).save(own / f"{name}.jpg")
    (folder / "class-order.txt").write_text("\n".join(labels))
    return folder


def offline_recipe(source: str, file: Path, *lines: str) -> Path:
    """Extends a recipe with random weights. In a file they count as pretrained."""
    parent = source if source in builtin_names() else str(Path(source).resolve())
    text = [f"extends = {json.dumps(parent)}", *lines]
    if (spec := load_recipe(source, cuda=False).backbone).pretrained:
        seed_torch(0)
        weights = timm.create_model(spec.name, num_classes=0, **spec.options).state_dict()
        for name, value in weights.items():
            if name.endswith(".gamma"):  # a layer scale starts near 0, which hides the image
                value.fill_(0.5)
        save_file(weights, file.with_name("weights.safetensors"))
        text.append('backbone.weights = "weights.safetensors"')
    file.write_text("\n".join(text))
    return file
