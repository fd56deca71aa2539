"""Embeddings of a data set's photos under tops that `default` has trained on a few of its classes.

Each step is kept in a folder, so that a second run trains and embeds nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageFilter

from everclass_core.imaging.decoding import decode
from everclass_core.inference.head import unit

if TYPE_CHECKING:
    from everclass_training.learning.learner import Learner

SIZE = 224
LEARNED, SENT, SENT_IN_A_SCENE = 20, 15, 8  # photos of each class, at most
CLASSES_IN_A_SCENE = 12
TWINS = {
    "grocery": ["Arla-Medium-Fat-Milk", "Arla-Standard-Milk"],
    "signs": ["sign-30_kmh", "sign-50_kmh"],
}


def at_dusk(photo: Image.Image) -> np.ndarray:
    """Dark, blue, blurred and grainy."""
    dimmed = np.asarray(photo.filter(ImageFilter.GaussianBlur(2))) * [0.4, 0.48, 0.65]
    return np.random.default_rng(0).normal(dimmed, 5).clip(0, 255).astype(np.uint8)


def on_a_table(photo: Image.Image) -> np.ndarray:
    """Small and tilted, on a wooden board that is the same for every class."""
    grain = np.random.default_rng(0).uniform(0.6, 1, (56, 3, 1)) * [200, 140, 80]
    board = Image.fromarray(grain.astype(np.uint8)).resize(photo.size)
    small = photo.resize((130, 130)).convert("RGBA").rotate(20, Image.Resampling.BILINEAR, True)
    board.paste(small, (35, 45), small)
    return np.asarray(board)


SCENES = {"dusk": at_dusk, "table": on_a_table}


@dataclass
class TrainedTop:
    """A first phase on `size` classes. Draw 0 has a pair of twins, and the others are random."""

    data: Path
    size: int
    draw: int
    folder: Path

    @cached_property
    def classes(self) -> list[str]:
        names = sorted(each.name for each in (self.data / "train").iterdir())
        if (order := self.data / "class-order.txt").exists():
            names = order.read_text().split()[:41]
        drawn = np.random.default_rng(self.draw).permutation(names).tolist()
        return list(dict.fromkeys([*TWINS[self.data.name] * (self.draw == 0), *drawn]))[: self.size]

    def points(self, split: str, scene: str = "") -> tuple[np.ndarray, np.ndarray]:
        """Unit embeddings of a split's photos, and their classes' positions."""
        photos = self._photos(split, scene)
        if not (path := self._path(f"{split}{scene}.npy")).exists():
            from everclass_training.learning.progress import silent

            inputs = self._inputs(self._learner, split, scene)
            np.save(path, self._learner.embed(list(photos), inputs, "", silent))
        return unit(np.load(path)), np.array([at for _, at in photos.values()])

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.data.name}-{self.size}-{self.draw}-{name}"

    def _photos(self, split: str, scene: str) -> dict[str, tuple[Path, int]]:
        count = LEARNED if split == "train" else SENT_IN_A_SCENE if scene else SENT
        photos = {}
        for at, name in enumerate(self.classes[: CLASSES_IN_A_SCENE if scene else None]):
            files = sorted((self.data / split / name).glob("*"))
            for drawn in np.random.default_rng(0).permutation(len(files))[:count]:
                photos["-".join([split, name, files[drawn].name, scene])] = (files[drawn], at)
        return photos

    def _inputs(self, learner: "Learner", split: str, scene: str):  # type: ignore[no-untyped-def]
        from everclass_training.benchmark.datasets import Dataset
        from everclass_training.benchmark.run import inputs_for

        sources = {
            key: SCENES[scene](Image.fromarray(decode(file.read_bytes(), SIZE))) if scene else file
            for key, (file, _) in self._photos(split, scene).items()
        }
        return inputs_for(learner, Dataset({}, {}, sources), self.folder / "cache", 2**30)

    @cached_property
    def _learner(self) -> "Learner":
        import torch

        from everclass_training.learning.learner import Learner
        from everclass_training.recipes.recipe import load_recipe

        learner = Learner.start(load_recipe("default"), torch.device("cpu"))
        if (path := self._path("top.pt")).exists():
            learner.restore(torch.load(path), 1, {})
        else:
            classes = {key: at for key, (_, at) in self._photos("train", "").items()}
            learner.learn(classes, self._inputs(learner, "train", ""))
            torch.save(learner.tensors(), path)
        return learner
