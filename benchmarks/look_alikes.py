"""How often a look-alike warning finds a known class under a new name, and how often it errs.

Usage: python benchmarks/look_alikes.py DATA --embeddings DIR [--tuning] [--draws 10]
DATA has train/, val/, test/ and class-order.txt. Prints a Markdown table. Each class is uploaded by
itself. Embeddings are kept in DIR: `start` is `default` untrained, and `trained41` after a phase on
the first 41 classes. Making them takes about a quarter of an hour on a CPU.
"""

import argparse
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from everclass_core.index.catalog.splits import held_out_quota
from everclass_core.inference.head import VersionHead, unit
from everclass_training.learning.analysis.look_alikes import LookAlikeSearch
from everclass_training.learning.heads.discriminant import Discriminant
from everclass_training.learning.phases.herding import herd

TRAINED_CLASSES, EXEMPLARS = 41, 20


class Trial(NamedTuple):
    top: str
    classes: int  # that are known: the first of the order if the top is trained, else a draw
    known_photos: int | None  # of each; None for all
    photos: int  # uploaded of each class
    known_split: str = "train"
    uploaded_split: str = "test"


REPORTED = [
    Trial("trained41", 41, None, 20),
    Trial("trained41", 41, None, 5),
    Trial("trained41", 41, None, 3),
    Trial("start", 8, 20, 20),
    Trial("start", 8, 5, 5),
    Trial("start", 8, 3, 3),
]
TUNING = [
    Trial("trained41", 41, None, 20, "train", "val"),
    Trial("trained41", 41, None, 20, "train", "train"),  # only its new classes say anything
    Trial("trained41", 41, None, 20, "test", "train"),
    *(Trial("start", classes, None, 20, "train", "val") for classes in (8, 41)),
    *(Trial("start", classes, None, 20, "test", "train") for classes in (8, 41)),
]


class Photos:
    def __init__(self, data: Path, folder: Path) -> None:
        self._data, self._folder = data, folder
        self.order = (data / "class-order.txt").read_text().split()

    def files(self, split: str) -> list[Path]:
        return sorted((self._data / split).glob("*/*"))

    def by_class(self, top: str, split: str) -> list[np.ndarray]:
        if not (path := self._folder / f"{top}-{split}.npy").exists():
            self._embed(top)
        points, labels = unit(np.load(path)), np.array([f.parent.name for f in self.files(split)])
        return [points[labels == label] for label in self.order]

    def _embed(self, top: str) -> None:
        import torch

        from everclass_training.benchmark.datasets import Dataset
        from everclass_training.benchmark.run import inputs_for
        from everclass_training.learning.learner import Learner
        from everclass_training.learning.progress import silent
        from everclass_training.recipes.recipe import load_recipe

        splits = {split: self.files(split) for split in ("train", "val", "test")}
        sources = {"-".join(file.parts[-3:]): file for own in splits.values() for file in own}
        keys = {file: key for key, file in sources.items()}
        learner = Learner.start(load_recipe("default"), torch.device("cpu"))
        inputs = inputs_for(learner, Dataset({}, {}, sources), self._folder / "cache", 2**30)
        if top != "start":
            targets = {keys[file]: self.order.index(file.parent.name) for file in splits["train"]}
            learner.learn({k: at for k, at in targets.items() if at < TRAINED_CLASSES}, inputs)
        for split, files in splits.items():
            rows = inputs.rows([keys[file] for file in files], silent)
            np.save(self._folder / f"{top}-{split}", rows.embed(learner.backbone.top, "", silent))


def known_classes(members: list[np.ndarray]) -> LookAlikeSearch:
    def stacked(classes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(classes), np.repeat(range(len(classes)), list(map(len, classes)))

    layer = Discriminant.fit(*stacked(members), len(members), 0.3, 20).head()
    exemplars = [own[herd(own, EXEMPLARS)] for own in members]
    return LookAlikeSearch(VersionHead(layer, np.arange(len(members)), -1), *stacked(exemplars))


def run(trial: Trial, stored: list[np.ndarray], sent: list[np.ndarray], seed: int) -> list[float]:
    """Known classes: those found, those misnamed, and all. New ones: those warned of, and all."""
    random = np.random.default_rng(seed)

    def upload(own: np.ndarray, count: int | None) -> np.ndarray:
        drawn = random.permutation(own)[:count]
        return drawn[held_out_quota(len(drawn)) :]

    order = random.permutation(len(stored)) if trial.top == "start" else np.arange(len(stored))
    chosen = list(order[: trial.classes])
    known = known_classes([upload(stored[each], trial.known_photos) for each in chosen])
    named = {}
    for each, own in enumerate(sent):
        if len(own):
            found = known.look_alike(upload(own, trial.photos))
            named[each] = chosen[found.position] if found else None
    old = [(each, like) for each, like in named.items() if each in chosen]
    new = [like for each, like in named.items() if each not in chosen]
    found, misnamed = sum(a == b for a, b in old), sum(b not in (a, None) for a, b in old)
    return [found, misnamed, len(old), sum(like is not None for like in new), len(new)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path, required=True)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    arguments.embeddings.mkdir(parents=True, exist_ok=True)
    by_class = cache(Photos(arguments.data, arguments.embeddings).by_class)
    print("| top | known | photos of each | uploaded | found | misnamed | new, but warned of |")
    print("|---|---|---|---|---|---|---|")
    for trial in TUNING if arguments.tuning else REPORTED:
        splits = [by_class(trial.top, each) for each in (trial.known_split, trial.uploaded_split)]
        counts = np.array([run(trial, *splits, seed) for seed in range(arguments.draws)])
        found, misnamed, old, alarms, new = (
            f"{each.mean():.1f} ({each.min()} to {each.max()})" if np.ptp(each) else str(each[0])
            for each in counts.T
        )
        cells = [trial.top, trial.classes, trial.known_photos or "all", trial.photos]
        cells += [f"{found} of {old}", misnamed, f"{alarms} of {new}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
