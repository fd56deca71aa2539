"""Times a recipe's training step, on random pixels."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from everclass_core.imaging.decoding import Pixels
from everclass_training.learning.learner import Learner
from everclass_training.learning.phases.inputs import Inputs
from everclass_training.recipes.recipe import Exemplars, Increment, Recipe

_CLASSES = 2  # of each phase


class StepTime(NamedTuple):
    """Milliseconds from drawing a batch to the optimizer's update."""

    first: float
    later: float  # with a teacher, and a quarter of the images exemplars


def time_step(
    recipe: Recipe, device: torch.device, steps: int = 10, batch_size: int | None = None
) -> StepTime:
    """Times `steps` of a first and of a later phase, each after as many to warm up.

    It loads no weights. `batch_size` replaces the recipe's, and all steps need 4 images or more.
    """
    batch_size = batch_size or recipe.schedule.batch_size
    count, size = steps * batch_size, recipe.backbone.image_size
    shortened = {"first_epochs": 2, "later_epochs": 2, "batch_size": batch_size}
    recipe = recipe.model_copy(
        update={
            "schedule": recipe.schedule.model_copy(update=shortened),
            "exemplars": Exemplars(total=max(_CLASSES, count // 4)),
            "increment": Increment(),
        }
    )
    learner, random = Learner.start(recipe, device, load_weights=False), np.random.default_rng(0)
    ends: list[float] = []

    def read_pixels(keys: Sequence[str]) -> Pixels:
        return random.integers(256, size=(len(keys), size, size, 3), dtype=np.uint8)

    def report(stage: str, done: int, total: int, loss: float | None = None) -> None:
        if loss is not None:  # an epoch's end, for which the device has finished
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(read_pixels, learner.backbone.trunk, device, Path(folder), 2**62)
        for phase in range(2):
            new = range(count - sum(map(len, learner.exemplars.values())))
            images = {f"{phase}-{at}": phase * _CLASSES + at % _CLASSES for at in new}
            learner.learn(images, inputs, report)
    return StepTime(1000 * (ends[1] - ends[0]) / steps, 1000 * (ends[3] - ends[2]) / steps)
