"""BentoML as its documentation has it: torch, PIL input and adaptive batching."""

import os
from pathlib import Path

import bentoml
import numpy as np
import safetensors.torch
import torch
from PIL.Image import Image

from benchmarks.performance.bare import Ends
from everclass_training.learning.learner import Learner
from everclass_training.recipes.recipe import Recipe


@bentoml.service(
    workers=int(os.environ["PEER_PROCESSES"]),
    traffic={"timeout": 300},
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Peer:
    def __init__(self) -> None:
        torch.set_num_threads(int(os.environ["PEER_THREADS"]))
        folder = Path(os.environ["PEER_MODEL"])
        self._ends = Ends(folder)
        recipe = Recipe.model_validate(self._ends.recipe)
        learner = Learner.start(recipe, torch.device("cpu"), load_weights=False)
        learner.restore(safetensors.torch.load_file(folder / "learner_weights"), 1, {})
        self._backbone = learner.backbone
        self._backbone.trunk.load_state_dict(safetensors.torch.load_file(folder / "trunk_weights"))

    # With a tighter limit on latency, it refuses requests at 64 clients.
    @bentoml.api(batchable=True, max_batch_size=8, max_latency_ms=300_000)
    def classify(self, images: list[Image]) -> list[dict]:
        pixels = np.stack([self._ends.pixels(image) for image in images])
        with torch.inference_mode():
            return self._ends.answers(self._backbone(torch.from_numpy(pixels)).numpy())
